"""Requests that `holdfast bench` does not make: setting up tables, and thousands of streams."""

import contextlib
import json
import selectors
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import harness
from harness import b64

from .load import Failure

PATIENCE = 60  # Seconds.
PUTS_IN_TXN = 128
LAST = "LAST"  # Ends the value that a watcher waits for.


def each(action, items, threads=8):
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(action, items))


def send(node, method, path, body=None):
    """On a connection that is kept open."""
    return node.gateway.request(method, path, body and json.dumps(body).encode(), PATIENCE)


def discard(node, method, path):
    """Returns the size of the answer, which it does not keep."""
    with contextlib.closing(node.connect(timeout=PATIENCE)) as connection:
        connection.request(method, path)
        reply, size = connection.getresponse(), 0
        if reply.status != 200:
            raise Failure(f"{method} {path}: {reply.status} {reply.read(200)!r}")
        while chunk := reply.read(1 << 20):
            size += len(chunk)
    return size


def put_all(node, keys, value, lease="0"):
    rest = f'","value":"{b64(value)}","lease":"{lease}"}}}}'

    def put_from(first):
        puts = ",".join('{"request_put":{"key":"' + b64(key) + rest
                        for key in keys[first:first + PUTS_IN_TXN])
        node.gateway.request("POST", "/v3/kv/txn", f'{{"success":[{puts}]}}'.encode(), PATIENCE)

    each(put_from, range(0, len(keys), PUTS_IN_TXN))


def fill(node, prefix, count, value_size=100, lease="0"):
    put_all(node, [f"{prefix}{n:07}" for n in range(count)], "v" * value_size, lease)


def count_keys(node, folder):
    keys = {"key": b64(folder + "/"), "range_end": b64(folder + "0"), "count_only": True}
    return int(send(node, "POST", "/v3/kv/range", keys).get("count", 0))


def add_tenants(node, count):
    each(lambda n: send(node, "PUT", f"/v1/tenants/t{n}", {"prefix": f"t{n}/", "max_keys": 1000}),
         range(count))


class Streams(contextlib.ExitStack):
    """Requests that stay open, each on a connection of its own."""

    def __init__(self):
        super().__init__()
        self.sockets = []

    def open(self, node, method, paths):
        for path in paths:
            stream = self.enter_context(socket.create_connection((node.host, node.port), PATIENCE))
            stream.sendall(f"{method} {path} HTTP/1.1\r\nHost: localhost\r\n"
                           "Content-Length: 0\r\n\r\n".encode())
            self.sockets.append(stream)

    def await_text(self, text):
        """Reads each stream until it has had the text."""
        mark, deadline = text.encode(), time.monotonic() + PATIENCE
        with selectors.DefaultSelector() as waiting:
            for stream in self.sockets:
                waiting.register(stream, selectors.EVENT_READ, b"")
            while left := len(waiting.get_map()):
                if time.monotonic() > deadline:
                    raise Failure(f"{left} streams had no {text!r} in {PATIENCE} s")
                for key, _ in waiting.select(1):
                    if not (chunk := key.fileobj.recv(1 << 20)):
                        raise Failure("a stream ended early")
                    if mark in (seen := key.data + chunk):
                        waiting.unregister(key.fileobj)
                    else:
                        waiting.modify(key.fileobj, selectors.EVENT_READ, seen[-len(mark):])

    def watch(self, node, keys):
        self.open(node, "GET", (f"/v1/watch/{key}" for key in keys))
        self.await_text(" 200 ")

    def resume(self, node, keys):
        """Watches each key from the start of the history, up to its value LAST."""
        self.open(node, "GET", (f"/v1/watch/{key}?from=2" for key in keys))
        self.await_text(LAST)

    def queue_for_lock(self, node, lock, count):
        self.open(node, "POST", [f"/v1/locks/{lock}?ttl=1h"] * count)
        harness.wait_for(lambda: count_keys(node, lock) >= count, "the waiters to join", PATIENCE)


def write_history(node, watchers):
    """Forty changes for each watcher, and then one of each one's own key. Returns those keys."""
    fill(node, "big/", 40 * watchers)
    keys = [f"host/{n}" for n in range(watchers)]
    put_all(node, keys, LAST)
    return keys
