"""`./dev sanitize`: the unit and simulator tests, built with AddressSanitizer and UBSan."""

import re
from pathlib import Path

import pytest

from harness import ROOT
from harness.commands import run_to_success

PROGRAMS = map(Path, (ROOT / "build/asan/sanitized_tests.txt").read_text().split(";"))
SIMULATIONS = {"simulate": ["1", "12"], "simulate_proxies": ["1", "3"]}
# A simulated hour would take minutes here, so it is left to ./dev test.
GOOGLE_TEST = ["--gtest_brief=1", "--gtest_filter=-*.AnHourOf*"]


@pytest.mark.parametrize("program", [
    pytest.param(path, id=path.name, marks=[pytest.mark.long] * path.name.startswith("sim"))
    for path in PROGRAMS])
def test_program(program):
    output = run_to_success(program, *SIMULATIONS.get(program.name, GOOGLE_TEST))
    assert program.name in SIMULATIONS or re.search(r"\[  PASSED  \] [1-9]", output)
