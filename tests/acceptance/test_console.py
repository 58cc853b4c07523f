"""The console at /ui in headless Chromium, worked by the keyboard alone.

With HOLDFAST_SCREENSHOTS=FOLDER it leaves pictures of what it saw there. docs/console.png is one.
"""

import json
import os
from pathlib import Path
from urllib.parse import quote

import pytest

import harness
from harness import chromium, defer

KEYS = "#key-list .key"
VALUE = "#key-detail pre"
MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script>'


class Console:
    def __init__(self, browser):
        self.browser, self.tab = browser, None

    def visit(self, node, view=""):
        self.tab = chromium.Tab(self.browser, f"{node.url}/ui{view}")
        defer(self.tab.close)
        defer(self.check_errors_and_requests, self.tab, node)
        return self.tab

    def check_errors_and_requests(self, tab, node):
        assert tab.events("Runtime.exceptionThrown") == []
        # Failed requests are logged too, and are what several tests bring about.
        assert [each["entry"] for each in tab.events("Log.entryAdded")
                if each["entry"]["level"] == "error"
                and each["entry"]["source"] != "network"] == []
        urls = [each["request"]["url"] for each in tab.events("Network.requestWillBeSent")]
        assert urls
        assert [url for url in urls if not url.startswith(f"{node.url}/")] == []
        assert [url for url in urls if "token" in url] == []

    def screenshot(self, name):
        if folder := os.environ.get("HOLDFAST_SCREENSHOTS"):
            (Path(folder) / f"{name}.png").write_bytes(self.tab.screenshot())

    def go_to(self, view):
        self.tab.focus(f"nav a[href='#{view}']")
        self.tab.press("Enter")
        self.tab.wait_for("nav a[aria-current]", [view.title()])

    def submit(self, field, *texts):
        """Types into the field and those after it, and presses Enter."""
        self.tab.focus(field)
        for index, text in enumerate(texts):
            self.tab.press(*["Tab"][:index])
            self.tab.type(text)
        self.tab.press("Enter")


@pytest.fixture
def console(tmp_path):
    browser = chromium.Browser(tmp_path)
    defer(browser.close)
    return Console(browser)


def test_the_picture_follows_a_cluster_through_its_failures(console, make_cluster):
    zones = ["eu-west-1a", "eu-west-1b", "eu-west-1c"]
    cluster = make_cluster(3, member_flags=[["--zone", zone] for zone in zones])
    for zone in (*zones, zones[1]):
        cluster.proxy("--zone", zone)
    leader = cluster.leader()
    viewed, other = (member for member in cluster.members if member is not leader)
    for number in range(50):
        leader.put(f"app/{number}", "x" * 2000)
    tab = console.visit(viewed)
    tab.prefer("light")
    tab.wait_for("#map .zone text", zones)
    tab.wait_for("#figures", "1 failure")
    tab.wait_for("#figures", "Equal3 of 3")
    tab.wait_for("#proxies td:first-child", ["proxy1", "proxy2", "proxy3", "proxy4"])
    tab.wait_for("#map .proxy", "prox")
    tab.wait_for("#map .link.down", [])
    assert len(tab.texts("#map .link path")) == 3
    tab.wait_for("#health", "Healthy")
    console.screenshot("cluster")

    light = tab.evaluate("getComputedStyle(document.body).backgroundColor")
    tab.prefer("dark")
    assert tab.evaluate("getComputedStyle(document.body).backgroundColor") != light

    leader.kill()
    tab.wait_for("#map .member.critical .name", [leader.name])
    tab.wait_for("#map .link.down text", ["down", "down"])
    tab.wait_for("#findings", "one more failure stops the cluster")
    console.screenshot("member-down")
    console.go_to("events")
    tab.wait_for("#event-list tr", f'lost touch with "{leader.name}"')
    console.screenshot("events")
    console.submit("#event-filter", "start")
    tab.wait_for("#event-list .badge", "start")
    assert "link" not in tab.texts("#event-list .badge")

    console.go_to("cluster")
    other.kill()
    tab.wait_for("#health", "No leader")
    tab.wait_for("#findings", "reaches 1 of 3 voters")
    viewed.kill()
    tab.wait_for("#banner", "Disconnected")
    tab.wait_for("#health", "Disconnected")
    console.screenshot("disconnected")
    cluster.start()
    tab.wait_for("#banner", [])
    tab.wait_for("#map .member.good .name", ["m1", "m2", "m3"])


