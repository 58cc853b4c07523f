"""Load as users make it: many keys, TLS and auth, Kubernetes, and a slower disk.

Each case runs twice on each program: flat out, for throughput and CPU, and then at half of etcd's
throughput, for p99. Flat out, the faster program would have the lower p99 by definition.
"""

import contextlib
import sys
from pathlib import Path

from .load import Failure, bench, etcdctl
from .suite import settle, start_proxy
from .tables import Table, figure, ratio

IN_FLIGHT = 256
SLOW_SYNC = (sys.executable, Path(__file__).with_name("slow_sync.py"), "1")
PASSWORD = "only-for-this-run"


def million_set(suite, keys=1_000_000):
    return {"dataset": "million", "keys": suite.scaled(keys), "value_size": 100,
            "max_value_size": "100kB"}


# Each setting yields a cluster, the node to load, and its cases: a name, a workload and flags.

@contextlib.contextmanager
def many_keys(suite, program):
    with suite.loaded(program, **million_set(suite)) as cluster:
        yield cluster, cluster.leader(), [
            (f"a million keys, {spread}: {workload}", workload,
             {**million_set(suite), "distribution": spread})
            for workload in ("get", "put") for spread in ("uniform", "skewed")]


@contextlib.contextmanager
def large_values(suite, program):
    flags = {"keys": suite.scaled(1000), "value_size": "100kB", "concurrency": 32}
    with suite.cluster(program) as cluster:
        yield cluster, cluster.leader(), [(f"every value 100 KB: {workload}", workload, flags)
                                          for workload in ("get", "put")]


def add_tenant(cluster):
    """Turns auth on. Returns the variables with which the tenant shows who it is."""
    member = cluster.leader()
    if not cluster.program.is_etcd:
        root = {"HOLDFAST_TOKEN": member.cli("auth", "init").stdout.strip()}
        added = member.cli("tenant", "add", "shop", "--prefix", "shop/", env=root)
        return {"HOLDFAST_TOKEN": added.stdout.strip()}
    for command in (f"user add root:{PASSWORD}", "user grant-role root root",
                    f"user add shop:{PASSWORD}", "role add shop", "user grant-role shop shop",
                    "role grant-permission shop readwrite shop/ --prefix", "auth enable"):
        etcdctl(member, *command.split())
    return {"HOLDFAST_USER": f"shop:{PASSWORD}"}


@contextlib.contextmanager
def tenant(suite, program):
    with suite.cluster(program, tls=True) as cluster:
        proxy = start_proxy(cluster)
        flags = {"env": add_tenant(cluster), "prefix": "shop/"}
        yield cluster, proxy, [(f"mutual TLS, tenant, proxy: {workload}", workload, flags)
                               for workload in ("get", "put")]


@contextlib.contextmanager
def kubernetes(suite, program):
    flags = {"value_size": "2kB", "compact_every": "500ms"}
    with suite.cluster(program) as cluster:
        yield cluster, cluster.leader(), [("Kubernetes mix", "kubernetes", flags)]


@contextlib.contextmanager
def slow_disk(suite, program):
    with suite.cluster(program, launcher=SLOW_SYNC) as cluster:
        leader = cluster.leader()
        if bench(cluster, leader, "put", requests=20, concurrency=1)["requests"]["p50_ms"] < 1:
            raise Failure(f"a write to {program.name} did not wait for the slowed sync")
        yield cluster, leader, [("1 ms added to each fsync: put", "put", {})]


SETTINGS = (many_keys, large_values, tenant, kubernetes, slow_disk)


def run_cases(suite, setting, program, rates):
    """Returns both reports of each case. The first program to run a case sets its rate."""
    reports = {}
    with setting(suite, program) as (cluster, node, cases):
        for name, workload, flags in cases:
            flags = {"duration": suite.duration, "concurrency": IN_FLIGHT, **flags}
            flat_out = bench(cluster, node, workload, **flags)
            rate = rates.setdefault(name, max(1, round(flat_out["requests"]["per_second"] / 2)))
            settle(cluster)
            reports[name] = flat_out, bench(cluster, node, workload, rate=rate, **flags)
    return reports


def measure(suite):
    table = Table(["scenario", "Holdfast/s", "etcd/s", "ratio", "CPU µs", "etcd's", "CPU ratio",
                   "p99 ms", "etcd's p99"])
    for setting in SETTINGS:
        rates = {}
        theirs = run_cases(suite, setting, suite.etcd, rates)
        for name, ours in run_cases(suite, setting, suite.holdfast, rates).items():
            both = (ours, theirs[name])
            speed = [flat_out["requests"]["per_second"] for flat_out, _ in both]
            cost = [flat_out["server_cpu"]["us_per_request"] for flat_out, _ in both]
            p99 = [paced["requests"]["p99_ms"] for _, paced in both]
            faster, cheaper = speed[0] / speed[1], cost[1] / cost[0]
            table.add(name, *map(figure, speed), ratio(faster), *map(figure, cost), ratio(cheaper),
                      *map(figure, p99))
    return table
