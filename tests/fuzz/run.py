#!/usr/bin/env python3
"""Runs `./dev sanitize` or `./dev fuzz` on build/asan, and ends with "N passed, N failed".

    run.py sanitize [NAME...]         the unit and simulator tests
    run.py fuzz [SECONDS] [NAME...]   each target for that long; without a time, a short seeded run

A run with a time keeps what it learns in build/asan/corpus, and starts from there the next time.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
BUILD = ROOT / "build" / "asan"
FUZZ = BUILD / "tests" / "fuzz" / "fuzz"
ENV = {"UBSAN_OPTIONS": "print_stacktrace=1",
       "ASAN_OPTIONS": "handle_abort=1:malloc_context_size=10", **os.environ}

# The inputs in a seeded run. These targets take milliseconds over each, and so get fewer.
RUNS = {"peer_notes": 150, "http1": 600, "http2": 600, "routes": 300, "feed_down": 300,
        "feed_up": 1500, "calls": 1500, "flags": 500, "yaml": 500, "log_damage": 3000}
USUAL_RUNS = 10_000
TIME_LIMIT = 1200  # Seconds, for one program.
SIMULATIONS = {"simulate": ["1", "12"], "simulate_proxies": ["1", "3"]}
# A simulated hour would take minutes here, so it is left to ./dev test.
GOOGLE_TEST = ["--gtest_brief=1", "--gtest_filter=-*.AnHourOf*"]


def run(name, command, env=None, seconds=0):
    """Returns whether the command succeeded, and prints its output if not."""
    began = time.monotonic()
    command = ["timeout", "--verbose", str(seconds + TIME_LIMIT), *command]
    result = subprocess.run(command, cwd=ROOT, env={**ENV, **(env or {})}, stdin=subprocess.DEVNULL,
                            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                            errors="replace", check=False)
    good = result.returncode == 0
    done = re.search(r"^#(\d+)\s+DONE\s+cov: (\d+)", result.stdout, re.MULTILINE)
    reach = f"{done[1]} inputs reached {done[2]} edges " if done else ""
    print(f"{'' if good else result.stdout[-12000:]}{'ok' if good else 'FAIL':5}{name}: {reach}"
          f"in {time.monotonic() - began:.0f} s", flush=True)
    return good


def sanitize(program):
    return run(f"sanitized/{program.name}",
               [program, *SIMULATIONS.get(program.name, GOOGLE_TEST)])


def fuzz(target, seconds):
    findings = BUILD / "findings" / target
    findings.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        corpus = BUILD / "corpus" / target if seconds else Path(scratch)
        corpus.mkdir(parents=True, exist_ok=True)
        if (HERE / "found" / target).exists():
            shutil.copytree(HERE / "found" / target, corpus, dirs_exist_ok=True)
        length = ([f"-max_total_time={seconds}"] if seconds
                  else ["-seed=1", f"-runs={RUNS.get(target, USUAL_RUNS)}"])
        return run(f"fuzz/{target}",
                   [FUZZ, corpus, *length, "-max_len=4096", "-timeout=60", "-reload=0",
                    "-malloc_limit_mb=512", f"-artifact_prefix={findings}/"],
                   {"HOLDFAST_FUZZ": target, "HOLDFAST_FUZZ_SEEDS": str(corpus), "TMPDIR": scratch},
                   seconds)


def main(task, *words):
    names = [word for word in words if not word.isdigit()]
    if task == "fuzz":
        seconds = next((int(word) for word in words if word.isdigit()), 0)
        targets = subprocess.check_output([FUZZ], env=ENV, text=True).split()
        jobs = {target: lambda target=target: fuzz(target, seconds) for target in targets}
    else:
        listed = map(Path, (BUILD / "sanitized_tests.txt").read_text().split(";"))
        programs = sorted(listed, key=lambda path: "sim_" not in path.name)  # The slowest first.
        jobs = {program.name: lambda program=program: sanitize(program) for program in programs}
    chosen = [job for name, job in jobs.items() if not names or any(n in name for n in names)]
    if not chosen:
        sys.exit("Nothing matches. There are: " + ", ".join(jobs))
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(lambda job: job(), chosen))
    print(f"{results.count(True)} passed, {results.count(False)} failed")
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
