"""Runs a cluster under random faults and judges what its clients saw. See README.md."""

import argparse
import random
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from faults.run import RunError
from harness.waiting import holds_within

from . import history as histories
from . import resources
from .checker import Checker
from .deployment import TIMEOUT, draw_delays, running_deployment
from .nemesis import Nemesis
from .workload import Workload, txn

# Without some of each, the checker had nothing to judge.
NEEDED = ("txn done", "txn unknown", "lock done", "renew done", "revoke done", "lease ends",
          "fenced writes", "watch events")


def say(text):
    print(time.strftime("%H:%M:%S"), text, flush=True)


def wind_down(cluster, client, checker):
    """With the clients gone, leases must run out, and every node must match the history."""
    def leases_gone():
        answer = client.call(txn(["get", ""]), timeout=10)
        return answer and not any(row[-1] for row in answer["results"][0])

    if not holds_within(leases_gone, TIMEOUT, 0.5):
        checker.report("no progress", "leases that nobody renews do not run out")
    for node in cluster.nodes:
        if not holds_within(lambda: client.call(txn(["get", ""]), node.name, 10), TIMEOUT):
            checker.report("no progress", f"{node.name} serves no read at the end")
    holds_within(checker.caught_up, TIMEOUT)
    if not holds_within(lambda: cluster.cli("verify", check=False).returncode == 0, TIMEOUT, 1):
        checker.report("replicas differ", cluster.cli("verify", check=False).stdout)


def judge_coverage(checker, nemesis):
    for name in nemesis.missing():
        checker.report("untested", f"the fault '{name}' never had an effect")
    for name in NEEDED:
        if not checker.counts[name]:
            checker.report("untested", f"the history has no '{name}'")
    print(f"{nemesis.rounds} rounds; the longest recovery took {nemesis.longest_recovery:.1f} s")
    print("faults that had an effect:", dict(nemesis.effects))


def judge_shortcuts(cluster, checker):
    for name in ("holdfast_early_commits_total", "holdfast_quorum_reads_total"):
        if not any(member.node.metric(name) for member in cluster.members):
            checker.report("untested", f"the links are delayed, and {name} is 0 on every member")


def judge_resources(checker, series, seconds):
    medians, risen = resources.compare(series, seconds)
    for (role, resource), figures in medians.items():
        early, late = (f"{figure:.0f}" if resource == "descriptors"
                       else f"{figure / resources.MIB:.1f} MiB" for figure in figures)
        print(f"{resource} of {role}: {early} in the second fifth, {late} in the last")
    for role, resource in risen:
        checker.report("not level", f"the {resource} of {role} rose")


def torture(folder, seconds, seed, round_trip, checker):
    generator = random.Random(seed)
    history = histories.History(folder / "history.jsonl.gz", checker)

    def note(text):
        history.add("note", text=text)
        history.flush()
        say(f"[{history.now():.1f}] {text}")

    scrub_seconds = min(20, max(3, round(seconds / 20)))
    delays = draw_delays(round_trip, generator)
    with running_deployment(folder, checker.report, scrub_seconds, delays) as cluster:
        with Workload(cluster, history, checker, random.Random(generator.random())) as workload:
            client = workload.client(cluster.root)
            nemesis = Nemesis(cluster, client, checker, generator, note)
            with resources.Sampler(cluster, seconds) as sampler:
                nemesis.run(seconds)
            workload.stop_calls()
            wind_down(cluster, client, checker)
        if delays:
            judge_shortcuts(cluster, checker)
    history.close()
    starts = sum(node.starts for node in cluster.nodes)
    print(f"ran for {history.now():.0f} s, with {starts} starts of a process")
    judge_coverage(checker, nemesis)
    judge_resources(checker, sampler.series, seconds)


def parse_arguments():
    parser = argparse.ArgumentParser(prog="./dev torture", description=__doc__)
    parser.add_argument("--seconds", type=float, default=3600,
                        help="how long to go on, at least (default: 3600)")
    parser.add_argument("--seed", type=int, default=random.randrange(10**9),
                        help="draws the faults and the requests, but cannot repeat their timing")
    parser.add_argument("--round-trip-ms", type=float, default=10,
                        help="between members, on average; 0 delays nothing (default: 10)")
    parser.add_argument("--keep", action="store_true",
                        help="keep the logs and the history of a run that passes")
    parser.add_argument("--judge", type=Path, metavar="HISTORY",
                        help="run nothing, and judge a kept history.jsonl.gz again")
    return parser.parse_args()


def main():
    arguments = parse_arguments()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(2))  # So that namespaces and mounts go.
    checker = Checker(lambda kind, text: say(f"VIOLATION: {kind}: {text[:3000]}"))
    folder = None
    if arguments.judge:
        for record in histories.read(arguments.judge):
            checker.feed(record)
    else:
        folder = Path(tempfile.mkdtemp(prefix="holdfast-torture-"))
        say(f"seed {arguments.seed}; the logs and the history are in {folder}")
        try:
            torture(folder, arguments.seconds, arguments.seed, arguments.round_trip_ms / 1000,
                    checker)
        except RunError as error:
            say(f"the run could not be made: {error}")
            return 1 if checker.violations else 2
    checker.finish()
    print(f"{checker.log.newest} revisions:", dict(sorted(checker.counts.items())))
    print(f"{checker.counts['violations']} violations")
    if folder and not checker.violations and not arguments.keep:
        shutil.rmtree(folder)
    return 1 if checker.violations else 0


if __name__ == "__main__":
    sys.exit(main())
