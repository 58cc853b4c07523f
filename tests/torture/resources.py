"""Samples the memory, descriptors and disk of every node, and judges whether they stay level."""

import os
import statistics
import threading
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

MIB = 1 << 20
SAMPLES = 300  # In a run of any length.
# How far a level may rise, beyond a quarter. The log's files come and go in segments of 16 MiB.
SLACK = {"memory": 8 * MIB, "descriptors": 8, "disk": 24 * MIB}
# A member keeps 40 MiB of its log in memory for followers, which takes this load minutes to fill.
WARM_SECONDS, UNFILLED_TAIL = 2400, 48 * MIB


def measure(node):
    """Empty while the node is down."""
    process = node.node.process
    with suppress(OSError):
        proc = Path(f"/proc/{process and process.pid}")
        resident_pages = int((proc / "statm").read_text().split()[1])
        usage = {"memory": resident_pages * os.sysconf("SC_PAGESIZE"),
                 "descriptors": len(os.listdir(proc / "fd"))}
        if node.disk:
            # What a repair sets aside stays until the next replaces it.
            files = (node.disk.backing / "data").iterdir()
            usage["disk"] = sum(path.stat().st_size for path in files
                                if not path.name.startswith("damaged-"))
        return usage
    return {}


def compare(series, seconds):
    """Returns the medians of the second fifth and of the last, and the series that rose too far.

    A series is named by a role and a resource, as in ("members", "memory").
    """
    medians, risen = {}, []
    for (role, resource), samples in series.items():
        fifth = max(1, len(samples) // 5)
        early, late = map(statistics.median, (samples[fifth:2 * fifth], samples[-fifth:]))
        medians[role, resource] = early, late
        filling = UNFILLED_TAIL if resource != "descriptors" and seconds < WARM_SECONDS else 0
        if late > 1.25 * early + SLACK[resource] + filling:
            risen.append((role, resource))
    return medians, risen


class Sampler:
    """A context manager. Each sample is the highest among the members, or among the proxies."""

    def __init__(self, cluster, seconds):
        self.series = defaultdict(list)
        self._roles = {"members": cluster.members, "proxies": cluster.proxies}
        self._interval = max(0.5, seconds / SAMPLES)
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._sample, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()

    def _sample(self):
        while not self._stop.wait(self._interval):
            for role, nodes in self._roles.items():
                measured = [measure(node) for node in nodes]
                for resource in SLACK:
                    if found := [usage[resource] for usage in measured if resource in usage]:
                        self.series[role, resource].append(max(found))
