"""Status, the doctor, events, metrics and logs, on clusters that are well and that are not."""

import datetime
import json
import re
import signal
import socket
from types import SimpleNamespace

import pytest

import harness
from harness import wait_for

FAILED, UNAVAILABLE, DENIED = 1, 5, 6
PATIENT = {"HOLDFAST_DIAL_TIMEOUT": "30s", "HOLDFAST_COMMAND_TIMEOUT": "30s"}


def status(node, **options):
    return node.http("GET", "/v1/status", **options).json


def events(node, query=""):
    return node.http("GET", f"/v1/events{query}").json["events"]


def event_lines(node):
    return "\n".join("{member} {kind}: {text}".format(**event) for event in events(node))


def samples(node, path="/metrics", **options):
    lines = node.http("GET", path, **options).text.splitlines()
    return {series: float(value) for series, value in
            (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))}


def doctor(*nodes, flags=()):
    """Its exit code, and the codes of its problems."""
    result = harness.holdfast("doctor", "-o", "json", "--endpoints",
                              ",".join(node.url for node in nodes), *flags, check=False,
                              env=PATIENT)
    findings = json.loads(result.stdout)["findings"]
    assert all(each["problem"] and each["remedy"] for each in findings)
    # The disks of a busy test machine may really be slow.
    return result.returncode, {each["code"] for each in findings
                               if each["severity"] != "note" and each["code"] != "slow-disk"}


def wait_for_event(node, pattern):
    wait_for(lambda: re.search(pattern, event_lines(node)), f"{pattern} in {node.name}'s events")


def test_status_and_doctor_follow_the_loss_of_one_member_after_another(make_cluster):
    cluster = make_cluster(3, member_flags=[["--zone", zone] for zone in "abc"])
    m1, m2, m3 = cluster.members
    proxies = [cluster.proxy("--zone", zone) for zone in "ac"]
    wait_for(lambda: [(proxy["name"], proxy["upstream"]) for proxy in
                      sorted(status(m2)["proxies"], key=lambda proxy: proxy["name"])]
             == [("proxy1", "m1"), ("proxy2", "m3")], "m2 to list the others' proxies")
    for pattern in (r"\nsurvives +1 more failure, or the loss of any one zone",
                    r"\ndigests +equal on 3 of 3", r"\nfrom m3( +\S+){3}\n"):
        wait_for(lambda: re.search(pattern, proxies[0].cli("status").stdout), pattern)
    wait_for(lambda: doctor(m1, m2, m3, *proxies) == (0, set()))
    wait_for(lambda: m1.cli("doctor", "--quiet", check=False).stdout == "")

    m3.kill()
    wait_for(lambda: doctor(m1, m2, m3) ==
             (FAILED, {"member-down", "no-margin", "unreachable"}))
    assert status(m1)["failures_tolerated"] == 0
    assert m1.cli("member", "safe-to-stop", "m2", check=False).returncode == FAILED
    wait_for(lambda: status(m1)["critical_zones"] == ["a", "b"])
    gone = next(each["id"] for each in status(m1)["members"] if each["name"] == "m3")
    wait_for(lambda: samples(m1)[f'etcd_network_peer_sent_failures_total{{To="{gone}"}}'] > 0)

    m2.kill()
    wait_for(lambda: doctor(m1) == (UNAVAILABLE, {"no-leader", "member-down"}))
    assert "reaches 1 of 3 voters" in m1.cli("doctor", check=False).stdout
    assert samples(m1)["etcd_server_has_leader"] == 0
    proxies[0].wait_for_log("no majority is in reach")
    wait_for(lambda: "m1\tquorum\twarn" in proxies[0].cli("events", check=False).stdout)
    m1.signal(signal.SIGSTOP)
    impatient = ["--command-timeout", "200ms", "--dial-timeout", "200ms"]
    assert doctor(m1, flags=impatient)[0] == UNAVAILABLE
    m1.kill()
    assert doctor(m1) == (UNAVAILABLE, {"unreachable"})


def test_every_member_has_the_events_even_of_those_that_are_gone(make_cluster):
    began = datetime.datetime.now(datetime.timezone.utc) - datetime.timedelta(seconds=1)
    cluster = make_cluster(3)
    first = cluster.leader()
    witness, other = (member for member in cluster.members if member is not first)
    follower = cluster.spawn("follower", harness.PROGRAM, *witness.cli_flags(), "events", "-f")
    wait_for(lambda: status(witness)["sound_voters"] == 3)
    witness.cli("member", "resync", other.name)
    wait_for_event(witness, rf"{other.name} fence: .*an operator asked(.|\n)*"
                            rf"{other.name} repair: the state has been repaired")
    first.stop()
    wait_for_event(witness, f"{first.name} stop: stopping")
    follower.wait_for_log(f"{first.name}\tstop\tinfo\tstopping")
    wait_for(lambda: status(witness)["sound_voters"] == 2)
    wait_for(lambda: witness.cli("member", "remove", first.name, check=False).returncode == 0)
    wait_for_event(witness, f'removal: removing "{first.name}", as asked')
    witness.cli("member", "add", "m4", "--peer-urls", cluster.new_url(), "--learner")
    wait_for_event(witness, "join: adding .* as a learner")

    other.kill()
    other.start()
    wait_for(lambda: event_lines(other).count(f"{other.name} start") == 2
             and events(other) == events(witness), "a restarted member to get the record back")
    told = events(witness)
    times = [datetime.datetime.fromisoformat(event["time"]) for event in told]
    assert times == sorted(times)
    assert began < times[0] < times[-1] <= datetime.datetime.now(began.tzinfo)
    assert [event["kind"] for event in events(witness, "?kind=start&limit=2")] == ["start"] * 2
    assert events(witness, "?kind=start&since=1ms") == []
    assert witness.http("GET", "/v1/events?kind=elections").status == 400
    lines = witness.cli("events", "--kind", "removal", "-o", "json").stdout.splitlines()
    assert list(map(json.loads, lines)) == events(witness, "?kind=removal")
    assert follower.log().count("stopping, as asked") == 1

    # The cause of a repair may name a key.
    wait_for(lambda: status(witness)["sound_voters"] == 2)
    witness.cli("member", "resync", other.name)
    root = witness.cli("auth", "init").stdout.strip()
    tenant = witness.cli("--token", root, "tenant", "add", "t", "--prefix", "t/").stdout.strip()
    assert "an operator asked" in str(status(witness, token=root))
    assert "only root may see the cause" in str(status(witness, token=tenant))
    assert "an operator asked" not in str(status(witness, token=tenant))


