"""The processor time that members and a proxy use while nothing happens."""

import time

from .load import generator
from .suite import cpu_seconds, settle, start_proxy
from .tables import Table

SECONDS = 2
HELD = 100_000


def percent_of_core(nodes):
    """Of each node."""
    def used():
        return [cpu_seconds(node) for node in nodes]

    before, start = used(), time.monotonic()
    time.sleep(SECONDS)
    elapsed = time.monotonic() - start
    return [100 * (now - then) / elapsed for now, then in zip(used(), before)]


def costs_on(suite, program):
    count = suite.scaled(HELD)
    with suite.cluster(program) as cluster:
        start_proxy(cluster)
        settle(cluster, limit=3)
        *members, proxy = percent_of_core(cluster.running_nodes())
        costs = {"a member": max(members), "a proxy": proxy}
        for kind in ("watchers", "leases"):
            held = {"watchers": 0, "leases": 0, kind: count}
            with generator(cluster, cluster.leader(), "idle", duration="1h", **held) as holder:
                holder.wait_until_measuring()
                settle(cluster, limit=3)
                costs[f"a member with {count:,} {kind}"] = max(percent_of_core(cluster.members))
    return costs


def measure(suite):
    table = Table(["idle", "Holdfast, % of a core", "etcd"])
    ours, theirs = costs_on(suite, suite.holdfast), costs_on(suite, suite.etcd)
    for name, percent in ours.items():
        table.add(name, f"{percent:.2f}", f"{theirs[name]:.2f}")
    return table
