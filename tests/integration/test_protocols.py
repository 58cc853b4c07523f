"""HTTP/1, HTTP/2 and gRPC on one port, with bad input too."""

import contextlib
import gzip
import json
import random
import signal
import socket

import pytest

import harness
from harness.sockets import Http2, Raw, framed, proto

RANGE, PUT = "/etcdserverpb.KV/Range", "/etcdserverpb.KV/Put"
WATCH, LOCK = "/etcdserverpb.Watch/Watch", "/v3lockpb.Lock/Lock"
HOST = "Host: localhost\r\n"


@pytest.fixture
def node(make_cluster):
    return make_cluster().members[0]


def test_pipelined_requests_are_answered_in_order_however_they_are_cut(node):
    requests = (f"PUT /v1/kv/piped HTTP/1.1\r\n{HOST}Transfer-Encoding: chunked\r\n\r\n"
                "2;note=1\r\nab\r\n1\r\nc\r\n0\r\n\r\n"
                f"POST /nowhere HTTP/1.1\r\n{HOST}Content-Length: 3\r\n\r\nxyz\r\n"
                f"HEAD /v1/kv/piped?raw HTTP/1.1\r\n{HOST}\r\n"
                f"GET http://localhost/v1/kv/piped?raw HTTP/1.1\r\n{HOST}\r\n")
    for size in (1, 7, len(requests)):
        raw = Raw(node)
        for start in range(0, len(requests), size):
            raw.send(requests[start:start + size])
        assert (raw.head(), json.loads(raw.body())["key"]) == (200, "piped")
        assert (raw.head(), json.loads(raw.body())["status"]) == (404, 404)
        assert (raw.head(), raw.headers["content-length"]) == (200, "3")
        assert (raw.head(), raw.body()) == (200, b"abc")


def test_expect_continue_is_answered_or_refused_before_the_body(node):
    head = f"PUT /v1/kv/waited HTTP/1.1\r\n{HOST}Expect: 100-continue\r\nContent-Length: "
    raw = Raw(node, head + "2\r\n\r\n")
    assert raw.head() == 100
    raw.send("ok")
    assert raw.head() == 200
    assert Raw(node, head + "99999999999\r\n\r\n").head() == 413


def test_http_1_0_gets_a_stream_without_chunks(node):
    revision = node.put("old", "v")
    raw = Raw(node, f"GET /v1/watch/old?once&from={revision} HTTP/1.0\r\n\r\n")
    assert (raw.head(), json.loads(raw.file.read())["key"]) == (200, "old")


def test_malformed_http_is_refused_and_closed(node):
    put = f"PUT /v1/kv/never HTTP/1.1\r\n{HOST}"
    for status, request in (
            (400, "\x16\x03\x01 hello\r\n\r\n"),
            (400, put + "Content-Length: 1\r\nContent-Length: 2\r\n\r\nab"),
            (400, put + "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n"),
            (400, put + "Transfer-Encoding: chunked\r\n\r\n1\r\na\r\nzz\r\n"),
            (501, put + "Transfer-Encoding: gzip\r\n\r\n"),
            (431, put + "Padding: " + "x" * 70000)):
        raw = Raw(node, request)
        assert raw.head() == status, request[:200]
        assert json.loads(raw.file.read())["status"] == status
    assert node.get("never") is None


def test_a_client_that_closes_its_half_gets_its_answers_but_waits_for_nothing(node):
    put = f"PUT /v1/kv/half HTTP/1.1\r\n{HOST}Content-Length: 1\r\n\r\nv"
    raw = Raw(node, put + f"GET /v1/kv/half?raw HTTP/1.1\r\n{HOST}\r\n")
    raw.socket.shutdown(socket.SHUT_WR)
    assert (raw.head(), json.loads(raw.body())["key"]) == (200, "half")
    assert (raw.head(), raw.file.read()) == (200, b"v")

    renewal = json.dumps({"ID": node.v3("lease/grant", {"TTL": 60})["ID"]})
    raw = Raw(node, f"POST /v3/lease/keepalive HTTP/1.1\r\n{HOST}"
                    f"Content-Length: {len(renewal)}\r\n\r\n{renewal}")
    raw.socket.shutdown(socket.SHUT_WR)
    assert raw.head() == 200
    assert b'"TTL":"60"' in raw.file.read()

    node.http("POST", "/v1/locks/halved")
    waiter = Raw(node, f"POST /v1/locks/halved HTTP/1.1\r\n{HOST}\r\n")
    harness.wait_for(lambda: node.http("GET", "/v1/kv/halved/?keys").json["count"] == 2)
    waiter.socket.shutdown(socket.SHUT_WR)
    harness.wait_for(lambda: node.http("GET", "/v1/kv/halved/?keys").json["count"] == 1)
    assert waiter.file.read() == b""


def test_a_trailer_is_not_taken_for_a_header(node):
    raw = Raw(node, f"PUT /v1/kv/trailed HTTP/1.1\r\n{HOST}"
                    "Transfer-Encoding: chunked\r\n\r\n"
                    '1\r\nv\r\n0\r\nIf-Match: "999999"\r\n\r\n')
    assert raw.head() == 200


