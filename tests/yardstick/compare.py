#!/usr/bin/env python3
"""Measure Holdfast beside etcd in one run, with a load generator that neither wrote (h2load).

Each side gets three members and one proxy on loopback, with fsync on. The ratio is above 1 where
Holdfast is ahead. `--need put=10` makes the run fail below that ratio.
"""
from __future__ import annotations

import argparse
import json
import re
import shlex
import struct
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from harness import Cluster, Node, Program, b64  # noqa: E402

KEY = b"/bench/key"
GRPC = ["-H", "content-type: application/grpc", "-H", "te: trailers"]


def field(number: int, data: bytes) -> bytes:
    size, out = len(data), bytes([number << 3 | 2])
    while size > 127:
        out += bytes([size & 127 | 128])
        size >>= 7
    return out + bytes([size]) + data


def start_members(cluster: Cluster) -> None:
    """Polls often, as the time of a restart is measured with it."""
    for member in cluster.members:
        member.start()
    for member in cluster.members:
        member.wait_for(lambda: member.v3("kv/range", {"key": b64(KEY)}, timeout=0.2),
                        f"{member.name} to answer", interval=0.01)


@dataclass
class Load:
    """The workloads. Each checks that the work was done: a gRPC error is still an HTTP 200."""

    cluster: Cluster
    seconds: int
    value: bytes

    def h2load(self, url: str, body: bytes, shape: str, seconds: int) -> subprocess.Popen[str]:
        is_json = "--h1" in shape
        file = self.cluster.folder / url.rsplit("/", 1)[1]
        file.write_bytes(body if is_json else struct.pack(">BI", 0, len(body)) + body)
        command = ["h2load", "-D", str(seconds), *shape.split(), *([] if is_json else GRPC),
                   "-d", str(file), url]
        return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)

    @staticmethod
    def finish(load: subprocess.Popen[str]) -> tuple[int, int]:
        """Returns the requests answered and the body bytes received."""
        output = load.communicate()[0]
        found = re.search(r"(\d+) succeeded.*\((\d+)\) data", output, re.S)
        if not found:
            sys.exit(f"h2load failed: {output}")
        return int(found[1]), int(found[2])

    def revision(self) -> int:
        return int(self.cluster.members[0].v3("kv/range", {"key": b64(KEY)})["header"]["revision"])

    def put(self, node: Node, shape: str) -> float:
        if "--h1" in shape:
            path = "/v3/kv/put"
            body = json.dumps({"key": b64(KEY), "value": b64(self.value)}).encode()
        else:
            path, body = "/etcdserverpb.KV/Put", field(1, KEY) + field(2, self.value)
        before = self.revision()
        answered, _ = self.finish(self.h2load(node.url + path, body, shape, self.seconds))
        return min(answered, self.revision() - before) / self.seconds

    def get(self, node: Node, shape: str) -> float:
        self.cluster.members[0].put(KEY, self.value)
        if "--h1" in shape:
            path, body = "/v3/kv/range", json.dumps({"key": b64(KEY)}).encode()
        else:
            path, body = "/etcdserverpb.KV/Range", field(1, KEY)
        load = self.h2load(node.url + path, body, shape, self.seconds)
        answered, received = self.finish(load)
        return min(answered, received // len(self.value)) / self.seconds

    def fan_out(self) -> float:
        """MB/s that 1,000 watch streams of one key receive while 16 writers change it."""
        leader = self.cluster.leader()
        url = f"{leader.url}/etcdserverpb.Watch/Watch"
        watchers = self.h2load(url, field(1, field(1, KEY)), "-c100 -m10", self.seconds + 1)
        time.sleep(1)
        self.put(leader, "-c1 -m16")
        return self.finish(watchers)[1] / self.seconds / 1e6

    def fill(self, keys: int = 200_000) -> None:
        leader, value = self.cluster.leader(), b64(self.value)
        for start in range(0, keys, 100):
            names = (b"/fill/%08x" % (n * 2654435761 % 2**32) for n in range(start, start + 100))
            puts = [{"request_put": {"key": b64(name), "value": value}} for name in names]
            leader.v3("kv/txn", {"success": puts})

    def memory(self) -> float:
        self.fill()
        return max(member.memory() for member in self.cluster.members) / 2**20

    def restart(self) -> float:
        self.fill()
        self.cluster.kill()
        start = time.monotonic()
        start_members(self.cluster)
        elapsed = time.monotonic() - start
        everything = {"key": b64(b"/fill/"), "range_end": b64(b"/fill0"), "count_only": True}
        if self.cluster.members[0].v3("kv/range", everything).get("count") != "200000":
            sys.exit("keys were lost in the restart")
        return elapsed


WORKLOADS: dict[str, tuple[str, Callable[[Load], float]]] = {
    "put": ("req/s", lambda w: w.put(w.cluster.leader(), "-c16 -m16")),
    "put-serial": ("req/s", lambda w: w.put(w.cluster.leader(), "-c1 -m1")),
    "get": ("req/s", lambda w: w.get(w.cluster.leader(), "-c16 -m16")),
    "get-serial": ("req/s", lambda w: w.get(w.cluster.leader(), "-c1 -m1")),
    "json-put": ("req/s", lambda w: w.put(w.cluster.leader(), "--h1 -c64")),
    "json-get": ("req/s", lambda w: w.get(w.cluster.leader(), "--h1 -c64")),
    "watch": ("MB/s", Load.fan_out),
    "proxy-put": ("req/s", lambda w: w.put(w.cluster.proxies[0], "-c16 -m16")),
    "proxy-get": ("req/s", lambda w: w.get(w.cluster.proxies[0], "-c16 -m16")),
    "proxy-idle": ("MB", lambda w: w.cluster.proxies[0].memory() / 2**20),
    "memory": ("MB", Load.memory),
    "restart": ("s", Load.restart),
}
LOWER_IS_BETTER = {"MB", "s"}


def measure(name: str, program: Program, args: argparse.Namespace) -> float:
    with Cluster(3, start=False, program=program, parent=args.dir) as cluster:
        start_members(cluster)
        if name.startswith("proxy"):
            upstream = [member.address for member in cluster.members]
            cluster.proxy(program=program, upstream=upstream, ready=False)
            time.sleep(1)
        return WORKLOADS[name][1](Load(cluster, args.seconds, b"v" * args.value_bytes))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--server", default="holdfast serve")
    parser.add_argument("--proxy", default="holdfast proxy")
    parser.add_argument("--etcd", default="etcd")
    parser.add_argument("--need", nargs="*", default=[], metavar="WORKLOAD=RATIO",
                        help=", ".join(WORKLOADS))
    parser.add_argument("--seconds", type=int, default=3)
    parser.add_argument("--value-bytes", type=int, default=256)
    parser.add_argument("--dir", help="where the data goes (default: the temporary folder)")
    args = parser.parse_args()
    needs = {name: float(ratio) for name, ratio in (n.split("=") for n in args.need)}
    summary, short = [], False
    for name, need in (needs or dict.fromkeys(WORKLOADS, 0.0)).items():
        unit = WORKLOADS[name][0]
        ours = measure(name, Program.from_commands(args.server, args.proxy), args)
        theirs = measure(name, Program.etcd(*shlex.split(args.etcd)), args)
        if not ours or not theirs:
            sys.exit(f"{name}: no work was done (holdfast {ours}, etcd {theirs})")
        ratio = theirs / ours if unit in LOWER_IS_BETTER else ours / theirs
        print(f"{name:12} holdfast {ours:12,.1f}  etcd {theirs:10,.1f} {unit:6} {ratio:5.1f}x",
              flush=True)
        summary.append(f"{name} {ratio:.1f}x" + (f" (need {need:g})" if ratio < need else ""))
        short |= ratio < need
    print(", ".join(summary))
    return int(short)


if __name__ == "__main__":
    sys.exit(main())
