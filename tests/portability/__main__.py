"""Builds and runs Holdfast where CI does not. Each trial is a full build the first time."""

import argparse
import subprocess
import sys

from harness.programs import CACHE

from . import conda, debian, image

TRIALS = {"debian": debian, "conda": conda, "image": image}
HOME = CACHE / "holdfast-portability"


def main():
    parser = argparse.ArgumentParser(prog="./dev portability", description=__doc__,
                                     epilog=f"Delete {HOME} to start anew.")
    trials = parser.add_subparsers(dest="trial", required=True)
    for name, module in TRIALS.items():
        trials.add_parser(name, help=module.__doc__)
    for name in ("debian", "conda"):
        trials.choices[name].add_argument("command", nargs="?",
                                          help="a shell command to run there instead")
    options = vars(parser.parse_args())
    name = options.pop("trial")
    (HOME / name).mkdir(parents=True, exist_ok=True)
    try:
        TRIALS[name].trial(HOME / name, **options)
    except subprocess.CalledProcessError as error:
        sys.exit(f"The {name} trial failed: a step above exited with {error.returncode}.")
    print(f"The {name} trial passed.")


main()
