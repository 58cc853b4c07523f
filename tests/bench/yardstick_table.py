"""The yardstick: h2load on one key, in plain text."""

import argparse

from yardstick import compare

from .load import Failure
from .tables import Table, figure, ratio

# What each workload is.
WORKLOADS = {
    "put": "256 in flight",
    "get": "256 in flight",
    "put-serial": "one at a time",
    "get-serial": "one at a time",
    "json-put": "64 HTTP/1.1 connections",
    "json-get": "64 HTTP/1.1 connections",
    "proxy-put": "through a proxy",
    "proxy-get": "through a proxy",
    "watch": "1,000 streams",
    "proxy-idle": "resident",
    "memory": "200,000 keys",
    "restart": "200,000 keys",
}


def measure(suite):
    args = argparse.Namespace(**{**vars(suite.args), "seconds": suite.args.seconds or 3})
    table = Table(["workload", "load", "Holdfast", "etcd", "ratio"])
    for name, load in WORKLOADS.items():
        unit = compare.WORKLOADS[name][0]
        ours = compare.measure(name, suite.holdfast, args)
        theirs = compare.measure(name, suite.etcd, args)
        if not ours or not theirs:
            raise Failure(f"{name}: no work was done (Holdfast {ours}, etcd {theirs})")
        ahead = theirs / ours if unit in compare.LOWER_IS_BETTER else ours / theirs
        suffix = "/s" if unit == "req/s" else f" {unit}"
        table.add(f"`{name}`", load, figure(ours) + suffix, figure(theirs) + suffix, ratio(ahead))
    return table
