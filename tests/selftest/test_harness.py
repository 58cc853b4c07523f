"""The harness does to a cluster what the other tests believe that it does."""

import signal

import pytest

from harness import wait_for


def test_a_grown_cluster_keeps_its_data_when_a_member_is_wiped(make_cluster):
    cluster = make_cluster(1, tls=True)
    first = cluster.members[0]
    first.put("k", "v")
    cluster.grow()
    third = cluster.grow()
    wait_for(lambda: first.voters() == ["m1", "m2", "m3"], "three voters")
    assert not third.wipe().data_dir.exists()
    assert third.start().wait_ready().get("k") == "v"


def test_a_paused_member_and_a_cut_relay_stop_answers(make_cluster):
    cluster = make_cluster(2, relayed=True)
    first, second = cluster.members
    for relay in cluster.relays:
        relay.cut()
    with pytest.raises(Exception, match="timed out|503"):
        first.put("k", "v", timeout=1)
    for relay in cluster.relays:
        relay.heal()
    wait_for(lambda: first.put("k", "v"))
    second.pause()
    with pytest.raises(TimeoutError):
        second.http("GET", "/version", timeout=0.5)
    second.resume()
    assert wait_for(lambda: second.get("k")) == "v"


def test_a_crash_is_remembered_across_a_restart(make_cluster):
    cluster = make_cluster(0)
    process = cluster.spawn("sleeper", "sleep", "600")
    cluster.processes.remove(process)
    process.signal(signal.SIGABRT)
    process.wait()
    process.start().kill()
    assert process.crashed()
