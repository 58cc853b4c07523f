#!/usr/bin/env python3
"""Measure Holdfast beside etcd in one run, with a load generator that neither wrote (h2load).

Each side gets three members and one proxy on loopback, with fsync on. The ratio is above 1 where
Holdfast is ahead. `--need put=10` makes the run fail below that ratio.
"""
from __future__ import annotations

import argparse
import base64
import json
import re
import shlex
import struct
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

KEY = b"/bench/key"
GRPC = ["-H", "content-type: application/grpc", "-H", "te: trailers"]
HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def b64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def field(number: int, data: bytes) -> bytes:
    size, out = len(data), bytes([number << 3 | 2])
    while size > 127:
        out += bytes([size & 127 | 128])
        size >>= 7
    return out + bytes([size]) + data


def post(address: str, path: str, body: object, timeout: float = 10) -> Any:
    with HTTP.open(f"http://{address}{path}", json.dumps(body).encode(), timeout=timeout) as reply:
        return json.load(reply)


class Cluster:
    """Three members and a proxy, started with etcd's flags."""

    def __init__(self, server: str, proxy: str, folder: Path, port: int) -> None:
        self.folder = folder
        self.clients = [f"127.0.0.1:{port + 2 * i}" for i in range(3)]
        self.proxy = f"127.0.0.1:{port + 6}"
        peers = [f"http://127.0.0.1:{port + 2 * i + 1}" for i in range(3)]
        initial = ",".join(f"m{i}={url}" for i, url in enumerate(peers))
        self.member_commands = [
            [*shlex.split(server), f"--name=m{i}", f"--data-dir=m{i}",
             f"--initial-cluster={initial}",
             f"--listen-client-urls=http://{client}", f"--advertise-client-urls=http://{client}",
             f"--listen-peer-urls={peer}", f"--initial-advertise-peer-urls={peer}"]
            for i, (client, peer) in enumerate(zip(self.clients, peers))]
        self.proxy_command = [*shlex.split(proxy), f"--endpoints={','.join(self.clients)}",
                              f"--listen-addr={self.proxy}"]
        self.processes: list[subprocess.Popen[bytes]] = []

    def spawn(self, command: list[str]) -> None:
        with open(self.folder / "log", "ab") as log:
            process = subprocess.Popen(command, cwd=self.folder, stdout=log, stderr=log)
        self.processes.append(process)

    def start_members(self) -> None:
        for command in self.member_commands:
            self.spawn(command)
        deadline = time.monotonic() + 30
        for client in self.clients:
            while True:
                try:
                    post(client, "/v3/kv/range", {"key": b64(KEY)}, timeout=0.2)
                    break
                except OSError:
                    exited = any(p.poll() is not None for p in self.processes)
                    if exited or time.monotonic() > deadline:
                        sys.exit(f"{self.member_commands[0][0]} did not come up")
                    time.sleep(0.01)

    def kill(self) -> None:
        for process in self.processes:
            process.kill()
            process.wait()
        self.processes.clear()

    def leader(self) -> str:
        for client in self.clients:
            status = post(client, "/v3/maintenance/status", {})
            if status.get("leader") == status["header"]["member_id"]:
                return client
        sys.exit("no leader")

    def revision(self) -> int:
        return int(post(self.clients[0], "/v3/kv/range", {"key": b64(KEY)})["header"]["revision"])

    def rss_mb(self, index: int) -> float:
        status = Path(f"/proc/{self.processes[index].pid}/status").read_text()
        return int(status.split("VmRSS:")[1].split()[0]) / 1024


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

    def put(self, address: str, shape: str) -> float:
        if "--h1" in shape:
            path = "/v3/kv/put"
            body = json.dumps({"key": b64(KEY), "value": b64(self.value)}).encode()
        else:
            path, body = "/etcdserverpb.KV/Put", field(1, KEY) + field(2, self.value)
        before = self.cluster.revision()
        answered, _ = self.finish(self.h2load(f"http://{address}{path}", body, shape, self.seconds))
        return min(answered, self.cluster.revision() - before) / self.seconds

    def get(self, address: str, shape: str) -> float:
        post(self.cluster.clients[0], "/v3/kv/put", {"key": b64(KEY), "value": b64(self.value)})
        if "--h1" in shape:
            path, body = "/v3/kv/range", json.dumps({"key": b64(KEY)}).encode()
        else:
            path, body = "/etcdserverpb.KV/Range", field(1, KEY)
        load = self.h2load(f"http://{address}{path}", body, shape, self.seconds)
        answered, received = self.finish(load)
        return min(answered, received // len(self.value)) / self.seconds

    def fan_out(self) -> float:
        """MB/s that 1,000 watch streams of one key receive while 16 writers change it."""
        leader = self.cluster.leader()
        url = f"http://{leader}/etcdserverpb.Watch/Watch"
        watchers = self.h2load(url, field(1, field(1, KEY)), "-c100 -m10", self.seconds + 1)
        time.sleep(1)
        self.put(leader, "-c1 -m16")
        return self.finish(watchers)[1] / self.seconds / 1e6

    def fill(self, keys: int = 200_000) -> None:
        leader, value = self.cluster.leader(), b64(self.value)
        for start in range(0, keys, 100):
            names = (b"/fill/%08x" % (n * 2654435761 % 2**32) for n in range(start, start + 100))
            puts = [{"request_put": {"key": b64(name), "value": value}} for name in names]
            post(leader, "/v3/kv/txn", {"success": puts})

    def memory(self) -> float:
        self.fill()
        return max(self.cluster.rss_mb(i) for i in range(3))

    def restart(self) -> float:
        self.fill()
        self.cluster.kill()
        start = time.monotonic()
        self.cluster.start_members()
        elapsed = time.monotonic() - start
        everything = {"key": b64(b"/fill/"), "range_end": b64(b"/fill0"), "count_only": True}
        if post(self.cluster.clients[0], "/v3/kv/range", everything).get("count") != "200000":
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
    "proxy-put": ("req/s", lambda w: w.put(w.cluster.proxy, "-c16 -m16")),
    "proxy-get": ("req/s", lambda w: w.get(w.cluster.proxy, "-c16 -m16")),
    "proxy-idle": ("MB", lambda w: w.cluster.rss_mb(3)),
    "memory": ("MB", Load.memory),
    "restart": ("s", Load.restart),
}
LOWER_IS_BETTER = {"MB", "s"}


