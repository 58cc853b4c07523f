"""Every route of the gateway with authentication on, directly and through a proxy."""

import json
import re
from types import SimpleNamespace

import pytest

import harness
from harness.sockets import Http2, Raw, framed, proto

# What a caller with no identity may do. A new route is refused unless it is added here.
OPEN = {"/v1/openapi.json", "/cluster/member/list", "/maintenance/status", "/auth/authenticate",
        "/auth/status"}
# Enough for each request to be well-formed, so that only its credentials can be at fault.
ETCD_BODY = {"key": "YQ==", "ID": 1, "TTL": 60, "lease": 1, "revision": 1, "role": "r",
             "user": "u", "name": "abcd", "peerURLs": ["http://127.0.0.1:1"],
             "perm": {"key": "YQ=="}, "create_request": {"key": "YQ=="},
             "leader": {"key": "YQ==", "rev": 1}, "success": [{"request_range": {"key": "YQ=="}}]}
PLAIN_BODIES = {("post", "/v1/txn"): '{"then": [{"get": {"key": "a"}}]}',
                ("put", "/v1/users/{name}/password"): '{"password": "p"}',
                ("post", "/v1/login"): '{"name": "app", "password": "wrong"}',
                ("put", "/v1/tenants"): '{"tenants": []}',
                ("put", "/v1/tenants/{name}"): '{"prefix": "p/"}'}
PLAIN_QUERIES = {("post", "/v1/revert/{key}"): "?to=1",
                 ("post", "/v1/compact"): "?all", ("post", "/v1/members"): "?peer_urls=http://m:1",
                 ("patch", "/v1/members/{id}"): "?peer_urls=http://m:1",
                 ("post", "/v1/leases"): "?ttl=60", ("delete", "/v1/locks/{lock}"): "?lease=1"}
V2_OPEN = ("members", "members/leader", "machines", "stats/self", "stats/leader")
V2_GUARDED = ("GET keys/", "GET keys/a", "GET keys/a?wait=true", "HEAD keys/a", "PUT keys/a",
              "PUT keys/a?ttl=60&prevExist=false", "PUT keys/", "POST keys/a", "DELETE keys/a",
              "POST members", "PUT members/1", "DELETE members/1")


@pytest.fixture
def store(make_cluster):
    """A member with auth on, and the tokens of root, of a tenant and of a jailed tenant."""
    cluster = make_cluster(1, ["--enable-v2"])
    member = cluster.members[0]
    member.put("/app/secret", "v")
    root = json.loads(member.cli("auth", "init", "-o", "json").stdout)["token"]
    token = member.http("PUT", "/v1/tenants/app", '{"prefix": "app/", "password": "p:w"}',
                        token=root).json["token"]
    jailed = member.http("PUT", "/v1/tenants/cell", '{"prefix": "cell/", "jail": true}',
                         token=root).json["token"]
    return SimpleNamespace(cluster=cluster, root=root, token=token, jailed=jailed)


@pytest.fixture
def nodes(store):
    return [store.cluster.members[0], store.cluster.proxy("--enable-v2")]


def test_every_plain_route_needs_an_identity(nodes):
    for node in nodes:
        for pattern, operations in node.http("GET", "/v1/openapi.json").json["paths"].items():
            for method in operations if pattern not in OPEN else ():
                if pattern == "/v1/members" and method in ("get", "head"):  # As open as etcd's.
                    assert nodes[0].peer_url not in node.http("GET", pattern).text
                    continue
                path = re.sub(r"\{\w+\}", "a", pattern)
                path += PLAIN_QUERIES.get((method, pattern), "")
                for token in (None, "forged"):
                    reply = node.http(method.upper(), path, PLAIN_BODIES.get((method, pattern)),
                                      token=token)
                    assert reply.status == 401, f"{method} {path}: {reply.text}"
                    assert "Bearer" in reply.headers["WWW-Authenticate"]


def test_every_etcd_route_needs_an_identity(nodes):
    table = (harness.ROOT / "core" / "api" / "methods.cc").read_text()
    routes = set(re.findall(r'"(/[a-z/-]+)"', table)) - OPEN
    assert len(routes) > 45
    body = json.dumps(ETCD_BODY)
    for node in nodes:
        for route in sorted(routes):
            raw = Raw(node, f"POST /v3{route} HTTP/1.1\r\nHost: localhost\r\n"
                            f"Content-Length: {len(body)}\r\n\r\n{body}")
            raw.head()
            answer = raw.body() if "content-length" in raw.headers else raw.chunk()
            assert b"user name is empty" in answer, f"{node.name} {route}"


