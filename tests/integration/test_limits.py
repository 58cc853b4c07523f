"""The limits of docs/reference/limits.md, on the client and peer ports of members and proxies.

Those that take a long wait or much memory are in tests/acceptance/test_limits_in_full.py.
"""

import json
import resource
import socket
import struct

import pytest

import harness
from harness import ApiError, b64, defer, wait_for
from harness.sockets import PEER_GREETING, Http2, Raw, framed, h2_frame, peer_port, proto

RANGE, PUT, FEED = "/etcdserverpb.KV/Range", "/etcdserverpb.KV/Put", "/holdfastpb.Feed/Feed"
HOST = "Host: localhost\r\n"
FEW_FILES = ["bash", "-c", 'ulimit -n 128; exec "$@"', "-"]


def has_hung_up(connection, piece):
    """Sends a piece more to find out. A server discards input for a while before it hangs up."""
    try:
        connection.sendall(piece)
    except ConnectionError:
        return True
    return False


@pytest.fixture
def nodes(make_cluster):
    flags = ["--max-concurrent-streams", "10"]
    cluster = make_cluster(flags=flags)
    return cluster.members[0], cluster.proxy(*flags)


def test_a_key_may_fill_a_request_and_no_more(nodes):
    for node in nodes:
        node.put("k" * 1_500_000, "long")
        assert node.get("k" * 1_500_000) == "long"
        with pytest.raises(ApiError, match="request is too large"):
            node.put("k" * 1_600_000, "v")


def test_a_transaction_is_limited_in_width_depth_and_total(nodes):
    def nested(depth):
        return {"success": [{"request_txn": nested(depth - 1)}]} if depth > 1 else {}

    def wide(width, operation):
        return {"success": [operation] * width, "failure": [operation] * width}

    get = {"request_range": {"key": b64("none")}}
    for node in nodes:
        for fits, too_much in ((wide(128, get), wide(129, get)), (nested(32), nested(33)),
                               (wide(64, {"request_txn": wide(31, get)}),
                                wide(64, {"request_txn": wide(32, get)}))):
            node.v3("kv/txn", fits)
            with pytest.raises(ApiError, match="too many operations"):
                node.v3("kv/txn", too_much)
        assert "too deep" in node.http("POST", "/v3/kv/txn", "[" * 100_000).text


def test_an_endless_body_is_refused_long_before_its_end(nodes):
    chunk = b"10000\r\n" + b" " * 0x10000 + b"\r\n"
    for node in nodes:
        for request, opening, status in (("PUT /v1/kv/endless", "", 413),
                                         ("POST /v3/kv/put", "", 429),
                                         ("POST /v3/watch", "1\r\n{\r\n", 429)):
            raw = Raw(node, f"{request} HTTP/1.1\r\n{HOST}"
                            f"Transfer-Encoding: chunked\r\n\r\n{opening}")
            raw.send(chunk * 70)
            assert raw.head() == status
            assert b"larger than" in raw.body()
        for path in (PUT, FEED):
            assert Http2(node).call(path, b"\0\x7f\0\0\0", end=False).code == 8


def test_a_head_is_limited_however_it_is_cut(nodes):
    for node in nodes:
        raw = Raw(node, "GET /version HTTP/1.1\r\n")
        for _ in range(20):
            raw.send("Accept: " + "x" * 4000 + "\r\n")
            node.http("GET", "/version")  # By now the server has read that line by itself.
        assert raw.head() == 431
        half = "x" * 35_000
        answer = Http2(node).call(RANGE, framed(b""), one=half, two=half)
        assert answer.headers[":status"] == "431"


def test_a_request_that_stays_open_after_its_answer_loses_only_its_stream(nodes):
    for node in nodes:
        client = Http2(node)
        assert client.call("/no.Such/Method", end=False).code == 12
        client.read_until(lambda client=client: client.h2.open_outbound_streams == 0)
        assert client.call(RANGE, framed(proto(1, b"none"))).code == 0


def test_a_flood_of_resets_loses_its_connection(nodes):
    for node in nodes:
        client = Http2(node)
        for _ in range(4000):
            client.h2.reset_stream(client.open(RANGE, end=False, flush=False))
        client.flush()
        client.read_until(lambda client=client: client.goaway)
        assert node.http("GET", "/readyz").status == 200


def test_a_flood_of_pings_from_one_that_never_reads_loses_its_connection(nodes):
    for node in nodes:
        client, pings = Http2(node).socket, h2_frame(6, 0, 0, bytes(8)) * 40_000
        wait_for(lambda client=client, pings=pings: has_hung_up(client, pings), "the end")
        assert node.http("GET", "/readyz").status == 200


