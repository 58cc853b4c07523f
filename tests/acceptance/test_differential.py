"""A short run of tests/differential, and proof that it notices a difference."""

import unittest

import harness
from differential import v2, v3
from differential.engine import Trial


class DifferentialTest(unittest.TestCase):
    def check(self, api, seeds):
        for seed in seeds:
            difference = Trial(api, proxied=seed % 2 == 1).run(seed, 400, shrink_seconds=60)
            self.assertIsNone(difference, f"seed {seed}:\n{difference}")

    def test_v3_answers_are_etcds(self):
        self.check(v3, range(1, 7))

    def test_v2_answers_are_etcds(self):
        self.check(v2, range(1, 5))

    def test_a_server_with_another_limit_is_caught_and_the_sequence_is_shrunk(self):
        trial = Trial(v3, holdfast_flags=("--max-txn-ops=2",))
        difference = trial.run(2, 400, harness.PATIENCE)
        self.assertEqual([step["do"] for step in difference.steps], ["Txn"])
        self.assertIn("too many operations", difference.ours["answer"]["message"])

    def test_shrinking_keeps_the_steps_that_a_difference_needs(self):
        def put(key, size):
            return {"do": "PUT", "path": key, "fields": {"value": "v" * size}, "form": True}

        # A refresh writes the value again, which with its note is then over this limit.
        trial = Trial(v2, holdfast_flags=("--max-request-bytes=4096",))
        needed = [put("/k", 3880), {**put("/k", 0), "fields": {"refresh": "true", "ttl": 1000}}]
        difference = trial.play([put("/a", 1), needed[0], put("/b", 1), put("/c", 1), needed[1]])
        self.assertEqual(trial.shrink(difference, harness.PATIENCE).steps, needed)
