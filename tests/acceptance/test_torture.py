"""A short `./dev torture`, which goes on only until every kind of fault has had an effect."""

import subprocess
import sys
import unittest


class TortureTest(unittest.TestCase):
    def test_nothing_is_lost_under_every_kind_of_fault(self):
        run = subprocess.run([sys.executable, "-m", "torture", "--seconds", "10", "--seed", "1"],
                             stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                             check=False)
        self.assertEqual(run.returncode, 0, run.stdout)
        self.assertEqual(run.stdout.splitlines()[-1], "0 violations")
