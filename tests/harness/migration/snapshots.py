"""A state with something of every kind, and all that a client can see of it."""

import hashlib
import json

from ..imports import EVERYTHING, put_leased, put_many, revision
from ..node import ApiError, b64
from ..waiting import TIMEOUT

PASSWORDS = {"root": "secret", "ann": "hér password"}
LEASES = (4242, -5)


def log_in(node, user, password=None):
    body = {"name": user, "password": PASSWORDS[user] if password is None else password}
    return {"headers": {"Authorization": node.v3("auth/authenticate", body)["token"]}}


def fill(etcd):
    """Ends with auth on."""
    put_many(etcd, "many/", 300, "x" * 200)  # More than one page.
    for value in ("one", "two"):
        etcd.put(b"binary\0\xff", value)
    etcd.put("dropped", "v")
    etcd.v3("kv/deleterange", {"key": b64("dropped")})
    compacted = etcd.put("large", "y" * 20_000)
    etcd.put(b"binary\0\xff", "three")
    put_leased(etcd, "leased", LEASES[0], 3600)
    etcd.v3("lease/grant", {"ID": LEASES[1], "TTL": 900})
    put_leased(etcd, "revoked", 9, 600)
    etcd.v3("lease/revoke", {"ID": 9})
    etcd.v3("kv/deleterange", {"key": b64("many/0001"), "range_end": b64("many/00011")})
    etcd.v3("kv/txn", {"success": [{"request_put": {"key": b64(key)}}
                                   for key in ("shop/k", "many/000101", "dropped")]})
    etcd.v3("kv/compaction", {"revision": compacted, "physical": True})
    for role in ("root", "shop"):
        etcd.v3("auth/role/add", {"name": role})
    for grant in ({"permType": "READ", "key": b64("shop/"), "range_end": b64("shop0")},
                  {"permType": "READWRITE", "key": b64("shop/k")}):
        etcd.v3("auth/role/grant", {"name": "shop", "perm": grant})
    for name, password in PASSWORDS.items():
        etcd.v3("auth/user/add", {"name": name, "password": password})
    etcd.v3("auth/user/add", {"name": "robot", "options": {"no_password": True}})
    for user, role in (("root", "root"), ("ann", "shop"), ("robot", "shop")):
        etcd.v3("auth/user/grant", {"user": user, "role": role})
    etcd.v3("auth/enable")


def digest(items):
    return f"{len(items)} {hashlib.sha256(json.dumps(items, sort_keys=True).encode()).hexdigest()}"


def changes(node, first, last, headers):
    connection, events = node.connect(timeout=TIMEOUT), []
    create = {**EVERYTHING, "start_revision": first, "prev_kv": True}
    connection.request("POST", "/v3/watch", json.dumps({"create_request": create}), headers)
    stream = connection.getresponse()
    while not events or int(events[-1]["kv"]["mod_revision"]) < last:
        events += json.loads(stream.readline())["result"].get("events", [])
    connection.close()
    return events


def answers(node):
    """What the node says of the state that fill() made. It is the same for every faithful copy."""
    root = log_in(node, "root")

    def ask(route, body=None, caller=None):
        try:
            answer = node.v3(route, body, **(root if caller is None else caller))
        except ApiError as error:
            return error.message
        del answer["header"]
        return answer

    newest, seen = revision(node, **root), {}
    for past in range(newest + 1, 0, -1):
        answer = ask("kv/range", {**EVERYTHING, "revision": past})
        seen[f"keys at {past}"] = answer if isinstance(answer, str) else digest(answer["kvs"])
        if not isinstance(answer, str):
            oldest = past
    seen["changes"] = digest(changes(node, oldest, newest, **root))
    seen["leases"] = sorted(lease["ID"] for lease in ask("lease/leases")["leases"])
    for lease in LEASES:
        answer = ask("lease/timetolive", {"ID": lease, "keys": True})
        assert int(answer.pop("TTL")) > int(answer["grantedTTL"]) / 2
        seen[f"lease {lease}"] = answer
    for user in ask("auth/user/list")["users"]:
        seen[f"user {user}"] = ask("auth/user/get", {"name": user})
    seen["roles"] = ask("auth/role/list")
    seen["role shop"] = ask("auth/role/get", {"role": "shop"})
    ann = log_in(node, "ann")
    seen["ann reads"] = ask("kv/range", {"key": b64("shop/k")}, ann)
    seen["ann writes"] = ask("kv/put", {"key": b64("shop/j")}, ann)
    seen["a stranger reads"] = ask("kv/range", {"key": b64("shop/k")}, {})
    seen["a wrong password"] = ask("auth/authenticate", {"name": "ann", "password": "his"}, {})
    return seen
