"""Asks the real etcd whether it does what docs/reference/compatibility.md says of it.

Where one request shows a row, Holdfast is asked too. Its other cells have tests of their own.
"""

import base64
import json
import re
import subprocess
import threading
import time
from http.client import HTTPException
from types import SimpleNamespace

import grpc
import pytest

import harness
from differential.protocols import Grpc
from harness import ETCD, ApiError, Node, b64, defer, wait_for
from harness.etcd import QUICK, start_etcd

A, EVERYTHING = {"key": b64("a")}, {"key": b64("\0"), "range_end": b64("\0")}
DENIED, NO_USER = "etcdserver: permission denied", "etcdserver: user name is empty"


def message(answer):
    """An error's, or None."""
    return answer.get("message")


def nested(operation):
    return {"request_txn": {"success": [operation]}}


def connect(node):
    client = Grpc(node)
    defer(client.close)
    return client


def watch(client, request, token=None):
    """Returns the stream and its first answer."""
    stream = client.open("Watch", token)
    defer(stream.close)
    stream.send({"create_request": request})
    return stream, stream.receive()


def wait_until_healthy(node):
    wait_for(lambda: node.http("GET", "/health", timeout=5).status == 200, f"{node.name}'s health")
    return node


@pytest.fixture
def new_etcd(make_cluster):
    return lambda *flags: start_etcd(make_cluster(0), *QUICK, *flags).wait_ready()


@pytest.fixture
def both(make_cluster, new_etcd):
    """Makes clients of a fresh etcd and a fresh Holdfast. Each has its `node`."""
    return lambda *flags: (connect(new_etcd(*flags)), connect(make_cluster(1, flags).members[0]))


def test_a_progress_request_while_a_watch_waits_for_a_future_revision(both):
    etcd, holdfast = both()
    stream, _ = watch(etcd, {**A, "start_revision": 4})
    stream.send({"progress_request": {}})
    assert stream.receive()["header"]["revision"] == "1"

    stream, _ = watch(holdfast, {**A, "start_revision": 4})
    stream.send({"progress_request": {}})
    for _ in range(2):
        holdfast.call("Put", {"key": b64("other")})
    assert stream.receive()["header"]["revision"] == "3"


def test_compacting_at_revision_zero_again(both):
    compacted = "etcdserver: mvcc: required revision has been compacted"
    answers = [[message(client.call("Compact", {"revision": at})) for at in (0, 0, 1, 0)]
               for client in both()]
    assert answers == [[None, compacted, None, compacted], [None, None, None, compacted]]


