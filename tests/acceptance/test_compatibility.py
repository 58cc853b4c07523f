"""Asks the real etcd whether it does what docs/compatibility.md says of it.

Where one request shows a row, Holdfast is asked too. Its other cells have tests of their own.
"""

import base64
import json
import subprocess
import threading
import time
from http.client import HTTPException

import grpc

import harness
from differential.protocols import Grpc
from differential.servers import Etcd, start_etcd
from harness import ApiError, b64, wait_for

A, EVERYTHING = {"key": b64("a")}, {"key": b64("\0"), "range_end": b64("\0")}
DENIED, NO_USER = "etcdserver: permission denied", "etcdserver: user name is empty"


def message(answer):
    """An error's, or None."""
    return answer.get("message")


def nested(operation):
    return {"request_txn": {"success": [operation]}}


class CompatibilityTestCase(harness.TestCase):
    def client(self, node):
        client = Grpc(node)
        self.addCleanup(client.close)
        return client

    def etcd(self, *flags):
        return start_etcd(self.cluster(0), *flags).wait_ready()

    def both(self, *flags):
        """Clients of a fresh etcd and a fresh Holdfast. Each has its `node`."""
        cluster = self.cluster(1, flags)
        etcd = start_etcd(cluster, *flags).wait_ready()
        return self.client(etcd), self.client(cluster.members[0])

    def watch(self, client, request, token=None):
        """Returns the stream and its first answer."""
        stream = client.open("Watch", token)
        self.addCleanup(stream.close)
        stream.send({"create_request": request})
        return stream, stream.receive()


