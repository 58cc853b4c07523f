"""What etcd cannot be asked about /v2: v3's keys, tenants, races, and changes to a directory's TTL.

tests/differential and tests/acceptance/test_v2_clients.py compare the rest with the real etcd.
"""

import json
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import harness
from harness import b64, unb64, wait_for
from sockets import Http2, Raw

FORM = {"Content-Type": "application/x-www-form-urlencoded"}


def ask(node, method, path, token=None, **fields):
    if method in ("PUT", "POST"):
        return node.http(method, f"/v2/keys{path}", urlencode(fields), FORM, token=token)
    return node.http(method, f"/v2/keys{path}?{urlencode(fields)}", token=token)


def keys_in(node):
    """The paths in a listing, depth first."""
    return [key for child in node.get("nodes", ()) for key in (child["key"], *keys_in(child))]


class V2TestCase(harness.TestCase):
    def ok(self, node, method, path, token=None, **fields):
        reply = ask(node, method, path, token, **fields)
        self.assertIn(reply.status, (200, 201), reply.text)
        return reply.json

    def refused(self, code, node, method, path, token=None, **fields):
        reply = ask(node, method, path, token, **fields)
        self.assertEqual(reply.json.get("errorCode"), code, reply.text)
        return reply

    def stream(self, node, path, *headers):
        raw = Raw.get(self, node, f"/v2/keys{path}?wait=true&stream=true&recursive=true", *headers)
        self.assertEqual(raw.status, 200)
        return raw

    def expect(self, stream, action, key):
        event = stream.line()
        self.assertEqual((event["action"], event["node"]["key"]), (action, key))
        return event

    def stored(self, node, prefix, **options):
        """The v3 keys, with their leases."""
        found = node.v3("kv/range", {"key": b64(prefix), "range_end": b64(prefix + "~")}, **options)
        return {unb64(kv["key"]): kv.get("lease") for kv in found.get("kvs", ())}