def test_every_v2_route_needs_an_identity_but_those_that_find_members(store, nodes):
    body, headers = '{"peerURLs": ["http://127.0.0.1:1"]}', {"Content-Type": "application/json"}
    for node in nodes:
        for method, route in map(str.split, V2_GUARDED):
            for token in (None, "forged", store.token):
                reply = node.http(method, f"/v2/{route}", body, headers, token=token)
                assert reply.status == 401, f"{method} {route}: {reply.text}"
        for route in V2_OPEN:
            reply = node.http("GET", f"/v2/{route}")
            assert reply.status == 200, route
            assert nodes[0].peer_url not in reply.text


def test_one_connection_can_show_each_kind_of_identity_in_turn(store, nodes):
    for node in nodes:
        raw = Raw(node)
        for status, header in ((200, f"Bearer {store.token}"), (401, ""), (200, store.token),
                               (401, f"Basic {harness.b64('app:wrong')}"), (401, "Basic !"),
                               (200, f"Basic {harness.b64('app:p:w')}"), (401, "Bearer")):
            raw.send(f"GET /v1/kv/app/?keys HTTP/1.1\r\nAuthorization: {header}\r\n\r\n")
            assert raw.head() == status, header
            raw.body()
        client = Http2(node)
        for code, headers in ((0, {"token": store.token}), (3, {}), (16, {"token": "forged"}),
                              (0, {"authorization": f"Bearer {store.token}"})):
            request = framed(proto(1, b"app/k"))
            answer = client.call("/etcdserverpb.KV/Range", request, **headers)
            assert answer.code == code


def test_a_denial_names_the_user_the_key_and_the_right(store, nodes):
    for node in nodes:
        for method, route, right in (("GET", "kv", "read"), ("PUT", "kv", "write"),
                                     ("GET", "watch", "read"), ("POST", "locks", "")):
            reply = node.http(method, f"/v1/{route}/theirs", token=store.token)
            assert reply.status == 403
            for word in ('"app"', "theirs", right):
                assert word in reply.json["detail"]


def test_a_twin_that_may_not_be_read_is_not_given_away(store, nodes):
    for node in nodes:
        hidden = node.http("GET", "/v1/kv/app/secret", token=store.token)
        assert hidden.status == 404
        assert "/app/secret" not in hidden.text
        shown = node.http("GET", "/v1/kv/app/secret", token=store.root)
        assert shown.json["did_you_mean"] == "/app/secret"


def test_a_jailed_tenant_queues_for_a_lock_under_its_own_prefix(store, nodes):
    for node in nodes:
        held = node.http("POST", "/v1/locks/job", token=store.jailed).json
        assert held["key"] == f"job/{held['lease']}"
        waiter = Raw(node, f"POST /v1/locks/job HTTP/1.1\r\nToken: {store.jailed}\r\n\r\n")
        harness.wait_for(lambda: nodes[0].http(
            "GET", "/v1/kv/cell/job/?keys", token=store.root).json["count"] == 2)
        node.http("DELETE", f"/v1/leases/{held['lease']}", token=store.jailed)
        assert waiter.head() == 200
        won = json.loads(waiter.body())
        node.http("DELETE", f"/v1/leases/{won['lease']}", token=store.jailed)


def test_a_revoked_token_ends_its_watches(store, nodes):
    for node in nodes:
        made = node.http("POST", "/v1/tenants/app/tokens", token=store.root).json
        lines = Raw.get(node, f"/v1/watch/app/k?progress=1h&access_token={made['token']}")
        socket = Raw.websocket(node, "/v1/watch/app/k?progress=1h",
                               f"Sec-WebSocket-Protocol: Bearer, {made['token']}")
        assert (lines.status, socket.status) == (200, 101)
        node.http("DELETE", f"/v1/tenants/app/tokens/{made['token_id']}", token=store.root)
        assert lines.line()["status"] in (401, 403)
        assert json.loads(socket.frame()[1])["type"] == "error"


def test_over_quota_is_429(store, nodes):
    for node in nodes:
        body = json.dumps({"prefix": f"{node.name}/", "jail": True, "max_keys": 1})
        added = node.http("PUT", f"/v1/tenants/{node.name}", body, token=store.root)
        token = added.json["token"]
        assert node.http("PUT", "/v1/kv/a", token=token).status == 200
        refused = node.http("PUT", "/v1/kv/b", token=token)
        assert (refused.status, refused.headers["Retry-After"]) == (429, "1")


def test_a_certificate_names_the_user_of_both_json_apis_and_a_token_outranks_it(make_cluster):
    cluster = make_cluster(tls=True)
    node = cluster.members[0]
    root = json.loads(node.cli("auth", "init", "-o", "json").stdout)["token"]
    node.http("PUT", "/v1/tenants/app", '{"prefix": "app/"}')
    cluster.authority.issue("app")
    app = cluster.authority.context("app")
    node.put("app/k", "v", tls=app)
    for status, key, token in ((200, "app/k", None), (403, "other", None),
                               (404, "other", root), (401, "app/k", "forged")):
        assert node.http("GET", f"/v1/kv/{key}", tls=app, token=token).status == status
