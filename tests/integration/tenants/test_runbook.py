"""An operator with a root token, and no other tool, does what the runbook and the doctor say."""

import re

import pytest

from harness import ROOT, wait_for
from harness.migration.snapshots import log_in
from harness.tenants import Operator

RUNBOOK = (ROOT / "docs" / "guides" / "runbook.md").read_text()


def follow(ops, symptom, *arguments, **options):
    """Runs a command that the runbook's row for the symptom names, with these further words."""
    row = next(line for line in RUNBOOK.splitlines() if line.startswith(f"| {symptom}"))
    command, *rest = arguments
    assert f"`holdfast {command}`" in row
    return ops.cli(*command.split(), *rest, **options)


def test_no_advice_needs_etcdctl():
    advice = [ROOT / "core/server/handlers/diagnosis.cc", ROOT / "cli/commands/doctor.cc",
              ROOT / "conf/examples/alerts.yml", ROOT / "docs/guides/runbook.md",
              ROOT / "docs/guides/recover.md", ROOT / "docs/guides/tls.md",
              ROOT / "docs/reference/quotas.md"]
    assert [file.name for file in advice if re.search("`etcdctl ", file.read_text())] == []


@pytest.mark.parametrize("through_proxy", [False, True], ids=["member", "proxy"])
def test_the_remedies_for_what_clients_see(make_cluster, through_proxy):
    cluster = make_cluster(3, ["--quota-backend-bytes=2MiB", "--compact-when-full=false",
                               "--bcrypt-cost=4"])
    ops = Operator(cluster, through_proxy)
    shop = ops.out("tenant", "add", "shop", "--prefix", "shop/", "--max-keys", "1")

    def put(key, value="v", token=shop):
        return ops.cli("put", key, token=token, stdin=value, check=False)

    put("shop/a")
    assert "tenant quota exceeded" in put("shop/b").stderr
    follow(ops, "`tenant quota exceeded`", "tenant set", "shop", "--max-keys", "0")
    assert put("shop/b").returncode == 0

    assert "permission denied" in put("bank/a").stderr
    assert "no grant" in follow(ops, "`permission denied`", "auth explain", "shop", "write",
                                "bank/a", check=False).stdout
    assert "readwrite prefix" in follow(ops, "`permission denied`", "tenant show", "shop").stdout
    assert "full" in follow(ops, "`permission denied`", "token list", "shop").stdout
    follow(ops, "`invalid auth token`", "user passwd", "shop", "--password-file", "-", stdin="pw")
    assert ops.node.cli("--user=shop:pw", "get", "shop/a").stdout == "v"
    further = follow(ops, "`invalid auth token`", "token create", "shop").stdout.strip()
    assert put("shop/a", token=further).returncode == 0

    full = "`database space exceeded`"
    wait_for(lambda: "space exceeded" in put("big", "x" * 300_000, ops.root).stderr, "a full store")
    assert "holdfast compact --all" in ops.cli("doctor", check=False).stdout
    assert ops.out("alarm", "list").startswith("NOSPACE")
    follow(ops, full, "compact --all")
    wait_for(lambda: put("shop/a").returncode == 0, "the alarm to clear itself")

    for disarm in (lambda: follow(ops, full, "alarm disarm").stdout,
                   lambda: str(ops.http("DELETE", "/v1/alarms"))):
        for member in 1, 2:
            ops.v3("maintenance/alarm", {"action": "ACTIVATE", "alarm": "NOSPACE",
                                         "memberID": member})
        assert "space exceeded" in put("shop/a").stderr
        assert ops.cli("alarm", "disarm", token=shop, check=False).returncode == 6
        assert disarm().count("NOSPACE") == 2
        assert put("shop/a").returncode == 0

    # One of them is the proxy's upstream.
    for member in cluster.members:
        follow(ops, "`corrupt cluster`", "member resync", member.name)
        wait_for(lambda: follow(ops, "`corrupt cluster`", "verify", check=False).returncode == 0,
                 "equal replicas")
    follow(ops, "The leader keeps changing", "events")
    follow(ops, "Two members", "status")


def test_members_and_history_are_managed_with_curl_through_a_proxy(make_cluster):
    cluster = make_cluster(2)
    ops = Operator(cluster, through_proxy=True)

    def when_allowed(method, path):
        wait_for(lambda: ops.node.http(method, path, token=ops.root).status == 200, path)

    def learners():
        return {each["name"]: each["learner"] for each in ops.http("GET", "/v1/members")["members"]}

    new = cluster.add("--initial-cluster-state=existing")
    when_allowed("POST", f"/v1/members?learner&peer_urls={new.peer_url}")
    new.flags.insert(0, cluster.initial_cluster())
    new.start().wait_ready()
    wait_for(lambda: learners() == {"m1": False, "m2": False, "m3": True}, "the learner")
    path = f"/v1/members/{int(new.member_id()):x}"
    when_allowed("POST", f"{path}/promote")
    wait_for(lambda: not learners()["m3"], "its vote")
    when_allowed("POST", f"{path}/resync")
    wait_for(lambda: ops.node.http("POST", "/v1/verify", token=ops.root).json.get("equal"),
             "equal replicas")
    when_allowed("DELETE", path)
    wait_for(lambda: "m3" not in learners(), "its removal")
    ops.http("DELETE", "/v1/members/m2", status=400)

    first, second = (ops.node.put("k", value, token=ops.root) for value in "ab")
    ops.http("POST", "/v1/compact", status=400)
    ops.http("POST", f"/v1/compact?revision={second + 1}", status=400)
    for query in f"revision={second}", "all":
        assert ops.http("POST", f"/v1/compact?{query}") == {"compacted_revision": second}
    ops.http("GET", f"/v1/kv/k?revision={first}", status=410)


@pytest.mark.parametrize("through_proxy", [False, True], ids=["member", "proxy"])
def test_users_are_managed_with_curl(make_cluster, through_proxy):
    ops = Operator(make_cluster(1, ["--bcrypt-cost=4"]), through_proxy)
    shop = ops.out("tenant", "add", "shop", "--prefix", "shop/", "--read", "catalog/")
    ops.v3("auth/user/add", {"name": "ann", "password": "old"})
    assert ops.http("GET", "/v1/users") == {"users": ["ann", "root", "shop"]}

    explain = "/v1/users/shop/explain?key=catalog/a"
    assert ops.http("GET", explain, token=shop)["role"] == "shop"
    assert not ops.http("GET", f"{explain}&write", token=shop)["allowed"]
    ops.http("GET", "/v1/users/shop/explain", status=400)

    path, login = "/v1/users/ann/password", log_in(ops.node, "ann", "old")
    for body in "hunter2", '{"password": hunter2}', {"pass": "hunter2"}, {"password": ""}:
        assert "hunter2" not in ops.http("PUT", path, body, status=400)["detail"]
    assert "not found" in ops.http("PUT", "/v1/users/nobody/password", {"password": "new"},
                                   status=409)["detail"]
    for route in "/v1/users", "/v1/users/ann/explain?key=k":
        ops.http("GET", route, token=shop, status=403)
    ops.http("PUT", path, {"password": "new"}, token=shop, status=403)
    assert ops.http("PUT", path, {"password": "new"}) == {}
    assert ops.node.http("GET", "/v1/status", **login).status == 401
    assert ops.node.http("GET", "/v1/status", **log_in(ops.node, "ann", "new")).status == 200
