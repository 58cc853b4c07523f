"""The limits of docs/reference/limits.md that take a long wait, or much memory, to reach."""

import contextlib
import subprocess

import pytest

from harness import wait_for
from harness.sockets import Http2, Raw, framed, h2_frame, peak_memory, peer_port, proto

# One at a time, as each takes a gigabyte or more.
pytestmark = [pytest.mark.xdist_group("memory"), pytest.mark.long]

RANGE, FEED = "/etcdserverpb.KV/Range", "/holdfastpb.Feed/Feed"
MEBIBYTE = 1 << 20
PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + h2_frame(4, 0, 0)


def literal(name, value, indexed=False):
    """One header in HPACK, with a value of under 16 kB."""
    size = len(value)
    length = bytes([size]) if size < 127 else bytes([127, (size - 127) % 128 + 128,
                                                     (size - 127) // 128])
    return bytes([0x40 if indexed else 0, len(name)]) + name + length + value


@pytest.fixture
def cluster(make_cluster):
    return make_cluster()


@pytest.fixture
def member(cluster):
    return cluster.members[0]


@pytest.fixture
def proxy(cluster):
    return cluster.proxy("--cache-bytes", "0")


def test_slow_senders_are_dropped_from_every_port(member, proxy):
    nodes = (member, proxy)
    heads = [Raw(node, "GET /version HTTP/1.1\r\nHo") for node in nodes]
    silent = [Raw(node, opening) for node, opening in (
        (member, ""), (proxy, ""), (peer_port(member), "HOLDFAST"),
        *((node, PREFACE + h2_frame(1, 0, 1, b"\x83")) for node in nodes))]
    for raw in heads:
        assert raw.head() == 408
    for raw in silent:
        raw.file.read()
    member.wait_for_log("no greeting within 10 s")


def test_clients_that_never_read_share_one_cap_and_are_then_closed(member):
    member.put("large", "x" * 1_500_000)
    request = framed(proto(1, b"large"))
    hogs = []

    def add_hog():
        hogs.append(Http2(member))
        for _ in range(600):  # 900 MB.
            hogs[-1].open(RANGE, request)

    def refused(read):
        """On a slow machine, the first hogs are closed before the last have reached the cap."""
        if read() == 429:
            return True
        add_hog()
        return False

    for _ in range(4):
        add_hog()
    wait_for(lambda: refused(lambda: member.http("GET", "/v1/kv/large?raw").status), "a refusal")
    curl = ["curl", "-so/dev/null", "-w%{http_code}", "--http2-prior-knowledge",
            f"{member.url}/v1/kv/large?raw"]
    wait_for(lambda: refused(lambda: int(subprocess.check_output(curl))), "the same in HTTP/2")
    wait_for(lambda: member.http("GET", "/v1/kv/large?raw").status == 200, "room again")
    assert peak_memory(member) < 1600 * MEBIBYTE


def test_compressed_heads_cannot_fill_memory(proxy):
    post = (b"\x83\x86" + literal(b":authority", b"localhost") +
            literal(b":path", b"/etcdserverpb.KV/Put") +
            literal(b"content-type", b"application/grpc"))
    first = h2_frame(1, 4, 1, post + literal(b"accept", b"x" * 4000, indexed=True))
    # Each names that header fifteen times more: 60 kB for 100 bytes, and 1.8 GB in all.
    rest = (h2_frame(1, 4, stream, post + b"\xbe" * 15) for stream in range(3, 60_000, 2))
    ping = h2_frame(6, 0, 0, b"all done")
    raw = Raw(proxy, PREFACE + first + b"".join(rest) + ping)
    heard = b""
    while b"all done" not in heard[-1_000_000:]:
        heard += raw.file.read1()
    wait_for(lambda: Http2(proxy).call(RANGE, framed(proto(1, b"k"))).code == 0)
    assert peak_memory(proxy) < 1300 * MEBIBYTE


def test_refusals_do_not_pile_up_for_a_client_that_never_reads(proxy):
    raw = Raw(proxy, PREFACE)
    with contextlib.suppress(ConnectionError):
        for start in range(1, 8_000_000, 20_000):  # Heads with nothing but a method.
            raw.send(b"".join(h2_frame(1, 5, stream, b"\x82")
                              for stream in range(start, start + 20_000, 2)))
    wait_for(lambda: proxy.put("k", "v"))
    assert peak_memory(proxy) < 350 * MEBIBYTE


def test_feeds_that_never_read_share_one_cap(member, proxy):
    member.put("large", "x" * 200_000)
    hello = proto(1, b"\x08\x01") + proto(2, b"\x08\x01" + proto(2, b""))
    read = proto(3, RANGE.encode()) + proto(4, proto(1, b"large"))
    reads = b"".join(proto(6, bytes([8, number, 16, 1]) + read) for number in range(1, 50))
    before, client = peak_memory(member), Http2(member)
    feeds = [client.open(FEED, framed(hello), end=False) for _ in range(100)]
    client.read_until(lambda: all(client.streams[feed].data for feed in feeds))
    for feed in feeds:  # Each could have 8 MiB waiting, if it were alone.
        client.h2.send_data(feed, framed(reads))
        client.flush()
        if client.h2.outbound_flow_control_window < 10_000:
            client.read()
    client.read_until(lambda: client.order[len(feeds):])
    assert wait_for(lambda: proxy.get("large")) == "x" * 200_000
    assert peak_memory(member) - before < 500 * MEBIBYTE