class KeysTest(CompatibilityTestCase):
    def test_compacting_at_revision_zero_again(self):
        compacted = "etcdserver: mvcc: required revision has been compacted"
        answers = [[message(client.call("Compact", {"revision": at})) for at in (0, 0, 1, 0)]
                   for client in self.both()]
        self.assertEqual(answers, [[None, compacted, None, compacted],
                                   [None, None, None, compacted]])

    def test_sorting(self):
        def first(client, **options):
            answer = client.call("Range", {**EVERYTHING, **options})
            return message(answer) or [harness.unb64(kv["key"]) for kv in answer["kvs"]]

        etcd, ours = self.both()
        keys = [f"k{i:02}" for i in range(40)]
        for client in etcd, ours:
            for i, key in enumerate(keys):
                client.node.put(key, str(9 - i // 5 % 3))
        by_value = {"sort_target": "VALUE", "sort_order": "ASCEND"}
        in_order = sorted(keys, key=lambda key: -(int(key[1:]) // 5 % 3))
        self.assertNotEqual(first(etcd, **by_value), in_order)
        self.assertEqual(first(ours, **by_value), in_order)
        self.assertEqual([first(each, sort_target="VALUE", limit=1) for each in (etcd, ours)],
                         [["k00"], ["k10"]])
        self.assertEqual([first(each, sort_order=9) for each in (etcd, ours)],
                         [keys, "etcdserver: invalid sort option"])
        self.assertEqual(first(ours, sort_target=9), "etcdserver: invalid sort option")
        first(etcd, sort_target=9)
        self.assertNotEqual(etcd.node.wait(), 0)

    def test_transactions(self):
        etcd, ours = self.both()

        def answers(method, request, pick=message):
            return [pick(client.call(method, request)) for client in (etcd, ours)]

        self.assertEqual(answers("RangeStream", A, lambda answer: answer.get("code")), [12, None])
        self.assertEqual(answers("Txn", {"compare": [{**A, "result": 9}]},
                                 lambda answer: answer.get("succeeded")), [True, None])
        clash = [nested({"request_put": A}), nested({"request_delete_range": A})]
        self.assertEqual(answers("Txn", {"success": clash}),
                         [None, "etcdserver: duplicate key given in txn request"])
        self.assertEqual(answers("Put", {**A, "ignore_value": True, "lease": 1}),
                         ["etcdserver: requested lease not found", "etcdserver: key not found"])
        self.assertEqual(answers("Put", A), [None, None])
        self.assertEqual(answers("Compact", {"revision": 2}), [None, None])
        self.assertEqual(answers("Txn", {"success": [{"request_range": {**A, "revision": -1}}]}),
                         ["etcdserver: mvcc: required revision has been compacted", None])
        keeps = [{"request_delete_range": EVERYTHING}, {"request_put": {**A, "ignore_value": True}}]
        self.assertEqual(answers("Txn", {"success": keeps}, lambda answer: answer.get("code")),
                         [14, None])
        self.assertNotEqual(etcd.node.wait(), 0)

    def test_watches(self):
        etcd, ours = self.both()
        negative = [self.watch(each, {**A, "start_revision": -1})[1] for each in (etcd, ours)]
        self.assertEqual([answer.get("canceled") for answer in negative], [None, True])
        for client, previous in (etcd, None), (ours, b64("new")):
            stream, _ = self.watch(client, {**A, "prev_kv": True})
            client.call("Txn", {"success": [{"request_put": {**A, "value": b64("new")}},
                                            {"request_delete_range": EVERYTHING}]})
            deleted = stream.receive()["events"][1]
            self.assertEqual(deleted.get("prev_kv", {}).get("value"), previous)
        for client, keeps_its_id in (etcd, True), (ours, None):
            client.call("Compact", {"revision": [client.node.put("a", "") for _ in range(3)][-1]})
            stream, _ = self.watch(client, {**A, "start_revision": 1, "watch_id": 5})
            self.assertIn("compact_revision", stream.receive())
            stream.send({"create_request": {**A, "watch_id": 5}})
            self.assertEqual(stream.receive().get("canceled"), keeps_its_id)

    def test_leases(self):
        etcd = self.etcd("--heartbeat-interval=400", "--election-timeout=2000")
        self.assertEqual(etcd.v3("lease/grant", {"TTL": 1})["TTL"], "3")
        etcd = self.etcd()
        etcd.v3("lease/grant", {"TTL": 600, "ID": 1})
        index = etcd.v3("maintenance/status")["raftIndex"]
        etcd.v3("lease/keepalive", {"ID": 1})
        self.assertEqual(etcd.v3("maintenance/status")["raftIndex"], index)

        def left():
            return int(etcd.v3("lease/timetolive", {"ID": 1})["TTL"])

        wait_for(lambda: left() < 597)
        etcd.stop()
        began = time.monotonic()
        etcd.start().wait_ready()
        self.assertGreaterEqual(left() + (time.monotonic() - began), 599)

    def test_json(self):
        etcd, ours = (client.node for client in self.both())

        def statuses(body, **headers):
            return [node.http("POST", "/v3/kv/range", body, headers).status
                    for node in (etcd, ours)]

        self.assertEqual(statuses('{"KEY": "YQ=="}'), [400, 200])
        self.assertEqual(statuses('{"key": "YQ==", "sort_order": "SIDEWAYS"}'), [200, 400])
        self.assertEqual(statuses('{"key": "YQ=="} more'), [200, 400])
        self.assertEqual(statuses(json.dumps(A), Origin="https://other.example"), [200, 403])
        self.assertEqual(statuses(json.dumps(A), Host="other.example"), [200, 403])
        self.assertNotIn("error", etcd.http("POST", "/v3/kv/range", "{}").json)
        reflect = self.client(etcd).channel.stream_stream(
            "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo")
        with self.assertRaises(grpc.RpcError) as refusal:
            next(reflect(iter([b""])))
        self.assertEqual(refusal.exception.code(), grpc.StatusCode.UNIMPLEMENTED)

    def test_locks(self):
        etcd = self.etcd()

        def lock(lease):
            body = json.dumps({"name": b64("a"), "lease": lease})
            return etcd.http("POST", "/v3/lock/lock", body).json

        for lease in 1, 2:
            etcd.v3("lease/grant", {"TTL": 600, "ID": lease})
        self.assertEqual(lock(9)["code"], 2)
        held, answers = lock(1), []
        leaver = etcd.connect()
        leaver.request("POST", "/v3/lock/lock", json.dumps({"name": b64("a"), "lease": 2}))
        wait_for(lambda: etcd.get("a/2") is not None)
        leaver.close()
        wait_for(lambda: etcd.get("a/2") is None)
        waiter = threading.Thread(target=lambda: answers.append(lock(2)))
        waiter.start()
        wait_for(lambda: etcd.get("a/2") is not None)
        etcd.v3("lease/revoke", {"ID": 2})
        waiter.join(0.5)
        self.assertEqual(answers, [])
        etcd.v3("lock/unlock", {"key": held["key"]})
        waiter.join()
        self.assertEqual(message(answers[0]), "mutex: session is expired")


class AuthTest(CompatibilityTestCase):
    def setUp(self):
        """The user "u" may read and write from "m" up to "n", write "w", and read from "x" on."""
        self.clients = self.both("--bcrypt-cost=4")
        self.tokens = {}
        for client in self.clients:
            client.node.put("a", "secret")
            client.call("LeaseGrant", {"ID": 1, "TTL": 600})
            client.call("Put", {"key": b64("b"), "lease": 1})
            client.call("RoleAdd", {"name": "u"})
            for grant in ({"permType": "READWRITE", "key": b64("m"), "range_end": b64("n")},
                          {"permType": "READ", "key": b64("x"), "range_end": b64("\0")},
                          {"permType": "WRITE", "key": b64("w")}):
                client.call("RoleGrantPermission", {"name": "u", "perm": grant})
            client.call("UserAdd", {"name": "bare", "options": {"no_password": True}})
            for user in "root", "u":
                client.call("UserAdd", {"name": user, "password": "pw"})
                client.call("UserGrantRole", {"user": user, "role": user})
            client.call("AuthEnable", {})
            for user in "root", "u":
                login = client.call("Authenticate", {"name": user, "password": "pw"})
                self.tokens[client, user] = login["token"]

    def answers(self, user, method, request):
        return [client.call(method, request, self.tokens.get((client, user)))
                for client in self.clients]

    def test_what_etcd_lets_through(self):
        backwards = {"key": b64("z"), "range_end": b64("a")}
        for user, method, request, expected in (
                ("u", "Txn", {"success": [nested({"request_range": A})]}, [None, DENIED]),
                ("u", "Txn", {"success": [{"request_put": {"key": b64("w"), "prev_kv": True}}]},
                 [None, DENIED]),
                ("u", "Txn", {"success": [{"request_put": {"key": b64("m"), "lease": 1}}]},
                 [None, DENIED]),
                ("u", "Compact", {"revision": 2}, [None, DENIED]),
                ("u", "LeaseKeepAlive", {"ID": 1}, [None, DENIED]),
                ("u", "Put", {**A, "ignore_lease": True, "lease": 1},
                 ["etcdserver: lease is provided", DENIED]),
                ("u", "Range", backwards, [DENIED, None]),
                (None, "Txn", {}, [None, NO_USER]),
                (None, "LeaseGrant", {"TTL": 600}, [None, NO_USER]),
                (None, "LeaseLeases", {}, [None, NO_USER]),
                (None, "Alarm", {}, [None, NO_USER]),
                ("u", "Alarm", {"action": "DEACTIVATE", "alarm": "NOSPACE"}, [None, DENIED]),
                (None, "Authenticate", {"name": "bare", "password": "x"},
                 ["auth: authentication failed, password was given for no password user",
                  "etcdserver: authentication failed, invalid user ID or password"])):
            with self.subTest(user=user, method=method, request=request):
                self.assertEqual(list(map(message, self.answers(user, method, request))), expected)
        self.assertEqual(["peerURLs" in each["members"][0]
                          for each in self.answers(None, "MemberList", {})], [True, False])
        self.assertEqual(["dbSize" in each for each in self.answers(None, "Status", {})],
                         [True, False])

    def test_watches(self):
        for client, checks in zip(self.clients, (None, True)):
            token, root = self.tokens[client, "u"], self.tokens[client, "root"]
            _, answer = self.watch(client, {"key": b64("m"), "range_end": b64("\0")}, token)
            self.assertEqual(answer.get("canceled"), checks)
            stream, _ = self.watch(client, {"key": b64("m")}, token)
            client.call("UserDelete", {"name": "u"}, root)
            client.call("Put", {"key": b64("m")}, root)
            self.assertEqual(stream.receive().get("canceled"), checks)

    def test_a_grant_that_is_given_again(self):
        for end, kind in ("o", "READWRITE"), ("o", "READ"):
            grant = {"permType": kind, "key": b64("m"), "range_end": b64(end)}
            self.answers("root", "RoleGrantPermission", {"name": "u", "perm": grant})
        self.assertEqual([len(role["perm"]) for role in self.answers("root", "RoleGet",
                                                                     {"role": "u"})], [5, 4])

    def test_credentials(self):
        etcd = self.clients[0]
        token = self.tokens[etcd, "root"]
        for header, status in ((token, 200), (f"Bearer {token}", 401),
                               (f"Basic {b64('root:pw')}", 401)):
            self.assertEqual(etcd.node.http("POST", "/v3/kv/range", json.dumps(A),
                                            {"Authorization": header}).status, status)
        etcd.node.stop()
        etcd.node.start().wait_ready()
        self.assertEqual(etcd.node.http("POST", "/v3/kv/range", json.dumps(A),
                                        {"Authorization": token}).status, 401)


class ClusterTest(CompatibilityTestCase):
    def members(self, size):
        """Describes them, and starts none."""
        cluster = self.cluster(0)
        peers = [cluster.new_url() for _ in range(size)]
        roster = ",".join(f"e{i}={url}" for i, url in enumerate(peers))
        nodes = [Etcd(f"e{i}", [], cluster.folder, harness.free_port()) for i in range(size)]
        for node, peer in zip(nodes, peers):
            node.command = ["etcd", f"--name={node.name}", f"--initial-cluster={roster}",
                            f"--listen-client-urls={node.url}", f"--listen-peer-urls={peer}",
                            f"--advertise-client-urls={node.url}", "--unsafe-no-fsync",
                            f"--initial-advertise-peer-urls={peer}"]
        cluster.processes += nodes
        return nodes

    def test_a_majority_starts_and_a_wiped_member_cannot_return(self):
        first, second, _ = self.members(3)
        for node in first.start(), second.start():
            node.wait_ready()
        second.kill()
        second.command.append("--data-dir=empty")
        self.assertNotEqual(second.start().wait(), 0)

    def test_a_new_voter_costs_the_quorum_but_bare_compares_are_answered(self):
        etcd = self.etcd()
        revision = etcd.put("a", "v")
        etcd.v3("cluster/member/add", {"peerURLs": [self.cluster(0).new_url()]})
        wait_for(lambda: "leader" not in etcd.v3("maintenance/status"))
        self.assertTrue(etcd.v3("kv/txn", {"compare": [{**A, "version": 1}]})["succeeded"])
        etcd.stop()
        etcd.command.append("--force-new-cluster")
        self.assertEqual(etcd.start().wait_ready().put("a", "v"), revision + 1)

    def test_a_learner_lists_no_members(self):
        etcd, cluster = self.etcd(), self.cluster(0)
        peer = cluster.new_url()
        etcd.v3("cluster/member/add", {"peerURLs": [peer], "isLearner": True})
        learner = start_etcd(cluster, f"--initial-cluster=etcd={etcd.peer_url},new={peer}",
                             "--initial-cluster-state=existing", f"--listen-peer-urls={peer}",
                             f"--initial-advertise-peer-urls={peer}", name="new")
        wait_for(lambda: learner.v3("kv/range", {**A, "serializable": True}))
        self.assertTrue(learner.v3("maintenance/status")["isLearner"])
        with self.assertRaisesRegex(ApiError, "not supported for learner"):
            learner.v3("cluster/member/list")

    def test_maintenance(self):
        etcd = self.etcd()
        wait_for(lambda: etcd.http("GET", "/version").json["etcdcluster"] == "3.5.0")
        blob = self.client(etcd).call("Snapshot", {})["blob"]
        self.assertEqual(base64.b64decode(blob)[16:20], bytes.fromhex("edda0ced"))  # bbolt's mark.
        file = etcd.folder / "etcd.etcd" / "member" / "snap" / "db"
        before = file.stat().st_ino
        etcd.v3("maintenance/defragment")
        self.assertNotEqual(file.stat().st_ino, before)
        for words in "request timed out", "downgrade job in progress":
            with self.assertRaisesRegex(ApiError, words):
                etcd.v3("maintenance/downgrade", {"action": "ENABLE", "version": "3.4"})
        self.assertEqual(etcd.http("GET", "/version").json["etcdcluster"], "3.5.0")


class SettingsTest(CompatibilityTestCase):
    def test_a_file_silences_the_flags(self):
        cluster, port = self.cluster(0), harness.free_port()
        etcd = Etcd("etcd", [], cluster.folder, port)
        (cluster.folder / "etcd.yaml").write_text(
            f"listen-client-urls: {etcd.url}\nadvertise-client-urls: {etcd.url}\n"
            f"listen-peer-urls: {cluster.new_url()}\nunknown-key: 1\n")
        cluster.spawn("etcd", "etcd", "--config-file=etcd.yaml", "--name=flag")
        members = etcd.wait_ready().v3("cluster/member/list")["members"]
        self.assertEqual(members[0]["name"], "default")

    def test_tls_flags_that_protect_nothing_are_taken(self):
        own = harness.Authority(self.scratch()).issue("etcd", "member")
        etcd = self.etcd(f"--cert-file={own}.crt", f"--key-file={own}.key", "--client-cert-auth")
        self.assertRegex(etcd.log(), "(?i)warn.*scheme is http.*key and cert files are present")

    def test_http_urls_take_http_off_the_other_port(self):
        cluster = self.cluster(0)
        http = Etcd("http", [], cluster.folder, harness.free_port())
        etcd = start_etcd(cluster, f"--listen-client-http-urls={http.url}")
        http.wait_ready()
        self.assertIn("header", self.client(etcd).call("Range", A))
        with self.assertRaises((OSError, HTTPException)):
            etcd.http("GET", "/health", timeout=5)

    def test_grpc_proxy(self):
        etcd, cluster = self.etcd(), self.cluster(0)
        proxy = Etcd("proxy", [], cluster.folder, harness.free_port())
        cluster.spawn("proxy", "etcd", "grpc-proxy", "start", f"--endpoints={etcd.address}",
                      f"--listen-addr={proxy.address}", f"--advertise-client-url={proxy.address}",
                      "--namespace=ns/")
        client = self.client(proxy.wait_ready())
        for value in "old", "new":
            etcd.put("ns/a", value)
            cached = client.call("Range", {**A, "serializable": True})
            self.assertEqual(cached["kvs"][0]["value"], b64("old"))
        self.assertEqual(client.call("MemberList", {})["members"][0]["clientURLs"], [proxy.address])
        self.assertEqual(proxy.http("POST", "/v3/kv/range", json.dumps(A)).status, 404)
        self.assertIn('(default "127.0.0.1:23790")', subprocess.check_output(
            ["etcd", "grpc-proxy", "start", "--help"], text=True, stderr=subprocess.STDOUT))