class KeysTest(V2TestCase):
    @classmethod
    def setUpClass(cls):
        cluster = cls.shared_cluster(3, ["--enable-v2"])
        cls.member, cls.proxy = cluster.members[0], cluster.proxy("--enable-v2")
        cls.nodes = [*cluster.members, cls.proxy]
        cls.plain_proxy = cluster.proxy()

    def test_it_is_off_unless_asked_for(self):
        reply = ask(self.plain_proxy, "GET", "/")
        self.assertEqual(reply.status, 404)
        self.assertIn("--enable-v2", reply.text)

    def test_both_apis_share_keys_and_values(self):
        events = self.stream(self.proxy, "/shared")
        self.ok(self.member, "PUT", "/shared/old", value="from v2")
        self.assertEqual(self.member.get("/shared/old"), "from v2")
        revision = self.member.put("/shared/deep/er", "from v3")
        for key in ("/shared//no-path", "/shared/../no-path", "/shared/deep-x"):
            self.member.put(key, "")
        listing = self.ok(self.member, "GET", "/shared", recursive=True)["node"]
        self.assertEqual(keys_in(listing),
                         ["/shared/deep", "/shared/deep/er", "/shared/deep-x", "/shared/old"])
        self.expect(events, "set", "/shared/old")
        self.assertEqual(self.expect(events, "set", "/shared/deep/er")["node"]["modifiedIndex"],
                         revision)
        self.expect(events, "set", "/shared/deep-x")
        self.refused(102, self.member, "PUT", "/shared/deep", value="x")

    def test_a_v3_transaction_is_an_event_for_each_key_and_one_for_a_directory(self):
        for path in "/many/d/a", "/many/d/b/c", "/many/d-e":
            self.ok(self.member, "PUT", path)
        events = self.stream(self.member, "/many")
        self.member.v3("kv/txn", {"success": [
            {"request_put": {"key": b64("/many/z")}},
            {"request_delete_range": {"key": b64("/many/d"), "range_end": b64("/many/e")}}]})
        for action, key in ("delete", "/many/d-e"), ("delete", "/many/d"), ("set", "/many/z"):
            self.expect(events, action, key)

    def test_a_v3_write_outdates_what_v2_noted(self):
        self.ok(self.member, "PUT", "/noted/a", value="1", ttl=600, prevExist=False)
        self.member.put("/noted/a", "2")
        self.assertNotIn("ttl", self.ok(self.member, "GET", "/noted/a")["node"])
        self.member.v3("kv/deleterange", {"key": b64("/noted/a")})
        self.assertNotIn("nodes", self.ok(self.member, "GET", "/noted")["node"])
        self.ok(self.member, "DELETE", "/noted", dir=True)
        self.assertEqual(self.stored(self.member, "/noted"), {})

    def test_a_long_listing_is_whole(self):
        for batch in range(12):
            puts = [{"request_put": {"key": b64(f"/long/{name}/{batch:02}{i:03}")}}
                    for name in ("a", "b") for i in range(64)]
            self.member.v3("kv/txn", {"success": puts})
        self.ok(self.member, "PUT", "/long/c", value="last", ttl=600)
        self.assertEqual(keys_in(self.ok(self.proxy, "GET", "/long", quorum=True)["node"]),
                         ["/long/a", "/long/b", "/long/c"])
        every = self.ok(self.proxy, "GET", "/long", recursive=True, quorum=True)["node"]
        self.assertEqual(len(keys_in(every)), 12 * 128 + 3)
        self.assertIn("ttl", every["nodes"][-1])
        self.refused(209, self.proxy, "PUT", "/long", dir=True, prevExist=True, ttl=600)

    def test_expiry_is_an_event_and_a_refresh_is_none(self):
        events = self.stream(self.proxy, "/ttl")
        self.ok(self.member, "PUT", "/ttl/deleted", value="v", ttl=600)
        self.ok(self.member, "DELETE", "/ttl/deleted")
        self.ok(self.member, "PUT", "/ttl/file", value="v", ttl=600)
        self.ok(self.member, "PUT", "/ttl/file", refresh=True, ttl=1)
        self.expect(events, "set", "/ttl/deleted")
        self.assertIn("ttl", self.expect(events, "delete", "/ttl/deleted")["prevNode"])
        self.expect(events, "set", "/ttl/file")
        self.assertEqual(self.expect(events, "expire", "/ttl/file")["prevNode"]["value"], "v")
        wait_for(lambda: self.stored(self.member, "/ttl") == {"/ttl/": None})

    def test_a_directory_takes_its_contents_with_it(self):
        self.ok(self.member, "PUT", "/dir/a/b", value="v")
        self.ok(self.member, "PUT", "/dir/own", value="v", ttl=600)
        before = self.ok(self.member, "GET", "/dir/a", recursive=True)
        whole, inner = self.stream(self.proxy, "/dir"), self.stream(self.member, "/dir/a/b")
        self.ok(self.member, "PUT", "/dir", dir=True, prevExist=True, ttl=300)
        self.assertEqual(self.ok(self.member, "GET", "/dir/a", recursive=True), before)
        self.ok(self.proxy, "PUT", "/dir/c/d", value="v")
        self.ok(self.proxy, "PUT", "/dir", dir=True, prevExist=True, refresh=True, ttl=1)
        self.expect(whole, "update", "/dir")
        self.expect(whole, "set", "/dir/c/d")
        for events in whole, inner:
            self.assertTrue(self.expect(events, "expire", "/dir")["prevNode"]["dir"])
        self.assertEqual(self.stored(self.member, "/dir"), {})

    def test_a_node_gets_its_own_ttl_back_when_its_directory_outlasts_it(self):
        self.ok(self.member, "PUT", "/outer", dir=True, ttl=300)
        self.ok(self.member, "PUT", "/outer/own", value="v", ttl=600)
        for i in range(60):
            self.member.put(f"/outer/{i}", "")
        self.ok(self.member, "PUT", "/outer", dir=True, prevExist=True, ttl=400)
        self.assertEqual(len(set(self.stored(self.member, "/outer/").values())), 1)
        self.ok(self.member, "PUT", "/outer", dir=True, prevExist=True)
        leases = self.stored(self.member, "/outer/")
        self.assertEqual([key for key in leases if leases[key]], ["/outer/own", "/outer/own\0.v2"])
        left = self.member.v3("lease/timetolive", {"ID": leases["/outer/own"]})["TTL"]
        self.assertTrue(400 < int(left) <= 600, left)

    def in_parallel(self, work, workers=12):
        with ThreadPoolExecutor(workers) as pool:
            return list(pool.map(work, (self.nodes[i % len(self.nodes)] for i in range(workers))))

    def test_no_swap_is_lost_in_a_race(self):
        def count(node):
            for _ in range(4):
                while True:
                    seen = self.ok(node, "GET", "/race/counter", quorum=True)["node"]
                    reply = ask(node, "PUT", "/race/counter", value=int(seen["value"]) + 1,
                                prevIndex=seen["modifiedIndex"])
                    if reply.status == 200:
                        break
                    self.assertEqual(reply.json["errorCode"], 101)

        self.ok(self.member, "PUT", "/race/counter", value=0)
        self.in_parallel(count)
        self.assertEqual(self.member.get("/race/counter"), "48")

    def test_of_rivals_one_creates_and_nothing_is_both_file_and_directory(self):
        for round_number in range(5):
            path = f"/rivals/{round_number}/x"
            statuses = self.in_parallel(
                lambda node: ask(node, "PUT", path, prevExist=False, ttl=600).status)
            self.assertEqual(sorted(statuses), [201] + [412] * 11)
            self.in_parallel(lambda node: ask(
                node, "PUT", f"{path}y/z" if self.nodes.index(node) % 2 else f"{path}y"))
            self.assertIn(set(self.stored(self.member, f"{path}y")),
                          ({f"{path}y"}, {f"{path}y/", f"{path}y/z"}))

    def test_racing_sets_each_name_the_one_before(self):
        replies = self.in_parallel(lambda node: [self.ok(node, "PUT", "/hot/key", ttl=600)
                                                 for _ in range(4)])
        events = sorted(sum(replies, []), key=lambda event: event["node"]["modifiedIndex"])
        self.assertEqual([event.get("prevNode", {}).get("modifiedIndex") for event in events],
                         [None] + [event["node"]["modifiedIndex"] for event in events[:-1]])
        self.ok(self.member, "GET", "/hot/key", quorum=True)

    def test_in_order_keys_rise_in_the_order_of_their_commits(self):
        replies = self.in_parallel(lambda node: [self.ok(node, "POST", "/queue")["node"]
                                                 for _ in range(5)])
        made = sorted(sum(replies, []), key=lambda node: node["createdIndex"])
        self.assertEqual(self.ok(self.member, "GET", "/queue", quorum=True)["node"]["nodes"], made)

    def test_bad_input_is_named(self):
        for code, words, path, fields in (
                (209, "zero byte", "/a%00b", {}), (209, "60 names", "/a" * 61, {}),
                (209, "8192 bytes", "/" + "a" * 8192, {}),
                (210, "escape", "/a%zz", {}), (202, "at most", "/a", {"ttl": 2 ** 63}),
                (209, "too large", "/a", {"value": "x" * (1600 << 10)})):
            self.assertIn(words, self.refused(code, self.member, "PUT", path, **fields).text)
        self.ok(self.member, "PUT", "/deep" * 60, ttl=600)
        endless = Raw(self, self.member,
                      "PUT /v2/keys/a HTTP/1.1\r\nContent-Length: 9999999\r\n\r\n")
        self.assertEqual(endless.head(), 413)

    def test_scripts_get_etcds_capitals_and_http2_gets_none(self):
        self.assertIn("X-Etcd-Index", ask(self.member, "GET", "/").headers.keys())
        answer = Http2(self, self.member).call("/v2/keys/over-http2", content_type="text/plain")
        self.assertIn("x-etcd-index", answer.headers)

    def test_web_pages_are_kept_out(self):
        for headers in ({"Origin": "https://other.example"}, {"Host": "rebound.example"}):
            for method, path in ("POST", "/v2/keys/page"), ("GET", "/v2/members"):
                self.assertEqual(self.member.http(method, path, headers=headers).status, 403)
        self.refused(100, self.member, "GET", "/page")


