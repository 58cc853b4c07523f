#!/usr/bin/env python3
"""Measures what a fleet of proxies costs three members, and what many watchers cost one proxy.

    ninja -C build holdfast crowd && tests/bench/fleet.py

Everything runs on loopback, so the proxies compete with the members for the processor. It fails if
a write takes a second to reach everybody, or a feed takes 100 KB.
"""

import argparse
import os
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
import harness  # noqa: E402

CROWD = harness.PROGRAM.parent / "tests" / "bench" / "crowd"
WRITES = 10


def memory_kb(nodes):
    return sum(node.memory() for node in nodes) / 1024


def cpu_seconds(nodes):
    stats = (node.proc("stat").read_text().rpartition(")")[2].split() for node in nodes)
    return sum(int(stat[11]) + int(stat[12]) for stat in stats) / os.sysconf("SC_CLK_TCK")


def measure(kind, count, servers, writer, idle_seconds):
    """Prints the costs to `servers` of `count` clients. Returns whether they meet the aims."""
    def line():
        text = crowd.stdout.readline().strip()
        if not text or text.startswith("error"):
            sys.exit(f"the {kind} failed: {text}")
        return text

    memory_before = memory_kb(servers)
    began = time.monotonic()
    command = [CROWD, kind, str(count), *(server.url for server in servers)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as crowd:
        try:
            line()
            print(f"{count:,} {kind}, all watching after {time.monotonic() - began:.1f} s")
            cpu = cpu_seconds(servers)
            time.sleep(idle_seconds)
            idle = (cpu_seconds(servers) - cpu) / idle_seconds

            cpu, began, delays = cpu_seconds(servers), time.monotonic(), []
            for _ in range(WRITES):
                sent = time.monotonic()
                writer.put("config", "v" * 256)
                delays.append(int(line()) / 1e6 - sent)
            busy = cpu_seconds(servers) - cpu - idle * (time.monotonic() - began)
            each_kb = (memory_kb(servers) - memory_before) / count
        finally:
            crowd.kill()
    print(f"  a write reaches all in {statistics.median(delays) * 1e3:.0f} ms "
          f"(median of {WRITES}; slowest {max(delays) * 1e3:.0f} ms)")
    print(f"  each costs {each_kb:.1f} KB, {idle / count * 1e6:.0f} us of CPU a second when idle, "
          f"and {busy / WRITES / count * 1e6:.1f} us for each event", flush=True)
    return max(delays) < 1 and each_kb < 100


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--feeds", type=int, default=7500)
    parser.add_argument("--watchers", type=int, default=10000)
    parser.add_argument("--idle-seconds", type=int, default=10)
    args = parser.parse_args()
    files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if files < 2 * args.feeds:
        sys.exit(f"{args.feeds} feeds need a limit of {2 * args.feeds} open files, not {files}")
    resource.setrlimit(resource.RLIMIT_NOFILE, (files, files))

    with harness.Cluster(3) as cluster:
        met = measure("watchers", args.watchers, [cluster.proxy()], cluster.leader(),
                      args.idle_seconds)
        met &= measure("proxies", args.feeds, cluster.members, cluster.leader(), args.idle_seconds)
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
