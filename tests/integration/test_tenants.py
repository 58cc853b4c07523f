"""Tenants and logins on real members: what takes more than one process, or a real thread."""

import json

import harness
from harness.sockets import Http2, framed, proto


def test_tokens_work_on_every_member_and_outlive_an_election_and_a_restart(make_cluster):
    cluster = make_cluster(3, ["--bcrypt-cost", "4"])
    first = cluster.members[0]
    root = json.loads(first.cli("auth", "init", "-o", "json").stdout)["token"]
    lasting = first.cli("--token", root, "tenant", "add", "shop", "--prefix", "shop/",
                        "--password-file", "-", stdin="secret").stdout.strip()
    login = first.v3("auth/authenticate", {"name": "shop", "password": "secret"})["token"]

    def both_work():
        for member in cluster.members:
            for token in (lasting, login) if member.running() else ():
                harness.wait_for(lambda: member.put("shop/k", "v", token=token), "a write")

    both_work()
    cluster.leader().kill()
    both_work()
    for member in cluster.members:
        member.kill()
    cluster.start()
    both_work()
    stored = b"".join(file.read_bytes() for file in first.data_dir.rglob("*") if file.is_file())
    assert b"shop/k" in stored
    for secret in (root, lasting, login, "secret"):
        assert secret.encode() not in stored
        assert secret not in first.log()


def test_writes_flow_through_a_storm_of_logins(make_cluster):
    # At this cost one hash takes minutes, so no login can finish while the test runs.
    member = make_cluster(1, ["--bcrypt-cost", "22"]).members[0]
    root = member.cli("auth", "init").stdout.strip()
    link = Http2(member)
    logins = [link.open("/etcdserverpb.Auth/Authenticate",
                        framed(proto(1, b"root") + proto(2, b"guess %d" % i)))
              for i in range(90)]
    assert link.finish(logins[-1]).code == 8, "the queue must have a bound"
    for i in range(50):
        member.put("k", str(i), token=root)
    assert member.get("k", token=root) == "49"
    assert not link.streams[logins[0]].ended


def test_the_audit_log_is_json_and_names_who_did_what(make_cluster, tmp_path):
    path = tmp_path / "audit"
    member = make_cluster(1, ["--audit-log", path]).members[0]
    root = member.cli("auth", "init").stdout.strip()
    shop = member.cli("--token", root, "tenant", "add", "shop",
                      "--prefix", "shop/").stdout.strip()
    assert member.http("PUT", "/v1/kv/%22%0A%FF", "v", token=shop).status == 403
    harness.wait_for(lambda: path.read_text().count("\n") == 3, "three audit lines")
    lines = [json.loads(line) for line in path.read_text().splitlines()]
    assert [(line["event"], line.get("user"), line["action"]) for line in lines] == (
        [("change", None, "AuthInit"), ("change", "root", "TenantAdd"), ("denied", "shop", "Put")])
    assert all(line["time"] and line["address"] for line in lines)
