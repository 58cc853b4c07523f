"""A run fails, and says so in its last line, unless every test really ran and passed."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness import PROGRAM, ROOT, wait_for

TESTS = ROOT / "tests"
PASSES = "import os, pytest, subprocess\ndef test_passes(): pass\n"


def run_pytest(folder, *flags, program=PROGRAM):
    """Returns whether it succeeded, and its last line."""
    for name in ("conftest.py", "pytest.ini"):
        shutil.copy(TESTS / name, folder)
    result = subprocess.run(
        [sys.executable, "-m", "pytest", *flags], cwd=folder, stdout=subprocess.PIPE, text=True,
        env={**os.environ, "PYTHONPATH": TESTS, "HOLDFAST_TEST_PROGRAM": program}, check=False)
    print(result.stdout)
    return result.returncode == 0, result.stdout.splitlines()[-1]


@pytest.mark.parametrize("flaw", [
    "def test_fails(): assert False",
    "def test_is_skipped(): pytest.skip()",
    "@pytest.mark.xfail\ndef test_is_expected_to_fail(): assert False",
    "def test_crashes_its_worker(): os.abort()",
    "def test_crashes_a_server(make_cluster): make_cluster(0).spawn('x', 'sh', '-c', "
    "'kill -SEGV $$').wait()",
], ids=["failure", "skip", "xfail", "worker crash", "server crash"])
def test_each_kind_of_bad_test_is_counted_as_failed(tmp_path, flaw):
    (tmp_path / "test_example.py").write_text(PASSES + flaw)
    assert run_pytest(tmp_path, "-n1") == (False, "1 passed, 1 failed")


@pytest.mark.parametrize("text, last_line", [
    ("", "0 passed, 0 failed"),
    ("import missing_module", "0 passed, 1 failed"),
    ("import pytest\npytest.importorskip('missing_module')", "0 passed, 1 failed"),
], ids=["empty", "broken", "skipped"])
def test_a_run_of_nothing_fails(tmp_path, text, last_line):
    (tmp_path / "test_example.py").write_text(text)
    assert run_pytest(tmp_path) == (False, last_line)


def test_a_cpp_program_whose_case_does_not_run_fails(tmp_path):
    program = tmp_path / "program"
    program.write_text("#!/bin/sh\nprintf 'Suite.\\n  Case\\n[  PASSED  ] 0 tests.\\n'\n")
    program.chmod(0o755)
    (tmp_path / "CTestTestfile.cmake").write_text(
        f"add_test(silent {program} --gtest_brief=1)\nadd_test(good true)\nadd_test(bad false)\n")
    shutil.copy(TESTS / "unit" / "test_programs.py", tmp_path)
    assert run_pytest(tmp_path, program=program) == (False, "1 passed, 2 failed")


def test_no_process_outlives_its_test(tmp_path):
    (tmp_path / "test_example.py").write_text(PASSES + (
        "def test_leaks(): open('pid', 'w').write(str(subprocess.Popen(['sleep', '600']).pid))"))
    assert run_pytest(tmp_path) == (True, "2 passed, 0 failed")
    stat = Path("/proc", (tmp_path / "pid").read_text(), "stat")
    wait_for(lambda: not stat.exists() or ") Z " in stat.read_text(), "the process to end")
