"""The C++ tests that CMake declares: each GoogleTest case, each simulation and each planted bug.

They keep a processor busy, so they yield it to the tests that wait for real servers.
"""

import json
import re
import subprocess

import pytest

from harness import PROGRAM
from harness.commands import run_to_success

BUILD = PROGRAM.parent


def ctest_tests():
    listing = subprocess.check_output(["ctest", "--test-dir", BUILD, "--show-only=json-v1"])
    return json.loads(listing)["tests"]


def properties(test):
    return {each["name"]: each["value"] for each in test["properties"]}


def is_plain_google_test(test):
    """Whether its cases can be run one by one. Any other test is left to CTest, whole."""
    return (test.get("command", [])[1:] == ["--gtest_brief=1"]
            and properties(test).keys() == {"WORKING_DIRECTORY"})


def google_cases(test):
    listing = subprocess.check_output([test["command"][0], "--gtest_list_tests"], text=True,
                                      cwd=properties(test)["WORKING_DIRECTORY"])
    suites = re.findall(r"^(\S+\.).*\n((?:  .*\n)+)", listing, re.M)
    cases = [suite + case for suite, lines in suites
             for case in re.findall(r"^  (\S+)", lines, re.M)]
    assert cases, f"{test['name']} has no test"
    return [pytest.param(test, case, id=f"{test['name']}/{case}") for case in cases]


TESTS = ctest_tests()


@pytest.mark.parametrize("test, case", [case for test in TESTS if is_plain_google_test(test)
                                        for case in google_cases(test)])
def test_case(test, case):
    output = run_to_success("nice", *test["command"], f"--gtest_filter={case}",
                            cwd=properties(test)["WORKING_DIRECTORY"])
    assert "[  PASSED  ] 1 test." in output


@pytest.mark.long
@pytest.mark.parametrize("name", [test["name"] for test in TESTS if not is_plain_google_test(test)])
def test_program(name, tmp_path, record_property):
    # CTest writes its logs where it runs, so each run gets a folder of its own.
    (tmp_path / "CTestTestfile.cmake").write_text(f'subdirs("{BUILD}")\n')
    output = run_to_success("nice", "ctest", "--no-tests=error", "--verbose", "-R", f"^{name}$",
                            cwd=tmp_path)
    if name.endswith("_commit_seeds"):
        record_property(name, re.search(r"^\d+: (.*\bseeds\b.*)", output, re.M | re.I)[1])
