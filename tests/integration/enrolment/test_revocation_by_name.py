"""`holdfast cert revoke NAME`, which needs no enrolment, and what the audit log says of proxies."""

import json

import pytest

from harness import OpensslAuthority, wait_for
from harness.enrolment import Fleet
from harness.sockets import Raw


def test_every_member_and_proxy_refuses_a_name_from_any_ca(make_cluster):
    cluster = make_cluster(3, ["--snapshot-count=1"], tls=OpensslAuthority)
    upper = cluster.proxy()
    nodes = [*cluster.members, upper, cluster.proxy(upstream=[upper])]
    first, absent = cluster.members[0], cluster.members[2]
    cluster.authority.issue("app")
    app = cluster.authority.context("app")
    absent.kill()
    nodes.remove(absent)
    wait_for(lambda: first.put("k", "v"), "a leader")
    watches = []
    for node in nodes:
        node.tls = app
        watches.append(Raw.get(node, "/v1/watch/k"))
        node.tls = cluster.authority.context("root")

    assert "--undo" in first.cli("cert", "revoke", "app").stderr
    for node, watch in zip(nodes, watches):
        watch.wait_until_closed()
        assert node.refuses(app)
    # One that was away, and one that starts afresh, need no file either.
    for node in (absent.start(), nodes[-1].restart()):
        node.wait_ready().wait_for(lambda: node.refuses(app), f"{node.name} to refuse")
    assert first.cli("cert", "list").stdout == "app\t-\t-\trevoked\t-\t-\n"

    first.cli("cert", "revoke", "app", "--undo")
    for node in (*nodes, absent):
        wait_for(lambda: not node.refuses(app), f"{node.name} to admit it again")
    first.cli("verify")


def test_a_stolen_proxy_and_a_stolen_member_are_cut_off(make_cluster):
    cluster = make_cluster(0)
    fleet = Fleet(cluster, 3)
    fleet.cli("auth", "init")
    token = fleet.token("proxy")
    stolen, other = (fleet.add_proxy(token, name=name).start().wait_ready()
                     for name in ("stolen", "other"))
    shop, bank = (fleet.json("tenant", "add", name, "--prefix", f"{name}/")
                  for name in ("shop", "bank"))
    for _ in range(3):
        assert stolen.get("shop/k", token=shop["token"]) is None
    other.put("bank/k", "v", token=bank["token"])

    def seen_by(name):
        return {(line["user"], line["request"]) for line in fleet.audit("proxied")
                if line["proxy_name"] == name and line["user"] != "root"}
    wait_for(lambda: seen_by("stolen") and seen_by("other"), "the audit lines")
    assert seen_by("stolen") == {("shop", f"token {shop['token_id']}")}

    fleet.cli("cert", "revoke", "stolen")
    stolen.wait_for(lambda: stolen.http("GET", "/readyz").status == 503, "it to be cut off")
    stolen.wait_for_log("revoked")

    third = cluster.members[2]
    assert "replace-ca" in fleet.cli("cert", "revoke", "m3").stderr

    def reachable():
        members = json.loads(fleet.first.cli("status", "-o", "json", check=False).stdout)["members"]
        return sorted(member["name"] for member in members if member["reachable"])
    wait_for(lambda: reachable() == ["m1", "m2"], "m3 to be cut off")
    wait_for(lambda: other.put("bank/k", "w", token=bank["token"]), "a write")
    assert "majority" in fleet.first.cli("cert", "revoke", "m2", check=False).stderr

    # Its machine is built again, under the same name.
    third.wipe().start().wait_ready()
    assert third.get("bank/k") == "w"


@pytest.mark.parametrize("words", [("cert", "list"), ("cert", "revoke", "a")])
def test_it_waits_for_its_feature_level(make_cluster, words):
    member = make_cluster(1, ["--max-feature-level=4"]).members[0]
    assert "feature level 5" in member.cli(*words, check=False).stderr
