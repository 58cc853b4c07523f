"""The yardstick: h2load on one key, in plain text."""

import argparse
import sys
from pathlib import Path

from rig import Failure
from tables import Table, figure, ratio, verdict

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "yardstick"))
import compare  # noqa: E402

# What each workload is, and the ratio that it should reach.
WORKLOADS = {
    "put": ("256 in flight", 15),
    "get": ("256 in flight", 8),
    "put-serial": ("one at a time", 4),
    "get-serial": ("one at a time", 3),
    "json-put": ("64 HTTP/1.1 connections", 12),
    "json-get": ("64 HTTP/1.1 connections", 7),
    "proxy-put": ("through a proxy", 15),
    "proxy-get": ("through a proxy", 20),
    "watch": ("1,000 streams", 10),
    "proxy-idle": ("resident", None),
    "memory": ("200,000 keys", 2.2),
    "restart": ("200,000 keys", 5),
}


def measure(rig):
    args = argparse.Namespace(**{**vars(rig.args), "seconds": rig.args.seconds or 3})
    table = Table(["workload", "load", "Holdfast", "etcd", "ratio", "target", "verdict"])
    for name, (load, target) in WORKLOADS.items():
        unit = compare.WORKLOADS[name][0]
        ours = compare.measure(name, args.server, args.proxy, args)
        theirs = compare.measure(name, args.etcd, f"{args.etcd} grpc-proxy start", args)
        if not ours or not theirs:
            raise Failure(f"{name}: no work was done (Holdfast {ours}, etcd {theirs})")
        ahead = theirs / ours if unit in compare.LOWER_IS_BETTER else ours / theirs
        suffix = "/s" if unit == "req/s" else f" {unit}"
        table.add(f"`{name}`", load, figure(ours) + suffix, figure(theirs) + suffix, ratio(ahead),
                  f"{target:g}" if target else "", verdict(ahead >= target) if target else "")
    return table
