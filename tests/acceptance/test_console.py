"""The console at /ui, in Chromium and Firefox, on a member and on a proxy, worked by the keyboard.

Browsers are slow to start, so the tests share one of each, and one cluster.
"""

import contextlib
import http.server
import itertools
import json
import shutil
import threading
from urllib.parse import quote

import pytest

import harness
from harness import defer, wait_for
from harness.browsers import Browser, Console, Tab
from harness.cleanup import sparing
from harness.enrolment import Fleet

NAMES = "#names .name"
VALUE = "#pane .value pre"
EDITOR = "#editor textarea"
PANE_STATE = "#pane .freshness"
MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script>'
PASSWORD = "pässword"
ZONES = ["<b>a</b>", "b", "c"]

numbers = itertools.count(1)


class Store:
    """A cluster with auth on, and calls to it as root."""

    def __init__(self, cluster):
        self.cluster, self.member = cluster, cluster.members[0]
        self.root = self.member.cli("auth", "init").stdout.strip()
        self.proxy = cluster.proxy()
        self.spared = contextlib.ExitStack()

    def call(self, method, path, body=None, token=None):
        body = json.dumps(body) if isinstance(body, dict) else body
        reply = self.member.http(method, f"/v1/{path}", body, token=token or self.root)
        assert reply.status == 200, reply.text
        return reply.json

    def put(self, key, value, query="", token=None):
        return self.call("PUT", f"kv/?key={quote(key, safe='')}{query}", value, token)

    def get(self, key):
        """The value's bytes, or None."""
        reply = self.member.http("GET", f"/v1/kv/?raw&key={quote(key, safe='')}", token=self.root)
        assert reply.status in (200, 404), reply.text
        return reply.body if reply.status == 200 else None

    def load(self, prefix, names):
        self.call("POST", f"load/{prefix}", "".join(
            f'{{"key": "{name}", "value": "v"}}\n' for name in names))

    def add_tenant(self, **settings):
        name = f"t{next(numbers)}"
        token = self.call("PUT", f"tenants/{name}", {"prefix": f"{name}/", **settings})["token"]
        return name, token

    def accepts(self, token):
        """Whether every member and proxy does. They must agree."""
        statuses = {node.http("GET", "/v1/leases", token=token).status
                    for node in self.cluster.running_nodes()}
        assert statuses in ({200}, {401})
        return statuses == {200}

    def spare(self, *nodes):
        self.spared.enter_context(sparing(*(node.process.pid for node in nodes)))

    def stop(self, node):
        """Until the test ends."""
        defer(lambda: self.spare(node.start().wait_ready()))
        node.stop()

    def suspend(self, *nodes):
        defer(self.resume)
        for node in nodes:
            node.pause()

    def resume(self):
        for node in self.cluster.processes:
            node.resume()
        for node in self.cluster.running_nodes():
            node.wait_ready()


@pytest.fixture(scope="module")
def store():
    zones = [["--zone", zone] for zone in ZONES]
    with harness.Cluster(3, ["--bcrypt-cost", "4"], member_flags=zones) as cluster:
        shared = Store(cluster)
        shared.load("big/", [f"{n // 1000:02}/{n % 1000:03}" for n in range(88_000)])
        shared.load("big/flat/", [f"{n:05}" for n in range(12_000)])
        with shared.spared:
            shared.spare(*cluster.processes)
            yield shared
        assert not [node.name for node in cluster.processes if node.crashed()]


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    """Of the certificate for root that the browsers have."""
    made = harness.Authority(tmp_path_factory.mktemp("console") / "certs")
    made.issue("root")
    return made


@pytest.fixture(scope="module", params=[
    pytest.param(kind, marks=pytest.mark.xdist_group(kind)) for kind in ("chromium", "firefox")])
def browser(request, tmp_path_factory, authority):
    folder = tmp_path_factory.mktemp(request.param)
    with Browser(request.param, folder, (authority, "root")) as started:
        with sparing(started.process.process.pid):
            yield started


@pytest.fixture(params=["member", "proxy"])
def role(request):
    return request.param


def new_console(browser, node):
    """It must end with no error, and having asked nobody else for anything."""
    def check():
        urls = console.evaluate("performance.getEntriesByType('resource').map(({name}) => name)")
        origin = console.evaluate("location.origin")
        assert urls and [url for url in urls if not url.startswith(f"{origin}/")] == []
        assert console.uncaught_errors() == []
    console = Console(browser, node)
    defer(console.close)
    defer(check)
    return console


