"""Short runs of tests/faults and tests/torture. Each is a process of its own, as it may enter a
network namespace."""

import sys

import pytest

from harness import PROGRAM, ROOT
from harness.commands import run_to_success


def run_module(*arguments):
    return run_to_success(sys.executable, "-m", *arguments, cwd=ROOT / "tests",
                          env={"HOLDFAST_TEST_PROGRAM": str(PROGRAM)})


@pytest.mark.long
def test_torture_loses_nothing_under_every_kind_of_fault():
    """It goes on past its time until every kind of fault has had an effect."""
    output = run_module("torture", "--seconds", "10", "--seed", "1")
    assert output.splitlines()[-1] == "0 violations"


@pytest.mark.parametrize("scenario", ["reboot-all", "kill-random", "power-cut", "failover-kill",
                                      "divergence", "stuck-disk"])
def test_scenario(scenario):
    output = run_module("faults", scenario, "--server", "holdfast serve", "--seconds", "8")
    assert '"violations": []' in output
