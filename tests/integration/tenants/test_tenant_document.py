"""`tenant export`, `tenant apply` and the same in /v1."""

import json
import re

import pytest

from harness import ROOT, ApiError, b64, holdfast, wait_for
from harness.migration.snapshots import log_in
from harness.sockets import Raw
from harness.tenants import Operator

MANUAL = (ROOT / "docs" / "reference" / "tenant-document.md").read_text()
EXAMPLE = re.search(r"```yaml\n(.*?)```", MANUAL, re.S)[1]
SHOP = {"name": "shop", "prefix": "shop/"}
BANK = {"name": "bank", "prefix": "bank/"}


@pytest.fixture(params=[False, True], ids=["member", "proxy"])
def ops(make_cluster, request):
    return Operator(make_cluster(1, ["--bcrypt-cost", "4"]), request.param)


def auth_revision(ops):
    return ops.v3("auth/status")["authRevision"]


def test_a_document_becomes_true_and_a_second_time_changes_nothing(ops):
    plan = ops.out("tenant", "apply", "-f", "-", "--dry-run", stdin=EXAMPLE)
    assert "create shop\n  + prefix: shop/\n  + write_prefixes: jobs/shop/\n" in plan
    assert plan.endswith("2 would change, 0 unchanged")
    assert ops.out("tenant", "export") == "tenants: []"
    done = ops.out("tenant", "apply", "-f", "-", stdin=EXAMPLE)
    assert done == plan.replace("would change", "changed")
    assert ops.out("token", "list", "shop") == ""

    token = ops.out("token", "create", "shop")
    ops.cli("tenant", "set", "shop", "--password-file", "-", stdin="secret")
    login, before = log_in(ops.node, "shop", "secret"), auth_revision(ops)
    assert ops.cli("tenant", "export").stdout == EXAMPLE
    assert ops.out("tenant", "apply", "-f", "-", stdin=EXAMPLE) == "0 changed, 2 unchanged"
    assert auth_revision(ops) == before

    for key in "shop/k", "jobs/shop/k", "locks/deploy/k":
        ops.node.put(key, "v", token=token)
    watch = Raw.get(ops.node, f"/v1/watch/catalog/?prefix&initial&access_token={token}")
    assert watch.line()["type"] == "synced"
    assert ops.apply([SHOP]).stdout == """update shop
  - write_prefixes: jobs/shop/
  - read_prefixes: catalog/
  - grants: readwrite prefix "locks/deploy/"
  - max_bytes: 100MiB
  - max_keys: 100000
1 changed, 0 unchanged, 1 not in the document
"""
    assert watch.line()["status"] == 403
    for key in "jobs/shop/k", "catalog/k", "locks/deploy/k":
        ops.http("GET", f"/v1/kv/{key}", token=token, status=403)
    assert ops.node.get("shop/k", **login) == ops.node.get("jobs/shop/k", token=ops.root) == "v"
    assert len(ops.json("token", "list", "shop")["tokens"]) == 1

    assert ops.json("tenant", "export", "shop", token=token)["tenants"][0]["prefix"] == "shop/"
    for words in ("export",), ("export", "kube-east"), ("apply", "-f", "-", "--dry-run"):
        assert ops.cli("tenant", *words, token=token, stdin=EXAMPLE, check=False).returncode == 6


def test_one_bad_tenant_changes_nothing_and_is_named(ops):
    ops.apply([SHOP, BANK])
    ops.v3("auth/user/add", {"name": "admin", "options": {"no_password": True}})
    ops.v3("auth/user/grant", {"user": "admin", "role": "root"})
    before = auth_revision(ops)
    for fields, cause in (
            ({"prefix": "bank/x/"}, 'overlaps "bank/" of tenant "bank"'),
            ({"write_prefixes": ["b"]}, 'overlaps "bank/" of tenant "bank"'),
            ({"write_prefixes": ["new/x"]}, 'overlaps "new/" of tenant "new"'),
            ({"write_prefixes": ["z/x"]}, 'prefixes "z/" and "z/x" overlap'),
            ({"write_prefixes": [f"w{n}/" for n in range(16)]}, "at most 16"),
            ({"jail": True, "write_prefixes": ["y/"]}, "jailed"),
            ({"jail": True, "read_prefixes": ["y/"]}, "jailed"),
            ({"prefix": ""}, "needs a prefix"), ({"max_keys": -1}, "negative"),
            ({"roles": ["missing"]}, "no role"), ({"roles": ["root"]}, "root role"),
            ({"grants": [{"permission": "all", "key": "k"}]}, "read, write or readwrite"),
            ({"grants": [{"permission": "read", "key": "b", "range_end": "a"}]}, "ends before"),
            ({"password": "hunter2"}, "no secrets"), ({"max_key": 1}, "unknown field"),
            ({"name": "new"}, "twice"), ({"name": "a b"}, "letters"),
            ({"name": "admin"}, "root role"), ({"name": "root"}, "root role")):
        bad = {"name": "z", "prefix": "z/", **fields}
        tenants = [{**SHOP, "rate": 5}, {"name": "new", "prefix": "new/"}, bad]
        for query in "", "?dry_run":
            reply = ops.node.http("PUT", f"/v1/tenants{query}", json.dumps({"tenants": tenants}),
                                  token=ops.root)
            assert reply.status in (400, 409), fields
            assert cause in reply.json["detail"] and "hunter2" not in reply.text
            assert f'tenant "{bad["name"]}"' in reply.json["detail"]
    ops.http("PUT", "/v1/tenants?prune", "", status=400)
    assert auth_revision(ops) == before

    ops.apply([{**SHOP, "prefix": "bank/"}, {**BANK, "prefix": "shop/"}])
    ops.node.put("bank/k", "v", token=ops.out("token", "create", "shop"))
    assert ops.http("GET", "/v1/tenants/shop")["used_keys"] == 1


