"""A proxy serves the cluster that its --endpoints name, or that cluster's successor."""

import pytest
from harness import ApiError, holdfast


def test_a_stranger_at_the_advertised_url_gets_no_write(make_cluster):
    stranger = make_cluster(1).members[0]
    cluster = make_cluster(1, [f"--advertise-client-urls={stranger.url}"])
    for attempt in range(16):
        proxy = cluster.proxy()
        proxy.put(f"try/{attempt}", "v")
        proxy.kill()
        assert cluster.members[0].get(f"try/{attempt}") == "v"
    assert stranger.status()["header"]["revision"] == "1"


def test_endpoints_that_disagree_leave_the_proxy_unready(make_cluster):
    cluster, other = make_cluster(1), make_cluster(1)
    proxy = cluster.proxy(upstream=cluster.members + other.members, ready=False)
    proxy.wait_for_log("the endpoints do not agree on one cluster")
    assert proxy.http("GET", "/readyz").status == 503


def test_an_empty_cluster_is_refused_and_a_restored_one_is_followed(make_cluster):
    cluster = make_cluster(1)
    member, proxy = cluster.members[0], cluster.proxy()
    proxy.put("k", "saved")
    backup = cluster.folder / "backup.db"
    member.cli("snapshot", "save", str(backup))

    member.wipe().start().wait_ready()
    proxy.wait_for(lambda: "another cluster" in proxy.http("GET", "/readyz").text, "the refusal")
    with pytest.raises(ApiError, match="no leader"):
        proxy.put("k", "lost")

    for _ in range(2):
        member.wipe()
        holdfast("snapshot", "restore", str(backup), "--data-dir", str(member.data_dir))
        member.start().wait_ready()
        proxy.wait_for(lambda: proxy.cluster_id() == member.cluster_id(), "the proxy to follow")
        assert proxy.get("k") == "saved"
        proxy.put("k", "newer")
        assert member.get("k") == "newer"