def test_a_feed_that_breaks_the_protocol_is_told_how(nodes):
    hello = proto(1, b"\x08\x01")
    caller = proto(2, b"\x08\x01" + proto(2, b"") * 9)
    for node in nodes:
        for message, cause in ((b"\x50\x01", "begins with one hello"),
                               (proto(1, b"\x08\x01" + proto(2, b"n" * 300)), "over 256 bytes"),
                               (hello + caller, "credentials")):
            answer = Http2(node).call(FEED, framed(message), end=False)
            assert cause in answer.headers["holdfast-detail"]


def test_connections_leave_descriptors_for_the_store(make_cluster):
    cluster = make_cluster(flags=["--snapshot-count", "5"], start=False)
    member = cluster.members[0]
    member.launcher = FEW_FILES
    cluster.start()
    proxy = cluster.proxy()
    proxy.stop()
    proxy.command = [*FEW_FILES, *proxy.command]
    proxy.start().wait_ready()
    first = Raw.get(proxy, "/version")
    first.body()
    crowd = [Raw(node) for node in (proxy, member, peer_port(member)) for _ in range(150)]
    for node in (proxy, member):
        node.wait_for_log("are open, which is the limit")
    member.wait_for_log("the peer port has 16 connections")
    for _ in range(10):
        first.send(f"PUT /v1/kv/k HTTP/1.1\r\n{HOST}\r\n")
        assert (first.head(), json.loads(first.body())["key"]) == (200, "k")
    wait_for(lambda: list(member.data_dir.glob("snapshot-0*")), "a new file")
    for raw in crowd:
        raw.close()
    member.wait_ready()
    proxy.wait_ready()


def test_a_member_with_no_descriptor_left_waits_for_one(make_cluster):
    member = make_cluster(flags=["--snapshot-count", "5"]).members[0]
    raw = Raw.get(member, "/version")
    raw.body()
    usual = resource.prlimit(member.process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(member.process.pid, resource.RLIMIT_NOFILE, (3, usual[1]))
    late = Raw(member, f"GET /version HTTP/1.1\r\n{HOST}\r\n")
    raw.send(f"PUT /v1/kv/k HTTP/1.1\r\n{HOST}\r\n" * 10)
    member.wait_for_log("Too many open files")
    resource.prlimit(member.process.pid, resource.RLIMIT_NOFILE, usual)
    assert late.head() == 200
    wait_for(lambda: member.put("later", "v"))


def test_a_cluster_outlives_one_full_disk_and_then_all(make_cluster):
    cluster = make_cluster(3)
    proxy, first = cluster.proxy(), cluster.leader()

    def allow(member, size):
        resource.prlimit(member.process.pid, resource.RLIMIT_FSIZE,
                         (size, resource.RLIM_INFINITY))

    allow(first, 600_000)
    wait_for(lambda: proxy.put("large", "x" * 1_000_000), "a write beside one full disk")
    first.wait_for_log("the disk is full")
    for member in cluster.members:
        allow(member, 600_000)
    with pytest.raises((ApiError, TimeoutError)):
        proxy.put("doubtful", "v", timeout=1)
    for member in cluster.members:
        allow(member, resource.RLIM_INFINITY)
    wait_for(lambda: proxy.put("later", "v"), "room on the disks")
    for member in cluster.members:
        assert len(wait_for(lambda member=member: member.get("large"))) == 1_000_000


def large_frame(cluster_id, size):
    return PEER_GREETING + struct.pack("<IBQ", size, 2, cluster_id)


def test_a_large_frame_is_refused_from_its_head(make_cluster):
    member = make_cluster().members[0]
    ours = int(member.v3("maintenance/status")["header"]["cluster_id"])
    stranger = Raw(peer_port(member), large_frame(ours ^ 1, 300_000))
    assert b"only this cluster's members" in stranger.file.read()
    for _ in range(3):
        Raw(peer_port(member), large_frame(ours, 250 << 20))
    member.wait_for_log("512 MiB of large peer frames")
    assert member.put("k", "v") == 2


def test_idle_strangers_cannot_keep_a_member_out(make_cluster):
    cluster = make_cluster(2, start=False)
    first, second = cluster.members
    first.launcher = FEW_FILES
    cluster.start()
    second.kill()
    for _ in range(40):
        link = socket.create_connection((harness.HOST, peer_port(first).port))
        defer(link.close)
        link.sendall(PEER_GREETING)
    first.wait_for_log("which is the limit")
    second.start()
    # Well before the strangers would be closed for their silence.
    wait_for(lambda: first.put("k", "x" * 1_000_000), "a majority", seconds=25)
