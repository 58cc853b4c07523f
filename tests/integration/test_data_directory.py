"""Full disks, the size of the files, and strangers on the peer port."""

import json
import resource
import socket
from urllib.parse import urlparse

import pytest

from harness import ApiError, wait_for


def test_a_disk_that_fills_refuses_writes_and_loses_nothing(make_cluster):
    member = make_cluster(1).members[0]
    member.put("k", "before")
    no_limit = resource.RLIM_INFINITY
    resource.prlimit(member.process.pid, resource.RLIMIT_FSIZE, (600_000, no_limit))
    with pytest.raises((ApiError, TimeoutError)):
        member.put("large", "x" * 1_000_000, timeout=1)
    member.wait_for_log("the disk is full")
    with pytest.raises(ApiError, match="database space exceeded"):
        member.put("k", "refused")
    assert member.get("k") == "before"
    resource.prlimit(member.process.pid, resource.RLIMIT_FSIZE, (no_limit, no_limit))
    wait_for(lambda: member.put("later", "after"), "room on the disk")
    member.kill()
    member.start().wait_ready()
    assert (member.get("k"), member.get("later")) == ("before", "after")


def test_the_files_level_off_under_overwrites(make_cluster):
    member = make_cluster(1, ["--snapshot-log-bytes", "1MiB"]).members[0]
    for _ in range(200):
        revision = member.put("k", "x" * 200_000)
        member.v3("kv/compaction", {"revision": revision})
    wait_for(lambda: sum(file.stat().st_size for file in member.data_dir.iterdir()) < 8_000_000,
             "most of 40 MB to be freed")
    status = json.loads(member.http("POST", "/v3/maintenance/status", "{}").body)
    assert int(status["dbSize"]) < 1_000_000


def test_garbage_on_the_peer_port_is_told_so_and_harms_nothing(make_cluster):
    member = make_cluster(1).members[0]
    address = urlparse(member.peer_url)
    greeting = b"HOLDFAST PEER 1\n"
    for sent, answer in ((b"GET /version HTTP/1.1\r\n\r\n", b"clients use the client port"),
                         (b"HOLDFAST PEER 9\n", b"version 1 of the peer protocol"),
                         (greeting + b"\3\0\0\0abc" + b"\xff" * 4, b"over 256 MiB")):
        with socket.create_connection((address.hostname, address.port)) as link:
            link.sendall(sent)
            assert answer in link.makefile("rb").read()
    member.wait_for_log("dropped a malformed message")
    assert member.put("k", "v") == 2