def test_grpc_errors_leave_the_connection_usable(node):
    client, key = Http2(node), proto(1, b"k")
    bomb = framed(gzip.compress(bytes(3_000_000)), True)
    for code, path, body, options in (
            (12, "/etcdserverpb.KV/Nothing", framed(key), {}),
            (12, RANGE, framed(key), {"grpc_encoding": "snappy"}),
            (3, RANGE, framed(b"\xff\xff"), {}),
            (13, RANGE, b"", {}),
            (13, RANGE, framed(key)[:-1], {}),
            (13, RANGE, framed(key) * 2, {}),
            (13, RANGE, framed(key), {"grpc_timeout": "soon"}),
            (8, PUT, b"\0\x7f\xff\xff\xff", {"end": False}),
            (8, PUT, bomb, {"grpc_encoding": "gzip"}),
            (4, WATCH, framed(proto(1, key)), {"grpc_timeout": "50m"}),
            (0, PUT, framed(gzip.compress(key + proto(2, b"zipped")), True),
             {"grpc_encoding": "gzip"})):
        assert client.call(path, body, **options).code == code, (path, options)
    assert node.get("k") == "zipped"
    assert ('grpc_server_handled_total{grpc_code="DeadlineExceeded",grpc_method="Watch"'
            in node.http("GET", "/metrics").text)


def test_grpc_health(node):
    client, check = Http2(node), "/grpc.health.v1.Health/Check"
    assert client.call(check, framed(b"")).data == framed(b"\x08\x01")
    assert client.call(check, framed(proto(1, b"no.Such"))).code == 5


def test_reflection_finds_a_service_in_both_versions(node):
    for version in ("v1", "v1alpha"):
        path = f"/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo"
        answer = Http2(node).call(path, framed(proto(4, b"etcdserverpb.KV")))
        assert b"DeleteRangeRequest" in answer.data


def test_a_deadline_and_a_reset_each_take_a_waiter_out_of_the_queue(node):
    def queued():
        return node.http("GET", "/v1/kv/door/?keys").json["count"]
    node.http("POST", "/v1/locks/door")
    node.v3("lease/grant", {"ID": 7, "TTL": 600})
    client, request = Http2(node), framed(proto(1, b"door") + b"\x10\x07")
    assert client.call(LOCK, request, grpc_timeout="200m").code == 4
    harness.wait_for(lambda: queued() == 1)
    number = client.open(LOCK, request)
    harness.wait_for(lambda: queued() == 2)
    client.h2.reset_stream(number)
    client.flush()
    harness.wait_for(lambda: queued() == 1)


def test_a_large_answer_does_not_starve_a_watch(node):
    for n in range(24):
        node.http("PUT", f"/v1/kv/large/{n}", bytes(1_000_000))
    client = Http2(node)
    large = client.open(RANGE, framed(proto(1, b"large/") + proto(2, b"large0")))
    watch = client.open(WATCH, framed(proto(1, proto(1, b"signal"))), end=False)
    client.widen(large)
    client.flush()
    client.read_until(lambda: client.streams[large].data and client.streams[watch].data)
    node.put("signal", "overtakes")
    client.read_until(lambda: b"overtakes" in client.streams[watch].data)
    assert not client.streams[large].ended
    assert len(client.finish(large).data) > 24_000_000


def test_a_watcher_that_stops_reading_misses_nothing(node):
    watch = Raw.get(node, "/v1/watch/stalled?progress=1h")
    revisions = [node.put("stalled", "x" * 300_000) for _ in range(50)]
    assert [watch.line()["mod_revision"] for _ in revisions] == revisions


def test_damaged_frames_crash_nothing(node):
    client = Http2(node)
    for path in (RANGE, WATCH, PUT, "/v3/kv/range"):
        client.open(path, framed(proto(1, proto(1, b"fuzz"))), flush=False)
    good, chance = client.h2.data_to_send(), random.Random(1)
    for _ in range(200):
        damaged = bytearray(good)
        for _ in range(chance.randint(1, 4)):
            damaged[chance.randrange(len(damaged))] = chance.randrange(256)
        with contextlib.suppress(ConnectionError), Http2(node).socket as connection:
            connection.sendall(damaged)
            connection.recv(65536)
    assert Http2(node).call(RANGE, framed(proto(1, b"k"))).code == 0


def test_stopping_ends_streams_with_a_reason_and_finishes_requests(make_cluster):
    node = make_cluster().proxy()
    watch = Raw.get(node, "/v1/watch/k?progress=1h")
    put = Raw(node, f"PUT /v1/kv/late HTTP/1.1\r\n{HOST}Expect: 100-continue\r\n"
                    "Content-Length: 1\r\n\r\n")
    assert put.head() == 100
    node.signal(signal.SIGTERM)
    assert watch.line()["status"] == 503
    put.send("v")
    assert (put.head(), put.headers["connection"]) == (200, "close")
    assert node.wait() == 0


def test_the_metrics_port_serves_nothing_else(make_cluster):
    port = harness.free_port()
    cluster = make_cluster(flags=["--listen-metrics-urls", f"http://{harness.HOST}:{port}"])
    side = harness.Node("side", [], cluster.folder, port)
    for path in ("/metrics", "/health", "/livez", "/readyz?verbose", "/readyz/data_corruption"):
        assert side.http("GET", path).status == 200, path
    for method, path in (("GET", "/v1/kv/?prefix"), ("POST", "/v3/kv/range")):
        assert side.http(method, path).status == 404
    assert Http2(side).call(RANGE, framed(b"")).headers[":status"] == "404"
