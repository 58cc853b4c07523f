"""What a job does to a steady load of gets and puts, which is timed for as long as the job runs."""

from dataclasses import dataclass

from .load import generator
from .suite import memory_mb, settle

STEADY = {"dataset": "steady", "keys": 1000, "read_percent": 50, "duration": "1h",
          "concurrency": 10_000}


@dataclass
class Effect:
    seconds: float
    p99_ms: float
    max_ms: float
    errors: int
    elections: int
    memory_mb: float  # The most that a member or the proxy grew by.


def term(cluster):
    return max(int(member.status()["raftTerm"]) for member in cluster.members)


def effect_of(job, cluster, node, rate):
    """The steady load goes to `node`, at `rate` requests a second."""
    settle(cluster)
    term_before = term(cluster)
    with generator(cluster, node, "mixed", rate=rate, **STEADY) as steady:
        steady.wait_until_measuring()
        memory = {each: memory_mb(each) for each in cluster.running_nodes()}
        for each in memory:
            each.proc("clear_refs").write_text("5")  # Resets the peak.
        job()
        report = steady.stop()
    times = report["requests"]
    growth = max(memory_mb(each, "VmHWM") - before for each, before in memory.items())
    return Effect(report["seconds"], times["p99_ms"], times["max_ms"], times["failed"],
                  term(cluster) - term_before, max(0, growth))
