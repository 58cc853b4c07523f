"""The processor time that members and a proxy use while nothing happens."""

import time

from rig import settle, thread_seconds
from tables import Table, verdict

SECONDS = 4
TARGET_PERCENT = 1
CROWD = 100_000


def percent_of_core(nodes):
    """Of each node."""
    def used():
        return [sum(thread_seconds(node).values()) for node in nodes]

    before, start = used(), time.monotonic()
    time.sleep(SECONDS)
    elapsed = time.monotonic() - start
    return [100 * (now - then) / elapsed for now, then in zip(used(), before)]


def costs_on(rig, program):
    crowd = rig.scaled(CROWD)
    with rig.cluster(program) as cluster:
        cluster.start_proxy()
        settle(cluster, limit=3)
        *members, proxy = percent_of_core(cluster.nodes())
        costs = {"a member": max(members), "a proxy": proxy}
        for kind in ("watchers", "leases"):
            held = {"watchers": 0, "leases": 0, kind: crowd}
            with cluster.generator(cluster.leader(), "idle", duration="1h", **held) as holder:
                holder.wait_until_measuring()
                settle(cluster, limit=3)
                costs[f"a member with {crowd:,} {kind}"] = max(percent_of_core(cluster.members))
    return costs


def measure(rig):
    table = Table(["idle", "Holdfast, % of a core", "etcd", "verdict"])
    ours, theirs = costs_on(rig, rig.holdfast), costs_on(rig, rig.etcd)
    for name, percent in ours.items():
        table.add(name, f"{percent:.2f}", f"{theirs[name]:.2f}", verdict(percent < TARGET_PERCENT))
    return table