def test_the_doctor_notices_a_full_store_and_endpoints_of_two_clusters(make_cluster):
    member = make_cluster(flags=["--quota-backend-bytes", "1MiB"]).members[0]
    for number in range(9):
        member.put(f"k{number}", "x" * 100_000)
    assert doctor(member) == (FAILED, {"nearly-full"})
    with pytest.raises(harness.ApiError):
        member.put("big", "x" * 500_000)
    wait_for_event(member, "alarm: NOSPACE is raised")
    assert doctor(member) == (FAILED, {"no-space"})
    assert samples(member)['holdfast_alarm{alarm="NOSPACE"}'] == 1
    assert doctor(make_cluster().members[0], member) == (FAILED, {"two-clusters"})


@pytest.fixture
def store(make_cluster):
    """A member and a proxy with auth on, and two tenants, of which one is at its quota."""
    cluster = make_cluster()
    member, proxy = cluster.members[0], cluster.proxy()
    root = member.cli("auth", "init").stdout.strip()
    tokens = {name: member.http("PUT", f"/v1/tenants/{name}",
                                json.dumps({"prefix": f"{name}/", "max_keys": 2}),
                                token=root).json["token"]
              for name in ("crowded", "roomy")}
    for key in ("crowded/1", "crowded/2"):
        proxy.put(key, "v", token=tokens["crowded"])
    return SimpleNamespace(member=member, proxy=proxy, root=root, tokens=tokens)


def test_the_open_page_says_that_a_tenant_is_full_and_never_which(store):
    page = samples(store.member)
    assert page['holdfast_tenants_near_quota{resource="keys"}'] == 1
    assert page['holdfast_tenants_fullest_ratio{resource="keys"}'] == 1
    for node in (store.member, store.proxy):
        assert not re.search("crowded|roomy", node.http("GET", "/metrics").text)


def test_tenants_figures_go_to_root_and_to_themselves(store):
    used = 'holdfast_tenant_used{resource="keys",tenant="%s"}'
    page = samples(store.proxy, "/v1/metrics", token=store.root)
    assert (page[used % "crowded"], page[used % "roomy"]) == (2, 0)
    assert page['holdfast_tenant_quota{resource="keys",tenant="roomy"}'] == 2
    token = store.tokens["roomy"]
    assert used % "roomy" in samples(store.proxy, "/v1/metrics?tenant=roomy", token=token)
    for path in ("/v1/metrics", "/v1/metrics?tenant=crowded", "/v1/events"):
        assert store.proxy.http("GET", path, token=token).status == 403, path


def test_only_root_hears_of_tenants_and_proxies(store):
    assert doctor(store.proxy, flags=["--token", store.root]) == (FAILED, {"tenant-nearly-full"})
    assert doctor(store.proxy) == (DENIED, {"denied"})
    reply = store.member.http("GET", "/v1/status", token=store.tokens["roomy"])
    assert not re.search("crowded|proxy1", reply.text)
    assert (reply.json["viewer"].items()
            >= {"user": "roomy", "root": False, "tenant": True, "prefix": "roomy/"}.items())


def test_the_console_is_served_to_anybody_unless_it_is_turned_off(store, make_cluster):
    for node in (store.member, store.proxy):
        assert node.http("GET", "/ui").headers["Location"] == "ui/"
        page = node.http("GET", "/ui/", headers={"Sec-Fetch-Site": "cross-site"})
        assert page.text == (harness.ROOT / "gateway/ui/assets/index.html").read_text()
        assert "default-src 'none'" in page.headers["Content-Security-Policy"]
        unchanged = {"If-None-Match": page.headers["ETag"]}
        assert node.http("GET", "/ui/", headers=unchanged).status == 304
        assert node.http("GET", "/ui/../ui.cc").status == 404
    without = make_cluster(flags=["--enable-ui=false"]).members[0]
    assert without.http("GET", "/ui/").status == 404


def test_it_is_quiet_under_load_and_bounded_under_a_flood(make_cluster):
    member = make_cluster(flags=["--log-format", "json"]).members[0]
    member.wait_for_log("leads term")
    member.put("first", "v")
    before = len(member.log())
    for number in range(100):
        member.put(f"k{number}", "v")
        member.get("missing")
    assert member.log()[before:] == ""

    for _ in range(500):
        with socket.create_connection((harness.HOST, member.peer_port)) as stranger:
            stranger.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
            stranger.settimeout(harness.TIMEOUT)
            try:
                while stranger.recv(4096):
                    pass
            except ConnectionResetError:
                pass
    member.stop()
    lines = [json.loads(line) for line in member.log()[before:].splitlines()]
    warnings = [line["msg"] for line in lines if line["level"] == "warn"]
    counts = [re.search(r"(\d+) more (times|lines)", text) for text in warnings]
    assert len(warnings) < 250
    assert sum(int(count[1]) if count else 1 for count in counts) == 500
