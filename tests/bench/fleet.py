"""What a fleet of proxies costs three members, and what many watchers cost one proxy.

Everything runs on loopback, so the proxies compete with the members for the processor.
"""

import contextlib
import resource
import statistics
import subprocess
import time

import harness

from .load import Failure
from .suite import cpu_seconds, memory_mb, start_proxy
from .tables import Table, figure

CROWD = harness.PROGRAM.parent / "tests" / "bench" / "crowd"
FEEDS, WATCHERS, WRITES, IDLE_SECONDS = 7500, 10_000, 10, 2
MAX_DELAY_MS, MAX_KB_EACH = 1000, 100


@contextlib.contextmanager
def crowd(kind, count, servers):
    """Yields a function that writes at a node, and returns the seconds until all have the write."""
    def line():
        text = process.stdout.readline().strip()
        if not text or text.startswith("error"):
            raise Failure(f"the {kind} failed: {text}")
        return text

    def write(node):
        sent = time.monotonic()
        node.put("config", "v" * 256)
        return int(line()) / 1e6 - sent

    files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    if kind != "watchers" and files < 2 * count:
        raise Failure(f"{count} feeds need a limit of {2 * count} open files, not {files}")
    command = [CROWD, kind, str(count), *(server.url for server in servers)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            line()
            yield write
        finally:
            process.kill()


def add_row(table, name, kind, count, servers, writer):
    memory_before = sum(map(memory_mb, servers))
    with crowd(kind, count, servers) as write:
        cpu = cpu_seconds(*servers)
        time.sleep(IDLE_SECONDS)
        idle = (cpu_seconds(*servers) - cpu) / IDLE_SECONDS

        cpu, began = cpu_seconds(*servers), time.monotonic()
        delays = [write(writer) * 1e3 for _ in range(WRITES)]
        busy = cpu_seconds(*servers) - cpu - idle * (time.monotonic() - began)
        each_kb = (sum(map(memory_mb, servers)) - memory_before) * 1024 / count
    name = name.format(count)
    table.add(name, figure(statistics.median(delays)), figure(max(delays)), figure(each_kb),
              figure(idle / count * 1e6), figure(busy / WRITES / count * 1e6))
    if max(delays) >= MAX_DELAY_MS:
        table.failures.append(f"{name}: a write took {max(delays):,.0f} ms to reach all")
    if each_kb >= MAX_KB_EACH:
        table.failures.append(f"{name}: each takes {each_kb:,.0f} KB")


def measure(suite):
    table = Table(["clients", "a write reaches all, ms", "slowest ms", "KB each",
                   "idle µs/s each", "µs an event"])
    with suite.cluster(suite.holdfast) as cluster:
        add_row(table, "{:,} watchers on one proxy", "watchers", suite.scaled(WATCHERS),
                [start_proxy(cluster)], cluster.leader())
        add_row(table, "{:,} proxies on three members", "proxies", suite.scaled(FEEDS),
                cluster.members, cluster.leader())
    return table