class HistoryTest(V2TestCase):
    def test_a_compacted_index_is_cleared_and_a_stopping_member_ends_its_waits(self):
        cluster = self.cluster(1, ["--enable-v2"])
        member = cluster.members[0]
        last = [member.put("/k", "v") for _ in range(4)][-1]
        member.v3("kv/compaction", {"revision": last - 1})
        for node in member, cluster.proxy("--enable-v2"):
            reply = self.refused(401, node, "GET", "/k", wait=True, waitIndex=2)
            self.assertEqual((reply.status, reply.json["index"]), (400, last))
            self.assertIn(f"[{last - 1}/2]", reply.json["cause"])
        waiting = Raw.get(self, member, "/v2/keys/k?wait=true")
        self.assertEqual(member.stop(), 0)
        self.assertEqual(waiting.chunk(), b"")

    def test_a_listing_that_would_swell_is_refused(self):
        member = self.cluster(1, ["--enable-v2"]).members[0]
        # Each of these is 59 nodes, and each of their bytes takes six in JSON.
        puts = [{"request_put": {"key": b64(f"/t/{i}" + "\1" * 8000 + "/a" * 58)}}
                for i in range(100)]
        member.v3("kv/txn", {"success": puts})
        self.assertIn("64 MiB", self.refused(209, member, "GET", "/t", recursive=True).text)
        self.assertEqual(len(self.ok(member, "GET", "/t")["node"]["nodes"]), 100)

    def test_a_full_store_takes_every_delete(self):
        member = self.cluster(1, ["--enable-v2"]).members[0]
        self.ok(member, "PUT", "/k", value="v", ttl=600)
        member_id = member.v3("maintenance/status")["leader"]
        member.v3("maintenance/alarm",
                  {"action": "ACTIVATE", "alarm": "NOSPACE", "memberID": member_id})
        self.assertEqual(ask(member, "PUT", "/other").status, 429)
        self.ok(member, "DELETE", "/k", prevValue="v")
        self.assertEqual(self.stored(member, "/"), {})


