"""Builds an earlier release from the repository's history, and keeps it in ~/.cache."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from .commands import outside_time_limit, run_to_success
from .programs import CACHE, ROOT, Program


def release(commit):
    """It is not optimised, as that halves the time of the build."""
    program = CACHE / "holdfast-releases" / commit / "holdfast"
    if not program.exists():
        program.parent.mkdir(parents=True, exist_ok=True)
        with outside_time_limit(), tempfile.TemporaryDirectory(dir=program.parent) as folder:
            sources = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
            subprocess.run(["tar", "-x"], input=sources, cwd=folder, check=True)
            run_to_success("cmake", "-G", "Ninja", "-B", "build", "-DHOLDFAST_TESTS=OFF",
                           "-DCCACHE=OFF", "-DCMAKE_BUILD_TYPE=Debug",
                           "-DCMAKE_CXX_FLAGS_DEBUG=-O0 -DNDEBUG", cwd=folder)
            jobs = min(4, len(os.sched_getaffinity(0)))
            run_to_success("nice", "-n5", "ninja", "-C", "build", f"-j{jobs}", "holdfast",
                           cwd=folder)
            shutil.move(Path(folder, "build", "holdfast"), program)
    return Program.holdfast(program)
