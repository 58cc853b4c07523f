"""What counting for `holdfast top` adds to a call, as a share of the CPU time of a get and a put.

Two whole runs differ by more than this share, so the counting is timed by itself.
"""

import harness

from ..load import bench, run
from ..tables import Table, figure

METER_COST = harness.PROGRAM.parent / "tests" / "bench" / "meter_cost"
LIMIT = 0.03
CALLS_A_TURN = 32
LOADS = {"one caller, one prefix": (1, 1), "100 callers, 7 prefixes each": (100, 7),
         "1,000 callers, one prefix": (1000, 1), "one caller, 100,000 prefixes": (1, 100_000)}


def measure(suite):
    with suite.cluster(suite.holdfast) as cluster:
        leader = cluster.leader()
        bench(cluster, leader, "load")
        costs = [bench(cluster, leader, workload, duration=suite.duration,
                       concurrency=256)["server_cpu"]["us_per_request"]
                 for workload in ("get", "put")]
    table = Table(["load", "ns a call", "share of a get", "share of a put"])
    for name, counts in LOADS.items():
        nanoseconds = float(run(METER_COST, *counts, CALLS_A_TURN))
        shares = [nanoseconds / 1000 / cost for cost in costs]
        table.add(name, figure(nanoseconds), *(f"{share:.1%}" for share in shares))
        if max(shares) >= LIMIT:
            table.failures.append(f"{name}: counting takes {max(shares):.1%}")
    return table
