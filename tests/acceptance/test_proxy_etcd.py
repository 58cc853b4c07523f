"""A proxy in front of a real etcd cluster."""

import base64
import json
import signal

import pytest

import harness
from conformance.run import CASES, replay
from harness import ETCD, ApiError, b64, wait_for
from harness.proxy_load import Load, Watch, upstream_of
from harness.sockets import Http2, framed, proto
from integration.test_streaming import (ANSWER_BYTES, assert_deletes_filled, begin, fill, is_filled,
                                        memory_rise)

FLAGS = ["--bcrypt-cost=4", "--heartbeat-interval=50", "--election-timeout=500"]


def test_the_plain_http_api_watches_leases_and_locks_work(make_cluster):
    proxy = make_cluster(1, FLAGS, program=ETCD).proxy()
    proxy.wait_for_log("which is etcd")
    watch = Watch(proxy, "app/db")
    assert proxy.http("PUT", "/v1/kv/app/db?ttl=30s", "postgres://db1").status < 300
    assert proxy.http("GET", "/v1/kv/app/db?raw").text == "postgres://db1"
    assert proxy.http("GET", "/v1/kv/missing").status == 404
    wait_for(lambda: watch.events == [("app/db", "postgres://db1", 1)], "the event")
    lease = proxy.v3("lease/grant", {"TTL": 30})["ID"]
    assert proxy.v3("lease/keepalive", {"ID": lease})["result"]["TTL"] == "30"
    assert "key" in proxy.v3("lock/lock", {"name": b64("lock"), "lease": lease})
    assert "etcd 3.5" in proxy.http("GET", "/v1/status").text


@pytest.mark.parametrize("name", ["range", "txn", "watch", "lease"])
def test_etcd_passes_its_own_cases_through_the_proxy(make_cluster, name):
    cluster = make_cluster(1, program=ETCD)
    result = replay(CASES / f"{name}.jsonl", cluster.members[0], cluster.proxy(), as_etcd35=True)
    assert result.passed and not result.problems, "\n".join(result.problems)


def test_a_proxy_passes_etcds_answers_on_while_they_arrive(make_cluster):
    cluster = make_cluster(1, program=ETCD)
    fill(cluster.members[0])
    proxy = cluster.proxy()
    proxy.wait_for_log("which is etcd")
    rise = memory_rise(proxy)
    slow = begin(proxy, "GET", "/v1/kv//k/?prefix")
    proxy.put("other", "is not held up")
    assert is_filled(json.load(slow.file)["kvs"])

    client = Http2(proxy)
    number = client.open("/etcdserverpb.KV/Range", framed(proto(1, b"/k/") + proto(2, b"/k0")))
    client.widen(number)
    answer = client.finish(number)
    assert answer.code == 0 and len(answer.data) > ANSWER_BYTES

    assert_deletes_filled(proxy)
    assert rise() < ANSWER_BYTES / 2


def test_it_leaves_a_dead_or_hung_member_and_never_writes_twice(make_cluster):
    cluster = make_cluster(3, FLAGS, program=ETCD)
    proxy = cluster.proxy(upstream=cluster.members[:1])
    with Load(proxy) as load:
        for number in signal.SIGKILL, signal.SIGSTOP:
            load.wait_for_progress()
            member = wait_for(lambda: upstream_of(proxy, cluster.members))
            member.signal(number)
            load.wait_for_progress()
            member.kill()
            member.start().wait_ready()
    history = [proxy.v3("kv/range", {"key": b64(Load.KEY), "revision": revision})["kvs"][0]
               for revision in range(2, proxy.put("end", ""))]
    assert len(load.written) <= len(history)
    assert len(history) <= len(load.written) + len(load.errors)
    assert len({kv["value"] for kv in history}) == len(history)
    assert [error for error in load.errors if not error.startswith("ApiError")] == []


def test_serializable_reads_never_go_back(make_cluster):
    cluster = make_cluster(3, FLAGS, program=ETCD)
    leader = cluster.leader()
    lagging = cluster.others(leader)[0]
    leader.put("k", "old")
    assert lagging.get("k") == "old"
    lagging.kill()
    leader.put("k", "new")
    proxy = cluster.proxy("--experimental-serializable-ordering", upstream=[leader, lagging])
    read = {"key": b64("k"), "serializable": True}
    assert proxy.v3("kv/range", read)["kvs"][0]["value"] == b64("new")
    cluster.kill(cluster.members)
    lagging.start("--force-new-cluster")  # Or it would not serve without a quorum.
    proxy.wait_for(lambda: "behind what the proxy has seen" in proxy.http("GET", "/v1/kv/k").text,
                   "the lagging member to be found")
    for route, request in (("kv/range", read), ("kv/txn", {"success": [{"request_range": read}]})):
        with pytest.raises(ApiError):
            proxy.v3(route, request)


def test_callers_keep_their_own_rights_and_never_get_the_proxys(make_cluster):
    cluster = make_cluster(1, [*FLAGS, "--client-cert-auth"], program=ETCD, tls=True)
    # To etcd, this proxy's certificate is root's.
    root = cluster.authority.folder / "root"
    proxy = harness.Node("proxy", [], cluster.folder, harness.free_port())
    proxy.command = [str(harness.PROGRAM), "proxy", f"--endpoints={cluster.members[0].url}",
                     f"--listen-addr={proxy.url}", f"--cacert={cluster.authority.ca}",
                     f"--cert={root}.crt", f"--key={root}.key", "--allow-open-listener"]
    cluster.processes.append(proxy.start())
    proxy.wait_ready().put("k", "v")
    proxy.v3("auth/user/add", {"name": "root", "password": "secret"})
    proxy.v3("auth/user/grant", {"user": "root", "role": "root"})
    proxy.v3("auth/enable")

    def basic(password):
        return {"Authorization": "Basic " + base64.b64encode(b"root:" + password).decode()}
    token = proxy.v3("auth/authenticate", {"name": "root", "password": "secret"})["token"]
    assert proxy.get("k", token=token) == "v"
    assert proxy.get("k", headers=basic(b"secret")) == "v"
    for headers, words in ({}, "user name is empty"), (basic(b"x"), "authentication failed"):
        with pytest.raises(ApiError, match=words):
            proxy.get("k", headers=headers)
