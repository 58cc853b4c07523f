"""Compares Holdfast with etcd on random sequences. Odd seeds go through a proxy."""

import argparse
import json
import sys
import time
from pathlib import Path

from . import v2, v3
from .engine import Trial

APIS = {"v3": v3, "v2": v2}


def parse_arguments():
    parser = argparse.ArgumentParser(prog="./dev differential", description=__doc__)
    parser.add_argument("--api", choices=APIS, help="only this one")
    parser.add_argument("--seed", type=int, default=1, help="the first seed (default: 1)")
    parser.add_argument("--seeds", type=int, default=200, help="how many (default: 200)")
    parser.add_argument("--steps", type=int, default=400, help="in a sequence (default: 400)")
    parser.add_argument("--shrink", type=float, default=120, metavar="SECONDS",
                        help="the time to spend on shrinking a difference (default: 120)")
    parser.add_argument("--replay", type=Path, metavar="FILE",
                        help="play these steps, one a line, in place of random ones; needs --api")
    arguments = parser.parse_args()
    if arguments.replay and not arguments.api:
        parser.error("--replay needs --api")
    return arguments


def main():
    arguments = parse_arguments()
    if arguments.replay:
        steps = [json.loads(line) for line in arguments.replay.read_text().splitlines() if line]
        difference = Trial(APIS[arguments.api], proxied=arguments.seed % 2 == 1).play(steps)
        print(difference or "The answers are equal.")
        return int(difference is not None)
    passed = failed = 0
    for seed in range(arguments.seed, arguments.seed + arguments.seeds):
        for name in [arguments.api] if arguments.api else APIS:
            began = time.monotonic()
            trial = Trial(APIS[name], proxied=seed % 2 == 1)
            difference = trial.run(seed, arguments.steps, arguments.shrink)
            if difference:
                print(f"FAIL  --api {name} --seed {seed} --steps {arguments.steps}\n{difference}")
                failed += 1
            else:
                print(f"ok    {name}, seed {seed}, in {time.monotonic() - began:.1f} s")
                passed += 1
            sys.stdout.flush()
    print(f"{passed} passed, {failed} failed")
    return int(failed > 0)


if __name__ == "__main__":
    sys.exit(main())
