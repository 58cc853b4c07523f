"""Runs the linters on the given files, or on all, and ends with "N passed, N failed".

clang-tidy is slow, so a clean result is remembered under a hash of all that it read.
The hash holds no absolute path, so every checkout shares the results.
"""

import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from modules import INCLUDE, ROOT, Modules

CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "holdfast-lint"
PRECOMPILED = re.compile(r" -Winvalid-pch -include \S+")
# Compiler warnings are the build's business.
TIDY = ["clang-tidy-16", "--config-file=.clang-tidy", "--quiet", "--extra-arg=-w"]


def run(*command: str) -> bool:
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                            check=False)
    if result.returncode != 0:
        print(result.stdout, end="", flush=True)
    return result.returncode == 0


@functools.cache
def text_of(path: str) -> str:
    return Path(path).read_text(errors="replace")


def sources_of(path: str, found: set[str]) -> set[str]:
    """Adds the file, and every file of the project that it includes, to `found`."""
    found.add(path)
    for included in INCLUDE.findall(text_of(path)):
        for source in (included.replace(".pb.h", ".proto"), str(Path(path).parent / included)):
            if source not in found and Path(source).is_file():
                sources_of(source, found)
    return found


def compiled_by(unit: str) -> list[str]:
    """The build compiles a folder through one generated file, which includes the folder's own."""
    return INCLUDE.findall(text_of(unit)) if Path(unit).parent.name == "Unity" else [unit]


class Tidy:
    """Checks the files of a folder as one, since most of its time goes on the headers."""

    def __init__(self) -> None:
        entries = json.loads(text_of("build/compile_commands.json"))
        # Clang cannot read what GCC has precompiled.
        self.flags = {os.path.relpath(path):
                      PRECOMPILED.sub("", entry["command"]).split(" -o ")[0].partition(" ")[2]
                      for entry in entries for path in compiled_by(entry["file"])}
        version = subprocess.check_output([TIDY[0], "--version"], text=True).splitlines()[0]
        self.settings = [version, *TIDY, text_of(".clang-tidy")]
        CACHE.mkdir(parents=True, exist_ok=True)

    def groups(self, paths: list[str]) -> list[list[str]]:
        """The largest come first. A program's main stands alone."""
        found = defaultdict(list)
        for path in paths:
            place = path if path.endswith("/main.cc") else os.path.dirname(path)
            found[place, self.flags.get(path)].append(path)
        return sorted(found.values(), key=len, reverse=True)

    def check(self, paths: list[str]) -> bool:
        if paths[0] not in self.flags:
            print(f"{', '.join(paths)}: no target builds it")
            return False
        flags = self.flags[paths[0]]
        sources = sorted({source for path in paths for source in sources_of(path, set())})
        inputs = [*self.settings, flags.replace(str(ROOT), ""), *sources, *map(text_of, sources)]
        stamp = CACHE / hashlib.sha256("\0".join(inputs).encode()).hexdigest()
        if not stamp.exists():
            with tempfile.NamedTemporaryFile("w", suffix=".cc", dir="build") as whole:
                whole.writelines(f'#include "{path}"\n' for path in paths)
                whole.flush()
                if not run(*TIDY, whole.name, "--", *shlex.split(flags)):
                    return False
        stamp.touch()
        return True


def check_modules(paths: list[str]) -> bool:
    modules = Modules(text_of("build/modules.txt"))
    problems = [problem for path in paths for problem in modules.problems(path, text_of(path))]
    for problem in problems:
        print(problem)
    return not problems


def main(patterns: list[str]) -> int:
    os.chdir(ROOT)
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard", "--", *patterns]
    files = [path for path in subprocess.check_output(listing, text=True).splitlines()
             if Path(path).is_file()]
    if not files:
        sys.exit("No file of the project matches.")
    cpp = [path for path in files if path.endswith((".cc", ".h"))]
    python = [path for path in files if path.endswith(".py")]
    shell = [path for path in files
             if path.endswith(".sh") or text_of(path).startswith("#!/usr/bin/env bash")]
    linters = [
        (["clang-format-16", "--dry-run", "--Werror"], cpp),
        (["shellcheck", "--external-sources"], shell),
        ([sys.executable, "-m", "flake8"], python),
        ([sys.executable, "-m", "mypy", "--strict"],
         [path for path in python if not path.startswith("tests/")]),
    ]
    results = [run(*command, *paths) for command, paths in linters if paths]
    results.append(check_modules(cpp + [path for path in files if path.endswith(".proto")]))
    tidy = Tidy()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results += pool.map(tidy.check, tidy.groups([path for path in cpp if path.endswith(".cc")]))
    print(f"{results.count(True)} passed, {results.count(False)} failed")
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
