"""What a put, a get and one page of a list cost one member as its keys grow a hundredfold."""

from .load import bench
from .suite import memory_mb, settle
from .tables import Table, figure

SIZES = (100_000, 1_000_000, 10_000_000)
# A page is timed alone, as etcd takes long over each.
WORKLOADS = {"put": 256, "get": 256, "list": 1}


def costs_by_size(suite, program, sizes):
    with suite.cluster(program, size=1) as cluster:
        member = cluster.leader()
        for keys in map(suite.scaled, sizes):
            data_set = {"keys": keys, "value_size": 100}
            bench(cluster, member, "load", **data_set)
            memory, costs = memory_mb(member), []
            for workload, in_flight in WORKLOADS.items():
                settle(cluster)
                report = bench(cluster, member, workload, duration=suite.duration,
                               concurrency=in_flight, **data_set)
                costs.append(report["server_cpu"]["us_per_request"])
            yield keys, memory, costs


def measure(suite):
    table = Table(["program", "keys", "memory MB", "put µs", "get µs", "page of 500 µs"])
    for program in suite.programs_for_long_parts():
        sizes = SIZES[:2] if program.is_etcd and not suite.args.full else SIZES
        for keys, memory, costs in costs_by_size(suite, program, sizes):
            table.add(program.name, f"{keys:,}", figure(memory), *map(figure, costs))
    return table
