"""A short run of tests/differential, and proof that it notices a difference."""

import unittest

from differential import v2, v3
from differential.engine import Trial

SHRINK_SECONDS = 200


class DifferentialTest(unittest.TestCase):
    def check(self, api, seeds):
        for seed in seeds:
            difference = Trial(api, proxied=seed % 2 == 1).run(seed, 400, SHRINK_SECONDS)
            self.assertIsNone(difference, f"seed {seed}:\n{difference}")

    def test_v3_answers_are_etcds(self):
        self.check(v3, range(1, 7))

    def test_v2_answers_are_etcds(self):
        self.check(v2, range(1, 5))

    def test_a_server_with_another_limit_is_caught_and_the_sequence_is_shrunk(self):
        trial = Trial(v3, holdfast_flags=("--max-txn-ops=2",))
        difference = trial.run(2, 400, SHRINK_SECONDS)
        self.assertEqual([step["do"] for step in difference.steps], ["Txn"])
        self.assertIn("too many operations", difference.ours["answer"]["message"])

    def test_shrinking_keeps_the_steps_that_a_difference_needs(self):
        def step(method, **request):
            return {"do": method, "request": request, "via": "json"}

        # The row "A sort target with a limit and no order" takes three keys to show.
        needed = [step("Put", key="a", value="2"), step("Put", key="b", value="2"),
                  step("Put", key="c", value="1"),
                  step("Range", key="a", range_end="d", limit=1, sort_target="VALUE")]
        trial = Trial(v3)
        difference = trial.play([step("Put", key="x"), *needed[:2], step("LeaseLeases"),
                                 *needed[2:], step("Put", key="y")])
        self.assertEqual(trial.shrink(difference, SHRINK_SECONDS).steps, needed)