@pytest.fixture
def console(browser, store, role):
    return new_console(browser, getattr(store, role))


@pytest.fixture
def folder():
    return f"f{next(numbers)}/"


def save(console, button="Save"):
    console.activate(button, "#pane")
    console.wait_for("#editor", [])


def test_an_open_key_stays_current_when_the_listing_has_no_room_for_it(console, store, folder):
    store.put(f"{folder}z", "old")
    console.open(f"#keys?in={folder}", store.root).activate("z", "#names")
    console.wait_for(VALUE, ["old"])
    crowd = [f"{n:03}" for n in range(250)]
    store.load(folder, crowd)
    console.wait_for(NAMES, crowd[:200])
    store.put(f"{folder}z", "new")
    console.wait_for(VALUE, ["new"])
    console.wait_for(PANE_STATE, ["Live"])
    store.call("DELETE", f"kv/{folder}z")
    console.wait_for("#pane .empty", ["This key does not exist."])


def test_without_a_majority_a_key_is_shown_as_possibly_old(console, store, folder):
    for name in ("one", "two"):
        store.put(folder + name, f"value {name}")
    console.open(f"#keys?key={folder}one", store.root).wait_for(VALUE, ["value one"])
    answering = console.node.http("GET", "/v1/status", token=store.root).json["name"]
    store.suspend(*(member for member in store.cluster.members if member.name != answering))
    console.activate("two", "#names")
    console.wait_for("#pane h2", [f"{folder}two"])
    assert "value one" not in console.texts(VALUE)
    console.wait_for(VALUE, ["value two"])
    console.wait_for(".freshness", ["Possibly old", "Possibly old"])
    console.wait_for("#health", ["No leader"])
    console.activate("Doctor", "nav")
    console.wait_for("#findings", "reaches 1 of 3 voters")
    console.evaluate("history.back()")
    store.resume()
    console.wait_for(".freshness", ["Live", "Live"])


def test_a_suspended_node_is_shown_and_leads_to_the_others(console, store, folder):
    store.put(f"{folder}k", "v")
    console.open("", store.root).wait_for("#map .zone text", ZONES)
    other, last = store.cluster.members[1:]
    store.suspend(last)
    console.wait_for("#map .member.critical .name", [last.name])
    console.wait_for("#findings", "one more failure stops the cluster")
    store.resume()

    console.go(f"#keys?key={folder}k")
    console.wait_for(PANE_STATE, ["Live"])
    store.suspend(console.node)
    console.wait_for("#outage", "is not answering")
    console.wait_for("#health", ["No answer"])
    console.wait_for(PANE_STATE, "As of")
    console.move_to(other)
    console.sign_in(store.root)
    console.wait_for(VALUE, ["v"])
    console.activate("Events", "nav")
    console.fill("#filter", "lost touch")
    console.wait_for("#events tr", f'lost touch with "{last.name}"')
    wait_for(lambda: set(console.texts("#events td .badge")) == {"link"})


def test_a_stopped_node_leads_to_the_others(console, store, folder):
    store.put(f"{folder}k", "v")
    console.open(f"#keys?key={folder}k", store.root).wait_for(PANE_STATE, ["Live"])
    store.stop(console.node)
    console.wait_for("#health", ["Disconnected"])
    console.wait_for(PANE_STATE, "As of")
    others = store.cluster.others(console.node)
    console.wait_for("#outage a b", [member.name for member in others])
    console.move_to(others[-1])
    console.sign_in(store.root)
    console.wait_for(VALUE, ["v"])


