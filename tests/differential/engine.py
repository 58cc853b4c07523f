"""Plays a sequence on both servers, and shrinks one whose answers differ.

An API is a module with `sequence(random, length)`, which makes a list of steps, `FLAGS` for both
servers, and a class `Player`. A step is JSON, and stands alone: it names revisions and indexes by
how far back they are, so that any part of a sequence is a sequence too.
"""

import contextlib
import difflib
import http.client
import json
import random
import time
from dataclasses import dataclass

from harness import Cluster
from harness.etcd import QUICK, start_etcd

# Every sequence ends with it, so that a player can collect what its watches have seen.
END = {"do": "end"}


@dataclass
class Difference:
    steps: list  # Up to the one that was answered differently.
    ours: object
    theirs: object

    def __str__(self):
        ours, theirs = (json.dumps(answer, indent=1, sort_keys=True).splitlines()
                        for answer in (self.ours, self.theirs))
        diff = difflib.unified_diff(theirs, ours, "etcd", "Holdfast", lineterm="", n=12)
        return "\n".join([*map(json.dumps, self.steps), "The last answer differs:", *diff])


@contextlib.contextmanager
def fresh_servers(proxied, flags, holdfast_flags):
    """Yields Holdfast, or a proxy in front of it, and etcd."""
    with Cluster(1, [*flags, *holdfast_flags], start=False) as cluster:
        etcd = start_etcd(cluster, *QUICK, *flags)
        cluster.start()
        yield cluster.proxy("--enable-v2") if proxied else cluster.members[0], etcd.wait_ready()


def answer(node, player, step):
    try:
        return player.play(step)
    except (OSError, http.client.HTTPException, ValueError, LookupError, StopIteration) as error:
        # With its name, two servers that both fail still differ.
        return f"{node.name} gave no usable answer: {error!r}"


@dataclass
class Trial:
    api: object
    proxied: bool = False
    holdfast_flags: tuple = ()

    def play(self, steps):
        """Returns the first Difference, or None."""
        steps = [step for step in steps if step != END] + [END]
        with contextlib.ExitStack() as stack:
            nodes = stack.enter_context(
                fresh_servers(self.proxied, self.api.FLAGS, self.holdfast_flags))
            players = [stack.enter_context(contextlib.closing(self.api.Player(node)))
                       for node in nodes]
            for count, step in enumerate(steps, 1):
                ours, theirs = map(answer, nodes, players, (step, step))
                if ours != theirs:
                    return Difference(steps[:count], ours, theirs)
        return None

    def shrink(self, difference, seconds):
        """Drops ever smaller runs of steps while a difference remains, until the time is up."""
        deadline = time.monotonic() + seconds
        if alone := self.play(difference.steps[-1:]):
            return alone
        size = len(difference.steps)
        while size > 1:
            size = (size + 1) // 2
            end = len(difference.steps) - 1
            while end > 0 and time.monotonic() < deadline:
                start = max(end - size, 0)
                steps = difference.steps
                difference = self.play(steps[:start] + steps[end:]) or difference
                end = min(start, len(difference.steps) - 1)
        return difference

    def run(self, seed, length, shrink_seconds):
        """Returns a shrunk Difference, or None."""
        difference = self.play(self.api.sequence(random.Random(seed), length))
        return difference and self.shrink(difference, shrink_seconds)
