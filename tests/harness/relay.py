"""A TCP relay that can slow or cut the connections through it."""

import contextlib
import queue
import random
import socket
import threading
import time

from .ports import HOST, free_port


class Relay:
    """Listens on `port`, and passes each connection on to `target`, a (host, port) pair that may be
    changed. `bytes_per_second`, if set, limits each direction of each connection. `bytes` counts
    what has passed in both directions.

    `delay_for`, if set, gets the port that a connection comes from, and returns the seconds that
    its bytes take in each direction. `delayed_bytes` counts those for which that is not zero."""

    def __init__(self, target):
        self.target, self.port, self.bytes_per_second = target, free_port(), None
        self.address = f"{HOST}:{self.port}"
        self._listener = socket.create_server((HOST, self.port))
        self._lock, self._connections, self._is_cut = threading.Lock(), set(), False
        self.bytes, self.delayed_bytes, self.delay_for = 0, 0, None
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        """Closes every connection, and each new one until heal()."""
        with self._lock:
            self._is_cut = True
            _shut_down(*self._connections)

    def heal(self):
        self._is_cut, self.bytes_per_second = False, None

    def close(self):
        self.cut()
        _shut_down(self._listener)
        self._listener.close()

    def _next(self):
        return self.target

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near = self._listener.accept()[0]
                threading.Thread(target=self._serve, args=[near], daemon=True).start()

    def _serve(self, near):
        with contextlib.suppress(OSError), near, socket.create_connection(self._next()) as far:
            delay = self.delay_for(near.getpeername()[1]) if self.delay_for else 0
            with self._lock:
                if self._is_cut:
                    return
                self._connections.add(near)
            answers = threading.Thread(target=self._copy, args=[far, near, delay], daemon=True)
            answers.start()
            self._copy(near, far, delay)
            answers.join()
            with self._lock:
                self._connections.remove(near)

    def _copy(self, source, sink, delay):
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            for data in _late_chunks(source, delay) if delay else _chunks(source):
                with self._lock:
                    self.bytes += len(data)
                    self.delayed_bytes += len(data) if delay else 0
                sink.sendall(data)
                if rate := self.bytes_per_second:
                    time.sleep(len(data) / rate)
        _shut_down(source, sink)


class Balancer(Relay):
    """A TCP load balancer that gives each new connection to any of `ports`, dead or alive."""

    def __init__(self):
        self.ports = []
        super().__init__(None)

    def _next(self):
        if not (ports := self.ports):
            raise ConnectionRefusedError
        return HOST, random.choice(ports)


def _chunks(source):
    return iter(lambda: source.recv(16384), b"")


def _late_chunks(source, delay):
    def collect():
        with contextlib.suppress(OSError):
            for data in _chunks(source):
                on_the_way.put((time.monotonic() + delay, data))
        on_the_way.put(None)

    on_the_way = queue.SimpleQueue()
    threading.Thread(target=collect, daemon=True).start()
    for due, data in iter(on_the_way.get, None):
        time.sleep(max(0, due - time.monotonic()))
        yield data


def _shut_down(*sockets):
    for each in sockets:
        with contextlib.suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)
