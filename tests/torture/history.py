"""The record of a run: one JSON object a line, in the order in which things happened.

    begin   `id`, `at` (seconds) and `request`. Written before the request is sent.
    end     `id`, `at`, `outcome` and `answer` or `error`. Written after the answer has come.
    watch   `at`, `prefix`, `from`, `through`, `events`: all that a watch gave for those revisions.
    note    `at` and `text`, such as a fault's beginning. The checker reads none.

An outcome is "done", "refused" (the error promises that nothing was or will be applied) or
"unknown". A request has a `kind`: txn, lock, grant, renew, revoke or compact.
"""

import gzip
import itertools
import json
import threading
import time
from dataclasses import dataclass


@dataclass
class Call:
    """A request as the checker keeps it."""

    id: int
    request: dict
    began: float
    floor: int  # The highest revision that anyone had been shown when it began.
    ended: float = None
    outcome: str = None
    answer: dict = None
    error: str = None


class History:
    """Writes each record to a file and gives it to the checker. Any thread may call it."""

    def __init__(self, path, checker):
        self._file = gzip.open(path, "wt", compresslevel=1)
        self._checker = checker
        self._lock = threading.Lock()
        self._ids = itertools.count(1)
        self._origin = time.monotonic()

    def now(self):
        return round(time.monotonic() - self._origin, 6)

    def new_id(self):
        return next(self._ids)

    def add(self, kind, **fields):
        with self._lock:
            record = {"type": kind, "at": self.now(), **fields}
            self._file.write(json.dumps(record, separators=(",", ":")) + "\n")
            self._checker.feed(record)

    def flush(self):
        with self._lock:
            self._file.flush()

    def close(self):
        with self._lock:
            self._file.close()


def read(path):
    with gzip.open(path, "rt") as lines:
        yield from map(json.loads, lines)
