"""Every core is kept busy by other processes. No member fails, so nobody should be elected."""

import os
import sys
import time
from contextlib import ExitStack

from ..leadership import Leadership
from ..load import Load
from ..members import load_targets, running_cluster
from ..run import Figures, Run
from ..safety import audit
from ..stats import availability, latency

HOGS_PER_CORE = 4


def busy_cores(run: Run) -> Figures:
    spin = f"import time\nend = time.time() + {run.seconds + 5}\nwhile time.time() < end: pass"
    with running_cluster(run, 3) as cluster:
        with Load(load_targets(cluster), rate=50, timeout=1) as load, ExitStack() as stack:
            for _ in range(HOGS_PER_CORE * len(os.sched_getaffinity(0))):
                hog = cluster.spawn("hogs", sys.executable, "-c", spin)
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
