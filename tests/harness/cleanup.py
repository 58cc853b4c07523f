"""Ends what a test has opened or started, so that no helper needs a fixture passed to it."""

import contextlib
import os
import signal
from pathlib import Path

_deferred = contextlib.ExitStack()
_spared = set()


def defer(function, *arguments):
    """Calls the function when the test ends, before its clusters do. The last comes first."""
    _deferred.callback(function, *arguments)


def run_deferred():
    _deferred.close()


@contextlib.contextmanager
def sparing(*pids):
    """Lets these processes and theirs outlive a test, for a fixture that ends them itself."""
    _spared.update(pids)
    try:
        yield
    finally:
        _spared.difference_update(pids)


def descendants(pid):
    found = []
    for listing in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            for child in map(int, listing.read_text().split()):
                found += [child, *descendants(child)]
    return found


def kill_descendants():
    """Kills every process that this one has started, directly or not."""
    spared = _spared.union(*map(descendants, _spared))
    for pid in set(descendants(os.getpid())) - spared:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
