"""Measures Holdfast beside etcd.

The default run takes about a quarter of an hour and many gigabytes, and wants a quiet machine. It
exits 1 if a part could not be measured, or is beyond one of its limits.
"""

import argparse
import resource
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path

from . import (chart, console, disturbance, enrolment, fleet, growth, idle, metering, neighbour,
               roles, scaling, scenarios, threads, yardstick_table, zones)
from .suite import Suite
from .tables import replace_table

TESTS = Path(__file__).resolve().parents[1]
PAGE = TESTS.parent / "docs" / "reference" / "performance.md"
# `disturbance` goes on with the cluster that `scenarios` has loaded.
PARTS = {"yardstick": yardstick_table, "scenarios": scenarios, "disturbance": disturbance,
         "neighbour": neighbour, "threads": threads, "roles": roles, "fleet": fleet,
         "enrolment": enrolment, "scaling": scaling, "growth": growth, "console": console,
         "idle": idle, "metering": metering,
         "round-trips": zones.RoundTrips, "zone-bytes": zones.Bytes}


def parse_arguments():
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__, allow_abbrev=False)
    parser.add_argument("parts", nargs="*", metavar="PART",
                        help=f"of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--write-docs", action="store_true",
                        help=f"rewrite these parts' tables in {PAGE.name}, and the chart")
    parser.add_argument("--long-etcd", action="store_true",
                        help="also run etcd in growth and disturbance, for 15 minutes more")
    parser.add_argument("--full", action="store_true",
                        help="like --long-etcd, and grow etcd to ten million keys")
    parser.add_argument("--scale", type=float, default=1,
                        help="multiplies the numbers of keys, watchers and leases, for a trial")
    parser.add_argument("--need", nargs="*", metavar="WORKLOAD=RATIO",
                        help="run only these of the yardstick, and fail below these ratios")
    parser.add_argument("--seconds", type=int, help="for each load (default: 2; the yardstick's 3)")
    parser.add_argument("--value-bytes", type=int, default=256, help="for the yardstick")
    parser.add_argument("--server", default="holdfast serve")
    parser.add_argument("--proxy", default="holdfast proxy")
    parser.add_argument("--etcd", default="etcd")
    parser.add_argument("--dir", help="where the data goes (default: the temporary folder)")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"no part is named {min(unknown)}; there are {', '.join(PARTS)}")
    if args.write_docs and (args.scale != 1 or args.value_bytes != 256):
        parser.error("the docs describe the default --scale and --value-bytes")
    return args


def write_docs(name, table):
    page = PAGE.read_text()
    if f"<!-- {name} -->" not in page:  # The page lists such a part under "Other measurements".
        return
    page = replace_table(page, name, table)
    PAGE.write_text(page)
    PAGE.with_suffix(".svg").write_text(chart.draw(page))


def main():
    args = parse_arguments()
    if args.need is not None:
        return subprocess.call([sys.executable, TESTS / "yardstick" / "compare.py", *sys.argv[1:]])
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are ended.
    files = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (files, files))
    problems = []
    with tempfile.TemporaryDirectory(dir=args.dir) as folder:
        suite = Suite(args, Path(folder).resolve())
        for name in args.parts or PARTS:
            print(f"== {name}", flush=True)
            start = time.monotonic()
            try:
                table = PARTS[name].measure(suite)
            except (Exception, SystemExit):  # The other parts are still worth having.
                traceback.print_exc()
                problems.append(f"not measured: {name}")
                continue
            print(f"{table.aligned()}\n({time.monotonic() - start:.0f} s)\n", flush=True)
            problems += [f"{name}: {failure}" for failure in table.failures]
            if args.write_docs:
                write_docs(name, table)
    for problem in problems:
        print(problem)
    return int(bool(problems))


if __name__ == "__main__":
    sys.exit(main())
