"""A Range too large to hold, which leaves a member and crosses a proxy in parts."""

import json
import time
from hashlib import sha256

import pytest

import harness
from bench import http_load
from harness import b64
from harness.sockets import Http2, Raw, framed, peak_memory, proto

KEYS, VALUE_BYTES = 400, 300_000
ANSWER_BYTES = KEYS * VALUE_BYTES
BODY = json.dumps({"key": b64("k"), "range_end": b64("l")})
REQUEST = f"POST /v3/kv/range HTTP/1.0\r\nContent-Length: {len(BODY)}\r\n\r\n{BODY}"


def value(number):
    return f"{number:03}" * (VALUE_BYTES // 3)


@pytest.fixture
def cluster(make_cluster):
    return make_cluster()


@pytest.fixture
def proxy(cluster):
    return cluster.proxy()


@pytest.fixture
def member(cluster, proxy):
    for number in range(KEYS):
        cluster.members[0].http("PUT", f"/v1/kv/k{number:03}", value(number))
    return cluster.members[0]


def begin_json(node):
    raw = Raw(node, REQUEST)
    assert raw.head() == 200
    return raw


def test_no_node_holds_it_and_a_slow_reader_outlasts_the_default_timeout(member, proxy):
    nodes = (member, proxy)
    for node in nodes:
        with open(f"/proc/{node.process.pid}/clear_refs", "w") as peak:
            peak.write("5")
    before = [peak_memory(node) for node in nodes]
    slow = [begin_json(node) for node in nodes]
    time.sleep(7.5)
    for raw in slow:
        answer = json.load(raw.file)
        assert answer["count"] == str(KEYS)
        assert all(kv["value"] == b64(value(number))
                   for kv, number in zip(answer["kvs"], range(KEYS), strict=True))

    answers = []
    for node in nodes:
        client = Http2(node)
        number = client.open("/etcdserverpb.KV/Range", framed(proto(1, b"k") + proto(2, b"l")))
        client.widen(number)
        answers.append(client.finish(number))
    assert [answer.code for answer in answers] == [0, 0]
    assert len(answers[0].data) > ANSWER_BYTES
    assert sha256(answers[0].data).digest() == sha256(answers[1].data).digest()

    assert peak_memory(member) - before[0] < ANSWER_BYTES / 2
    assert peak_memory(proxy) - before[1] < ANSWER_BYTES / 2


def test_json_that_is_cut_short_cannot_be_parsed_and_ends_with_the_cause(member, proxy):
    raw = begin_json(proxy)
    member.kill()
    harness.wait_for(lambda: proxy.http("GET", "/readyz").status != 200, "an outage")
    body = raw.file.read()
    with pytest.raises(ValueError):
        json.loads(body)
    assert json.loads(body.rsplit(b"\n", 1)[1])["code"] == 14


def test_long_lists_arrive_whole_at_a_member_and_through_a_proxy(make_cluster):
    cluster = make_cluster(1)
    member = cluster.leader()
    lease = member.v3("lease/grant", {"TTL": 600})["ID"]
    http_load.fill(member, "a-rather-long-name-for-a-folder/", 20_000, lease=lease)
    http_load.add_tenants(member, 1500)
    for node in (member, cluster.proxy()):
        found = node.v3("lease/timetolive", {"ID": lease, "keys": True})
        assert found["grantedTTL"] == "600"
        assert len(found["keys"]) == len(set(found["keys"])) == 20_000
        tenants = node.http("GET", "/v1/tenants").json["tenants"]
        assert [each["name"] for each in tenants] == sorted(f"t{n}" for n in range(1500))
    assert member.metric("holdfast_tenants") == 1500