def measure(name: str, server: str, proxy: str, args: argparse.Namespace) -> float:
    with tempfile.TemporaryDirectory(dir=args.dir) as folder:
        cluster = Cluster(server, proxy, Path(folder), args.port_base)
        try:
            cluster.start_members()
            if name.startswith("proxy"):
                cluster.spawn(cluster.proxy_command)
                time.sleep(1)
            return WORKLOADS[name][1](Load(cluster, args.seconds, b"v" * args.value_bytes))
        finally:
            cluster.kill()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--server", default="holdfast serve")
    parser.add_argument("--proxy", default="holdfast proxy")
    parser.add_argument("--etcd", default="etcd")
    parser.add_argument("--need", nargs="*", default=[], metavar="WORKLOAD=RATIO",
                        help=", ".join(WORKLOADS))
    parser.add_argument("--seconds", type=int, default=3)
    parser.add_argument("--value-bytes", type=int, default=256)
    parser.add_argument("--port-base", type=int, default=24000)
    parser.add_argument("--dir", help="where the data goes (default: the temporary folder)")
    args = parser.parse_args()
    needs = {name: float(ratio) for name, ratio in (n.split("=") for n in args.need)}
    summary, short = [], False
    for name, need in (needs or dict.fromkeys(WORKLOADS, 0.0)).items():
        unit = WORKLOADS[name][0]
        ours = measure(name, args.server, args.proxy, args)
        theirs = measure(name, args.etcd, f"{args.etcd} grpc-proxy start", args)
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
