"""In front of etcd, whose ids follow from its flags, a proxy still serves only one cluster."""

import pytest
from harness import ETCD, ApiError, free_port


@pytest.fixture
def twin(make_cluster):
    """Starts unrelated etcds that have the same cluster and member ids, as default ones do."""
    peer_url = f"http://127.0.0.1:{free_port()}"

    def start(*flags):
        cluster = make_cluster(0, program=ETCD)
        etcd = cluster.add(f"--initial-cluster=m1={peer_url}", *flags)
        etcd.peer_url = peer_url
        return cluster, etcd.start().wait_ready()
    return start


def wait_for_refusal(proxy, words):
    proxy.wait_for(lambda: words in proxy.http("GET", "/readyz").text, "the refusal")
    with pytest.raises(ApiError):
        proxy.put("k", "lost")


def test_a_twin_at_the_advertised_url_gets_no_write(twin):
    _, stranger = twin()
    cluster, etcd = twin(f"--advertise-client-urls={stranger.url}")
    assert stranger.cluster_id() == etcd.cluster_id()
    for _ in range(20):
        revision = stranger.put("own", "")
    for attempt in range(8):
        proxy = cluster.proxy()
        proxy.put(f"try/{attempt}", "v")
        assert etcd.get(f"try/{attempt}") == "v"
    etcd.kill()
    wait_for_refusal(proxy, "another etcd")
    assert int(stranger.status()["header"]["revision"]) == revision


def test_twins_as_endpoints_leave_the_proxy_unready(twin):
    (cluster, one), (_, other) = twin(), twin()
    proxy = cluster.proxy(upstream=[one, other], ready=False).wait_listening()
    wait_for_refusal(proxy, "do not agree")


def test_a_restarted_etcd_is_served_and_a_wiped_one_is_not(twin):
    cluster, etcd = twin()
    proxy = cluster.proxy()
    proxy.put("k", "v")
    etcd.kill()
    etcd.start().wait_ready()
    proxy.wait_for(lambda: proxy.get("k") == "v", "the proxy to return")
    etcd.wipe().start().wait_ready()
    with pytest.raises(ApiError):
        proxy.put("k", "lost")
    wait_for_refusal(proxy, "behind what the proxy has seen")
    assert etcd.get("k") is None


def test_the_proxy_follows_an_import_to_the_address_of_its_etcd(twin, make_cluster):
    cluster, etcd = twin()
    proxy = cluster.proxy()
    revision = proxy.put("k", "v")
    target = make_cluster(1).members[0]
    target.cli("import", "--from", etcd.address, "--settle", "100ms")
    etcd.kill()
    target.stop()
    target.port, target.address, target.url = etcd.port, etcd.address, etcd.url
    target.start().wait_ready()
    proxy.wait_for(lambda: proxy.get("k") == "v", "the proxy to follow")
    assert proxy.put("k", "w") == revision + 1
    assert target.get("k") == "w"
