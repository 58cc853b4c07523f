#!/usr/bin/env python3
"""Runs the suites of `./dev test`, `accept` or `races`, and ends with "N passed, N failed".

Suites that start servers run one at a time, as they share ports. They mostly wait, so the unit
tests run beside them. Further arguments choose the suites whose names contain them.
"""

import contextlib
import json
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

TESTS = Path(__file__).resolve().parent
BUILD = TESTS.parent / "build"
PORTS = os.environ.get("HOLDFAST_TEST_PORTS", "28000")
SERVER, PROXY = "holdfast serve", "holdfast proxy"
FAULTS = ("reboot-all", "kill-random", "power-cut", "failover-kill", "divergence", "stuck-disk")
TIME_LIMIT = 900  # Seconds, for one suite.

# How each kind of suite says what it ran. One that says nothing counts as a single test.
COUNTS = (
    r"^(?P<passed>\d+) passed, (?P<failed>\d+) failed$",
    r"\[  PASSED  \] (?P<passed>\d+) tests?\.(\n.*\[  FAILED  \] (?P<failed>\d+) test)?",
    r"^Ran (?P<ran>\d+) tests? in ",
)


@dataclass
class Suite:
    name: str
    command: list
    env: dict = field(default_factory=dict)
    folder: Path = TESTS


def python_suites(folder):
    return [Suite(f"{folder}/{file.stem}", [sys.executable, "-m", "unittest", file.stem],
                  folder=file.parent) for file in sorted((TESTS / folder).glob("test_*.py"))]


def conformance(server):
    return [sys.executable, "conformance/run.py", "conformance/cases", "--server", server,
            "--port-base", PORTS]


def test_suites():
    ctest = ["ctest", "--test-dir", BUILD, "--no-tests=error"]
    listing = json.loads(subprocess.check_output([*ctest, "--show-only=json-v1"]))
    # A planted bug passes by making a program fail, so that program's own counts stay unread.
    suites = [Suite(f"unit/{name}", [*ctest, "-R", f"^{name}$",
                                     "--output-on-failure" if "planted" in name else "--verbose"])
              for name in (test["name"] for test in listing["tests"])]
    return [*suites, Suite("conformance", conformance(SERVER)),
            Suite("conformance through a proxy", [*conformance(SERVER), "--proxy", PROXY]),
            *python_suites("integration")]


def accept_suites():
    suites = []
    for script in sorted((TESTS / "acceptance").glob("*.sh")):
        if os.access(script, os.X_OK):
            name = f"acceptance/{script.stem}"
            suites += [Suite(name, [script]),
                       Suite(f"{name} through a proxy", [script], {"PROXY": PROXY})]
    faults = [Suite(f"faults/{name}", [sys.executable, "-m", "faults", name, "--server", SERVER,
                                       "--seconds", "8", "--port-base", PORTS]) for name in FAULTS]
    return [*suites, *python_suites("acceptance"), *faults]


def race_suites():
    """For a program built with ThreadSanitizer, which ends at the first race."""
    folder = BUILD / "tsan"
    strict = {"PATH": f"{folder}:{os.environ['PATH']}",
              "HOLDFAST_TEST_PROGRAM": folder / "holdfast",
              "TSAN_OPTIONS": "halt_on_error=1 abort_on_error=1"}
    allowances = f" ignore_interceptors_accesses=1 suppressions={TESTS / 'races.supp'}"
    with_grpc = {**strict, "TSAN_OPTIONS": strict["TSAN_OPTIONS"] + allowances}
    threads = " --io-threads 2"
    return [Suite("races/conformance", conformance(SERVER + threads), strict),
            Suite("races/conformance through a proxy",
                  [*conformance(SERVER + threads), "--proxy", PROXY + threads], with_grpc),
            Suite("races/test_io_threads", [sys.executable, "-m", "unittest", "test_io_threads"],
                  with_grpc, TESTS / "integration")]


def count(output, succeeded):
    """Returns the tests that passed and failed. A suite that ran nothing has failed."""
    for pattern in COUNTS:
        if matches := list(re.finditer(pattern, output, re.MULTILINE)):
            found = {name: int(number or 0) for name, number in matches[-1].groupdict().items()}
            failed = found.get("failed", len(re.findall(r"^(FAIL|ERROR): ", output, re.MULTILINE)))
            passed = found.get("passed", max(0, found.get("ran", 0) - failed))
            return passed, max(failed, int(not succeeded or passed == 0))
    return int(succeeded), int(not succeeded)


def run(suite):
    env = {**os.environ, "PATH": f"{BUILD}:{os.environ['PATH']}", "PORT_BASE": PORTS,
           "PYTHON": sys.executable, "PYTHONPATH": f"{TESTS / 'integration'}:{TESTS}",
           "no_proxy": "*", **suite.env}
    began = time.monotonic()
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        process = subprocess.Popen(suite.command, cwd=suite.folder, env=env, stdout=log, stderr=log,
                                   stdin=subprocess.DEVNULL, start_new_session=True)
        try:
            process.wait(TIME_LIMIT)
        except subprocess.TimeoutExpired:
            print(f"{suite.name} took more than {TIME_LIMIT} s")
        finally:
            # Whatever the suite started would otherwise hold the ports of the next one.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        succeeded = process.wait() == 0
        log.seek(0)
        output = log.read()
    passed, failed = count(output, succeeded)
    if failed:
        print(re.sub(r"^ok .*\n", "", output, flags=re.MULTILINE)[-20000:])
    print(f"{'FAIL' if failed else 'ok':5}{suite.name}: {passed} of {passed + failed} "
          f"in {time.monotonic() - began:.0f} s", flush=True)
    return passed, failed


def main(kind, *names):
    suites = {"test": test_suites, "accept": accept_suites, "races": race_suites}[kind]()
    chosen = [suite for suite in suites if not names or any(name in suite.name for name in names)]
    if not chosen:
        sys.exit("No suite matches. There are: " + ", ".join(suite.name for suite in suites))
    units = [suite for suite in chosen if suite.name.startswith("unit/")]
    beside = ThreadPoolExecutor(1)
    try:
        unit_results = beside.map(run, units)
        results = [*(run(suite) for suite in chosen if suite not in units), *unit_results]
    finally:
        beside.shutdown(cancel_futures=True)
    passed, failed = map(sum, zip(*results))
    print(f"{passed} passed, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