def test_a_login_is_renewed_or_asked_for_again_in_the_same_place(browser, role, make_cluster):
    store = Store(make_cluster(flags=["--bcrypt-cost", "4", "--auth-token", "jwt,ttl=3s"]))
    name, _ = store.add_tenant(password=PASSWORD)
    store.put(f"{name}/k", "v")
    console = new_console(browser, getattr(store, role)).open(f"#keys?key={name}/k&do=edit")
    console.sign_in(user=name, password=PASSWORD)
    console.fill(EDITOR, "typed")
    first = console.evaluate("sessionStorage['holdfast-token']")
    wait_for(lambda: console.evaluate("sessionStorage['holdfast-token']") not in (first, None))
    assert "sword" not in console.evaluate("JSON.stringify([sessionStorage, localStorage])")
    console.reload()
    console.wait_for("#sign-in", "Sign in again")
    console.sign_in(user=name, password=PASSWORD)
    assert console.value_of(EDITOR) == "typed"

    # A save with no answer says so, and keeps what was typed.
    console.node.kill()
    console.wait_for("#health", ["Disconnected"])
    console.wait_for("#outage a b", ["m1"] if role == "proxy" else [])
    console.activate("Save", "#editor")
    console.wait_for("#editor .notice", "It is not known whether this was done")
    console.node.start().wait_ready()
    console.wait_for("#outage", [])
    save(console)
    assert store.get(f"{name}/k") == b"typed"


def test_signing_out_ends_the_login_everywhere(console, store):
    name, lasting = store.add_tenant(password=PASSWORD)
    elsewhere = store.call("POST", "login", {"name": name, "password": PASSWORD})["token"]
    console.open(f"#keys?in={name}/&do=new").submit(token="wrong")
    console.wait_for("#sign-in .notice", "Invalid auth token")
    console.submit(user=name, password="wrong")
    console.wait_for("#sign-in .notice", "Authentication failed")
    console.sign_in(user=name, password=PASSWORD)
    console.reload()
    console.fill(EDITOR, "a secret")
    token = console.evaluate("sessionStorage['holdfast-token']")
    assert store.accepts(token)
    console.activate("Sign out", "header")
    console.wait_for("#sign-in", "the login has ended")
    assert not store.accepts(token)
    assert store.accepts(elsewhere)
    assert console.evaluate("sessionStorage.length") == 0
    assert name not in console.texts("body")[0]

    console.sign_in(lasting)
    console.activate("Sign out", "header")
    console.wait_for("#sign-in", "works until it is revoked")
    assert store.accepts(lasting)


def test_a_tenant_is_told_of_a_full_quota_and_offered_only_what_it_may_do(console, store, folder):
    name, token = store.add_tenant(max_keys=1, grant_read=[folder])
    store.put(f"{folder}shared", "v")
    store.put(f"{name}/k", "v")
    console.open("", token).wait_for("#health", ["Quota full"])
    console.wait_for("main > .notice", "Delete keys that you no longer need, or ask an operator")
    assert console.texts("nav a") == ["Cluster", "Keys", "Tenants", "Top", "Doctor"]
    console.activate("See your use")
    console.wait_for("#tenant .meter.critical", "1 of 1")
    console.wait_for("#grants td:nth-child(2n + 1)", [folder, "read", f"{name}/", "read and write"])
    assert console.texts("#tenant button") == []

    console.activate("Keys", "nav")
    console.activate("New key")
    console.submit(name="another")
    console.wait_for("#editor .notice", "This was not done")
    console.activate("All keys")
    console.wait_for(NAMES, [folder, f"{name}/"])
    console.activate(folder, "#names")
    console.activate("shared", "#names")
    console.wait_for(VALUE, ["v"])
    assert console.texts("#folder .button, .tabs :is(.button, button)") == ["Folder history"]
    console.go("#keys?key=big/00/000")
    console.wait_for("#pane .notice", "You may not see this key")
    console.go("#hosts")
    console.wait_for("main", "You may not see this page")
    store.call("DELETE", f"kv/{name}/k")
    console.wait_for("main > .notice", ["You may not see this page."])

    def health():
        """The doctor remembers the elections that earlier tests have caused."""
        findings = console.node.http("GET", "/v1/status", token=token).json["findings"]
        return "1 problem" if "many-elections" in [each["code"] for each in findings] else "Healthy"
    wait_for(lambda: console.texts("#health") == [health()], "the cluster's own health")


def test_a_jailed_tenant_with_a_read_only_token_only_reads(console, store):
    name, _ = store.add_tenant(jail=True)
    store.put(f"{name}/a/k", "v")
    token = store.call("POST", f"tenants/{name}/tokens?read_only")["token"]
    console.open("#keys", token).activate("a/", "#names")
    console.activate("k", "#names")
    console.activate("History", ".tabs")
    console.activate("created", "#changes")
    console.wait_for(".diff ins", ["v"])
    assert console.texts("main :is(.button, button)") == ["Folder history"]
    console.activate("Tenants", "nav")
    console.wait_for("#tokens", "in use here")
    assert console.texts("main button") == []


