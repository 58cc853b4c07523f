"""Clients that keep a proxy busy in the background, and remember all that they see."""

import itertools
import json
import threading

from harness import b64, unb64, wait_for


class Watch:
    """A watch over etcd's JSON API. `events` has (key, value, version) for each put."""

    def __init__(self, node, key, token=None, tls=None):
        self.events, self.ending = [], None
        self._connection = node.connect(tls, timeout=None)
        request = json.dumps({"create_request": {"key": b64(key)}})
        self._connection.request("POST", "/v3/watch", request,
                                 {"Authorization": token} if token else {})
        self._response = self._connection.getresponse()
        self._take(self._response.readline())
        threading.Thread(target=self._read, daemon=True).start()

    def _take(self, line):
        message = json.loads(line)
        result = message.get("result", {})
        if "error" in message or result.get("canceled"):
            self.ending = message
        for event in result.get("events", []):
            kv = event["kv"]
            self.events.append((unb64(kv["key"]), unb64(kv.get("value", "")), int(kv["version"])))

    def _read(self):
        try:
            for line in self._response:
                self._take(line)
        except Exception as error:  # Whatever it is, the test is to see it.
            self.ending = self.ending or error
        finally:
            self.ending = self.ending or "closed"
            self._connection.close()


class Load:
    """Threads that each put to one key and read it back. Its version counts the puts."""

    KEY = "counter"

    def __init__(self, node, threads=4):
        self.node, self.written, self.errors = node, [], []
        self._stop = threading.Event()
        self._threads = [threading.Thread(target=self._run, args=(n,)) for n in range(threads)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        for thread in self._threads:
            thread.join()

    def _run(self, number):
        serial = itertools.count()
        while not self._stop.wait(0.002):
            value = f"{number}-{next(serial)}"
            try:
                revision = self.node.put(self.KEY, value)
                self.written.append(value)
                read = self.node.v3("kv/range", {"key": b64(self.KEY)})["kvs"][0]
                if int(read["mod_revision"]) < revision:
                    self.errors.append(f"read {read} after writing revision {revision}")
            except Exception as error:  # Whatever it is, the test is to see it.
                self.errors.append(repr(error))

    def wait_for_progress(self):
        goal = len(self.written) + 3 * len(self._threads)
        wait_for(lambda: len(self.written) >= goal, "more writes")

    def assert_unnoticed(self, watch):
        """No call failed, and `watch` saw each put once, in order."""
        assert self.errors == []
        wait_for(lambda: len(watch.events) >= len(self.written) or watch.ending, "every event")
        assert watch.ending is None
        assert [version for _, _, version in watch.events] == list(range(1, len(self.written) + 1))
        assert sorted([value for _, value, _ in watch.events]) == sorted(self.written)
        stored = self.node.v3("kv/range", {"key": b64(self.KEY)})["kvs"][0]
        assert int(stored["version"]) == len(self.written)


def upstream_of(proxy, members):
    """The member that the proxy's answers come from."""
    wanted = proxy.member_id()
    return next(member for member in members if member.running() and member.member_id() == wanted)


def metric(proxy, name):
    value = proxy.metric(f"holdfast_proxy_{name}")
    assert value is not None, f"{proxy.name} has no metric {name}"
    return value
