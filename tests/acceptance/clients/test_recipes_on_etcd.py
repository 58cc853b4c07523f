"""Browsing, waiting, renewing and trying a lock need nothing that etcd lacks."""

from harness.etcd import QUICK, start_etcd


def test_at_etcd_and_through_a_proxy_in_front_of_it(make_cluster):
    cluster = make_cluster(0)
    etcd = start_etcd(cluster, *QUICK).wait_ready()
    proxy = cluster.proxy(upstream=[etcd])
    for key in ("app/a/1", "app/a/2", "app/a/3", "app/b", "app/c/1", "app/c/2"):
        seen = etcd.put(key, "v")

    names, page = [], {"more": True}
    while page["more"]:
        cursor = f"&cursor={page['cursor']}" if "cursor" in page else ""
        page = proxy.http("GET", f"/v1/kv/app/?separator=/&limit=2{cursor}").json
        names += [kv["key"] for kv in page["kvs"]]
    assert names == ["app/a/", "app/b", "app/c/"]
    assert etcd.cli("ls", "app/", "--separator", "/", "--limit", 3).stdout.split() == names

    first = proxy.http("PUT", "/v1/kv/service?ttl=10m&renew", "v").json
    etcd.cli("put", "service", "v", "--ttl", "10m", "--renew")
    assert proxy.http("PUT", "/v1/kv/service?ttl=10m&renew", "v").json == first

    assert proxy.http("GET", f"/v1/kv/app/?prefix&after={seen}&wait=0").status == 304
    assert proxy.http("GET", f"/v1/kv/app/?prefix&after={seen - 1}").json["count"] == 6

    job = ("lock", "app", "--wait", "0s", "--hold", "10m", "--", "true")
    assert [etcd.cli(*job, check=False).returncode for _ in range(2)] == [0, 4]
    assert proxy.http("POST", "/v1/locks/app?wait=0").status == 409
