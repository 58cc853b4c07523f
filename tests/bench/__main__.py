"""Measures Holdfast beside etcd.

The default run takes about 25 minutes and many gigabytes, and wants a quiet machine. It exits 1
if a part could not be measured.
"""

import argparse
import signal
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path

from . import chart, disturbance, growth, idle, scenarios, threads, yardstick_table
from .suite import Suite
from .tables import replace_table

TESTS = Path(__file__).resolve().parents[1]
PAGE = TESTS.parent / "docs" / "reference" / "performance.md"
PARTS = {"yardstick": yardstick_table, "scenarios": scenarios, "growth": growth,
         "idle": idle, "threads": threads, "disturbance": disturbance}


def parse_arguments():
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__, allow_abbrev=False)
    parser.add_argument("parts", nargs="*", metavar="PART",
                        help=f"of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--write-docs", action="store_true",
                        help=f"rewrite these parts' tables in {PAGE.name}, and the chart")
    parser.add_argument("--full", action="store_true", help="also grow etcd to ten million keys")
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
    page = replace_table(PAGE.read_text(), name, table)
    PAGE.write_text(page)
    PAGE.with_suffix(".svg").write_text(chart.draw(page))


def main():
    args = parse_arguments()
    if args.need is not None:
        return subprocess.call([sys.executable, TESTS / "yardstick" / "compare.py", *sys.argv[1:]])
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the servers are ended.
    broken = []
    with tempfile.TemporaryDirectory(dir=args.dir) as folder:
        suite = Suite(args, Path(folder).resolve())
        for name in args.parts or PARTS:
            print(f"== {name}", flush=True)
            start = time.monotonic()
            try:
                table = PARTS[name].measure(suite)
            except (Exception, SystemExit):  # The other parts are still worth having.
                traceback.print_exc()
                broken.append(name)
                continue
            print(f"{table.aligned()}\n({time.monotonic() - start:.0f} s)\n", flush=True)
            if args.write_docs:
                write_docs(name, table)
    for name in broken:
        print(f"not measured: {name}")
    return int(bool(broken))


if __name__ == "__main__":
    sys.exit(main())
