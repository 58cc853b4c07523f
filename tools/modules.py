"""Holds each module to what CMake says it may use, to its determinism, and to a readable size."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
INCLUDE = re.compile(r'^(?:#include|import)\s+["<]([^">]+)[">]', re.MULTILINE)
REAL_WORLD = re.compile(r"thread|future|ctime|netdb\.h|sys/socket\.h|boost/asio.*|spdlog/.*")
CLOCK_OR_RANDOM = re.compile(r"_clock::now\(|random_device|\bs?rand\(|\btime\(nullptr\)")
MOST_MODULE_LINES = 3500
MOST_FOLDER_FILES = 25


class Modules:
    def __init__(self, listing: str) -> None:
        """`listing` is the modules.txt that cmake/modules.cmake writes."""
        self.uses: dict[str, set[str]] = {}
        self.deterministic: set[str] = set()
        for line in listing.splitlines():
            module, deterministic, *uses = line.split()
            # A module is declared after those that it uses, and may use what they may.
            self.uses[module] = {module}.union(*(self.uses[used] for used in uses))
            if deterministic == "TRUE":
                self.deterministic.add(module)

    def module_of(self, path: str) -> str | None:
        return next((module for module in self.uses if path.startswith(module + "/")), None)

    def problems(self, path: str, text: str) -> Iterator[str]:
        module = self.module_of(path)
        if module is None:
            return
        for included in INCLUDE.findall(text):
            other = self.module_of(included)
            if (other and other not in self.uses[module]) or included.startswith(("tests/", "..")):
                yield f"{path}: {module} may not use {included}"
            if module in self.deterministic and REAL_WORLD.fullmatch(included):
                yield f"{path}: {module} is deterministic, so it may not use <{included}>"
        if module in self.deterministic and (call := CLOCK_OR_RANDOM.search(text)):
            yield f"{path}: {module} is deterministic, so it may not use {call[0]}"

    def oversized(self, texts: Mapping[str, str]) -> Iterator[str]:
        """`texts` has each C++ file by its path."""
        lines: Counter[str | None] = Counter()
        for path, text in texts.items():
            lines[self.module_of(path)] += text.count("\n")
        for module, count in lines.items():
            if module and count > MOST_MODULE_LINES:
                yield f"{module}: the module has {count} lines, and may have {MOST_MODULE_LINES}"


def crowded_folders(paths: Iterable[str]) -> Iterator[str]:
    for folder, count in Counter(Path(path).parent for path in paths).items():
        if count > MOST_FOLDER_FILES:
            yield f"{folder}: the folder has {count} files, and may have {MOST_FOLDER_FILES}"