def test_sorting(both):
    def first(client, **options):
        answer = client.call("Range", {**EVERYTHING, **options})
        return message(answer) or [harness.unb64(kv["key"]) for kv in answer["kvs"]]

    etcd, ours = both()
    keys = [f"k{i:02}" for i in range(40)]
    for client in etcd, ours:
        for i, key in enumerate(keys):
            client.node.put(key, str(9 - i // 5 % 3))
    by_value = {"sort_target": "VALUE", "sort_order": "ASCEND"}
    in_order = sorted(keys, key=lambda key: -(int(key[1:]) // 5 % 3))
    assert first(etcd, **by_value) != in_order
    assert first(ours, **by_value) == in_order
    assert ([first(each, sort_target="VALUE", limit=1) for each in (etcd, ours)]
            == [["k00"], ["k10"]])
    assert ([first(each, sort_order=9) for each in (etcd, ours)]
            == [keys, "etcdserver: invalid sort option"])
    assert first(ours, sort_target=9) == "etcdserver: invalid sort option"
    first(etcd, sort_target=9)
    assert etcd.node.wait() != 0


def test_transactions(both):
    etcd, ours = both()

    def answers(method, request, pick=message):
        return [pick(client.call(method, request)) for client in (etcd, ours)]

    assert answers("RangeStream", A, lambda answer: answer.get("code")) == [12, None]
    assert answers("Txn", {"compare": [{**A, "result": 9}]},
                   lambda answer: answer.get("succeeded")) == [True, None]
    clash = [nested({"request_put": A}), nested({"request_delete_range": A})]
    assert (answers("Txn", {"success": clash})
            == [None, "etcdserver: duplicate key given in txn request"])
    assert (answers("Put", {**A, "ignore_value": True, "lease": 1})
            == ["etcdserver: requested lease not found", "etcdserver: key not found"])
    assert answers("Put", A) == [None, None]
    assert answers("Compact", {"revision": 2}) == [None, None]
    assert (answers("Txn", {"success": [{"request_range": {**A, "revision": -1}}]})
            == ["etcdserver: mvcc: required revision has been compacted", None])
    keeps = [{"request_delete_range": EVERYTHING}, {"request_put": {**A, "ignore_value": True}}]
    assert answers("Txn", {"success": keeps}, lambda answer: answer.get("code")) == [14, None]
    assert etcd.node.wait() != 0


def test_watches(both):
    etcd, ours = both()
    negative = [watch(each, {**A, "start_revision": -1})[1] for each in (etcd, ours)]
    assert [answer.get("canceled") for answer in negative] == [None, True]
    for client, previous in (etcd, None), (ours, b64("new")):
        stream, _ = watch(client, {**A, "prev_kv": True})
        client.call("Txn", {"success": [{"request_put": {**A, "value": b64("new")}},
                                        {"request_delete_range": EVERYTHING}]})
        deleted = stream.receive()["events"][1]
        assert deleted.get("prev_kv", {}).get("value") == previous
    for client, keeps_its_id in (etcd, True), (ours, None):
        client.call("Compact", {"revision": [client.node.put("a", "") for _ in range(3)][-1]})
        stream, _ = watch(client, {**A, "start_revision": 1, "watch_id": 5})
        assert "compact_revision" in stream.receive()
        stream.send({"create_request": {**A, "watch_id": 5}})
        assert stream.receive().get("canceled") == keeps_its_id


def test_leases(new_etcd):
    etcd = new_etcd("--heartbeat-interval=400", "--election-timeout=2000")
    assert etcd.v3("lease/grant", {"TTL": 1})["TTL"] == "3"
    etcd = new_etcd()
    etcd.v3("lease/grant", {"TTL": 600, "ID": 1})
    index = etcd.v3("maintenance/status")["raftIndex"]
    etcd.v3("lease/keepalive", {"ID": 1})
    assert etcd.v3("maintenance/status")["raftIndex"] == index

    def left():
        return int(etcd.v3("lease/timetolive", {"ID": 1})["TTL"])

    wait_for(lambda: left() < 597)
    etcd.stop()
    began = time.monotonic()
    etcd.start().wait_ready()
    assert left() + (time.monotonic() - began) >= 599


def test_json(both):
    etcd, ours = (client.node for client in both())

    def statuses(body, **headers):
        return [node.http("POST", "/v3/kv/range", body, headers).status
                for node in (etcd, ours)]

    assert statuses('{"KEY": "YQ=="}') == [400, 200]
    assert statuses('{"key": "YQ==", "sort_order": "SIDEWAYS"}') == [200, 400]
    assert statuses('{"key": "YQ=="} more') == [200, 400]
    assert statuses(json.dumps(A), Origin="https://other.example") == [200, 403]
    assert statuses(json.dumps(A), Host="other.example") == [200, 403]
    assert "error" not in etcd.http("POST", "/v3/kv/range", "{}").json
    reflect = connect(etcd).channel.stream_stream(
        "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo")
    with pytest.raises(grpc.RpcError) as refusal:
        next(reflect(iter([b""])))
    assert refusal.value.code() == grpc.StatusCode.UNIMPLEMENTED


def test_locks(new_etcd):
    etcd = new_etcd()

    def lock(lease):
        body = json.dumps({"name": b64("a"), "lease": lease})
        return etcd.http("POST", "/v3/lock/lock", body).json

    for lease in 1, 2:
        etcd.v3("lease/grant", {"TTL": 600, "ID": lease})
    assert lock(9)["code"] == 2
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
    assert answers == []
    etcd.v3("lock/unlock", {"key": held["key"]})
    waiter.join()
    assert message(answers[0]) == "mutex: session is expired"


@pytest.fixture
def auth(both):
    """The user "u" may read and write from "m" up to "n", write "w", and read from "x" on."""
    clients, tokens = both("--bcrypt-cost=4"), {}
    for client in clients:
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
            tokens[client, user] = login["token"]
    return SimpleNamespace(clients=clients, tokens=tokens)


def answers_as(auth, user, method, request):
    return [client.call(method, request, auth.tokens.get((client, user)))
            for client in auth.clients]


def test_what_etcd_lets_through(auth):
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
        got = list(map(message, answers_as(auth, user, method, request)))
        assert got == expected, (user, method, request)
    assert (["peerURLs" in each["members"][0] for each in answers_as(auth, None, "MemberList", {})]
            == [True, False])
    assert ["dbSize" in each for each in answers_as(auth, None, "Status", {})] == [True, False]


def test_watches_with_auth(auth):
    for client, checks in zip(auth.clients, (None, True)):
        token, root = auth.tokens[client, "u"], auth.tokens[client, "root"]
        _, answer = watch(client, {"key": b64("m"), "range_end": b64("\0")}, token)
        assert answer.get("canceled") == checks
        stream, _ = watch(client, {"key": b64("m")}, token)
        client.call("UserDelete", {"name": "u"}, root)
        client.call("Put", {"key": b64("m")}, root)
        assert stream.receive().get("canceled") == checks


def test_a_grant_that_is_given_again(auth):
    for end, kind in ("o", "READWRITE"), ("o", "READ"):
        grant = {"permType": kind, "key": b64("m"), "range_end": b64(end)}
        answers_as(auth, "root", "RoleGrantPermission", {"name": "u", "perm": grant})
    assert ([len(role["perm"]) for role in answers_as(auth, "root", "RoleGet", {"role": "u"})]
            == [5, 4])


def test_credentials(auth):
    etcd = auth.clients[0]
    token = auth.tokens[etcd, "root"]
    for header, status in ((token, 200), (f"Bearer {token}", 401),
                           (f"Basic {b64('root:pw')}", 401)):
        assert etcd.node.http("POST", "/v3/kv/range", json.dumps(A),
                              {"Authorization": header}).status == status
    etcd.node.stop()
    etcd.node.start().wait_ready()
    assert (etcd.node.http("POST", "/v3/kv/range", json.dumps(A), {"Authorization": token}).status
            == 401)


def test_a_majority_starts_and_a_wiped_member_cannot_return(make_cluster):
    first, second, _ = make_cluster(3, ["--unsafe-no-fsync"], program=ETCD, start=False).members
    for node in first.start(), second.start():
        node.wait_ready()
    assert second.wipe().start().wait() != 0


def test_a_new_voter_costs_the_quorum_but_bare_compares_are_answered(new_etcd, make_cluster):
    etcd = new_etcd()
    revision = etcd.put("a", "v")
    etcd.v3("cluster/member/add", {"peerURLs": [make_cluster(0).new_url()]})
    wait_for(lambda: "leader" not in etcd.v3("maintenance/status"))
    assert etcd.v3("kv/txn", {"compare": [{**A, "version": 1}]})["succeeded"]
    etcd.stop()
    etcd.flags.append("--force-new-cluster")
    assert etcd.start().wait_ready().put("a", "v") == revision + 1


def test_a_learner_lists_no_members(new_etcd, make_cluster):
    etcd, cluster = new_etcd(), make_cluster(0)
    learner = cluster.add(*QUICK, "--initial-cluster-state=existing", name="new", program=ETCD)
    etcd.v3("cluster/member/add", {"peerURLs": [learner.peer_url], "isLearner": True})
    learner.start(cluster.initial_cluster(etcd, learner))
    wait_for(lambda: learner.v3("kv/range", {**A, "serializable": True}))
    assert learner.v3("maintenance/status")["isLearner"]
    with pytest.raises(ApiError, match="not supported for learner"):
        learner.v3("cluster/member/list")


def test_maintenance(new_etcd):
    etcd = new_etcd()
    wait_for(lambda: etcd.http("GET", "/version").json["etcdcluster"] == "3.5.0")
    blob = connect(etcd).call("Snapshot", {})["blob"]
    assert base64.b64decode(blob)[16:20] == bytes.fromhex("edda0ced")  # bbolt's mark.
    file = etcd.data_dir / "member" / "snap" / "db"
    before = file.stat().st_ino
    etcd.v3("maintenance/defragment")
    assert file.stat().st_ino != before
    for words in "request timed out", "downgrade job in progress":
        with pytest.raises(ApiError, match=words):
            etcd.v3("maintenance/downgrade", {"action": "ENABLE", "version": "3.4"})
    assert etcd.http("GET", "/version").json["etcdcluster"] == "3.5.0"


def test_a_file_silences_the_flags(make_cluster):
    cluster, port = make_cluster(0), harness.free_port()
    etcd = Node("etcd", [], cluster.folder, port)
    (cluster.folder / "etcd.yaml").write_text(
        f"listen-client-urls: {etcd.url}\nadvertise-client-urls: {etcd.url}\n"
        f"listen-peer-urls: {cluster.new_url()}\nunknown-key: 1\n")
    cluster.spawn("etcd", "etcd", "--config-file=etcd.yaml", "--name=flag")
    members = wait_until_healthy(etcd).v3("cluster/member/list")["members"]
    assert members[0]["name"] == "default"


def test_tls_flags_that_protect_nothing_are_taken(new_etcd, tmp_path):
    own = harness.Authority(tmp_path).issue("etcd", "member")
    etcd = new_etcd(f"--cert-file={own}.crt", f"--key-file={own}.key", "--client-cert-auth")
    assert re.search("(?i)warn.*scheme is http.*key and cert files are present", etcd.log())


def test_http_urls_take_http_off_the_other_port(make_cluster):
    cluster = make_cluster(0)
    http = Node("http", [], cluster.folder, harness.free_port())
    etcd = start_etcd(cluster, *QUICK, f"--listen-client-http-urls={http.url}")
    wait_until_healthy(http)
    assert "header" in connect(etcd).call("Range", A)
    with pytest.raises((OSError, HTTPException)):
        etcd.http("GET", "/health", timeout=5)


def test_grpc_proxy(new_etcd, make_cluster):
    etcd, cluster = new_etcd(), make_cluster(0)
    proxy = Node("proxy", [], cluster.folder, harness.free_port())
    cluster.spawn("proxy", "etcd", "grpc-proxy", "start", f"--endpoints={etcd.address}",
                  f"--listen-addr={proxy.address}", f"--advertise-client-url={proxy.address}",
                  "--namespace=ns/")
    client = connect(wait_until_healthy(proxy))
    for value in "old", "new":
        etcd.put("ns/a", value)
        cached = client.call("Range", {**A, "serializable": True})
        assert cached["kvs"][0]["value"] == b64("old")
    assert client.call("MemberList", {})["members"][0]["clientURLs"] == [proxy.address]
    assert proxy.http("POST", "/v3/kv/range", json.dumps(A)).status == 404
    assert '(default "127.0.0.1:23790")' in subprocess.check_output(
        ["etcd", "grpc-proxy", "start", "--help"], text=True, stderr=subprocess.STDOUT)
