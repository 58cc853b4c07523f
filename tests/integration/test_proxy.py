"""A proxy in front of real members."""

import signal

import pytest

from harness import ApiError, b64, wait_for
from harness.proxy_load import Load, Watch, metric, upstream_of


def test_twenty_leader_kills_give_no_error_no_double_apply_and_no_gap(make_cluster):
    cluster = make_cluster(3)
    proxy = cluster.proxy(upstream=cluster.members[:1])
    watch = Watch(proxy, Load.KEY)
    with Load(proxy) as load:
        for _ in range(20):
            load.wait_for_progress()
            leader = cluster.leader()
            leader.kill()
            load.wait_for_progress()
            leader.start().wait_ready()
    load.assert_unnoticed(watch)


def test_an_upstream_that_hangs_dies_or_stops_goes_unnoticed_below_a_tier(make_cluster):
    cluster = make_cluster(3)
    tier = [cluster.proxy(), cluster.proxy()]
    proxy = cluster.proxy(upstream=tier)
    watch = Watch(proxy, Load.KEY)
    with Load(proxy) as load:
        for number in signal.SIGSTOP, signal.SIGKILL, signal.SIGTERM:
            load.wait_for_progress()
            member = wait_for(lambda: upstream_of(proxy, cluster.members))
            member.signal(number)
            load.wait_for_progress()
            member.wait() if number == signal.SIGTERM else member.kill()
            member.start().wait_ready()
        used = wait_for(lambda: next((one for one in tier if metric(one, "feeds")), None))
        used.kill()
        load.wait_for_progress()
    load.assert_unnoticed(watch)


def test_without_a_majority_stale_reads_say_their_age_and_the_rest_says_why(make_cluster):
    cluster = make_cluster(1, start=False)
    proxy = cluster.proxy("--cache-prefix", "app/", ready=False)
    wait_for(lambda: proxy.http("GET", "/livez").status == 200)
    assert proxy.http("GET", "/readyz").status == 503
    cluster.start()
    proxy.wait_ready()
    proxy.put("app/k", "v")
    stale = f'{{"key": "{b64("app/k")}", "serializable": true}}'
    wait_for(lambda: proxy.get("app/k") and metric(proxy, "cache_hits_total"))
    watch = Watch(proxy, "app/k")

    cluster.members[0].kill()
    proxy.wait_for_log("no majority is in reach")
    reply = proxy.http("POST", "/v3/kv/range", stale)
    assert reply.json["kvs"][0]["value"] == b64("v")
    assert int(reply.headers["Age"]) >= 2
    for call in lambda: proxy.get("app/k"), lambda: proxy.put("app/k", "w"):
        with pytest.raises(ApiError) as refused:
            call()
        assert refused.value.message == "etcdserver: no leader"
    assert proxy.http("GET", "/readyz").status == 503
    assert proxy.http("GET", "/livez").status == 200

    cluster.start()
    cluster.members[0].put("app/k", "back")
    wait_for(lambda: watch.events == [("app/k", "back", 2)], "the watch to go on")


def test_a_cached_read_of_4_kb_costs_under_100_bytes_upstream(make_cluster):
    cluster = make_cluster(1, start=False)
    member = cluster.members[0]
    relay = cluster.relay(member.host, member.port)
    member.advertised_url = f"http://{relay.address}"
    proxy = cluster.start().proxy(upstream=[member.advertised_url])
    value = "v" * 4096
    proxy.put("k", value)
    wait_for(lambda: proxy.get("k") and metric(proxy, "cache_hits_total"))
    before, reads = relay.bytes, 300
    for _ in range(reads):
        assert proxy.get("k") == value
    print(f"{(relay.bytes - before) / reads:.0f} bytes upstream for each cached read")
    assert (relay.bytes - before) / reads < 100
    assert relay.bytes > before


def test_a_new_proxy_takes_over_the_port_and_no_call_fails(make_cluster):
    cluster = make_cluster(1)
    old = cluster.proxy("--socket-reuse-port")
    with Load(old) as load:
        for _ in range(3):
            load.wait_for_progress()
            new = cluster.proxy("--socket-reuse-port", port=old.port)
            new.wait_for_log("upstream is")
            assert old.stop() == 0
            old = new
        load.wait_for_progress()
    assert load.errors == []


def test_member_list_is_the_clusters_unless_the_proxy_advertises_itself(make_cluster):
    cluster = make_cluster(1)

    def urls(proxy):
        return [one["clientURLs"] for one in proxy.v3("cluster/member/list")["members"]]
    assert urls(cluster.proxy()) == [[cluster.members[0].url]]
    own = "http://127.0.0.1:2379"
    assert urls(cluster.proxy("--advertise-client-urls", own)) == [[own]]


def remembered(cluster):
    files = cluster.folder.glob("default.proxy/members-" + "?" * 16)
    return "".join(path.read_text() for path in files)


def test_a_proxy_starts_after_all_its_endpoints_have_been_replaced(make_cluster):
    cluster = make_cluster(1)
    old, proxy = cluster.members[0], cluster.proxy()
    proxy.put("k", "v")
    new = cluster.grow()
    wait_for(lambda: new.voters() == ["m1", "m2"] and new.url in remembered(cluster))
    wait_for(lambda: new.v3("cluster/member/remove", {"ID": old.member_id()}))
    old.kill()
    assert proxy.restart().wait_ready().get("k") == "v"

    # What it remembers is of no weight against an endpoint that answers.
    other = make_cluster(0)
    other.add(port=old.port).start().wait_ready().put("k", "other")
    assert proxy.restart().wait_ready().get("k") == "other"


def test_a_proxy_takes_no_stranger_at_a_remembered_address_and_survives_a_bad_file(make_cluster):
    cluster = make_cluster(3)
    proxy = cluster.proxy(upstream=cluster.members[:1])
    wait_for(lambda: cluster.members[1].url in remembered(cluster))
    cluster.kill()
    stranger = make_cluster(0).add(port=cluster.members[1].port).start().wait_ready()
    proxy.start().wait_for_log("no majority is in reach")
    assert proxy.http("GET", "/readyz").status == 503

    stranger.kill()
    cluster.start()
    next(cluster.folder.glob("default.proxy/members-*")).write_bytes(b"\0" * 99)
    assert "is damaged" in proxy.restart().wait_ready().log()