class TenantTest(V2TestCase):
    @classmethod
    def setUpClass(cls):
        cluster = cls.shared_cluster(1, ["--enable-v2"])
        cls.member = cluster.members[0]
        cls.root = json.loads(cls.member.cli("auth", "init", "-o", "json").stdout)["token"]
        cls.nodes = [cls.member, cluster.proxy("--enable-v2")]

    def tenant(self, name, **settings):
        return self.member.http("PUT", f"/v1/tenants/{name}", json.dumps(settings),
                                token=self.root).json["token"]

    def test_a_tenant_has_its_subtree_and_nothing_else(self):
        for node in self.nodes:
            top = f"/service/{node.name}"
            token = self.tenant(f"{node.name}-app", prefix=f"{top}/")
            self.ok(node, "PUT", f"{top}-secret", self.root, value="secret")
            events = self.stream(node, top, f"Authorization: Bearer {token}")
            self.ok(node, "PUT", f"{top}-secret", self.root, value="secret")
            self.ok(node, "PUT", f"{top}/a/b", token, value="v")
            self.expect(events, "set", f"{top}/a/b")
            queued = self.ok(node, "POST", top, token)["node"]["key"]
            self.assertEqual(keys_in(self.ok(node, "GET", top, token)["node"]),
                             [queued, f"{top}/a"])
            for path in ("/", "/service", f"{top}-secret", f"{top}/../{node.name}-secret"):
                for method, fields in (("GET", {}), ("GET", {"wait": True}), ("PUT", {}),
                                       ("POST", {}), ("DELETE", {"recursive": True}),
                                       ("PUT", {"prevValue": "guess"})):
                    reply = self.refused(110, node, method, path, token, **fields)
                    self.assertEqual(reply.status, 401)
            self.ok(node, "DELETE", top, token, recursive=True)
            self.assertEqual(list(self.stored(node, top, token=self.root)), [f"{top}-secret"])

    def test_a_reader_of_everything_writes_only_its_own(self):
        token = self.tenant("reader", prefix="/far/down/", grant_read=["/"])
        self.ok(self.member, "PUT", "/far/down/a", token, value="v")
        self.assertEqual(list(self.stored(self.member, "/far", token=token)),
                         ["/far/down/", "/far/down/a"])
        self.refused(110, self.member, "PUT", "/far/other", token)

    def test_a_tenant_deletes_its_key_from_anothers_lease(self):
        token = self.tenant("heir", prefix="/heir/")
        events = self.stream(self.member, "/heir", f"Authorization: Bearer {token}")
        self.ok(self.member, "PUT", "/heir/a", self.root, value="v", ttl=600)
        self.ok(self.member, "DELETE", "/heir/a", token, prevValue="v")
        self.expect(events, "set", "/heir/a")
        self.expect(events, "compareAndDelete", "/heir/a")

    def test_a_jail_is_a_whole_tree(self):
        for node in self.nodes:
            token = self.tenant(f"{node.name}-cell", prefix=f"{node.name}/", jail=True)
            self.ok(node, "PUT", "/a/b", token, value="v")
            self.assertEqual(keys_in(self.ok(node, "GET", "/", token, recursive=True)["node"]),
                             ["/a", "/a/b"])
            self.assertEqual(node.get(f"{node.name}//a/b", token=self.root), "v")

    def test_quotas_apply_and_rewrites_do_not_use_them_up(self):
        token = self.tenant("small", prefix="small", jail=True, max_keys=2, max_leases=2)
        for _ in range(4):
            self.ok(self.member, "PUT", "/a", token, ttl=600)
            reply = self.refused(300, self.member, "PUT", "/b", token, ttl=600)
            self.assertEqual(reply.status, 429)
            self.assertIn("may hold 2 keys", reply.json["cause"])
            wait_for(lambda: len(self.member.v3("lease/leases", token=token)["leases"]) == 1)
        self.ok(self.member, "DELETE", "/a", token)
        wait_for(lambda: not self.member.v3("lease/leases", token=token).get("leases"))
