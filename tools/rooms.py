"""Holds each room to what CMakeLists.txt says it may use, and keeps the deterministic ones so."""

import re
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
INCLUDE = re.compile(r'^(?:#include|import)\s+["<]([^">]+)[">]', re.MULTILINE)
DETERMINISTIC = {"base", "api", "raft", "keys", "auth", "watch", "store", "feed", "disk", "member"}
REAL_WORLD = re.compile(r"thread|future|ctime|netdb\.h|sys/socket\.h|boost/asio.*|spdlog/.*")
CLOCK_OR_DICE = re.compile(r"_clock::now\(|random_device|\bs?rand\(|\btime\(nullptr\)")


class Rooms:
    def __init__(self, cmake_lists: str) -> None:
        self.folders: dict[str, str] = {}
        self.uses: dict[str, set[str]] = {}
        for call in re.findall(r"^holdfast_room\(([^)]*)\)", cmake_lists, re.MULTILINE):
            folder, *words = call.split("LINKS")[0].split()
            room = Path(folder).name
            self.folders[room] = folder + "/"
            # A room is declared after those that it uses, and may use what they may.
            self.uses[room] = {room}.union(*(self.uses[used] for used in words[1:]))

    def room_of(self, path: str) -> str | None:
        return next((room for room, start in self.folders.items() if path.startswith(start)), None)

    def problems(self, path: str, text: str) -> Iterator[str]:
        room = self.room_of(path)
        if room is None:
            return
        for included in INCLUDE.findall(text):
            other = self.room_of(included)
            if (other and other not in self.uses[room]) or included.startswith(("tests/", "..")):
                yield f"{path}: {room} may not use {included}"
            if included.startswith(("grpc/", "grpcpp/")) and room != "client":
                yield f"{path}: only core/client may use {included}"
            if room in DETERMINISTIC and REAL_WORLD.fullmatch(included):
                yield f"{path}: {room} is deterministic, so it may not use <{included}>"
        if room in DETERMINISTIC and (call := CLOCK_OR_DICE.search(text)):
            yield f"{path}: {room} is deterministic, so it may not use {call[0]}"
