"""`./dev fuzz`: each target for --fuzz-seconds, or without a time a short seeded run.

A run with a time keeps what it learns in build/asan/corpus, and starts from there the next time.
"""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import ROOT, environment
from harness.commands import run_to_success

BUILD = ROOT / "build" / "asan"
FUZZ = BUILD / "tests" / "fuzz" / "fuzz"
FOUND = Path(__file__).with_name("found")

# The inputs in a seeded run. These targets take milliseconds over each, and so get fewer.
RUNS = {"peer_notes": 150, "http1": 600, "http2": 600, "routes": 300, "feed_down": 300,
        "feed_up": 1500, "calls": 1500, "flags": 500, "yaml": 500, "log_damage": 3000,
        "enrol_certificate": 1500}
USUAL_RUNS = 10_000


@pytest.mark.parametrize(
    "target", subprocess.check_output([FUZZ], text=True, env=environment()).split())
def test_target(target, tmp_path, pytestconfig, record_property):
    seconds = pytestconfig.getoption("fuzz_seconds")
    findings = BUILD / "findings" / target
    corpus = BUILD / "corpus" / target if seconds else tmp_path / "corpus"
    for folder in findings, corpus:
        folder.mkdir(parents=True, exist_ok=True)
    if (FOUND / target).exists():
        shutil.copytree(FOUND / target, corpus, dirs_exist_ok=True)
    length = ([f"-max_total_time={seconds}"] if seconds
              else ["-seed=1", f"-runs={RUNS.get(target, USUAL_RUNS)}"])
    output = run_to_success(
        FUZZ, corpus, *length, "-max_len=4096", "-timeout=60", "-reload=0", "-malloc_limit_mb=512",
        f"-artifact_prefix={findings}/",
        env={"HOLDFAST_FUZZ": target, "HOLDFAST_FUZZ_SEEDS": str(corpus), "TMPDIR": str(tmp_path)})
    done = re.search(r"^#([1-9]\d*)\s+DONE\s+cov: (\d+)", output, re.M)
    assert done, "it tried no input"
    record_property(target, f"{done[1]} inputs reached {done[2]} edges")
