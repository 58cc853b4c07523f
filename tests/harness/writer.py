"""Writes distinct keys through whichever members are running, and checks that none is lost."""

import http.client
import itertools
import threading

from .node import ApiError, b64, unb64
from .waiting import wait_for


class Writer:
    def __init__(self, cluster):
        self.cluster, self.acknowledged = cluster, set()
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, failure, *_):
        try:
            if not failure:
                self.wait_for_progress()
        finally:
            self._stop.set()
            self._thread.join()
        if not failure:
            self._check()

    def _running(self):
        return [member for member in self.cluster.members if member.running()]

    def _run(self):
        for number in itertools.count():
            if self._stop.wait(0.01):
                return
            members, key = self._running(), f"load/{number}"
            try:
                members[number % len(members)].put(key, key, timeout=1)
                self.acknowledged.add(key)
            except (OSError, http.client.HTTPException, ApiError, ZeroDivisionError):
                pass  # Members come and go. Only what was acknowledged must be there.

    def wait_for_progress(self):
        goal = len(self.acknowledged) + 10
        wait_for(lambda: len(self.acknowledged) >= goal, "more writes")

    def _check(self):
        request = {"key": b64("load/"), "range_end": b64("load0")}
        for member in self._running():
            found = wait_for(lambda: member.v3("kv/range", request), f"a read at {member.name}")
            lost = self.acknowledged - {unb64(kv["value"]) for kv in found["kvs"]}
            assert not lost, f"{member.name} has lost {sorted(lost)}"
