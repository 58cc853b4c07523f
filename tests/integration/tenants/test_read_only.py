"""A read-only token is refused on every route that writes. A new route is tested unasked."""

import json
import re

import pytest

from harness import ROOT, b64
from harness.sockets import Raw
from harness.tenants import Operator

PUT = {"put": {"key": "shop/k", "value": "w"}}
# Enough for each request to be well-formed, and to have something to change.
QUERIES = {"put /v1/kv/{key}": ["", "ttl=1h", "ttl=1h&renew", "lease={id}"],
           "delete /v1/kv/{key}": ["", "prefix"],
           "post /v1/revert/{key}": ["to=1", "to=1&prefix"],
           "post /v1/leases": ["ttl=1h"],
           "post /v1/locks/{lock}": ["", "wait=0", "lease={id}"],
           "delete /v1/locks/{lock}": ["lease={id}"],
           "put /v1/tenants": ["prune"],
           "post /v1/tenants/{name}/tokens": ["", "read_only", "rotate=0"],
           "delete /v1/tenants/{name}/tokens": ["all"],
           "post /v1/compact": ["all"],
           "post /v1/members": ["learner&peer_urls={peer}"],
           "patch /v1/members/{id}": ["peer_urls={peer}"],
           "post /v1/enrol-tokens": ["role=proxy"]}
BODIES = {"put /v1/kv/{key}": "v",  # As it is, so that `renew` has only its lease to renew.
          "post /v1/txn": {"then": [PUT]},
          "post /v1/load/{key}": {"key": "x", "value": "w"},
          "put /v1/tenants": {"tenants": []},
          "put /v1/tenants/{name}": {"name": "shop", "prefix": "other/"},
          "patch /v1/tenants/{name}": {"rate": 1},
          "put /v1/users/{name}/password": {"password": "p"}}


@pytest.fixture(params=[False, True], ids=["member", "proxy"])
def ops(make_cluster, request):
    cluster = make_cluster(1, ["--enable-v2"])
    ops = Operator(cluster)
    if request.param:
        ops.node = cluster.proxy("--enable-v2", "--cache-prefix", "shop/", "--token", ops.root)
    shop = ops.out("tenant", "add", "shop", "--prefix", "shop/")
    ops.lease = ops.http("PUT", "/v1/kv/shop/k?ttl=1h&renew", "v", token=shop)["lease"]
    ops.http("POST", f"/v1/locks/shop/job?lease={ops.lease}", token=shop)
    assert ops.node.http("PUT", "/v2/keys/k?value=v", token=ops.root).status == 201
    ops.v3("maintenance/alarm", {"action": "ACTIVATE", "alarm": "NOSPACE", "memberID": 1})
    readers = [ops.out("token", "create", user, "--read-only") for user in ("shop", "root")]

    def state():
        return [ops.v3("auth/status")["authRevision"], ops.http("GET", "/v1/hosts")["hosts"]] + [
            ops.http("GET", f"/v1/{path}")
            for path in ("kv/?prefix", "leases", "tenants", "members", "alarms")]

    before = state()
    yield ops, readers
    assert state() == before


def test_the_routes_of_v1(ops):
    ops, readers = ops
    parts = {"key": "shop/k", "lock": "shop/job", "name": "shop", "id": ops.lease,
             "peer": ops.member.peer_url}
    for pattern, operations in ops.http("GET", "/v1/openapi.json")["paths"].items():
        for method in set(operations) - {"get", "head"}:
            route = f"{method} {pattern}"
            # Logging in takes a password, and no token.
            for query in QUERIES.get(route, [""]) if route != "post /v1/login" else ():
                for token in readers:
                    problem = ops.http(method.upper(), f"{pattern}?{query}".format(**parts),
                                       BODIES.get(route), token, 403)
                    assert "read-only" in problem["detail"], route


def test_the_routes_of_etcd(ops):
    ops, readers = ops
    table = (ROOT / "core" / "api" / "methods.cc").read_text()
    routes = re.findall(r'\{"(/[a-z/-]+)"[^}]*\},\s+k\w+,\s+k(?:Writes|MayWrite)', table)
    assert len(routes) > 25
    lease, key = int(ops.lease, 16), b64("shop/k")
    held = b64(f"shop/job/{lease:x}")
    fields = {"key": key, "ID": lease, "TTL": 60, "lease": lease, "revision": 2, "role": "shop",
              "user": "shop", "name": b64("shop/job"), "action": "DEACTIVATE", "alarm": "NOSPACE",
              "memberID": 1, "peerURLs": [ops.member.peer_url], "perm": {"key": key},
              "leader": {"name": b64("shop/job"), "key": held, "rev": 3, "lease": lease},
              "success": [{"request_put": {"key": key}}]}
    body = json.dumps(fields)
    for route in routes + ["/maintenance/snapshot"]:
        for token in readers:
            raw = Raw(ops.node, f"POST /v3{route} HTTP/1.1\r\nHost: localhost\r\n"
                                f"Authorization: {token}\r\n"
                                f"Content-Length: {len(body)}\r\n\r\n{body}")
            raw.head()
            answer = raw.body() if "content-length" in raw.headers else raw.chunk()
            assert b"permission denied" in answer, route

    for method, path in (("PUT", "k?value=w"), ("PUT", "k?ttl=9"), ("POST", "queue?value=w"),
                         ("DELETE", "k")):
        reply = ops.node.http(method, f"/v2/keys/{path}", token=readers[1])
        assert reply.status == 401, reply.text