def test_keys_stay_text_and_stay_current(console, make_cluster):
    cluster = make_cluster(flags=["--zone", "<b>zone</b>"])
    member, proxy = cluster.members[0], cluster.proxy()
    odd = {"..": "dots", MARKUP: MARKUP, "a\u202eb\n": "tab\tbell\a\n", "q?x#%2F": ""}
    for key, value in odd.items():
        member.put(key, value)
    member.put(b"\xff\x00", b"\xfe<i>")
    tab = console.visit(proxy, "#keys")
    tab.wait_for(KEYS, ["..", MARKUP, r"a\u{202e}b\n", "q?x#%2F", r"\xff\x00"])
    tab.wait_for("#key-state", "Live")
    tab.focus("#key-list")
    for value in (["dots"], [MARKUP], ["tab\tbell\\x07\n"], [], [r"\xfe<i>"]):
        tab.press("ArrowDown")
        tab.wait_for(VALUE, value)
    tab.press("Home", "ArrowDown")
    member.put(MARKUP, f"new {MARKUP}")
    tab.wait_for(VALUE, [f"new {MARKUP}"])
    console.screenshot("odd-keys")
    member.http("DELETE", f"/v1/kv/{quote(MARKUP, safe='')}")
    tab.wait_for("#key-detail", "has been deleted")
    console.go_to("cluster")
    tab.wait_for("#map .zone text", ["<b>zone</b>"])
    assert tab.evaluate("document.querySelectorAll('main :is(img, script, i, b)')" ".length") == 0
    assert (tab.evaluate("try { document.body.innerHTML = '<b>' } " "catch (error) { error.name }")
            == "TypeError")
    console.browser.events.clear()  # The browser has logged its refusal.

    console.go_to("keys")
    for prefix, found in (("q?x#%", ["q?x#%2F"]), (".", [".."]), ("live/", [])):
        console.submit("#prefix", prefix)
        tab.wait_for("#key-state", "Live")
        tab.wait_for(KEYS, found)
    member.put("live/b", "1")
    member.put("elsewhere", "1")
    member.put("live/a", "1")
    tab.wait_for(KEYS, ["live/a", "live/b"])
    proxy.kill()
    tab.wait_for("#key-state", "Not live")
    member.http("DELETE", "/v1/kv/live/a")
    proxy.start()
    tab.wait_for("#key-state", "Live")
    tab.wait_for(KEYS, ["live/b"])

    many = [f"live/{number:03}" for number in range(300)]
    for start in range(0, len(many), 100):
        puts = [{"put": {"key": key, "value": "v"}} for key in many[start:start + 100]]
        member.http("POST", "/v1/txn", json.dumps({"then": puts}))
    tab.wait_for("#key-count", "301 keys; these are the first 200")
    tab.wait_for(KEYS, many[:200])
    tab.focus("#more-keys")
    tab.press("Enter")
    tab.wait_for(KEYS, [*many, "live/b"])


def test_each_viewer_sees_what_its_rights_allow(console, make_cluster):
    cluster = make_cluster(flags=["--auth-token", "jwt,ttl=6s", "--bcrypt-cost", "4"])
    member = cluster.members[0]
    root = member.cli("auth", "init").stdout.strip()
    tenants = {"shop": {"max_keys": 10, "max_bytes": 1 << 20, "password": "pässword"},
               "billing": {"max_keys": 4, "max_leases": 50, "rate": 500}, "ci": {"jail": True}}
    for name, settings in tenants.items():
        member.http("PUT", f"/v1/tenants/{name}",
                    json.dumps({"prefix": f"{name}/", **settings}), token=root)
    for key in ("shop/cart", "shop/config", *(f"billing/{n}" for n in range(4))):
        member.put(key, '{\n  "replicas": 3,\n  "database": "postgres://db1"\n}', token=root)
    tab = console.visit(cluster.proxy())
    tab.wait_for("#sign-in h1", "Sign in")
    assert tab.evaluate("document.activeElement.name") == "token"
    console.screenshot("sign-in")
    console.submit("[name=token]", "wrong")
    tab.wait_for("#sign-in-problem", "invalid auth token")
    console.submit("[name=user]", "shop", "wrong")
    tab.wait_for("#sign-in-problem", "authentication failed")

    console.submit("[name=user]", "shop", "pässword")
    tab.wait_for("#viewer", ["shop"])
    tab.wait_for("#proxies", "Only root")
    console.go_to("tenants")
    tab.wait_for("#tenant-list strong", ["shop"])
    tab.wait_for("#tenant-list .meter", "2 of 1020%")
    # The login runs out, and the page logs in again by itself.
    token = tab.evaluate("sessionStorage['holdfast-token']")
    harness.wait_for(lambda: tab.evaluate("sessionStorage['holdfast-token']") != token)
    assert "sword" not in tab.evaluate("JSON.stringify([sessionStorage, localStorage])")
    console.go_to("events")
    tab.wait_for("#event-list", "You may not see the events")
    console.go_to("keys")
    tab.wait_for(KEYS, ["shop/cart", "shop/config"])
    tab.focus("#key-list")
    tab.press("End")
    tab.wait_for(VALUE, "postgres://db1")
    console.screenshot("keys")
    assert "billing" not in tab.evaluate("document.body.textContent")
    console.submit("#prefix", "billing/")
    tab.wait_for("#key-problem", "You may not see these keys")
    tab.wait_for(KEYS, [])
    console.screenshot("denied")

    tab.focus("#switch-user")
    tab.press("Enter")
    tab.wait_for("#sign-in h1", "Sign in")
    assert "shop" not in tab.evaluate("document.body.textContent")
    console.submit("[name=token]", root)
    tab.wait_for("#viewer", ["root"])
    console.go_to("tenants")
    tab.wait_for("#tenant-list strong", ["billing", "shop", "ci"])
    tab.wait_for("#tenant-list .meter.critical", ["4 of 4100%"])
    console.screenshot("tenants")