def test_prune_removes_tenants_and_no_key(ops):
    ops.apply([SHOP, BANK])
    token = ops.out("token", "create", "bank")
    ops.http("PUT", "/v1/kv/bank/kept", "v", token=token)
    ops.http("PUT", "/v1/kv/bank/leased?ttl=1h", "v", token=token)
    stored = ops.http("GET", "/v1/kv/bank/?prefix")
    assert "would go" in ops.apply([{**SHOP, "roles": ["bank"]}], "--prune", check=False).stderr
    assert ops.apply([SHOP], "--prune", "--dry-run").stdout.startswith("remove bank\n")
    assert ops.node.get("bank/kept", token=token) == "v"
    ops.apply([SHOP, {"name": "heir", "prefix": "bank/"}], "--prune")
    ops.http("GET", "/v1/kv/bank/kept", token=token, status=401)
    assert ops.out("user", "list").split() == ["heir", "root", "shop"]
    assert ops.http("GET", "/v1/kv/bank/?prefix") == stored


def test_what_get_returns_can_be_put_back_with_every_grant(ops):
    made = ops.http("PUT", "/v1/tenants/shop", {"prefix": "shop/", "read_prefixes": ["catalog/"],
                                                "max_bytes": "1KiB"})
    ops.node.put("shop/k", "v", token=made["token"])
    ops.v3("auth/role/add", {"name": "audit"})
    ops.v3("auth/user/grant", {"user": "shop", "role": "audit"})
    for role, kind, key, end in (("audit", "READ", b"\0", b"\0"), ("shop", "WRITE", b"in/", b"in0"),
                                 ("shop", "READWRITE", b"\xff key", b""),
                                 ("shop", "READ", b"\0", b"\0"), ("shop", "READ", b"x", b"\0"),
                                 ("shop", "READWRITE", b"007", b"no")):
        ops.v3("auth/role/grant", {"name": role, "perm": {"permType": kind, "key": b64(key),
                                                          "range_end": b64(end)}})
    shown = ops.out("tenant", "show", "shop", token=made["token"])
    for grant in ("read all keys, by role audit", 'write prefix "in/", by role shop',
                  'readwrite prefix "shop/"', 'read keys from "x" on', 'from "007" to "no"'):
        assert grant in shown

    before, whole = auth_revision(ops), ops.http("GET", "/v1/tenants/shop")
    for query in "", "?export":
        again = ops.http("PUT", "/v1/tenants/shop", ops.http("GET", f"/v1/tenants/shop{query}"))
        assert (again["created"], again["token"], again["tenant"]) == (False, "", whole)
        assert ops.http("PUT", "/v1/tenants", ops.http("GET", f"/v1/tenants{query}")) == {
            "changes": [], "unchanged": 1, "unlisted": 0}
    for words in ("export",), ("export", "-o", "json"), ("list", "-o", "json"), (
            "show", "shop", "-o", "json"):
        text = ops.out("tenant", *words)
        assert ops.out("tenant", "apply", "-f", "-", stdin=text) == "0 changed, 1 unchanged"
    assert auth_revision(ops) == before
    ops.http("PUT", "/v1/tenants/bank", whole, status=400)

    adjusted = ops.http("PUT", "/v1/tenants/shop", {"prefix": "shop/", "max_keys": 7})["tenant"]
    assert adjusted == {**whole, "max_keys": 7}
    ops.v3("auth/role/delete", {"role": "shop"})
    assert "its own role" in ops.apply([SHOP]).stdout
    assert ops.http("GET", "/v1/tenants/shop")["all_grants"] == [
        {"role": "shop", "permission": "readwrite", "key": "shop/", "prefix": True,
         "range_end": ""}]


