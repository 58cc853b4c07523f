"""max_stale and min_revision on each surface. The simulator tests their timing."""

import concurrent.futures
import time

import pytest

import harness
from harness import b64, wait_for
from harness.sockets import Http2, framed, proto

SERIALIZABLE = bytes([7 << 3, 1])


def read(node, query, key="conf/k", **options):
    return node.http("GET", f"/v1/kv/{key}?{query}", **options)


def grpc_read(node, request=proto(1, b"conf/k"), **metadata):
    return Http2(node).call("/etcdserverpb.KV/Range", framed(request), **metadata)


def test_every_surface_reads_a_fresh_enough_copy_without_a_majority(make_cluster):
    cluster = make_cluster(3)
    member = cluster.members[0]
    member.put("uncached", "u")
    revision = member.put("conf/k", "v")
    upper = cluster.proxy("--cache-prefix=conf/", "--max-stale-prefix=conf/=1h", upstream=[member])
    lower = cluster.proxy("--cache-prefix=conf/", upstream=[upper])
    nodes = (member, upper, lower)
    for node in nodes:
        wait_for(lambda: node is member or node.metric("holdfast_proxy_cache_ranges"), "a cache")
        wait_for(lambda: node.get("conf/k") and read(node, "max_stale=0").status == 200 and (
            node is member or node.metric("holdfast_proxy_cache_hits_total")), "a ReadIndex")
        future = read(node, f"min_revision={revision + 1}")
        assert future.status == 400 and "min_revision" in future.text
    cluster.kill(cluster.others(member))

    for node in nodes:
        for query in ("max_stale=1h", f"min_revision={revision}", "max_stale=3600&min_revision=1"):
            assert read(node, f"raw&{query}").text == "v"
            assert read(node, f"prefix&{query}", "conf/").json["count"] == 1
            assert read(node, f"count&{query}", "conf/").json["count"] == 1
            assert "conf/k" in read(node, f"separator=/&{query}", "conf/").text
            assert read(node, query, "conf/missing").status == 404
        assert grpc_read(node, holdfast_max_stale="1h").code == 0
        assert grpc_read(node, holdfast_min_revision=str(revision)).code == 0
        assert node.get("conf/k", headers={"Holdfast-Max-Stale": "1h"}) == "v"
        assert node.cli("get", "conf/k", "--max-stale", "1h").stdout.strip() == "v"
        assert node.cli("ls", "conf/", "--min-revision", revision).stdout.split() == ["conf/k"]
    assert read(upper, "raw").text == upper.get("conf/k") == "v"
    assert upper.cli("get", "conf/k").stdout.strip() == "v"
    assert read(upper, "", "conf/missing").status == 404

    # What a proxy does not cache, its member still answers.
    for proxy in (upper, lower):
        wait_for(lambda: "no majority is in reach" in proxy.log(), "the outage")
        for query in ("max_stale=1h", f"min_revision={revision}", "max_stale=1h&revision=2"):
            assert read(proxy, f"raw&{query}", "uncached").text == "u"

    # Each of these needs a majority. The default is not that of the proxy below, nor of a lock.
    for node, key, query in ((upper, "conf/k", "max_stale=0"), (upper, "other", ""),
                             (lower, "conf/k", ""), (upper, "conf/k", "stale&max_stale=1ms"),
                             (upper, "conf/k", f"stale&min_revision={revision + 1}")):
        assert read(node, query, key).status == 503, (node.name, key, query)
    with pytest.raises(harness.ApiError, match="no leader"):
        upper.v3("election/leader", {"name": b64("conf/election")})
    request = proto(1, b"conf/k") + SERIALIZABLE
    assert grpc_read(upper, request).code == 0
    assert grpc_read(upper, request, holdfast_max_stale="1ms").code == 14
    txn = {"success": [{"request_range": {"key": b64("conf/k"), "serializable": True}}]}
    with pytest.raises(harness.ApiError, match="no leader"):
        upper.v3("kv/txn", txn, headers={"Holdfast-Max-Stale": "1ms"})


