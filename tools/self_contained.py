"""Checks that a header or a source file compiles by itself.

The build hides a missing #include twice: it compiles each folder as one file, and it precompiles
the common headers. Compiling every file from nothing would take a quarter of an hour, nearly all of
it on the same few libraries. So a file is compiled on top of the precompiled form of a large and
popular header that it includes anyway, and a header is checked with the source file that includes
it first.
"""

import functools
import hashlib
import itertools
import re
import subprocess
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

from modules import INCLUDE

# Compiler warnings are the build's business.
CLANG = ["clang++-16", "-std=c++20", "-w", "-pthread", "-DNDEBUG"]
# Roughly what a library's header costs to parse, in lines of the project's own code.
LIBRARY_COSTS = {r"boost/(asio|beast).*": 60_000, r"g(test|mock)/.*|rapidcheck.*": 40_000,
                 r"boost/.*|spdlog/.*|.*\.pb\.h|google/.*": 25_000, r"absl/.*|yaml-cpp/.*": 6_000}
USUAL_LIBRARY_COST = 500
PRECOMPILING_COST = 2  # Times that of parsing the header.


class SelfContained:
    def __init__(self, root: Path, paths: Iterable[str], flags: list[str], cache: Path,
                 scratch: Path) -> None:
        """`paths` are relative to the root, and check() must be called for each of `units`. Clean
        results are remembered in `cache`, and precompiled headers go to `scratch`."""
        self.root, self.cache, self.scratch = root, cache, scratch
        self.command = [*CLANG, *flags]
        self.version = subprocess.check_output([CLANG[0], "--version"], text=True).splitlines()[0]
        self._locks: dict[str, threading.Lock] = defaultdict(threading.Lock)
        self._precompiled: dict[str, Path | None] = {}
        self._numbers = itertools.count()
        paths = list(paths)
        covered = {self._own_header(path) for path in paths if path.endswith(".cc")}
        self.units = [path for path in paths if path not in covered]
        self._bases = self._choose_bases()

    @functools.cache
    def _text(self, name: str) -> str:
        """Empty for a library's header. A generated header stands for its .proto file."""
        file = self.root / name.replace(".pb.h", ".proto")
        return file.read_text(errors="replace") if file.is_file() else ""

    def _own_header(self, path: str) -> str | None:
        """The header of the same name, if the source file includes that before any other."""
        header = path.removesuffix(".cc") + ".h"
        return header if INCLUDE.findall(self._text(path))[:1] == [header] else None

    @functools.cache
    def _reads(self, name: str) -> frozenset[str]:
        """The file, and all that it includes, directly or not."""
        found, unread = set(), [name]
        while unread:
            if (each := unread.pop()) not in found:
                found.add(each)
                unread += [included.replace(".proto", ".pb.h")
                           for included in INCLUDE.findall(self._text(each))]
        return frozenset(found)

    @functools.cache
    def _cost(self, name: str) -> int:
        """A library is counted once, however many of its headers are included."""
        read = self._reads(name)
        libraries = sum(cost for pattern, cost in LIBRARY_COSTS.items()
                        if any(re.fullmatch(pattern, each) for each in read))
        return libraries + sum(self._text(each).count("\n") or USUAL_LIBRARY_COST for each in read)

    def _choose_bases(self) -> dict[str, str]:
        """Picks the header that saves the most, until none does. Returns that of each unit."""
        users = defaultdict(list)
        for unit in self.units:
            # A base must bring nothing that the unit's own header lacks.
            for header in sorted(self._reads(self._own_header(unit) or unit)):
                users[header].append(unit)
        bases: dict[str, str] = {}
        saved: Counter[str] = Counter()

        def gain(header: str) -> int:
            cost = self._cost(header)
            return (sum(max(0, cost - saved[unit]) for unit in users[header])
                    - PRECOMPILING_COST * cost)

        while users and gain(best := max(users, key=gain)) > 0:
            for unit in users.pop(best):
                if self._cost(best) > saved[unit]:
                    bases[unit], saved[unit] = best, self._cost(best)
        return bases

    def _compile(self, name: str, *flags: str) -> bool:
        wrapper = self.scratch / f"{next(self._numbers)}.cc"
        wrapper.write_text(f'#include "{name}"\n')
        result = subprocess.run([*self.command, *flags, wrapper], cwd=self.root, text=True,
                                stdout=subprocess.PIPE, stderr=subprocess.STDOUT, check=False)
        if result.returncode != 0:
            print(f"{name} does not compile by itself:\n{result.stdout}", end="", flush=True)
        return result.returncode == 0

    def _precompile(self, name: str) -> Path | None:
        with self._locks[name]:
            if name not in self._precompiled:
                file = self.scratch / f"{next(self._numbers)}.pch"
                compiles = self._compile(name, "-x", "c++-header", "-o", str(file),
                                         "-fpch-instantiate-templates")
                self._precompiled[name] = file if compiles else None
            return self._precompiled[name]

    def check(self, unit: str) -> bool:
        read = sorted(self._reads(unit))
        settings = " ".join(self.command).replace(str(self.root), "")
        inputs = [self.version, settings, unit, *read, *map(self._text, read)]
        stamp = self.cache / hashlib.sha256("\0".join(inputs).encode()).hexdigest()
        if not stamp.exists():
            flags = ["-fsyntax-only"]
            if base := self._bases.get(unit):
                if not (file := self._precompile(base)):
                    return False  # That header's error has been printed.
                flags += ["-include-pch", str(file)]
            if not self._compile(unit, *flags):
                return False
        stamp.touch()
        return True