def test_quotas_compaction_and_purge_cover_all_of_a_tenants_prefixes(ops):
    token = ops.out("tenant", "add", "shop", "--prefix", "shop/", "--write", "a/", "--write", "z/",
                    "--max-keys", "3")
    old = ops.node.put("other", "old", token=ops.root)
    lease = ops.http("POST", "/v1/leases?ttl=1h", token=token)["lease"]
    for key in "a/k", "shop/k", "z/k":
        ops.http("PUT", f"/v1/kv/{key}?lease={lease}", "v", token=token)
    ops.http("PUT", "/v1/kv/z/more", "v", token=token, status=429)
    ops.http("POST", "/v1/txn", {"then": [{"delete": {"key": "a/k"}},
                                          {"put": {"key": "z/more", "value": "v"}}]}, token=token)
    shop = ops.http("GET", "/v1/tenants/shop")
    assert (shop["used_keys"], shop["used_bytes"]) == (3, len("shop/kz/kz/morevvv"))
    assert ops.http("GET", "/v1/status", token=token)["viewer"]["full_quotas"] == ["keys"]
    for words in ("add", "bank", "--prefix", "z/x/"), ("set", "shop", "--jail"):
        assert ops.cli("tenant", *words, check=False).returncode != 0

    ops.node.put("other", "new", token=ops.root)
    ops.cli("compact", "--all", token=token)
    for key in "a/k", "shop/k", "z/k":
        ops.http("GET", f"/v1/kv/{key}?revision={old}", status=410)
    assert ops.http("GET", f"/v1/kv/other?revision={old}")["value"] == "old"

    for change, reads, writes in (
            ({"revoke_write": ["a/"], "grant_read": ["a/"]}, ["a/"], ["z/"]),
            ({"revoke_read": ["a/"], "grant_write": ["a/"]}, [], ["a/", "z/"]),
            ({"revoke_write": ["a/"]}, [], ["z/"])):
        shop = ops.http("PATCH", "/v1/tenants/shop", change)
        assert (shop["read_prefixes"], shop["write_prefixes"]) == (reads, writes)
    ops.http("PUT", "/v1/kv/a/k", "v", token=token, status=403)
    last = ops.node.put("a/k", "v", token=ops.root)
    assert ops.json("tenant", "remove", "shop", "--purge")["deleted"] == 3
    assert [kv["key"] for kv in ops.http("GET", "/v1/kv/?keys")["kvs"]] == ["a/k", "other"]
    ops.http("GET", f"/v1/kv/z/k?revision={last}", status=410)


def test_users_from_etcd_are_adopted_with_their_passwords(make_cluster):
    member = make_cluster(1, start=False).members[0]
    holdfast("snapshot", "restore", ROOT / "tests/integration/formats/etcd/3.5.16.db.gz",
             "--data-dir", member.data_dir)
    login = log_in(member.start().wait_ready(), "ann")

    def apply(text):
        return member.cli("--user=root:secret", "tenant", "apply", "-f", "-", stdin=text,
                          check=False)

    assert 'user "ann" holds it too' in apply("{name: shop, prefix: shop/}").stderr
    assert apply("{name: ann, prefix: shop/, max_keys: 2}").stdout.startswith(
        "adopt ann\n  - roles: shop\n  + prefix: shop/\n")
    member.put("shop/new", "v", **login)
    with pytest.raises(ApiError, match="may hold 2 keys"):
        member.put("shop/third", "v", **log_in(member, "ann"))
    assert member.v3("auth/user/get", {"name": "robot"}, **log_in(member, "root"))["roles"] == [
        "shop"]


