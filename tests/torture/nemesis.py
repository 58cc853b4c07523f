"""Injects faults in rounds, and requires the cluster to recover by itself after each."""

import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass

from faults.run import RunError
from harness.waiting import holds_within

from .deployment import TIMEOUT
from .faults import ALONE, DESTRUCTIVE, TRANSIENT
from .workload import txn

FAULTS = TRANSIENT | DESTRUCTIVE | ALONE
EXTRA_ROUNDS = 20  # Past the time, for the kinds of fault that have had no effect yet.


def shuffled_forever(items, random):
    """Every item once in a random order, again and again."""
    while True:
        yield from random.sample(items, len(items))


@dataclass
class FaultContext:
    """What one fault is given: the Nemesis, and a way to say what it did."""

    nemesis: "Nemesis"
    name: str

    def __getattr__(self, attribute):
        return getattr(self.nemesis, attribute)

    def happened(self, really, victims=()):
        self.nemesis.effects[self.name] += bool(really)
        names = " ".join(sorted(victim.name for victim in victims))
        self.nemesis.note(f"{self.name} {names}{'' if really else ' had no effect'}")

    def after_recovery(self, test, victims):
        self.nemesis.unconfirmed.append(lambda: self.happened(test(), victims))


class Nemesis:
    def __init__(self, cluster, client, checker, random, note):
        self.cluster, self.client, self.checker = cluster, client, checker
        self.random, self.note = random, note
        self.effects = Counter(dict.fromkeys(FAULTS, 0))
        self.unconfirmed = []
        self.rounds = 0
        self.longest_recovery = 0.0
        self.ids = {}
        # A process that is always young hides its leaks, so in time two are no longer ended.
        self.spared = []
        self._leader = None
        self._transient = shuffled_forever(
            [*TRANSIENT, "partition", "partition", "kill", "pause"], random)
        self._destructive = shuffled_forever([*DESTRUCTIVE, *ALONE, None, None], random)

    def write(self):
        """Whether some node acknowledges a write."""
        value = str(self.client.history.new_id())
        return self.client.call(txn(["put", "progress", value, 0])) is not None

    def killable(self, nodes):
        return [node for node in nodes if node not in self.spared]

    def victim(self, kills=False, among=None):
        """Half of the time it is the member that led when the round began, if that may be."""
        nodes = among or self.cluster.members
        nodes = self.killable(nodes) if kills else nodes
        other, leader = self.random.choice(nodes), self.random.random() < 0.5
        return self._leader if leader and self._leader in nodes else other

    def missing(self):
        return [name for name, count in self.effects.items() if count == 0]

    def run(self, seconds):
        began = time.monotonic()
        self._recover()
        while (elapsed := time.monotonic() - began) < seconds:
            if not self.spared and elapsed > seconds / 6 and not self.missing():
                self.spared = [self.cluster.members[0], self.cluster.proxies[0]]
                self.note("from now on m0 and p0 are never ended")
            destructive = next(self._destructive)
            count = 0 if destructive in ALONE else self.random.randint(1, 4)
            self._round(destructive, [next(self._transient) for _ in range(count)])
        for _ in range(EXTRA_ROUNDS):
            if not (missing := self.missing()):
                break
            destructive = next((name for name in missing if name not in TRANSIENT), None)
            transient = [name for name in missing if name in TRANSIENT and destructive not in ALONE]
            self._round(destructive, self.random.sample(transient, min(3, len(transient))))

    def _round(self, destructive, transient):
        self.rounds += 1
        names = list(dict.fromkeys(transient))
        if destructive:
            names.insert(self.random.randint(0, len(names)), destructive)
        self.note(f"round {self.rounds}: {', '.join(names)}")
        with ExitStack() as ends_last, ExitStack() as ends_first:
            for name in names:
                stack = ends_first if name in TRANSIENT else ends_last
                stack.enter_context(FAULTS[name](FaultContext(self, name)))
                stack.callback(time.sleep, self.random.uniform(0, 0.5))
                time.sleep(self.random.uniform(0, 0.7))
            time.sleep(self.random.choice((0.5, 1, 2, 3, 6)))
        self._recover()

    def _recover(self):
        began = time.monotonic()
        if problem := self.cluster.recover():
            self.checker.report("no recovery", problem)
            for node in self.cluster.nodes:
                node.kill()
            if problem := self.cluster.recover():
                raise RunError(f"not even a restart repairs the cluster: {problem}")
        if not holds_within(lambda: self.write() and self._learn_ids(), TIMEOUT):
            self.checker.report("no progress", "the cluster is whole, and takes no write")
        self.longest_recovery = max(self.longest_recovery, time.monotonic() - began)
        for node in self.cluster.nodes:
            node.start()
            node.expected_exits.clear()
        while self.unconfirmed:
            self.unconfirmed.pop()()
        self._leader = self.cluster.leader()

    def _learn_ids(self):
        statuses = {member.name: member.gateway.status(2) for member in self.cluster.members}
        self.ids |= {name: status.member_id for name, status in statuses.items() if status}
        return all(statuses.values())
