"""The share of the leader's processor time that --io-threads leaves on the member's own thread.

That thread is what a machine with many cores runs out of.
"""

from pathlib import Path

from .load import Failure, bench
from .suite import thread_seconds
from .tables import Table, figure

FLAGS = ["--io-threads=2"]


def seconds_by_role(node):
    pid, roles = node.process.pid, {"member": 0, "io": 0, "other": 0}
    for thread, seconds in thread_seconds(node).items():
        name = Path(f"/proc/{pid}/task/{thread}/comm").read_text()
        roles["member" if thread == pid else "io" if name.startswith("io-") else "other"] += seconds
    return roles


def measure(suite):
    table = Table(["request", "member's thread µs", "I/O threads µs", "other threads µs",
                   "member's share", "bound, requests/s"])
    for tls in (False, True):
        with suite.cluster(suite.holdfast, tls=tls, flags=FLAGS) as cluster:
            leader = cluster.leader()
            bench(cluster, leader, "load")
            for workload in ("get", "put"):
                before = seconds_by_role(leader)
                report = bench(cluster, leader, workload, duration=suite.duration, concurrency=256)
                each = {role: (seconds - before[role]) * 1e6 / report["requests"]["done"]
                        for role, seconds in seconds_by_role(leader).items()}
                if each["io"] == 0:
                    raise Failure("no thread named io-N did any work")
                table.add(workload + (" over TLS" if tls else ""), *map(figure, each.values()),
                          f"{each['member'] / sum(each.values()):.0%}",
                          figure(1e6 / each["member"]))
    return table
