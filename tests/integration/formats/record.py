"""Has a release write data directories and a backup, and records what it answers from them.

    PYTHONPATH=tests HOLDFAST_TEST_PROGRAM=RELEASE python3 tests/integration/formats/record.py NAME

The same work is done twice. The "early" part ends up in the snapshots, and the "late" part in the
logs alone, so a later build must both read the state and replay the commands as the release did.
"""

import contextlib
import json
import subprocess
import sys
from pathlib import Path

from harness import ApiError, Cluster, b64, defer, wait_for
from harness.cleanup import run_deferred
from harness.ports import reserve

EVERYTHING = {"key": b64("\0"), "range_end": b64("\0")}
PEER_PORT = 10380
TEN_YEARS = 10 * 365 * 86400
TENANT_FIELDS = ("prefix", "jail", "max_keys", "max_bytes", "max_leases", "rate", "tokens",
                 "used_keys", "used_bytes", "used_leases")


def add_members(cluster):
    """Their peer addresses are in their files, so only one process at a time can run them."""
    defer(wait_for(lambda: reserve("stored-formats"), "the recorded addresses", 600).close)
    defer(cluster.kill)
    for number in (1, 2, 3):
        cluster.add(host=f"127.93.0.{number}", peer_port=PEER_PORT)
    for member in cluster.members:
        member.flags.append(cluster.initial_cluster())
    return cluster.members


def current_answers(node, root):
    """All that a backup keeps too."""
    def ask(route, **body):
        return node.v3(route, body, token=root)

    def lease(number):
        answer = ask("lease/timetolive", ID=number, keys=True)
        return [answer["grantedTTL"], sorted(answer.get("keys", []))]

    def tenant(name):
        answer = node.http("GET", f"/v1/tenants/{name}", token=root).json
        answer["tokens"] = [{field: token[field] for field in ("id", "user", "ttl")}
                            for token in answer["tokens"]]
        return {field: answer[field] for field in TENANT_FIELDS}

    tenants = node.http("GET", "/v1/tenants", token=root).json["tenants"]
    return {
        "keys": ask("kv/range", **EVERYTHING)["kvs"],
        "leases": {each["ID"]: lease(each["ID"]) for each in ask("lease/leases")["leases"]},
        "users": {name: ask("auth/user/get", name=name).get("roles")
                  for name in ask("auth/user/list")["users"]},
        "roles": {name: ask("auth/role/get", role=name).get("perm")
                  for name in ask("auth/role/list")["roles"]},
        "tenants": {each["name"]: tenant(each["name"]) for each in tenants},
        "proxies": node.cli("--token", root, "auth", "proxies").stdout,
    }


def past_answers(node, root):
    """Each key's version at each revision, or the error of a read there."""
    def versions(revision):
        try:
            found = node.v3("kv/range", {**EVERYTHING, "revision": revision}, token=root)
        except ApiError as error:
            return error.message
        return " ".join(f"{kv['mod_revision']}:{kv.get('value', '')}" for kv in found["kvs"])

    newest = int(node.v3("kv/range", EVERYTHING, token=root)["header"]["revision"])
    return {"revision": newest, "history": [versions(each) for each in range(1, newest + 1)]}


def work(node, part, lease, tokens):
    def ask(route, token=tokens["root"], **body):
        return node.v3(route, body, token=token)

    def cli(command):
        return node.cli("--token", tokens["root"], *command.split()).stdout.strip()

    def key(name):
        return b64(f"{part}/{name}")

    def put(name, value, **fields):
        return int(ask("kv/put", key=key(name), value=b64(value), **fields)["header"]["revision"])

    revisions = [put("history", value) for value in "abcd"]
    if part == "early":
        ask("kv/compaction", revision=revisions[1])
    for number in (lease, -lease, lease + 1):
        ask("lease/grant", ID=number, TTL=TEN_YEARS)
        put(f"leased/{number}", "x", lease=number)
    ask("lease/revoke", ID=lease + 1)
    ask("lease/keepalive", ID=lease)
    ask("lock/lock", name=key("lock"), lease=lease)
    put(f"leased/{lease}", "y", ignore_lease=True)
    ask("kv/txn", compare=[{"key": key("history"), "target": "VALUE", "value": b64("d")}],
        success=[{"request_put": {"key": b64(part.encode() + b"/\xff\0"), "value": b64(b"\xfe")}},
                 {"request_txn": {"success": [{"request_put": {"key": key("gone/1")}}]}}])
    ask("kv/deleterange", key=key("gone/"), range_end=key("gone0"))

    ask("auth/role/add", name=f"{part}-reader")
    ask("auth/role/grant", name=f"{part}-reader", perm={"key": key("history"), "permType": "READ"})
    ask("auth/user/add", name=f"{part}-reader", password="fixture")
    ask("auth/user/grant", user=f"{part}-reader", role=f"{part}-reader")

    shop = tokens[f"{part}-shop"] = cli(
        f"tenant add {part}-shop --prefix {part}/shop/ --max-keys 3 --max-bytes 1MiB --rate 1000")
    for number in range(5):
        with contextlib.suppress(ApiError):  # The last two are over its quota.
            put(f"shop/{number}", str(number), token=shop)
    put("shop/1", "", ignore_value=True, token=shop)
    revoked = json.loads(cli(f"token create {part}-shop -o json"))
    cli(f"token revoke {part}-shop {revoked['token_id']}")
    tokens[f"{part}-revoked"] = revoked["token"]
    tokens[f"{part}-jail"] = cli(f"tenant add {part}-jail --prefix {part}/jail/ --jail")
    node.put("k", "jailed", token=tokens[f"{part}-jail"])
    cli(f"auth allow-proxy some-proxy {part}-jail")
    put("purged/k", "v", token=cli(f"tenant add {part}-purged --prefix {part}/purged/"))
    cli(f"tenant remove {part}-purged --purge")


def snapshots(cluster):
    return [sorted(member.data_dir.glob("snapshot-*")) for member in cluster.members]


def main(name):
    folder = Path(__file__).resolve().with_name(name)
    folder.mkdir()
    with Cluster(0) as cluster:
        for member in add_members(cluster):
            member.start("--bcrypt-cost=4", "--snapshot-count=10")
        first = cluster.start().members[0]
        tokens = {"root": first.cli("auth", "init").stdout.strip()}
        root = tokens["root"]
        work(cluster.proxy(), "early", 100, tokens)
        before = snapshots(cluster)
        wait_for(lambda: first.put("filler", "", token=root)
                 and all(old != new for old, new in zip(before, snapshots(cluster))))
        cluster.kill()
        for member in cluster.members:
            member.start("--bcrypt-cost=4")
        before = snapshots(cluster.start())
        work(cluster.proxy(), "late", 200, tokens)
        first.cli("--token", root, "snapshot", "save", folder / "backup")
        record = {"tokens": tokens, "current": current_answers(first, root),
                  "past": past_answers(first, root), "sessions": first.metric("holdfast_sessions"),
                  "ids": {each.name: [each.cluster_id(), each.member_id()]
                          for each in cluster.members}}
        assert record["sessions"] and snapshots(cluster) == before
        run_deferred()
        # Each log file is half a megabyte, nearly all of it zeros.
        subprocess.run(["tar", "-czf", folder / "members.tar.gz", "m1", "m2", "m3"],
                       cwd=cluster.folder, check=True)
    (folder / "answers.json").write_text(json.dumps(record, indent=1) + "\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