def test_the_keyboard_reaches_a_key_and_back_and_reload_keep_the_place(console, store, folder):
    for name in ("apple", "sub/grape", "sub/melon", "sub/papaya"):
        store.put(folder + name, name)
    console.open(f"#keys?in={folder}", store.root).wait_for(NAMES, ["apple", "sub/"])
    console.press("/", "ArrowDown", "End", "Enter")
    console.wait_for(NAMES, ["grape", "melon", "papaya"])
    console.wait_for("#names :focus", ["grape"])
    console.press("/", *"AP")
    console.wait_for(NAMES, ["grape", "papaya"])
    console.press("ArrowDown", "ArrowDown", "Enter")
    console.wait_for(VALUE, ["sub/papaya"])
    console.reload()
    console.wait_for(VALUE, ["sub/papaya"])
    console.wait_for(NAMES, ["grape", "papaya"])
    console.evaluate("history.back()")
    console.wait_for("#pane", [])
    console.wait_for(NAMES, ["grape", "papaya"])
    assert console.value_of("#filter") == "AP"

    console.press("/", "ArrowDown", "Enter")
    console.wait_for(VALUE, ["sub/grape"])
    for _ in range(8):
        if console.texts(":focus") != ["Edit"]:
            console.press("Tab")
    console.press("Enter")
    console.wait_for(f"{EDITOR}:focus", "")
    console.press(("Control", "a"), *"ripe", ("Control", "Enter"))
    console.wait_for(VALUE, ["ripe"])
    console.press("/", "ArrowDown", "ArrowLeft")
    console.wait_for(NAMES, ["apple", "sub/"])


def test_every_one_of_100000_keys_can_be_reached(console, store):
    console.open("#keys?in=big/", store.root)
    console.wait_for(NAMES, [*(f"{n:02}/" for n in range(88)), "flat/"])
    console.activate("87/", "#names")
    for start in range(0, 1000, 200):
        console.wait_for(NAMES, [f"{n:03}" for n in range(start, start + 200)])
        if start < 800:
            console.activate("Next page")
    assert console.texts("#folder .foot a") == ["First page"]
    console.activate("999", "#names")
    console.wait_for("#pane h2", ["big/87/999"])

    console.go("#keys?in=big/flat/")
    console.wait_for(NAMES, "00199")
    console.fill("#filter", "1999")
    console.wait_for(NAMES, ["01999", "11999"])
    console.focus("#match")
    console.press("S")
    console.wait_for("#names", "No name matches")
    console.fill("#filter", "1199")
    console.wait_for(NAMES, [f"1199{n}" for n in range(10)])


def test_names_and_values_stay_text_and_are_told_apart(console, store, folder):
    long = "n" * 400
    odd = {MARKUP.replace("/", ""): MARKUP, "a\u202eb\n": "tab\tbell\a\n", f"{long}1": "1",
           f"{long}2": "2", "q?x#%2F&in=": "query", "space ": "space"}
    for name, value in odd.items():
        store.put(folder + name, value)
    store.put(f"{folder}".encode() + b"\xff\x00", b"\xfe<i>")
    console.open(f"#keys?in={folder}", store.root).wait_for(NAMES, [
        MARKUP.replace("/", ""), r"a\u{202e}b\n", *(f"{'n' * 120}…{'n' * 119}{n}" for n in "12"),
        "q?x#%2F&in=", r"space\x20", r"\xff\x00"])
    assert console.evaluate("""[...document.querySelectorAll('#names, #names :is(a, .name)')]
                               .every((each) => each.scrollWidth <= each.clientWidth + 1)""")
    console.focus("#filter")
    for value in (MARKUP, "tab\tbell\\x07\n", "1", "2", "query", "space",
                  f"000000  {'fe 3c 69 3e':47}  .<i>"):
        console.press("ArrowDown", "Enter")
        console.wait_for(VALUE, [value])
        assert console.evaluate("document.querySelectorAll('main :is(img, script, i)').length") == 0
    store.put("..", folder)
    console.go("#keys?key=..")
    console.wait_for(VALUE, [folder])

    # The policy refuses markup from a string, and other hosts.
    assert console.uncaught_errors() == []
    assert console.evaluate("(() => { try { document.body.innerHTML = '<b>' } "
                            "catch (error) { return error.name } })()") == "TypeError"
    other = store.cluster.members[1].url
    assert console.evaluate(f"fetch('{other}/version', {{mode: 'no-cors'}})"
                            ".then(() => 'sent', () => 'refused')") == "refused"
    wait_for(lambda: any("connect-src" in error for error in console.uncaught_errors()))
    console.reload()
    console.wait_for(VALUE, [folder])
    console.browser.events.clear()


