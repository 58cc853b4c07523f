"""What long jobs do to the other requests of the leader, which holds a gigabyte.

A steady load of gets and puts is timed for exactly as long as each job runs.
"""

import os
import tempfile
import time

import harness

from .effect import effect_of
from .load import TIMEOUT, Failure, bench, etcdctl, run
from .scenarios import million_set
from .suite import QUOTA, start_proxy
from .tables import Table, figure, ratio

KEYS = 1_350_000  # Of the million set's sizes, which makes an answer of 1 GB.
RATE = 2000
CALM_SECONDS, CALM_RUNS = 2, 3
YIELDING = ("nice", "-n19")  # For what would run on another machine.


class Jobs:
    def __init__(self, suite, cluster):
        self.cluster, self.data_set = cluster, million_set(suite, KEYS)
        self.leader = cluster.leader()
        self.is_etcd = cluster.program.is_etcd
        self.newcomer = self.newcomer_id = None

    def run_etcdctl(self, *arguments):
        try:
            etcdctl(self.leader, *arguments)
        except Failure as failure:
            if not self.is_etcd or "request timed out" not in str(failure):
                raise
            # etcd gives up on its client after 7 s, and goes on. A write queues behind that.
            harness.wait_for(lambda: self.leader.put("after", "the job"), "etcd", seconds=600)

    def effect_of(self, job):
        self.leader = self.cluster.leader()
        return effect_of(job, self.cluster, self.leader, RATE)

    def calm(self):
        time.sleep(CALM_SECONDS)

    def calmest(self):
        """The best of several runs, since one stall in the calm would let every job pass."""
        os.sync()
        runs = [self.effect_of(self.calm) for _ in range(CALM_RUNS)]
        return min(runs, key=lambda effect: effect.p99_ms)

    def read_all(self, node=None, **flags):
        bench(self.cluster, node or self.leader, "list", launcher=YIELDING, page=0, requests=1,
              **self.data_set, **flags)

    def back_up(self):
        # Into memory, as the client's disk would not be the members'.
        with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
            self.run_etcdctl("snapshot", "save", f"{folder}/backup")

    def scrub(self):
        if self.is_etcd:
            self.run_etcdctl("endpoint", "hashkv", "--cluster")
        else:
            run(harness.PROGRAM, "verify", f"--endpoints={self.leader.url}", "--timeout=10m")

    def catch_up(self):
        cluster = self.cluster
        node = self.newcomer = cluster.add(f"--quota-backend-bytes={QUOTA}", launcher=YIELDING)
        joining = [cluster.initial_cluster(), "--initial-cluster-state=existing"]
        cluster.members.remove(node)  # Its cost is not counted among the members'.
        added = self.leader.v3("cluster/member/add",
                               {"peerURLs": [node.peer_url], "isLearner": True})
        self.newcomer_id = added["member"]["ID"]
        wanted = int(self.leader.status()["header"]["revision"])
        node.start(*joining).wait_for(
            lambda: int(node.status()["header"].get("revision", 0)) >= wanted,
            "the new member to catch up", TIMEOUT)

    def dismiss_newcomer(self):
        self.newcomer.wipe()
        self.leader.v3("cluster/member/remove", {"ID": self.newcomer_id})

    def lead_with_snapshots(self):
        """Restarts a member to save one snapshot after another, and makes it the leader."""
        member = next(each for each in self.cluster.members if each is not self.leader)
        member.restart("--snapshot-count=1000").wait_ready(TIMEOUT)
        member_id = int(member.status()["header"]["member_id"])
        etcdctl(self.cluster.leader(), "move-leader", f"{member_id:x}")

    def save_snapshot(self):
        def saved():
            return int(self.leader.metric("holdfast_snapshots_saved_total"))

        before = saved()
        self.calm()
        while saved() == before:
            time.sleep(0.25)

    def delete_some(self):
        root = f"holdfast-bench/{self.data_set['dataset']}/k/"
        self.run_etcdctl("del", root, root + "4")  # A quarter, as the keys go on in hexadecimal.

    def compact(self):
        revision = self.leader.status()["header"]["revision"]
        self.run_etcdctl("compact", "--physical", revision)

    def restart_leader(self):
        self.leader.kill()
        self.cluster.start(TIMEOUT)


CALM, DELETE = "calm", "one delete of a quarter of the keys"


def effects_on(suite, program):
    with suite.loaded(program, **million_set(suite, KEYS)) as cluster:
        jobs = Jobs(suite, cluster)
        try:
            effects = {CALM: jobs.calmest(), "a range of 1 GB": jobs.effect_of(jobs.read_all)}
            if not program.is_etcd:  # etcd 3.5 has no RangeStream.
                effects["the same as a stream"] = jobs.effect_of(lambda: jobs.read_all(stream=True))
                proxy = start_proxy(cluster, launcher=YIELDING)
                effects["the range through a proxy"] = jobs.effect_of(lambda: jobs.read_all(proxy))
                proxy.kill()
            effects["a backup"] = jobs.effect_of(jobs.back_up)
            effects["a scrub of all members"] = jobs.effect_of(jobs.scrub)
            # The disk may still have been busy with the load at first.
            effects[CALM] = min(effects[CALM], jobs.calmest(), key=lambda effect: effect.p99_ms)
            effects["a new member catching up"] = jobs.effect_of(jobs.catch_up)
            jobs.dismiss_newcomer()
            if not program.is_etcd:  # etcd's state is on its disk already.
                jobs.lead_with_snapshots()
                effects["a snapshot to disk"] = jobs.effect_of(jobs.save_snapshot)
                jobs.restart_leader()
            effects[DELETE] = jobs.effect_of(jobs.delete_some)
            effects["compacting those"] = jobs.effect_of(jobs.compact)
        finally:
            if jobs.newcomer:
                jobs.newcomer.kill()
    suite.discard_loaded(program)
    return effects


def measure(suite):
    table = Table(["job", "program", "took s", "p99 ms", "times calm", "longest ms", "errors",
                   "elections", "memory +MB"])
    results = {program: effects_on(suite, program) for program in suite.programs_for_long_parts()}
    for name in results[suite.holdfast]:
        for program, effects in results.items():
            if effect := effects.get(name):
                worse = effect.p99_ms / effects[CALM].p99_ms
                table.add(name, program.name, figure(effect.seconds), figure(effect.p99_ms),
                          ratio(worse), figure(effect.max_ms), str(effect.errors),
                          str(effect.elections), f"{effect.memory_mb:,.0f}")
    return table
