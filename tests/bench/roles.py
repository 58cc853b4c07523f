"""The processor time that a put costs the leader, beside what it costs a follower."""

from .load import bench
from .suite import cpu_seconds
from .tables import Table, figure, ratio


def measure(suite):
    table = Table(["puts go to", "leader µs", "follower µs", "ratio"])
    with suite.cluster(suite.holdfast) as cluster:
        leader = cluster.leader()
        first, second = cluster.others(leader)
        bench(cluster, leader, "load")
        # The follower that is measured never has clients of its own.
        for place, node in (("the leader", leader), ("the other follower", first)):
            before = [cpu_seconds(each) for each in (leader, second)]
            report = bench(cluster, node, "put", duration=suite.duration, concurrency=256)
            leading, following = ((cpu_seconds(each) - used) * 1e6 / report["requests"]["done"]
                                  for each, used in zip((leader, second), before))
            table.add(place, figure(leading), figure(following), ratio(leading / following))
    return table
