"""What a put, a get and one page of a list cost one member as its keys grow a hundredfold."""

from rig import memory_mb, settle
from tables import Table, figure, verdict

SIZES = (100_000, 1_000_000, 10_000_000)
NEARLY_FLAT = 2  # The most that a cost may grow by, from the first size.
# A page is timed alone, as etcd takes long over each.
WORKLOADS = {"put": 256, "get": 256, "list": 1}


def costs_by_size(rig, program, sizes):
    with rig.cluster(program, size=1) as cluster:
        member = cluster.leader()
        for keys in map(rig.scaled, sizes):
            data_set = {"keys": keys, "value_size": 100}
            cluster.bench(member, "load", **data_set)
            memory, costs = memory_mb(member), []
            for workload, in_flight in WORKLOADS.items():
                settle(cluster)
                report = cluster.bench(member, workload, duration=rig.duration,
                                       concurrency=in_flight, **data_set)
                costs.append(report["server_cpu"]["us_per_request"])
            yield keys, memory, costs


def measure(rig):
    table = Table(["program", "keys", "memory MB", "put µs", "get µs", "page of 500 µs", "verdict"])
    etcd_sizes = SIZES if rig.args.full else SIZES[:2]
    for program, sizes in ((rig.holdfast, SIZES), (rig.etcd, etcd_sizes)):
        first = None
        for keys, memory, costs in costs_by_size(rig, program, sizes):
            judged = ""
            if first and not program.is_etcd:
                judged = verdict(all(now <= NEARLY_FLAT * then for now, then in zip(costs, first)))
            first = first or costs
            table.add(program.name, f"{keys:,}", figure(memory), *map(figure, costs), judged)
    return table
