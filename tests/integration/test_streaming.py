"""Large answers and many waiters, which must take neither much memory nor other clients' time."""

import json
import select

import pytest

import harness
from harness import b64
from harness.sockets import Raw, peak_memory

KEYS, VALUE_BYTES = 4000, 20_000
ANSWER_BYTES = KEYS * VALUE_BYTES


def value(number):
    return f"{number:04}" * (VALUE_BYTES // 4)


def put_all(node, pairs, per_txn=128):
    puts = [{"request_put": {"key": b64(key), "value": b64(text)}} for key, text in pairs]
    for start in range(0, len(puts), per_txn):
        node.v3("kv/txn", {"success": puts[start:start + per_txn]})


def fill(node):
    put_all(node, ((f"/k/{number:04}", value(number)) for number in range(KEYS)), 50)


def begin(node, method, path, body=""):
    """Reads the head of an answer that has no chunks, and leaves its body unread."""
    raw = Raw(node, f"{method} {path} HTTP/1.0\r\nContent-Length: {len(body)}\r\n\r\n{body}")
    assert raw.head() == 200
    return raw


def memory_rise(node):
    """Returns a function that says how far its memory has been above what it is now."""
    with open(f"/proc/{node.process.pid}/clear_refs", "w") as peak:
        peak.write("5")
    before = peak_memory(node)
    return lambda: peak_memory(node) - before


def is_filled(kvs):
    return [kv["value"] for kv in kvs] == [value(number) for number in range(KEYS)]


def assert_deletes_filled(node):
    request = json.dumps({"key": b64("/k/"), "range_end": b64("/k0"), "prev_kv": True})
    answer = json.load(begin(node, "POST", "/v3/kv/deleterange", request).file)
    assert [kv["value"] for kv in answer["prev_kvs"]] == [b64(value(n)) for n in range(KEYS)]


@pytest.fixture(params=[0, 2], ids=["one_thread", "io_threads"])
def cluster(make_cluster, request):
    return make_cluster(1, [f"--io-threads={request.param}", "--enable-v2"])


def test_a_listing_waits_for_its_reader_and_is_never_held_whole(cluster):
    member = cluster.members[0]
    fill(member)
    rise = memory_rise(member)
    slow = begin(member, "GET", "/v1/kv//k/?prefix")
    member.put("/k/3999", "later")
    listing = json.load(slow.file)
    assert is_filled(listing["kvs"]) and listing["count"] == KEYS
    assert listing["revision"] == int(slow.headers["holdfast-revision"])
    assert rise() < ANSWER_BYTES / 2

    head = Raw(member, "HEAD /v1/kv//k/?prefix HTTP/1.1\r\nHost: localhost\r\n\r\n")
    assert head.head() == 200
    head.send("GET /v1/kv//k/3999?raw HTTP/1.1\r\nHost: localhost\r\n\r\n")
    assert (head.head(), head.body()) == (200, b"later")


def test_a_listing_from_a_mirror_shows_one_revision_however_long_it_is_read(make_cluster):
    cluster = make_cluster()
    fill(cluster.members[0])
    proxy = cluster.proxy("--cache-prefix=/k/", f"--cache-bytes={2 * ANSWER_BYTES}")
    proxy.wait_for(lambda: proxy.http("GET", "/v1/kv//k/?keys&limit=1").status == 200
                   and proxy.metric("holdfast_proxy_cache_hits_total"), "the mirror")
    misses = proxy.metric("holdfast_proxy_cache_misses_total")
    rise = memory_rise(proxy)
    slow = begin(proxy, "GET", "/v1/kv//k/?prefix")
    proxy.put("/k/3998", "later")
    proxy.put("/k/3998-new", "later")
    proxy.http("DELETE", "/v1/kv//k/3999")
    assert is_filled(json.load(slow.file)["kvs"])
    assert rise() < ANSWER_BYTES / 2
    last = proxy.v3("kv/range", {"key": b64("/k/"), "range_end": b64("/k0"), "limit": 2,
                                 "sort_order": "DESCEND"})
    assert [kv["value"] for kv in last["kvs"]] == [b64("later")] * 2
    assert last["count"] == str(KEYS)
    assert proxy.metric("holdfast_proxy_cache_misses_total") == misses


def test_a_proxy_passes_the_answer_to_a_write_on_while_it_arrives(cluster):
    member, proxy = cluster.members[0], cluster.proxy()
    fill(member)
    rises = [memory_rise(member), memory_rise(proxy)]
    assert_deletes_filled(proxy)
    assert max(rise() for rise in rises) < ANSWER_BYTES / 2


def test_a_listing_that_is_cut_short_cannot_be_parsed_and_ends_with_the_cause(make_cluster):
    cluster = make_cluster()
    fill(cluster.members[0])
    proxy = cluster.proxy()
    raw = begin(proxy, "GET", "/v1/kv//k/?prefix")
    cluster.members[0].kill()
    harness.wait_for(lambda: proxy.http("GET", "/readyz").status != 200, "an outage")
    body = raw.file.read()
    with pytest.raises(ValueError):
        json.loads(body)
    assert json.loads(body.splitlines()[-1])["status"] == 503


@pytest.mark.parametrize("through_proxy", [False, True])
def test_a_transaction_of_large_ranges_is_written_in_chunks(cluster, through_proxy):
    member = cluster.members[0]
    put_all(member, ((f"k{number:04}", value(number)) for number in range(200)), 50)
    node = cluster.proxy() if through_proxy else member
    get = {"get": {"key": "k", "prefix": True}}
    reply = node.http("POST", "/v1/txn", json.dumps({"then": [get, {"txn": {"then": [get]}}]}))
    assert reply.headers["Transfer-Encoding"] == "chunked"
    first, nested = reply.json["results"]
    assert [kv["value"] for kv in first["get"]["kvs"]] == [value(number) for number in range(200)]
    assert nested["txn"]["results"][0]["get"]["kvs"] == first["get"]["kvs"]


def test_the_keys_of_a_large_lease_cross_a_proxy_in_parts(cluster):
    member, proxy = cluster.members[0], cluster.proxy()
    lease = member.v3("lease/grant", {"TTL": 3600})["ID"]
    keys = [f"{number:04}{'k' * 500}" for number in range(2560)]
    for start in range(0, len(keys), 128):
        member.v3("kv/txn", {"success": [{"request_put": {"key": b64(key), "lease": lease}}
                                         for key in keys[start:start + 128]]})
    for node in (member, proxy):
        shown = node.http("GET", f"/v1/leases/{int(lease):x}").json
        assert shown["ttl"] == 3600 and [each["key"] for each in shown["keys"]] == keys
        assert node.v3("lease/timetolive", {"ID": lease, "keys": True})["keys"] == [
            b64(key) for key in keys]


def test_a_huge_revision_reaches_every_kind_of_watcher(cluster):
    member = cluster.members[0]
    keys = [f"/d/{number:05}" for number in range(12_000)]
    put_all(member, ((key, "v" * 600) for key in keys))
    create = json.dumps({"create_request": {"key": b64("/d/"), "range_end": b64("/d0"),
                                            "prev_kv": True}})
    lines = begin(member, "GET", "/v1/watch//d/?prefix&once")
    socket = Raw.websocket(member, "/v1/watch//d/?prefix")
    v2 = begin(member, "GET", "/v2/keys/d?wait=true&recursive=true&stream=true")
    v3 = begin(member, "POST", "/v3/watch", create)
    v3_socket = Raw.websocket(member, "/v3/watch")
    v3_socket.send_frame(0x81, create.encode())
    assert json.loads(v3.file.readline())["result"]["created"]
    assert json.loads(v3_socket.frame()[1])["result"]["created"]

    member.http("DELETE", "/v1/kv//d/?prefix")
    events = [json.loads(line) for line in lines.file]
    assert [event["key"] for event in events] == keys
    assert [event.get("more") for event in events] == [True] * (len(keys) - 1) + [None]
    assert [json.loads(socket.frame()[1]) for _ in keys] == events
    assert [json.loads(v2.file.readline())["node"]["key"] for _ in keys] == keys
    whole = v3.file.readline().strip()
    assert [event["kv"]["key"] for event in json.loads(whole)["result"]["events"]] == [
        b64(key) for key in keys]
    opcode, message = v3_socket.frame()
    assert opcode == 1 and len(message) < len(whole)
    while len(message) < len(whole):
        opcode, more = v3_socket.frame()
        assert opcode == 0
        message += more
    assert message == whole


def test_watchers_that_do_not_read_share_one_copy_of_an_event(cluster):
    member = cluster.members[0]
    text = "\x01" * 1_000_000  # JSON takes six bytes for each.
    watchers = [begin(member, "GET", "/v1/watch/wide") for _ in range(40)]
    rise = memory_rise(member)
    member.http("PUT", "/v1/kv/wide", text)
    for watcher in watchers:
        watcher.file.peek(1)
    assert rise() < len(watchers) * 6 * len(text) / 2
    assert all(json.loads(watcher.file.readline())["value"] == text for watcher in watchers)


def test_a_large_v2_listing_keeps_its_order(cluster):
    member = cluster.members[0]
    names = [f"{number:04}" for number in range(1500)]
    put_all(member, ((f"/d/{name}{rest}", "v" * 300) for name in names for rest in ("/x", "-y")))
    reply = member.http("GET", "/v2/keys/d?recursive=true")
    assert reply.headers["Transfer-Encoding"] == "chunked"
    nodes = reply.json["node"]["nodes"]
    assert [node["key"] for node in nodes] == [
        f"/d/{name}{rest}" for name in names for rest in ("", "-y")]
    assert [node["nodes"][0]["key"] for node in nodes[::2]] == [f"/d/{name}/x" for name in names]


def test_a_v2_listing_waits_for_its_reader_and_shows_one_revision(cluster):
    member = cluster.members[0]
    put_all(member, ((f"/k/a-{number:04}", value(number)) for number in range(KEYS)), 50)
    member.put("/k/a/x", "comes first")
    compacted = begin(member, "GET", "/v2/keys/k?recursive=true")
    rise = memory_rise(member)
    slow = begin(member, "GET", "/v2/keys/k?recursive=true")
    revision = member.put("/k/a-3999", "later")
    first, *rest = json.load(slow.file)["node"]["nodes"]
    assert first["nodes"][0]["value"] == "comes first" and is_filled(rest)
    assert int(slow.headers["x-etcd-index"]) == revision - 1
    assert rise() < ANSWER_BYTES / 2

    member.v3("kv/compaction", {"revision": revision})
    unclosed, error = compacted.file.read().splitlines()
    assert not unclosed.endswith(b"]}}") and "compacted" in json.loads(error)["cause"]


def test_the_metrics_of_many_tenants_name_each_metric_once(make_cluster):
    member = make_cluster().members[0]
    names = [f"{number:03}{'t' * 60}" for number in range(300)]
    for name in names:
        member.http("PUT", f"/v1/tenants/{name}", json.dumps({"prefix": f"{name}/"}))
    assert [each["name"] for each in member.http("GET", "/v1/tenants").json["tenants"]] == names
    lines = member.http("GET", "/v1/metrics").text.splitlines()
    assert lines.count("# TYPE holdfast_tenant_used gauge") == 1
    assert sum(line.startswith("holdfast_tenant_used{") for line in lines) == 3 * len(names)


def queue_up(node, name, token=None):
    """Returns the connection of a waiter whose key is in the queue."""
    def count():
        return node.http("GET", f"/v1/kv/{name}/?keys&limit=1", token=token).json["count"]

    before = count()
    login = f"Authorization: Bearer {token}\r\n" if token else ""
    raw = Raw(node, f"POST /v1/locks/{name}?ttl=1h HTTP/1.1\r\nHost: localhost\r\n{login}\r\n")
    harness.wait_for(lambda: count() > before, "the waiter's key")
    return raw


def take_turns(node, name, waiters, token=None):
    fencing_tokens = []
    for place, waiter in enumerate(waiters):
        assert waiter.head() == 200
        lock = json.loads(waiter.body())
        assert not select.select([each.socket for each in waiters[place + 1:]], [], [], 0)[0]
        fencing_tokens.append(lock["fencing_token"])
        node.http("DELETE", f"/v1/locks/{name}?lease={lock['lease']}", token=token)
    assert fencing_tokens == sorted(set(fencing_tokens))


def test_waiters_at_several_nodes_share_a_watch_and_get_a_lock_in_turn(make_cluster):
    cluster = make_cluster()
    member, proxy = cluster.members[0], cluster.proxy()
    holder = member.http("POST", "/v1/locks/busy?ttl=1h").json
    waiters = [queue_up((member, proxy)[number % 2], "busy") for number in range(120)]
    assert proxy.metric("holdfast_proxy_watches") < 15
    for leaver in waiters[::5]:
        leaver.close()
    del waiters[::5]
    harness.wait_for(
        lambda: member.http("GET", "/v1/kv/busy/?keys").json["count"] == len(waiters) + 1)
    member.http("DELETE", f"/v1/kv/{holder['key']}")
    take_turns(member, "busy", waiters)


def test_waiters_that_join_cost_an_observer_nothing(make_cluster):
    cluster = make_cluster()
    member, proxy = cluster.members[0], cluster.proxy()
    first = member.http("POST", "/v1/locks/busy?ttl=1h", "leads").json
    observer = begin(proxy, "POST", "/v3/election/observe", json.dumps({"name": b64("busy")}))

    def next_leader():
        return json.loads(observer.file.readline())["result"]["kv"]["key"]

    assert next_leader() == b64(first["key"])
    waiters = [queue_up(member, "busy") for _ in range(20)]
    member.http("PUT", f"/v1/kv/{first['key']}?lease={first['lease']}", "still leads")
    assert next_leader() == b64(first["key"])
    assert proxy.metric("holdfast_proxy_watch_events_total") == 1
    member.http("DELETE", f"/v1/kv/{first['key']}")
    assert waiters[0].head() == 200
    assert next_leader() == b64(json.loads(waiters[0].body())["key"])


def test_a_waiter_joins_with_a_grant_and_a_transaction(make_cluster):
    cluster = make_cluster()
    member, proxy = cluster.members[0], cluster.proxy()
    waiters = [Raw(proxy, "POST /v1/locks/busy?ttl=1h HTTP/1.0\r\n\r\n") for _ in range(40)]
    harness.wait_for(
        lambda: member.http("GET", "/v1/kv/busy/?keys").json["count"] == len(waiters))
    assert proxy.metric("holdfast_proxy_forwarded_total") < 2.5 * len(waiters)


def test_one_name_is_a_lock_of_its_own_in_each_jail(make_cluster):
    member = make_cluster().members[0]
    root = member.cli("auth", "init").stdout.strip()
    tokens = [member.http("PUT", f"/v1/tenants/{name}",
                          json.dumps({"prefix": f"{name}/", "jail": True}), token=root).json
              for name in "ab"]
    queues = [(each["token"], [queue_up(member, "leader", each["token"]) for _ in range(4)])
              for each in tokens]
    for token, waiters in reversed(queues):
        take_turns(member, "leader", waiters, token)