def test_a_large_value_is_read_copied_and_downloaded(console, store, folder):
    text = "".join(f"line {n} é\n" for n in range(10_000))
    names = {f"text{next(numbers)}.txt": text.encode(),
             f"binary{next(numbers)}.bin": bytes(range(256)) * 100}
    console.open("", store.root)
    for name, value in reversed(names.items()):
        store.put(folder + name, value)
        console.go(f"#keys?key={folder}{name}")
        console.wait_for("#pane h2", [folder + name])
        console.activate("Download")
        wait_for(lambda: (console.browser.downloads / name).read_bytes() == value, name)
    console.activate("Show all")
    console.wait_for(VALUE, [text])
    console.activate("Copy")
    console.wait_for(".value button", "Copied")
    console.activate("New key")
    console.fill("[name=name]", "pasted")
    console.press("Tab", ("Control", "v"))
    wait_for(lambda: console.value_of(EDITOR) == text, "the text to be pasted")
    save(console)
    assert store.get(f"{folder}pasted") == text.encode()


def test_a_large_file_is_saved_without_being_shown(console, store, folder, tmp_path):
    def choose(content):
        (tmp_path / "file").write_bytes(content)
        console.choose_file("[name=file]", tmp_path / "file")
        console.wait_for("#editor .notice", f"has {len(content):,} characters")
        assert console.texts(EDITOR) == []
    console.open(f"#keys?key={folder}k&do=edit", store.root).focus(EDITOR)
    choose(b"x\n" * 1_000_000)
    console.activate("Save", "#editor")
    console.wait_for("#editor .notice", "--max-request-bytes")
    text = ("x" * 999 + "\n") * 201
    choose(text.encode())
    save(console)
    assert store.get(f"{folder}k") == text.encode()
    console.activate("Edit", ".tabs")
    console.activate("Edit it anyway")
    assert console.value_of(f"{EDITOR}:focus") == text


