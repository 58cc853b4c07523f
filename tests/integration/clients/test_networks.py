"""Balancers, host names and addresses."""

import os
import socket
import struct
import subprocess
from pathlib import Path

import pytest

from harness import HOST, Node, b64, defer, free_port, holdfast, wait_for
from harness.sockets import Raw

DEAD = "127.0.0.2"


@pytest.fixture(scope="module")
def resolver(tmp_path_factory):
    """The variables that give a program the names of made_up_names.cc."""
    library = tmp_path_factory.mktemp("resolver") / "made_up_names.so"
    subprocess.run([os.environ.get("CXX", "c++"), "-shared", "-fPIC", "-o", library,
                    Path(__file__).with_name("made_up_names.cc")], check=True)
    return {"LD_PRELOAD": str(library)}


def drop_packets(port):
    """A listener whose backlog is full ignores further callers."""
    defer(socket.create_server((DEAD, port), backlog=0).close)
    defer(socket.create_connection((DEAD, port)).close)


def status_of(node, request):
    return Raw(node, f"{request}\r\n\r\n").head()


def test_options_is_answered_everywhere_and_tells_the_health(make_cluster):
    cluster = make_cluster(2)
    member, other = cluster.members
    for node in member, cluster.proxy():
        for path in "/", "*", "/health", "/readyz", "/metrics", "/v3/kv/range", "/nothing":
            assert status_of(node, f"OPTIONS {path} HTTP/1.0") == 200, path
    other.kill()
    wait_for(lambda: status_of(member, "OPTIONS /health HTTP/1.0") == 503, "the check to fail")
    assert status_of(member, "OPTIONS / HTTP/1.0") == 200


def test_a_loopback_listener_answers_to_its_advertised_name_and_to_nginx(make_cluster):
    cluster = make_cluster(start=False)
    cluster.members[0].advertised_url = "http://store.example:2379"
    cluster.start()
    proxy = cluster.proxy("--advertise-client-urls=store.example:2379")
    for node in cluster.members[0], proxy:
        for version, host, status in (("1.1", "Store.example.:80", 200), ("1.0", "backend", 200),
                                      ("1.1", "other.example", 403), ("1.1", "backend", 403),
                                      ("1.0", "other.example", 403), ("1.0", "example.", 403)):
            assert status_of(node, f"GET /health HTTP/{version}\r\nHost: {host}") == status, host


def test_every_stream_tells_nginx_not_to_hold_it_back(make_cluster):
    member = make_cluster(1, ["--enable-v2"]).members[0]
    body = f'{{"create_request": {{"key": "{b64("k")}"}}}}'
    for request in (f"POST /v3/watch HTTP/1.0\r\nContent-Length: {len(body)}\r\n\r\n{body}",
                    "GET /v1/watch/k HTTP/1.0\r\n\r\n",
                    "GET /v2/keys/k?wait=true&stream=true HTTP/1.0\r\n\r\n"):
        raw = Raw(member, request)
        assert (raw.head(), raw.headers["x-accel-buffering"]) == (200, "no"), request


@pytest.mark.parametrize("tls", [False, True])
def test_port_checks_leave_nothing_in_the_log(make_cluster, tls):
    member = make_cluster(tls=tls).members[0]
    for port in member.port, member.peer_port:
        for reset in 0, 1:
            with socket.create_connection((HOST, port)) as check:
                check.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", reset, 0))
    member.put("k", "v")
    member.stop()
    assert "failed" not in member.log()


def test_the_wildcard_address_takes_both_families(make_cluster):
    port = free_port()
    member = make_cluster(1, [f"--listen-metrics-urls=http://0.0.0.0:{port}"]).members[0]
    ipv6_addresses = Path("/proc/net/if_inet6")
    has_ipv6 = ipv6_addresses.exists() and " lo" in ipv6_addresses.read_text()
    for host in [HOST, "::1"] if has_ipv6 else [HOST]:
        assert Node("probe", [], member.folder, port, host=host).http("GET", "/livez").status == 200


def test_peers_proxies_and_commands_go_on_to_a_names_second_address(make_cluster, resolver):
    cluster = make_cluster(0)
    for member in cluster.add(), cluster.add():
        member.peer_url, member.env = f"http://two.test:{member.peer_port}", resolver
        drop_packets(member.peer_port)
    for member in cluster.members:
        member.flags.append(cluster.initial_cluster())
    endpoint = f"two.test:{member.port}"
    drop_packets(member.port)
    cluster.start()
    proxy = cluster.add_proxy(upstream=[endpoint])
    proxy.env = resolver
    proxy.start().wait_ready().put("k", "v")
    assert holdfast("--endpoints", endpoint, "get", "k", env=resolver).stdout.strip() == "v"


def test_a_lookup_that_hangs_holds_up_no_other_name(make_cluster, resolver):
    cluster = make_cluster(0)
    for member in cluster.add(), cluster.add():
        member.peer_url, member.env = f"http://one.test:{member.peer_port}", resolver
    for member in cluster.members:
        member.flags.append(cluster.initial_cluster())
    first, second = cluster.start().members
    wait_for(lambda: first.v3("cluster/member/add",
                              {"peerURLs": ["http://hangs.test:2380"], "isLearner": True}))
    leader = cluster.leader()
    leader.wait_for_log('the link to "http://hangs.test:2380" failed')
    cluster.others(leader)[0].restart().wait_ready()
    second.put("k", "v")
    assert leader.stop() == 0


def test_a_proxy_that_is_given_only_a_learner_finds_the_voters(make_cluster):
    cluster = make_cluster()
    voter, learner = cluster.members[0], cluster.add("--initial-cluster-state=existing")
    voter.v3("cluster/member/add", {"peerURLs": [learner.peer_url], "isLearner": True})
    learner.start(cluster.initial_cluster())
    proxy = cluster.proxy(upstream=[learner])
    proxy.put("k", "v")
    learner.kill()
    proxy.put("k", "w")
    assert f"upstream is {voter.url}" in proxy.log()