def test_a_waiting_read_with_a_bound_reads_its_change_from_the_cache(make_cluster):
    cluster = make_cluster(1)
    member = cluster.members[0]
    revision = member.put("conf/k", "0")
    proxy = cluster.proxy("--cache-prefix=conf/")
    wait_for(lambda: proxy.get("conf/k") and proxy.metric("holdfast_proxy_cache_hits_total"),
             "a ReadIndex")
    with concurrent.futures.ThreadPoolExecutor() as pool:
        for bound in ("max_stale=1h", "min_revision=1"):
            wait_for(lambda: proxy.metric("holdfast_proxy_watches") == 0, "no watch")
            requests = proxy.metric("holdfast_proxy_barriers_total") + 1  # As for any new watch.
            waiting = pool.submit(read, proxy, f"prefix&after={revision}&{bound}", "conf/")
            wait_for(lambda: proxy.metric("holdfast_proxy_watches") == 1, "the wait")
            revision = member.put("conf/k", bound)
            assert waiting.result().json["kvs"][0]["value"] == bound
            assert proxy.metric("holdfast_proxy_barriers_total") == requests
    assert read(proxy, f"after={revision}&wait=0&max_stale=1h").status == 304
    for query in (f"after={revision + 1}&max_stale=1h", f"after=1&min_revision={revision + 1}"):
        assert read(proxy, query).status == 400
    late = proxy.cli("get", "conf/k", "--after", 1, "--min-revision", revision + 1, check=False)
    assert late.returncode != 0 and "min_revision" in late.stderr


@pytest.mark.parametrize("proxied", [False, True], ids=["member", "proxy"])
def test_a_node_that_was_stopped_does_not_answer_from_before(make_cluster, proxied):
    cluster = make_cluster(3)
    leader = cluster.leader()
    node = cluster.proxy("--cache-prefix=conf/") if proxied else cluster.others(leader)[0]
    leader.put("conf/k", "old")
    wait_for(lambda: read(node, "raw&max_stale=300ms").text == "old" and (
        not proxied or node.metric("holdfast_proxy_cache_hits_total")), "a read of its own copy")
    connection = node.connect()
    connection.connect()
    node.pause()
    wait_for(lambda: node.state() == "T", "the stop")
    # More than its sockets hold, so that it cannot have caught up when it reads the request.
    for _ in range(12):
        leader.put("conf/filler", "x" * 1_000_000)
    leader.put("conf/k", "new")
    bound_ends = time.monotonic() + 0.3
    wait_for(lambda: time.monotonic() > bound_ends, "the bound to pass")
    connection.request("GET", "/v1/kv/conf/k?raw&max_stale=300ms")
    node.resume()
    assert connection.getresponse().read() == b"new"


def test_bad_bounds_are_refused_by_name(make_cluster):
    member = make_cluster(1).members[0]
    for query in ("max_stale=soon", "max_stale=-1s", "max_stale", "min_revision=0"):
        reply = read(member, query)
        assert reply.status == 400 and query.partition("=")[0] in reply.text
    for name, value in (("holdfast-max-stale", "-2s"), ("holdfast-min-revision", "1.5")):
        assert grpc_read(member, **{name: value}).code == 3
        with pytest.raises(harness.ApiError, match=name):
            member.get("k", headers={name: value})
    for rules in (["conf/"], ["2s"], ["conf/=soon"], ["a=1s", "a=2s"]):
        refused = harness.holdfast("proxy", "--endpoints", member.url, "--listen-addr",
                                   f"{harness.HOST}:{harness.free_port()}",
                                   *(f"--max-stale-prefix={rule}" for rule in rules), check=False)
        assert refused.returncode == 2 and "--max-stale-prefix" in refused.stderr
