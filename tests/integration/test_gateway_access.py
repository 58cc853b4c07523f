"""Every route of the gateway with authentication on, directly and through a proxy."""

import json
import re

import harness
from sockets import Http2, Raw, framed, proto

# What a caller with no identity may do. A new route is refused unless it is added here.
OPEN = {"/v1/openapi.json", "/cluster/member/list", "/maintenance/status", "/auth/authenticate",
        "/auth/status"}
# Enough for each request to be well-formed, so that only its credentials can be at fault.
ETCD_BODY = {"key": "YQ==", "ID": 1, "TTL": 60, "lease": 1, "revision": 1, "role": "r",
             "user": "u", "name": "abcd", "peerURLs": ["http://127.0.0.1:1"],
             "perm": {"key": "YQ=="}, "create_request": {"key": "YQ=="},
             "leader": {"key": "YQ==", "rev": 1}, "success": [{"request_range": {"key": "YQ=="}}]}
PLAIN_BODIES = {("post", "/v1/txn"): '{"then": [{"get": {"key": "a"}}]}',
                ("put", "/v1/tenants/{name}"): '{"prefix": "p/"}'}
PLAIN_QUERIES = {("post", "/v1/leases"): "?ttl=60", ("delete", "/v1/locks/{lock}"): "?lease=1"}
V2_OPEN = ("members", "members/leader", "machines", "stats/self", "stats/leader")
V2_GUARDED = ("GET keys/", "GET keys/a", "GET keys/a?wait=true", "HEAD keys/a", "PUT keys/a",
              "PUT keys/a?ttl=60&prevExist=false", "PUT keys/", "POST keys/a", "DELETE keys/a",
              "POST members", "PUT members/1", "DELETE members/1")


