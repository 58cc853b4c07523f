"""What long jobs do to the other requests of the leader, which holds a gigabyte.

A steady load of gets and puts is timed for exactly as long as each job runs.
"""

import os
import shutil
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from rig import Failure, harness, memory_mb, metric, run, settle
from scenarios import million_set
from tables import Table, figure, ratio, verdict

KEYS = 1_350_000  # Of the million set's sizes, which makes an answer of 1 GB.
STEADY = {"dataset": "steady", "keys": 1000, "rate": 2000, "read_percent": 50, "duration": "1h",
          "concurrency": 10_000}
CALM_SECONDS, CALM_RUNS = 3, 5
TARGET = 3  # Times the calm p99.
YIELDING = ("nice", "-n19")  # For what would run on another machine.


@dataclass
class Effect:
    seconds: float
    p99_ms: float
    max_ms: float
    errors: int
    elections: int
    memory_mb: float  # The most that a member or the proxy grew by.


class Jobs:
    def __init__(self, rig, cluster):
        self.cluster, self.data_set = cluster, million_set(rig, KEYS)
        self.leader = cluster.leader()
        self.is_etcd = cluster.program.is_etcd
        self.newcomer = self.newcomer_id = None

    def etcdctl(self, *arguments):
        try:
            self.cluster.etcdctl(self.leader, *arguments)
        except Failure as failure:
            if not self.is_etcd or "request timed out" not in str(failure):
                raise
            # etcd gives up on its client after 7 s, and goes on. A write queues behind that.
            harness.wait_for(lambda: self.leader.put("after", "the job"), "etcd", seconds=600)

    def term(self):
        return max(int(self.cluster.status(member)["raftTerm"]) for member in self.cluster.members)

    def effect_of(self, job):
        self.leader = self.cluster.leader()
        settle(self.cluster)
        term = self.term()
        with self.cluster.generator(self.leader, "mixed", **STEADY) as steady:
            steady.wait_until_measuring()
            memory = {node: memory_mb(node) for node in self.cluster.nodes()}
            for node in memory:
                Path(f"/proc/{node.process.pid}/clear_refs").write_text("5")  # Resets the peak.
            job()
            report = steady.stop()
        times = report["requests"]
        growth = max(memory_mb(node, "VmHWM") - before for node, before in memory.items())
        return Effect(report["seconds"], times["p99_ms"], times["max_ms"], times["failed"],
                      self.term() - term, max(0, growth))

    def calm(self):
        time.sleep(CALM_SECONDS)

    def calmest(self):
        """The best of several runs, since one stall in the calm would let every job pass."""
        os.sync()
        runs = [self.effect_of(self.calm) for _ in range(CALM_RUNS)]
        return min(runs, key=lambda effect: effect.p99_ms)

    def read_all(self, node=None, **flags):
        self.cluster.bench(node or self.leader, "list", launcher=YIELDING, page=0, requests=1,
                           **self.data_set, **flags)

    def back_up(self):
        # Into memory, as the client's disk would not be the members'.
        with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
            self.etcdctl("snapshot", "save", f"{folder}/backup")

    def scrub(self):
        if self.is_etcd:
            self.etcdctl("endpoint", "hashkv", "--cluster")
        else:
            run(harness.PROGRAM, "verify", f"--endpoints={self.leader.url}", "--timeout=10m")

    def catch_up(self):
        cluster = self.cluster
        peers = {**cluster.peers, "new": cluster.new_url()}
        node = self.newcomer = cluster.member("new", peers, "--initial-cluster-state=existing")
        node.command = [*YIELDING, *node.command]
        added = self.leader.v3("cluster/member/add",
                               {"peerURLs": [peers["new"]], "isLearner": True})
        self.newcomer_id = added["member"]["ID"]
        wanted = int(cluster.status(self.leader)["header"]["revision"])
        cluster.wait_for(node.start(),
                         lambda: int(cluster.status(node)["header"].get("revision", 0)) >= wanted)

    def dismiss_newcomer(self):
        self.newcomer.kill()
        self.leader.v3("cluster/member/remove", {"ID": self.newcomer_id})
        shutil.rmtree(self.cluster.folder / "new")

    def lead_with_snapshots(self):
        """Restarts a member to save one snapshot after another, and makes it the leader."""
        member = next(each for each in self.cluster.members if each is not self.leader)
        member.kill()
        member.command.append("--snapshot-count=1000")
        self.cluster.start()
        member.command.pop()
        member_id = int(self.cluster.status(member)["header"]["member_id"])
        self.cluster.etcdctl(self.cluster.leader(), "move-leader", f"{member_id:x}")

    def save_snapshot(self):
        def saved():
            return metric(self.leader, "holdfast_snapshots_saved_total")

        before = saved()
        self.calm()
        while saved() == before:
            time.sleep(0.25)

    def delete_some(self):
        root = f"holdfast-bench/{self.data_set['dataset']}/k/"
        self.etcdctl("del", root, root + "4")  # A quarter of them, as they go on in hexadecimal.

    def compact(self):
        revision = self.cluster.status(self.leader)["header"]["revision"]
        self.etcdctl("compact", "--physical", revision)

    def restart_leader(self):
        self.leader.kill()
        self.cluster.start()


CALM, DELETE = "calm", "one delete of a quarter of the keys"


def effects_on(rig, program):
    with rig.stocked(program, **million_set(rig, KEYS)) as cluster:
        jobs = Jobs(rig, cluster)
        try:
            effects = {CALM: jobs.calmest(), "a range of 1 GB": jobs.effect_of(jobs.read_all)}
            if not program.is_etcd:  # etcd 3.5 has no RangeStream.
                effects["the same as a stream"] = jobs.effect_of(lambda: jobs.read_all(stream=True))
                proxy = cluster.start_proxy(launcher=YIELDING)
                effects["the range through a proxy"] = jobs.effect_of(lambda: jobs.read_all(proxy))
                proxy.kill()
            effects["a backup"] = jobs.effect_of(jobs.back_up)
            effects["a scrub of all members"] = jobs.effect_of(jobs.scrub)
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
    rig.discard_stock(program)
    return effects


def measure(rig):
    table = Table(["job", "program", "took s", "p99 ms", "times calm", "longest ms", "errors",
                   "elections", "memory +MB", "verdict"])
    results = {program: effects_on(rig, program) for program in (rig.holdfast, rig.etcd)}
    for name in results[rig.holdfast]:
        for program, effects in results.items():
            if effect := effects.get(name):
                worse = effect.p99_ms / effects[CALM].p99_ms
                met = worse <= TARGET and effect.errors == effect.elections == 0
                # A delete is atomic, so nothing can be answered in the middle of it.
                judged = not program.is_etcd and name not in (CALM, DELETE)
                table.add(name, program.name, figure(effect.seconds), figure(effect.p99_ms),
                          ratio(worse), figure(effect.max_ms), str(effect.errors),
                          str(effect.elections), f"{effect.memory_mb:,.0f}",
                          verdict(met) if judged else "")
    return table
