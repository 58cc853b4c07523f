"""Members and a proxy with --io-threads, used from many connections at once.

`./dev races` runs this against a build with ThreadSanitizer, where a race ends the server.
"""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import b64, unb64

THREADS = ("--io-threads", "3")
CLIENTS = 6


def in_parallel(work):
    with ThreadPoolExecutor(CLIENTS) as pool:
        return list(pool.map(work, range(CLIENTS)))


def increment(node, key):
    while True:
        found = node.v3("kv/range", {"key": b64(key)})["kvs"][0]
        unchanged = {"key": b64(key), "target": "MOD", "mod_revision": found["mod_revision"]}
        put = {"key": b64(key), "value": b64(str(int(unb64(found["value"])) + 1))}
        txn = {"compare": [unchanged], "success": [{"request_put": put}]}
        if node.v3("kv/txn", txn).get("succeeded"):
            return


@pytest.fixture
def nodes(make_cluster):
    cluster = make_cluster(3, flags=THREADS, tls=True)
    yield [*cluster.members, cluster.proxy(*THREADS)]
    for node in cluster.processes:
        assert node.running(), node.log()[-6000:]


def test_the_threads_exist(nodes):
    for node in nodes:
        tasks = Path(f"/proc/{node.process.pid}/task").glob("*/comm")
        assert {"io-1\n", "io-2\n", "io-3\n"} <= {t.read_text() for t in tasks}


def test_every_watcher_sees_each_increment_once(nodes):
    total = 3 * CLIENTS
    first = nodes[0].put("counter", "0") + 1

    def watch(node):
        connection = node.connect()
        connection.request("GET", f"/v1/watch/counter?from={first}")
        events = (json.loads(line) for line in connection.getresponse())
        values = (int(event["value"]) for event in events if event["type"] == "put")
        seen = [next(values) for _ in range(total)]
        connection.close()
        return seen

    with ThreadPoolExecutor(len(nodes)) as pool:
        watchers = [pool.submit(watch, node) for node in nodes]
        in_parallel(lambda i: [increment(nodes[i % 4], "counter") for _ in range(3)])
        for watcher in watchers:
            assert watcher.result() == list(range(1, total + 1))


def test_a_lock_has_one_holder_whichever_thread_serves_it(nodes):
    held = threading.Lock()
    node = nodes[0]

    def contend(_):
        lease = node.v3("lease/grant", {"TTL": 600})["ID"]
        key = node.v3("lock/lock", {"name": b64("job"), "lease": lease})["key"]
        assert held.acquire(blocking=False)
        node.put("guarded", lease)
        held.release()
        node.v3("lock/unlock", {"key": key})

    in_parallel(contend)


def test_large_answers_arrive_whole(nodes):
    node = nodes[1]
    values = [str(i) * 300_000 for i in range(CLIENTS)]
    in_parallel(lambda i: node.put(f"large/{i}", values[i]))
    listed = json.loads(node.cli("get", "--prefix", "large/", "-o", "json").stdout)
    assert [kv["value"] for kv in listed["kvs"]] == values
    assert in_parallel(lambda i: nodes[3].get(f"large/{i}")) == values


def test_readers_see_a_large_delete_whole_or_not_at_all(nodes):
    keys, node = 6000, nodes[0]
    everything = {"key": b64("big/"), "range_end": b64("big0")}
    for first in range(0, keys, 120):
        puts = [{"request_put": {"key": b64(f"big/{n:04}")}} for n in range(first, first + 120)]
        filled = int(node.v3("kv/txn", {"success": puts})["header"]["revision"])

    def watch(node):
        connection = node.connect()
        connection.request("GET", f"/v1/watch/big/?prefix&from={filled + 1}")
        events = (json.loads(line) for line in connection.getresponse())
        deleted = (event["key"] for event in events if event["type"] == "delete")
        seen = [next(deleted) for _ in range(keys)]
        connection.close()
        return seen

    def list_until_empty(node):
        counts = set()
        while 0 not in counts:
            counts.add(len(node.v3("kv/range", everything).get("kvs", [])))
            node.put("neighbour", "1")
        return counts

    with ThreadPoolExecutor(2 * len(nodes)) as pool:
        watchers = [pool.submit(watch, each) for each in nodes]
        listers = [pool.submit(list_until_empty, each) for each in nodes]
        answer = node.v3("kv/deleterange", {**everything, "prev_kv": True})
        assert len(answer["prev_kvs"]) == int(answer["deleted"]) == keys
        for lister in listers:
            assert lister.result() <= {0, keys}
        for watcher in watchers:
            assert watcher.result() == [f"big/{n:04}" for n in range(keys)]
    node.v3("kv/compaction", {"revision": node.put("neighbour", "2"), "physical": True})


def test_a_serializable_read_on_any_thread_sees_what_its_member_acknowledged(nodes):
    def write_and_read(client):
        key = b64(f"own/{client}")
        for _ in range(20):
            revision = nodes[1].v3("kv/put", {"key": key})["header"]["revision"]
            found = nodes[1].v3("kv/range", {"key": key, "serializable": True})["kvs"]
            assert found[0]["mod_revision"] == revision

    in_parallel(write_and_read)


def test_metrics_count_the_calls_of_all_threads(nodes):
    node = nodes[2]

    def puts_started():
        page = node.http("GET", "/metrics").text
        found = re.search(r'^grpc_server_started_total{.*"Put".*} (\S+)$', page, re.M)
        return int(float(found[1])) if found else 0

    before = puts_started()
    # Each open connection sends the next one to another thread.
    connections = [node.connect() for _ in range(CLIENTS)]
    for connection in connections:
        connection.request("POST", "/v3/kv/put", json.dumps({"key": b64("counted")}))
        assert connection.getresponse().status == 200
    assert puts_started() - before == CLIENTS
    for connection in connections:
        connection.close()


def test_sigterm_ends_the_streams_of_all_threads(make_cluster):
    node = make_cluster(1, flags=THREADS).members[0]
    streams = []
    for _ in range(CLIENTS):
        connection = node.connect()
        connection.request("POST", "/v3/watch", json.dumps({"create_request": {"key": "YQ=="}}))
        streams.append(connection.getresponse())
        assert b'"created":true' in streams[-1].readline()
    assert node.stop() == 0, node.log()[-6000:]
    for stream in streams:
        assert json.loads(stream.read())["error"]["code"] == 14