def test_all_can_be_reached_at_a_phones_width_in_light_and_dark(console, store):
    name, _ = store.add_tenant(max_keys=10)
    store.put(f"{name}/{'long' * 30}", "value " * 50)
    console.resize(360, 720)
    console.open("", store.root)
    for address, selector in {
            f"#keys?in={name}/": NAMES, f"#keys?key={name}/{'long' * 30}": VALUE,
            f"#keys?key={name}/{'long' * 30}&do=edit": "#editor :is(button, select, textarea)",
            "#events": "#events td", "#tenants": "#tenants .meter", "#cluster": "#members td",
            f"#tenants?name={name}": "#tenant .meter, #tokens button", "#top": "td"}.items():
        console.go(address)
        console.wait_for(selector, "")
        assert console.evaluate(f"""[...document.querySelectorAll('{selector}, header a')]
            .map((each) => each.getBoundingClientRect())
            .every(({{left, right}}) => 0 <= left && right <= innerWidth)"""), address
        assert console.evaluate("document.documentElement.scrollWidth <= innerWidth"), address
    colours = set()
    for theme in ("light", "dark", "auto"):
        console.activate("Theme", "header")
        console.wait_for("#theme", [f"Theme: {theme}"])
        colours.add(console.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(colours) == 2


def test_a_key_is_created_and_deleted_only_as_it_was_seen(console, store, folder):
    store.put(f"{folder}taken", "theirs")
    console.open(f"#keys?in={folder}", store.root).activate("New key")
    console.fill(EDITOR, "mine")
    console.submit(name="taken")
    console.wait_for("#conflict", "the key exists already")
    console.submit(name="sub/new")
    console.wait_for("#pane h2", [f"{folder}sub/new"])
    assert (store.get(f"{folder}taken"), store.get(f"{folder}sub/new")) == (b"theirs", b"mine")

    console.activate("Delete", ".tabs")
    console.wait_for("dialog", "Delete this key?")
    store.put(f"{folder}sub/new", "changed")
    console.activate("Delete the key", "dialog")
    console.wait_for("dialog .notice", "has changed since you saw it")
    console.press("Escape")
    console.wait_for(VALUE, ["changed"])
    console.activate("Delete", ".tabs")
    console.activate("Delete the key", "dialog")
    console.wait_for(NAMES, ["taken"])
    assert store.get(f"{folder}sub/new") is None

    console.activate("History", ".tabs")
    console.activate("deleted", "#changes")
    console.activate("Revert to before this")
    console.activate("Revert 1 key")
    console.wait_for(VALUE, ["changed"])


def test_a_conflict_shows_both_versions_and_loses_no_typing(console, store, folder):
    key = f"{folder}k"
    store.put(key, "first")
    console.open(f"#keys?key={key}&do=edit", store.root).fill(EDITOR, "mine")
    store.put(key, "second")
    console.wait_for("#editor", "Somebody has changed this key")
    console.reload()

    def is_refused(button, theirs):
        console.activate(button)
        console.wait_for(VALUE, [theirs])
        console.wait_for("#conflict .diff > *", [theirs, console.value_of(EDITOR)])
        console.wait_for("#editor [aria-busy=true]", [])
        assert store.get(key) == theirs.encode()
    is_refused("Save", "second")
    assert console.value_of(EDITOR) == "mine"
    console.fill(EDITOR, "merged")
    is_refused("Save", "second")
    store.put(key, "third")
    is_refused("Replace the other version", "third")
    save(console, "Replace the other version")
    assert store.get(key) == b"merged"

    console.activate("Edit", ".tabs")
    console.fill(EDITOR, "dropped")
    console.activate("Value", ".tabs")
    console.activate("Go on editing")
    assert console.value_of(EDITOR) == "dropped"
    save(console, "Discard")
    assert (console.texts("#pane .notice"), store.get(key)) == ([], b"merged")

    console.activate("Edit", ".tabs")
    console.fill(EDITOR, "again")
    store.call("DELETE", f"kv/{key}")
    console.activate("Save", "#editor")
    console.wait_for("#conflict", "was deleted after you opened it")
    assert store.get(key) is None
    save(console, "Create the key anew")
    assert store.get(key) == b"again"


def test_bytes_line_ends_and_leases_survive_an_edit(console, store, folder, tmp_path):
    console.open("", store.root)
    for n, (value, added) in enumerate((
            (bytes(range(256)), b"x\n"), (b"a\r\nb\\n\r\n", b"x\r\n"),
            ("\ufeffé\r\nb\nc\r\\\0\x85".encode(), b"x\n"), (b"\n no end ", b"x\n"))):
        lease = store.put(f"{folder}{n}", value, "&ttl=1h")["lease"]
        console.go(f"#keys?key={folder}{n}&do=edit")
        console.wait_for("#pane h2", [f"{folder}{n}"])
        console.focus(EDITOR)
        console.press(("Control", "End"), "x", "Enter")
        save(console)
        assert store.get(f"{folder}{n}") == value + added
        assert store.call("GET", f"kv/{folder}{n}")["lease"] == lease

    console.activate("Edit", ".tabs")
    console.focus("[name=form]")
    console.press("B")
    console.fill(EDITOR, r"\xff\q")
    console.activate("Save", "#editor")
    console.wait_for("#editor .notice", "Line 1 has a backslash that begins no escape")
    (tmp_path / "file").write_bytes(b"\x89PNG\r\n")
    console.choose_file("[name=file]", tmp_path / "file")
    wait_for(lambda: console.value_of(EDITOR) == "\\x89PNG\\r\n", "the file to be loaded")
    save(console)
    assert store.get(f"{folder}{n}") == b"\x89PNG\r\n"


SECOND_CLICK = """document.querySelector('#pane .danger').dispatchEvent(
    new MouseEvent('click', {detail: 2, bubbles: true, cancelable: true})) ? 'taken' : 'ignored'"""


def test_deleting_a_folder_shows_the_count_first_and_can_be_undone(console, store, folder):
    store.load(folder, [f"sub{n % 3}/{n}" for n in range(300)])
    store.put(folder[:-1], "beside it")
    console.open(f"#keys?in={folder}", store.root).activate("Delete folder")
    console.wait_for("#count", "300 keys")
    store.put(f"{folder}late", "v")
    console.activate("Delete 300 keys")
    console.wait_for("#pane .notice", "have been added since they were counted")
    console.wait_for("#pane .danger:not([aria-busy=true])", ["Delete 301 keys"])
    assert console.evaluate(SECOND_CLICK) == "ignored"
    assert store.call("GET", f"kv/{folder}?count")["count"] == 301
    console.activate("Delete 301 keys")
    console.wait_for("#pane .notice", "Deleted 301 keys")
    assert store.call("GET", f"kv/{folder[:-1]}?count&prefix")["count"] == 1
    console.activate("Undo")
    console.wait_for("#plan", "restores 301 keys, changes 0 and deletes 0")
    console.activate("Revert 301 keys")
    console.wait_for(NAMES, ["late", "sub0/", "sub1/", "sub2/"])
    console.wait_for("#changes .badge", ["created"] * 50)
    assert store.call("GET", f"kv/{folder}?count")["count"] == 301
    first_page = console.texts("#changes .name")
    console.activate("Older")
    wait_for(lambda: (page := console.texts("#changes .name")) and not {*page} & {*first_page})


def test_a_history_shows_who_and_when_with_a_diff_and_a_revert(console, store):
    name, token = store.add_tenant()
    key = f"{name}/k"
    store.put(key, "host: db1\nport: 1\n", token=token)
    store.put(key, "host: db2\nport: 1\n")
    console.open(f"#keys?key={key}", store.root).activate("History", ".tabs")
    console.wait_for("#changes .who strong", ["root", name])
    times = console.evaluate("[...document.querySelectorAll('#changes time')]"
                             ".map(({dateTime}) => dateTime.slice(0, 19))")
    assert times == [each["time"][:19] for each in store.call("GET", f"history/{key}")["changes"]]
    console.activate("changed", "#changes")
    console.wait_for(".diff > *", ["host: db1", "host: db2", "port: 1"])
    assert console.texts(".diff mark") == ["db1", "db2"]
    console.activate("created", "#changes")
    console.activate("Revert to this")
    console.wait_for("#planned del", ["host: db2"])
    store.put(key, "host: db3\nport: 1\n")
    console.activate("Revert 1 key")
    console.wait_for("#pane .notice", "has changed since you saw the difference")
    console.wait_for("#planned del", ["host: db3"])
    console.activate("Revert 1 key")
    console.wait_for(VALUE, ["host: db1\nport: 1\n"])
    assert store.get(key) == b"host: db1\nport: 1\n"


def test_root_adds_a_tenant_and_issues_and_revokes_its_tokens(console, store):
    def new_token():
        console.wait_for("#new-token", "")
        token = console.texts("#new-token")[0]
        console.activate("Done", "dialog")
        return token
    existing, _ = store.add_tenant(max_keys=7)
    name = f"t{next(numbers)}"
    console.open("#tenants", store.root).activate("Add a tenant")
    console.submit(name=existing, prefix=f"{existing}/", max_keys="4")
    console.wait_for("#new-tenant .notice", "A tenant with that name exists")
    console.submit(name=name, prefix=f"{name}/", max_bytes="2")
    first = new_token()
    store.put(f"{name}/k", "v", token=first)
    store.call("PATCH", f"tenants/{name}", {"grant_write": [f"more-{name}/"]})
    console.wait_for("#tenant .meter", "1 of 4")
    console.wait_for("#tenant .meter", "of 2 MiB")
    console.wait_for("#grants td:first-child", [f"more-{name}/", f"{name}/"])
    console.activate("Change quotas")
    console.submit(max_keys="8")
    console.wait_for("#tenant .meter", "1 of 8")

    console.activate("Issue a token")
    console.submit(label="deploys")
    second = new_token()
    assert store.accepts(second)
    console.focus("[aria-label='Revoke deploys']")
    console.press("Enter")
    console.activate("Revoke the token", "dialog")
    console.wait_for("#tokens tbody button", ["Revoke"])
    assert (store.accepts(first), store.accepts(second)) == (True, False)

    console.activate("Tenants", "nav")
    console.fill("#filter", f"{name}/")
    console.wait_for("#tenants strong", [name])
    console.activate("Top", "nav")
    console.wait_for("#top-users strong", name)
    console.focus("#sort")
    console.press("c")
    wait_for(lambda: console.address() == "#top?sort=calls", "the order to be in the address")
    console.wait_for("#top-callers", harness.HOST)


def test_a_proxy_in_front_of_etcd_has_the_status_and_the_keys(browser, make_cluster):
    cluster = make_cluster(program=harness.ETCD)
    cluster.members[0].put("app/k", "old")
    console = new_console(browser, cluster.proxy()).open("#keys")
    console.activate("app/", "#names")
    console.activate("k", "#names")
    console.activate("Edit", ".tabs")
    console.fill(EDITOR, "new")
    save(console)
    assert cluster.members[0].get("app/k") == "new"
    assert console.texts("nav a, .tabs a") == ["Cluster", "Keys", "Value", "Edit"]
    console.activate("Cluster", "nav")
    console.wait_for("main", "The upstream is")


class OtherSite(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(b"<!doctype html><body>another site")

    def log_message(self, *_):
        pass


# Each way in which a page can send a body with the browser's certificate. The form's is JSON.
FETCH_AND_ADD_FORM = """(async (url) => {
  await fetch(`${url}/v1/txn`, {method: "POST", mode: "no-cors", credentials: "include",
      body: '{"then": [{"put": {"key": "stolen", "value": "fetch"}}]}'});
  const add = (tag, parent, fields) =>
    parent.appendChild(Object.assign(document.createElement(tag), fields));
  const form = add("form", document.body,
      {method: "POST", action: `${url}/v1/txn`, enctype: "text/plain"});
  add("input", form, {name: '{"then": [{"put": {"key": "stolen", "value": "', value: '"}}]}'});
})"""


@pytest.fixture
def fleet(make_cluster, authority):
    """An enrolling cluster whose CA the browsers trust, and that takes calls from any origin."""
    class Trusted(Fleet):
        def make_authority(self, data_dir):
            for folder in (data_dir / "tls", self.cluster.authority.folder):
                shutil.copytree(authority.folder, folder, dirs_exist_ok=True)
    made = Trusted(make_cluster(0), flags=["--cors", "*"])
    made.cli("auth", "init")
    made.member, made.valid_for = made.first, "3h"
    made.proxy = made.add_proxy(made.token("proxy"), "--cors", "*",
                                name="enrolled").start().wait_ready()
    made.cli("auth", "allow-proxy", "enrolled", "root")
    return made


def test_hosts_are_shown_with_their_certificates_expiry(browser, role, fleet):
    own = fleet.cluster.authority.issue("by-hand", "proxy", "--valid-for", "400d")
    fleet.add_proxy(None, f"--tls={own}", name="by-hand").start()
    fleet.cli("cert", "revoke", "stolen")
    console = new_console(browser, getattr(fleet, role)).open("#hosts")
    console.wait_for("#hosts strong", ["enrolled", "m1", "by-hand", "stolen"])
    console.wait_for("#hosts td .badge", ["valid", "valid", "valid", "revoked"])
    assert [text.split(" · ")[0] for text in console.texts("#hosts [data-heading=Expires]")] == [
        "in 3 hours", "in 24 hours", "in 400 days", "–"]
    console.fill("#filter", "member")
    console.wait_for("#hosts strong", ["m1"])


def test_a_certificate_signs_in_and_no_other_site_can_use_it(browser, role, fleet):
    node = getattr(fleet, role)
    console = new_console(browser, node).open("#keys?do=new")
    console.wait_for("#viewer", ["root"])
    console.submit(name="own")
    console.wait_for(NAMES, ["own"])

    with http.server.ThreadingHTTPServer((harness.HOST, harness.free_port()), OtherSite) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        tab = Tab(browser)
        defer(tab.close)
        try:
            tab.visit(f"http://{harness.HOST}:{site.server_port}/")
        finally:
            site.shutdown()
    tab.evaluate(f"{FETCH_AND_ADD_FORM}('{node.url}')")
    assert tab.status_of_next_page("document.forms[0].submit()") == 403
    assert fleet.member.get("stolen") is None