class AccessTest(harness.TestCase):
    @classmethod
    def setUpClass(cls):
        cluster = cls.shared_cluster(1, ["--enable-v2"])
        member = cluster.members[0]
        member.put("/app/secret", "v")
        cls.root = json.loads(member.cli("auth", "init", "-o", "json").stdout)["token"]
        cls.token = member.http("PUT", "/v1/tenants/app", '{"prefix": "app/", "password": "p:w"}',
                                token=cls.root).json["token"]
        cls.jailed = member.http("PUT", "/v1/tenants/cell", '{"prefix": "cell/", "jail": true}',
                                 token=cls.root).json["token"]
        cls.nodes = [member, cluster.proxy("--enable-v2")]

    def test_every_plain_route_needs_an_identity(self):
        for node in self.nodes:
            for pattern, operations in node.http("GET", "/v1/openapi.json").json["paths"].items():
                for method in operations if pattern not in OPEN else ():
                    path = re.sub(r"\{\w+\}", "a", pattern)
                    path += PLAIN_QUERIES.get((method, pattern), "")
                    for token in (None, "forged"):
                        reply = node.http(method.upper(), path, PLAIN_BODIES.get((method, pattern)),
                                          token=token)
                        self.assertEqual(reply.status, 401, f"{method} {path}: {reply.text}")
                        self.assertIn("Bearer", reply.headers["WWW-Authenticate"])

    def test_every_etcd_route_needs_an_identity(self):
        table = (harness.ROOT / "core" / "api" / "methods.cc").read_text()
        routes = set(re.findall(r'"(/[a-z/-]+)"', table)) - OPEN
        self.assertGreater(len(routes), 45)
        body = json.dumps(ETCD_BODY)
        for node in self.nodes:
            for route in sorted(routes):
                raw = Raw(self, node, f"POST /v3{route} HTTP/1.1\r\nHost: localhost\r\n"
                                      f"Content-Length: {len(body)}\r\n\r\n{body}")
                raw.head()
                answer = raw.body() if "content-length" in raw.headers else raw.chunk()
                self.assertIn(b"user name is empty", answer, f"{node.name} {route}")

    def test_every_v2_route_needs_an_identity_but_those_that_find_members(self):
        body, headers = '{"peerURLs": ["http://127.0.0.1:1"]}', {"Content-Type": "application/json"}
        for node in self.nodes:
            for method, route in map(str.split, V2_GUARDED):
                for token in (None, "forged", self.token):
                    reply = node.http(method, f"/v2/{route}", body, headers, token=token)
                    self.assertEqual(reply.status, 401, f"{method} {route}: {reply.text}")
            for route in V2_OPEN:
                reply = node.http("GET", f"/v2/{route}")
                self.assertEqual(reply.status, 200, route)
                self.assertNotIn(self.nodes[0].peer_url, reply.text)

    def test_one_connection_can_show_each_kind_of_identity_in_turn(self):
        for node in self.nodes:
            raw = Raw(self, node)
            for status, header in ((200, f"Bearer {self.token}"), (401, ""), (200, self.token),
                                   (401, f"Basic {harness.b64('app:wrong')}"), (401, "Basic !"),
                                   (200, f"Basic {harness.b64('app:p:w')}"), (401, "Bearer")):
                raw.send(f"GET /v1/kv/app/?keys HTTP/1.1\r\nAuthorization: {header}\r\n\r\n")
                self.assertEqual(raw.head(), status, header)
                raw.body()
            client = Http2(self, node)
            for code, headers in ((0, {"token": self.token}), (3, {}), (16, {"token": "forged"}),
                                  (0, {"authorization": f"Bearer {self.token}"})):
                request = framed(proto(1, b"app/k"))
                answer = client.call("/etcdserverpb.KV/Range", request, **headers)
                self.assertEqual(answer.code, code)

    def test_a_denial_names_the_user_the_key_and_the_right(self):
        for node in self.nodes:
            for method, route, right in (("GET", "kv", "read"), ("PUT", "kv", "write"),
                                         ("GET", "watch", "read"), ("POST", "locks", "")):
                reply = node.http(method, f"/v1/{route}/theirs", token=self.token)
                self.assertEqual(reply.status, 403)
                for word in ('"app"', "theirs", right):
                    self.assertIn(word, reply.json["detail"])

    def test_a_twin_that_may_not_be_read_is_not_given_away(self):
        for node in self.nodes:
            hidden = node.http("GET", "/v1/kv/app/secret", token=self.token)
            self.assertEqual(hidden.status, 404)
            self.assertNotIn("/app/secret", hidden.text)
            shown = node.http("GET", "/v1/kv/app/secret", token=self.root)
            self.assertEqual(shown.json["did_you_mean"], "/app/secret")

    def test_a_jailed_tenant_queues_for_a_lock_under_its_own_prefix(self):
        for node in self.nodes:
            held = node.http("POST", "/v1/locks/job", token=self.jailed).json
            self.assertEqual(held["key"], f"job/{held['lease']}")
            waiter = Raw(self, node, f"POST /v1/locks/job HTTP/1.1\r\nToken: {self.jailed}\r\n\r\n")
            harness.wait_for(lambda: self.nodes[0].http(
                "GET", "/v1/kv/cell/job/?keys", token=self.root).json["count"] == 2)
            node.http("DELETE", f"/v1/leases/{held['lease']}", token=self.jailed)
            self.assertEqual(waiter.head(), 200)
            won = json.loads(waiter.body())
            node.http("DELETE", f"/v1/leases/{won['lease']}", token=self.jailed)

    def test_a_revoked_token_ends_its_watches(self):
        for node in self.nodes:
            made = node.http("POST", "/v1/tenants/app/tokens", token=self.root).json
            lines = Raw.get(self, node, f"/v1/watch/app/k?progress=1h&access_token={made['token']}")
            socket = Raw.websocket(self, node, "/v1/watch/app/k?progress=1h",
                                   f"Sec-WebSocket-Protocol: Bearer, {made['token']}")
            self.assertEqual((lines.status, socket.status), (200, 101))
            node.http("DELETE", f"/v1/tenants/app/tokens/{made['token_id']}", token=self.root)
            self.assertIn(lines.line()["status"], (401, 403))
            self.assertEqual(json.loads(socket.frame()[1])["type"], "error")

    def test_over_quota_is_429(self):
        for node in self.nodes:
            body = json.dumps({"prefix": f"{node.name}/", "jail": True, "max_keys": 1})
            added = node.http("PUT", f"/v1/tenants/{node.name}", body, token=self.root)
            token = added.json["token"]
            self.assertEqual(node.http("PUT", "/v1/kv/a", token=token).status, 200)
            refused = node.http("PUT", "/v1/kv/b", token=token)
            self.assertEqual((refused.status, refused.headers["Retry-After"]), (429, "1"))


class CertificateTest(harness.TestCase):
    def test_a_certificate_names_the_user_of_both_json_apis_and_a_token_outranks_it(self):
        cluster = self.cluster(tls=True)
        node = cluster.members[0]
        root = json.loads(node.cli("auth", "init", "-o", "json").stdout)["token"]
        node.http("PUT", "/v1/tenants/app", '{"prefix": "app/"}')
        cluster.authority.issue("app")
        app = cluster.authority.context("app")
        node.put("app/k", "v", tls=app)
        for status, key, token in ((200, "app/k", None), (403, "other", None),
                                   (404, "other", root), (401, "app/k", "forged")):
            self.assertEqual(node.http("GET", f"/v1/kv/{key}", tls=app, token=token).status, status)
