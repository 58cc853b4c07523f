"""How long a fleet takes to enrol, and what that costs a writer at the leader.

Each host is a process that makes its key, enrols and writes its files, as a proxy does when it
first starts. They stand in for other machines, so they yield the processor and use no disk.
The last column shows what their sharing this machine costs even so: they start, and call nobody.
"""

import tempfile
import time
from pathlib import Path

import harness
from harness.enrolment import Fleet

from .effect import term
from .load import Failure, generator, run
from .suite import settle
from .tables import Table, figure, ratio

HOSTS, AT_ONCE, WRITES_A_SECOND, CALM_SECONDS = 1000, 16, 500, 5
MAX_SECONDS, MAX_P99_RATIO = 30, 2


def writes_during(job, cluster):
    settle(cluster)
    with generator(cluster, cluster.leader(), "put", rate=WRITES_A_SECOND, keys=1000,
                   duration="1h", concurrency=1000) as writer:
        writer.wait_until_measuring()
        job()
        report = writer.stop()
    if report["requests"]["failed"]:
        raise Failure(f"writes failed: {report}")
    return report["seconds"], report["requests"]["p99_ms"]


def measure(suite):
    count = suite.scaled(HOSTS)
    with (harness.Cluster(0, program=suite.holdfast, parent=suite.folder) as cluster,
          tempfile.TemporaryDirectory(dir="/dev/shm") as folder):
        fleet = Fleet(cluster, 3, own_sessions=False)
        harness.holdfast("cert", "enrol", "--role=proxy", f"--tls={cluster.authority.folder}/shop",
                         f"--endpoints={fleet.first.address}",
                         f"--enrol-token={fleet.token('proxy')}")
        token = fleet.token("proxy")
        endpoints = ",".join(member.address for member in cluster.members)
        numbers = Path(folder) / "numbers"
        numbers.write_text("".join(f"{number}\n" for number in range(count)))

        def on_each_host(*arguments):
            run("chrt", "--idle", "0", "xargs", f"--arg-file={numbers}", f"--max-procs={AT_ONCE}",
                "-I%", harness.PROGRAM, *arguments)

        def enrol_all():
            on_each_host("cert", "enrol", "--role=proxy", f"--tls={folder}/%/host%",
                         f"--endpoints={endpoints}", f"--enrol-token={token}")

        term_before = term(cluster)
        _, calm = writes_during(lambda: time.sleep(CALM_SECONDS), cluster)
        _, starting = writes_during(lambda: on_each_host("version"), cluster)
        seconds, busy = writes_during(enrol_all, cluster)
        elections = term(cluster) - term_before
        if (listed := sum(name.startswith("host") for name in fleet.hosts())) != count:
            raise Failure(f"{listed} of {count} hosts are listed")

    table = Table(["hosts", "seconds", "elections", "writer's p99 ms, calm", "while they enrol",
                   "ratio", "while they only start"])
    table.add(f"{count:,}", figure(seconds), str(elections), figure(calm), figure(busy),
              ratio(busy / calm), figure(starting))
    if seconds >= MAX_SECONDS:
        table.failures.append(f"enrolling took {seconds:.0f} s")
    if elections:
        table.failures.append("the leader changed")
    if busy > MAX_P99_RATIO * calm:
        table.failures.append(f"the writer's p99 was {busy / calm:.1f} times that in calm")
    return table
