"""A live cluster and its proxy roll from the last release to this build, and no client notices."""

import threading

import pytest

from harness import HOLDFAST, b64, defer, wait_for
from harness.proxy_load import Load, Watch
from harness.releases import release
from harness.tenants import Operator
from harness.writer import Writer

LAST_RELEASE = "a93eb9b1bda5371a8df6e4b06ac5bed4b9c5ecf1"
LAST_FEATURE_LEVEL = 3
LEASE, TTL = 7, 20


class Renewer:
    """Keeps a lease alive, and notes each renewal's TTL or error."""

    def __init__(self, node):
        self.outcomes, self._stop = [], threading.Event()
        self._thread = threading.Thread(target=self._run, args=[node])
        self._thread.start()
        defer(self.stop)

    def _run(self, node):
        while not self._stop.wait(0.2):
            try:
                self.outcomes.append(node.v3("lease/keepalive", {"ID": LEASE})["result"]["TTL"])
            except Exception as error:  # Whatever it is, the test is to see it.
                self.outcomes.append(repr(error))

    def stop(self):
        self._stop.set()
        self._thread.join()


def feature_levels(cluster):
    return {member.metric("holdfast_feature_level") for member in cluster.members}


def switch(member, program):
    wait_for(lambda: member.cli("member", "safe-to-stop", member.name, check=False).returncode == 0,
             f"it to be safe to stop {member.name}")
    assert member.stop() == 0
    member.program = program
    member.start().wait_ready()


def lead(cluster, member):
    def moved():
        leader = cluster.leader()
        if leader is not member:
            leader.v3("maintenance/transfer-leadership", {"targetID": member.member_id()})
        return leader is member
    wait_for(moved, f"{member.name} to lead")


@pytest.mark.long
@pytest.mark.xdist_group("release")  # So that only one of them builds it.
@pytest.mark.parametrize("proxy_first", [False, True], ids=["members first", "proxy first"])
def test_a_rolling_upgrade_under_load_loses_nothing(make_cluster, proxy_first):
    old = release(LAST_RELEASE)
    cluster = make_cluster(3, ["--snapshot-count=100"], program=old)
    m1, m2, m3 = cluster.members
    # A stream ends with its proxy, so the clients use a second one, below the one that is upgraded.
    upper = cluster.proxy(program=old)
    lower = cluster.proxy(program=old, upstream=[upper, *cluster.members])
    wait_for(lambda: feature_levels(cluster) == {LAST_FEATURE_LEVEL}, "the release's level")
    lower.v3("lease/grant", {"ID": LEASE, "TTL": TTL})
    lock = lower.v3("lock/lock", {"name": b64("job"), "lease": LEASE})["key"]
    renewer, watch = Renewer(lower), Watch(lower, Load.KEY)

    with Load(lower) as load, Writer(cluster) as writer:
        def progress():
            load.wait_for_progress()
            writer.wait_for_progress()

        def upgrade_proxy():
            assert upper.stop() == 0
            upper.command[0] = str(HOLDFAST.proxy[0])
            upper.start().wait_ready().put("through the new proxy", "v")
            progress()

        progress()
        if proxy_first:
            upgrade_proxy()
        # One member goes back on the way, and each mix runs under a leader of each build.
        for member, program in (m1, HOLDFAST), (m1, old), (m1, HOLDFAST), (m2, HOLDFAST):
            switch(member, program)
            for leader in (m3, member):
                lead(cluster, leader)
                progress()
            assert feature_levels(cluster) == {LAST_FEATURE_LEVEL}
        wait_for(lambda: m1.cli("verify", check=False).returncode == 0, "both builds to agree")
        switch(m3, HOLDFAST)
        wait_for(lambda: min(feature_levels(cluster)) > LAST_FEATURE_LEVEL, "the level to rise")
        progress()
        if not proxy_first:
            upgrade_proxy()

    renewer.stop()
    assert set(renewer.outcomes) == {str(TTL)}
    assert upper.v3("kv/range", {"key": lock})["kvs"][0]["lease"] == str(LEASE)
    load.assert_unnoticed(watch)
    wait_for(lambda: m1.cli("verify", check=False).returncode == 0, "equal replicas")


@pytest.mark.long
@pytest.mark.xdist_group("release")
def test_top_names_a_member_that_is_not_yet_upgraded(make_cluster):
    cluster = make_cluster(3, start=False)
    new, _, old = cluster.members
    old.program = release(LAST_RELEASE)
    cluster.start()
    assert old.stop() == 0  # Or the proxy could choose it, and the put would not be counted.
    old_proxy = cluster.proxy(program=old.program, upstream=[new])
    old_proxy.put("app/k", "v")
    old.start().wait_ready()
    view = wait_for(lambda: (view := new.http("GET", "/v1/top").json).get("prefixes")
                    and view["members"][2]["problem"] != "it did not answer" and view)
    assert [row["prefix"] for row in view["prefixes"]] == ["app/"]
    assert not view["complete"]
    assert [member["problem"] for member in view["members"]] == [
        "", "", "its version does not count use"]
    assert "older Holdfast" in old.cli("top", check=False).stderr
    assert "app/" in old.cli("top", "--endpoints", new.url).stdout


@pytest.mark.long
@pytest.mark.xdist_group("release")
def test_tenants_are_the_same_on_both_builds_and_nothing_new_is_silently_dropped(make_cluster):
    old = release(LAST_RELEASE)
    cluster = make_cluster(3, program=old)
    m1, m2, m3 = cluster.members
    switch(m1, HOLDFAST)
    ops = Operator(cluster)
    # A proxy's session keeps each answer in the replicated state.
    for number, member in enumerate((m1, m3)):
        ops.node = cluster.proxy(upstream=[member])
        name = f"t{number}"
        token = ops.out("tenant", "add", name, "--prefix", f"{name}/", "--read", "shared/")
        ops.cli("tenant", "set", name, "--max-keys", "5")
        for words, shown in ((("token", "create", name, "--read-only"), ops.root),
                             (("tenant", "set", name, "--write", "more/"), ops.root),
                             (("token", "rotate", name), token)):
            assert ops.cli(*words, token=shown, check=False).returncode != 0, words
        assert len(ops.json("token", "list", name)["tokens"]) == 1
        assert ops.json("verify")["equal"]

    for member in m2, m3:
        assert member.stop() == 0
        member.program = HOLDFAST
        member.start().wait_ready()
    ops.node = m1
    wait_for(lambda: ops.apply([], check=False).returncode == 0, "the level to rise")
    reader = ops.out("token", "create", "t1", "--read-only")
    ops.node = cluster.proxy("--cache-prefix", "t1/", program=old)
    ops.http("PUT", "/v1/kv/t1/k", "v", token=token)
    assert ops.node.get("t1/k", token=reader) == "v"
    ops.http("PUT", "/v1/kv/t1/k", "w", token=reader, status=403)
