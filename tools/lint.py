"""Runs the linters on the given files, or on all, and ends with "N passed, N failed".

The compiler and clang-tidy are slow, so a clean result is remembered under a hash of all that they
read. The hash holds no absolute path, so every checkout shares the results.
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
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from modules import INCLUDE, ROOT, Modules, crowded_folders
from self_contained import SelfContained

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


def is_empty(problems: Iterable[str]) -> bool:
    """Prints them."""
    text = "".join(f"{problem}\n" for problem in problems)
    print(text, end="", flush=True)
    return not text


def project_files(patterns: list[str]) -> list[str]:
    listing = ["git", "ls-files", "--cached", "--others", "--exclude-standard", "--", *patterns]
    return [path for path in subprocess.check_output(listing, text=True).splitlines()
            if Path(path).is_file()]


def check_layout(paths: list[str]) -> list[bool]:
    """The sizes are those of the whole project, whichever files were named."""
    modules, everything = Modules(text_of("build/modules.txt")), project_files([])
    sources = {path: text_of(path) for path in everything if path.endswith((".cc", ".h"))}
    return [is_empty(each for path in paths for each in modules.problems(path, text_of(path))),
            is_empty(modules.oversized(sources)), is_empty(crowded_folders(everything))]


def preprocessor_flags(commands: Iterable[str]) -> list[str]:
    """Every folder of headers and every macro that any target uses."""
    found = {flag for command in commands
             for flag in re.findall(r"(?<!\S)(?:-isystem |-I|-D)\S+", command)}
    return [word for flag in sorted(found) for word in shlex.split(flag)]


def main(patterns: list[str]) -> int:
    os.chdir(ROOT)
    files = project_files(patterns)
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
        # These tests need Clang, which ./dev test does without.
        ([sys.executable, "-m", "pytest", "--quiet"], [] if patterns else ["tests/lint"]),
    ]
    results = [run(*command, *paths) for command, paths in linters if paths]
    results += check_layout(cpp + [path for path in files if path.endswith(".proto")])
    tidy = Tidy()
    with (tempfile.TemporaryDirectory() as scratch,
          ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool):
        # A test's source file is part of no interface, and GoogleTest makes it slow to parse.
        paths = [path for path in cpp if path.endswith(".h") or not path.startswith("tests/")]
        flags = preprocessor_flags(tidy.flags.values())
        alone = SelfContained(ROOT, paths, flags, CACHE, Path(scratch))
        results.append(all(list(pool.map(alone.check, alone.units))))
        results += pool.map(tidy.check, tidy.groups([path for path in cpp if path.endswith(".cc")]))
    print(f"{results.count(True)} passed, {results.count(False)} failed")
    return int(not all(results))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
