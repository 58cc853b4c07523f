"""Runs scenarios against Holdfast and etcd in turn, and prints their main figures side by side."""

import argparse
import json
import subprocess
import sys

from .scenarios import SCENARIOS


def _worst(figures, name):
    return max(part[name] for part in figures.get("periods") or figures["rounds"])


def _headlines(figures):
    """The few figures of a scenario that matter most."""
    name = figures["scenario"]
    if name.startswith("failover"):
        return {"median outage, ms": figures["outage_ms"]["median"],
                "failed via others, a round": figures["failed_via_others_per_round"]}
    if name.startswith("flap"):
        return {"worst unavailable share": _worst(figures, "unavailable_share"),
                "leadership regained": _worst(figures, "regained")}
    if name.startswith("stuck"):
        return {key: figures[key] for key in ("longest_outage_ms", "stops_claiming_leader_s",
                                              "watch_ends_s", "removed_s", "exits_s")}
    if name.startswith("wan"):
        return {"median write, ms": figures["steady"]["p50_ms"],
                "elections without a leader stall":
                    figures["steady"]["elections"] + figures["follower_stalls"]["elections"],
                "share failed in leader stalls": figures["leader_stalls"]["failed_share"]}
    if name.startswith("divergence"):
        rounds = figures.get("rounds", [figures])
        return {key: [each[key] for each in rounds] for key in ("wrong_answers", "right_value_s")}
    if name == "busy-cores":
        return {"elections": figures["elections"]}
    if name == "slow-disk":
        return {"median write, ms": figures["writes"]["p50_ms"]}
    return {"restart to first write, ms": figures["restart_to_first_write_ms"]["median"]}


def _run(scenario, server, seconds):
    command = [sys.executable, "-m", "faults", scenario, "--server", server, "--seconds", seconds]
    done = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    figures = json.loads(done.stdout.splitlines()[-1])
    verdict = {"safe": figures.get("error") or not figures["violations"]}
    return verdict if "error" in figures else _headlines(figures) | verdict


def main():
    parser = argparse.ArgumentParser(prog="python3 -m faults.compare", description=__doc__)
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help=", ".join(SCENARIOS))
    parser.add_argument("--seconds", default="36")
    arguments = parser.parse_args()
    if unknown := set(arguments.scenarios) - set(SCENARIOS):
        parser.error(f"no such scenario: {', '.join(sorted(unknown))}")
    all_safe = True
    print(f"{'':52}{'holdfast':>12}{'etcd':>12}")
    for scenario in arguments.scenarios or [name for name in SCENARIOS if name != "wipe-all"]:
        ours, theirs = (_run(scenario, server, arguments.seconds)
                        for server in ("holdfast serve", "etcd"))
        all_safe &= ours["safe"] is True
        for name in ours | theirs:
            both = f"{ours.get(name)!s:>12}{theirs.get(name)!s:>12}"
            print(f"{scenario:18}{name:34}{both}", flush=True)
    return 0 if all_safe else 1


if __name__ == "__main__":
    sys.exit(main())
