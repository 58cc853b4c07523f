"""Holds each module to what CMake says it may use, and keeps the deterministic ones so."""

import re
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
INCLUDE = re.compile(r'^(?:#include|import)\s+["<]([^">]+)[">]', re.MULTILINE)
REAL_WORLD = re.compile(r"thread|future|ctime|netdb\.h|sys/socket\.h|boost/asio.*|spdlog/.*")
CLOCK_OR_DICE = re.compile(r"_clock::now\(|random_device|\bs?rand\(|\btime\(nullptr\)")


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
            if included.startswith(("grpc/", "grpcpp/")) and module != "core/client":
                yield f"{path}: only core/client may use {included}"
            if module in self.deterministic and REAL_WORLD.fullmatch(included):
                yield f"{path}: {module} is deterministic, so it may not use <{included}>"
        if module in self.deterministic and (call := CLOCK_OR_DICE.search(text)):
            yield f"{path}: {module} is deterministic, so it may not use {call[0]}"
