"""Real members under more writes than their disks take. tests/overload has the rates and times."""

import harness
from overload import VALUE, Load

# So that a slow test machine alone does not cause an election.
STEADY = ["--heartbeat-interval", "100", "--election-timeout", "1000"]


class OverloadTest(harness.TestCase):
    def check(self, proxied):
        load = Load(self, proxied, ttl=60, flags=STEADY)
        before = load.nodes[0].put("before", "v")
        flood = load.offer(600, lambda tally: len(tally.refused) >= 100)
        rest = load.finish()
        failed = flood.failed + rest.failed
        self.assertGreater(load.stored, 0)
        # Whatever was refused was not applied. Only a call that timed out is in doubt.
        applied = load.nodes[0].put("after", "v") - before - 1
        self.assertTrue(load.stored <= applied <= load.stored + len(failed), (applied, failed))
        self.assertLess(len(failed), len(flood.refused) + len(rest.refused), failed[:3])
        self.assertEqual(load.nodes[0].get("lock"), "held")
        self.assertLess(load.peak_megabytes(), 400 + load.stored * len(VALUE) / 1e6)

    def test_members_shed_what_they_cannot_store(self):
        self.check(proxied=False)

    def test_a_proxy_passes_their_refusals_on(self):
        self.check(proxied=True)
