"""Every core is kept busy by other processes. No member fails, so nobody should be elected."""

import os
import sys
import time
from contextlib import ExitStack

from ..cluster import Cluster
from ..leadership import Leadership
from ..load import Load
from ..process import Process
from ..run import Figures, Run
from ..safety import audit
from ..stats import availability, latency

HOGS_PER_CORE = 4


def busy_cores(run: Run) -> Figures:
    spin = f"import time\nend = time.time() + {run.seconds + 5}\nwhile time.time() < end: pass"
    with Cluster(run, 3) as cluster:
        with Load(cluster.entrances, rate=50, timeout=1) as load, ExitStack() as stack:
            for _ in range(HOGS_PER_CORE * len(os.sched_getaffinity(0))):
                hog = Process([sys.executable, "-c", spin], run.directory / "hogs.log")
                hog.start()
                stack.callback(hog.kill)
            with Leadership(cluster.members) as leadership:
                start = time.monotonic()
                time.sleep(run.seconds)
                end = time.monotonic()
        return {
            "elections": leadership.elections(),
            **availability(load.writes, start, end),
            "writes": latency(load.writes, start, end),
            **audit(run, cluster, load),
        }
