"""Real members under more writes than their disks take. tests/overload has the rates and times."""

import pytest

from overload.flood import VALUE, Load

# So that a slow test machine alone does not cause an election.
STEADY = ["--heartbeat-interval", "100", "--election-timeout", "1000"]


@pytest.mark.parametrize("proxied", [False, True], ids=["direct", "proxy"])
def test_members_refuse_what_they_cannot_store(make_cluster, proxied):
    load = Load(make_cluster(3, STEADY, start=False), proxied, ttl=60)
    before = load.nodes[0].put("before", "v")
    flood = load.offer(600, lambda counts: len(counts.refused) >= 100)
    rest = load.finish()
    failed = flood.failed + rest.failed
    assert load.stored > 0
    # Whatever was refused was not applied. Only a call that timed out is in doubt.
    applied = load.nodes[0].put("after", "v") - before - 1
    assert load.stored <= applied <= load.stored + len(failed), (applied, failed)
    assert len(failed) < len(flood.refused) + len(rest.refused), failed[:3]
    assert load.nodes[0].get("lock") == "held"
    assert load.peak_megabytes() < 400 + load.stored * len(VALUE) / 1e6
