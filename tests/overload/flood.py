"""Offers a cluster with slow disks ten times the writes that it can store, and notes what it does.

`./dev overload` prints the figures. integration/test_overload.py checks what timing cannot change.
"""

import select
import sys
import time
from dataclasses import dataclass, field

import h2.events

import harness
from harness.cleanup import run_deferred
from harness.sockets import Http2, framed, peak_memory, proto

PUT, KEEP_ALIVE = "/etcdserverpb.KV/Put", "/etcdserverpb.Lease/LeaseKeepAlive"
SLOW_DISK = harness.PROGRAM.with_name("libslow_disk.so")
DISK_BYTES = 4_000_000  # A second.
VALUE = bytes(64_000)
LEASE = 7


@dataclass
class Counts:
    seconds: float = 0
    sent: int = 0
    stored: list = field(default_factory=list)  # The time that each took.
    refused: list = field(default_factory=list)
    failed: list = field(default_factory=list)  # The error of each.

    @property
    def rate(self):
        return len(self.stored) / self.seconds


class Writer(Http2):
    """Puts on one connection, without waiting for their answers."""

    def __init__(self, node):
        super().__init__(node)
        self.began, self.ended = {}, []
        self.read_until(lambda: self.h2.outbound_flow_control_window > 1 << 20)

    def put(self, key):
        """Returns False if the server has not yet read enough of the earlier ones."""
        body = framed(proto(1, key.encode()) + proto(2, VALUE))
        if self.h2.outbound_flow_control_window < len(body) + 1000:
            return False
        self.began[self.open(PUT, body)] = time.monotonic()
        return True

    def fileno(self):
        return self.socket.fileno()

    def note(self, event):
        super().note(event)
        if isinstance(event, h2.events.DataReceived):
            self.h2.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
        elif (isinstance(event, (h2.events.StreamEnded, h2.events.StreamReset))
              and event.stream_id in self.began):
            took = time.monotonic() - self.began.pop(event.stream_id)
            self.ended.append((took, self.streams.pop(event.stream_id).headers))


class Load:
    """Starts `cluster` with slow disks, writers at each member or at one proxy, and a lease."""

    def __init__(self, cluster, proxied, ttl):
        assert SLOW_DISK.exists(), f"{SLOW_DISK} is not built"
        self.cluster = cluster
        for member in self.cluster.members:
            member.env = {"LD_PRELOAD": str(SLOW_DISK), "SLOW_DISK_BYTES": str(DISK_BYTES)}
        self.cluster.start()
        self.nodes = [self.cluster.proxy()] if proxied else self.cluster.members
        self.nodes[0].v3("lease/grant", {"ID": LEASE, "TTL": ttl})
        self.nodes[0].v3("kv/put", {"key": harness.b64("lock"), "value": harness.b64("held"),
                                    "lease": LEASE})
        self.writers = [Writer(node) for node in self.nodes]
        self.holder = Http2(self.nodes[0])
        self.renewals = self.holder.open(KEEP_ALIVE, end=False)
        self.renew_at, self.renew_every = 0, ttl / 3
        self.sent = self.stored = 0

    def unanswered(self):
        return sum(len(writer.began) for writer in self.writers)

    def run(self, wants_more, until):
        """Sends a put whenever wants_more(counts) says so, and stops once until(counts) does."""
        counts, began = Counts(), time.monotonic()
        while not until(counts):
            assert counts.seconds < 2 * harness.TIMEOUT, f"no end in sight: {counts.failed[:3]}"
            sent = wants_more(counts) and self.writers[self.sent % len(self.writers)].put(
                f"load/{self.sent}")
            self.sent += sent
            counts.sent += sent
            self.renew()
            for writer in select.select(self.writers, [], [], 0 if sent else 0.002)[0]:
                writer.read()
                self.count(writer, counts)
            counts.seconds = time.monotonic() - began
        return counts

    def renew(self):
        if time.monotonic() >= self.renew_at:
            self.renew_at = time.monotonic() + self.renew_every
            self.holder.h2.send_data(self.renewals, framed(bytes([8, LEASE])))
            self.holder.flush()

    def count(self, writer, counts):
        for took, trailers in writer.ended:
            if trailers.get("grpc-status") == "0":
                counts.stored.append(took)
                self.stored += 1
            elif trailers.get("grpc-message") == "etcdserver: too many requests":
                counts.refused.append(took)
            else:
                counts.failed.append(trailers)
        writer.ended.clear()

    def offer(self, per_second, until):
        return self.run(lambda counts: counts.sent < per_second * counts.seconds, until)

    def finish(self):
        return self.run(lambda counts: False, lambda counts: self.unanswered() == 0)

    def term(self):
        return self.cluster.leader().v3("maintenance/status")["raftTerm"]

    def peak_megabytes(self):
        return max(peak_memory(node) for node in self.cluster.processes) / 1e6


def lasting(seconds):
    return lambda counts: counts.seconds >= seconds


def milliseconds(times, share):
    return f"{sorted(times)[int((len(times) - 1) * share)] * 1000:.0f} ms" if times else "none"


def measure(proxied, seconds):
    """Returns a column of the table."""
    cluster = harness.Cluster(3, start=False)
    try:
        load = Load(cluster, proxied, ttl=3)
        term = load.term()
        load.run(lambda counts: load.unanswered() < 24, lasting(2))
        peak = load.run(lambda counts: load.unanswered() < 24, lasting(5)).rate
        load.finish()
        flood = load.offer(10 * peak, lasting(seconds))
        load.offer(peak / 2, lasting(1))
        after = load.offer(peak / 2, lasting(4))
        return {
            "peak, in puts a second": f"{peak:.0f}",
            "offered": f"{flood.sent / flood.seconds / peak:.1f} times the peak",
            "stored": f"{flood.rate / peak:.0%} of the peak",
            "time to store: median, worst":
                f"{milliseconds(flood.stored, 0.5)}, {milliseconds(flood.stored, 1)}",
            "time to refuse: median, worst":
                f"{milliseconds(flood.refused, 0.5)}, {milliseconds(flood.refused, 1)}",
            "other errors": len(flood.failed),
            "elections": int(load.term()) - int(term),
            "a lease of 3 s": "kept" if load.nodes[0].get("lock") else "lost",
            "largest process; values stored":
                f"{load.peak_megabytes():.0f} MB; {load.stored * len(VALUE) / 1e6:.0f} MB",
            "errors from a second after it ends": len(after.refused) + len(after.failed),
        }
    finally:
        run_deferred()
        cluster.close()


def main(seconds="20"):
    direct, proxied = (measure(proxied, float(seconds)) for proxied in (False, True))
    print("| | at three members | through a proxy |\n|---|---|---|")
    for row, figure in direct.items():
        print(f"| {row} | {figure} | {proxied[row]} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