def test_files_are_read_as_people_save_them(make_cluster, tmp_path):
    ops, file = Operator(make_cluster(1)), tmp_path / "tenants.yaml"

    def apply(data):
        file.write_bytes(data.encode() if isinstance(data, str) else data)
        return ops.cli("tenant", "apply", "-f", file, "--prune", check=False)

    apply(EXAMPLE)
    exported = ops.json("tenant", "export")
    for data in (
            EXAMPLE.replace("\n", "\r\n"), EXAMPLE.encode("utf-8-sig"), EXAMPLE.encode("utf-16"),
            f"# Tenants\n---\n{EXAMPLE}\n\n---\n", EXAMPLE.rstrip(), EXAMPLE.replace("\n", "  \n"),
            EXAMPLE.replace("true", "Yes").replace("max_bytes: 100MiB", "Max-Bytes: 100 MiB"),
            EXAMPLE.replace("max_keys: 100000", 'maxKeys: "100000"\n    rate:'),
            EXAMPLE.replace("read_prefixes:\n      -", "read_prefixes:"),
            "x-jail: &jail {jail: true, prefix: unused/}\n" + EXAMPLE.replace("jail: true",
                                                                              "<<: *jail"),
            json.dumps(exported, indent="\t"), json.dumps(exported["tenants"]),
            "\n---\n".join(map(json.dumps, exported["tenants"]))):
        result = apply(data)
        assert result.stdout == "0 changed, 2 unchanged\n", (data, result.stderr)

    for data, cause in (
            ("", "is empty"), ("# nothing\n---\n", "is empty"), ("tenants:\n", "must be a list"),
            ("{}", "is empty"), ("name,prefix\nshop,shop/\n", ":1: "),
            (EXAMPLE.replace("max_keys", "max_key"), ':5: tenant "shop": unknown field "max_key"'),
            (EXAMPLE.replace("100MiB", "lots"), "a size such as"),
            (EXAMPLE + "    max_keys: 1\n", ':17: "max_keys" is given twice'),
            (EXAMPLE.replace("catalog/", "a/, b/"), ":10: "),
            (EXAMPLE.replace("catalog/", "catalog/*"), ":10: "),
            (EXAMPLE.replace("catalog", "${APP}"), ":10: "),
            (EXAMPLE.replace("- catalog", "-catalog"), "begins with a dash"),
            (EXAMPLE.replace("catalog/", "\u201ccatalog/\u201d"), "curly quote"),
            (EXAMPLE.replace("catalog/", "catalog/\u00a0"), "invisible"),
            (EXAMPLE.replace("catalog/", "!vault catalog/"), "tag"),
            (EXAMPLE.replace("\n      - catalog/", " |\n      a/\n      b/"), "line break"),
            (EXAMPLE.replace("  ", "\t"), "not tabs"),
            (EXAMPLE.replace("catalog", "café").encode("latin-1"), "not UTF-8"),
            (EXAMPLE.replace("    max_keys", "max_keys"), 'unexpected field "max_keys"'),
            (EXAMPLE.replace("    jail", "     jail"), ":4: not valid YAML"),
            ("tenants: &loop [*loop]", "too deeply nested"), (",", "not valid YAML")):
        result = apply(data)
        assert result.returncode == 2 and cause in result.stderr, (data, result.stderr)
    assert ops.json("tenant", "export")["tenants"] == exported["tenants"]

    odd = ["a\n", "b\0", "c\x7f", "d\u0085", "\u201c", "\U0001f600", "-", "$", "no", "~", "1e3"]
    ops.http("PUT", "/v1/tenants?prune", {"tenants": [{**SHOP, "write_prefixes": odd}]})
    for form in (), ("-o", "json"):
        assert apply(ops.out("tenant", "export", *form)).stdout == "0 changed, 1 unchanged\n"


def test_it_waits_for_its_feature_level_and_then_outlives_restarts_and_backups(make_cluster,
                                                                               tmp_path):
    cluster = make_cluster(3, ["--max-feature-level=4"])
    ops = Operator(cluster, through_proxy=True)
    token = ops.out("tenant", "add", "shop", "--prefix", "shop/")
    for words, shown in ((("tenant", "apply", "-f", "-"), ops.root),
                         (("tenant", "set", "shop", "--write", "w/"), ops.root),
                         (("token", "create", "shop", "--read-only"), ops.root),
                         (("token", "rotate", "shop"), token)):
        assert "feature level 5" in ops.cli(*words, token=shown, stdin=EXAMPLE, check=False).stderr
    assert ops.out("tenant", "export") == "tenants:\n  - name: shop\n    prefix: shop/"

    for member in cluster.members:
        member.flags.remove("--max-feature-level=4")
        member.restart().wait_ready()
    wait_for(lambda: ops.cli("tenant", "apply", "-f", "-", stdin=EXAMPLE,
                             check=False).returncode == 0, "the level to rise")
    reader = ops.out("token", "create", "shop", "--read-only", "--label", "é", token=token)
    tokens = ops.json("token", "list")["tokens"]
    assert sorted(each["created"] > 0 for each in tokens) == [False, False, True]
    ops.cli("snapshot", "save", tmp_path / "backup")
    cluster.kill(cluster.members)
    cluster.start()
    wait_for(lambda: ops.cli("verify", check=False).returncode == 0, "equal replicas")
    restored = make_cluster(1, start=False).members[0]
    holdfast("snapshot", "restore", tmp_path / "backup", "--data-dir", restored.data_dir)
    for ops.node in cluster.members[2], restored.start().wait_ready():
        assert ops.cli("tenant", "export").stdout == EXAMPLE
        assert ops.json("token", "list")["tokens"] == tokens
        ops.http("PUT", "/v1/kv/shop/k", "v", token=reader, status=403)
        ops.http("PUT", "/v1/kv/jobs/shop/k", "v", token=token)
