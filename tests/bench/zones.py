"""What distance costs: the round trips that a call takes, and the bytes that cross zones.

Every byte between members of different zones crosses a relay that delays it. Clients and proxies
are in their member's zone, with no delay.
"""

import contextlib
import json
import queue
import re
import socket
import statistics
import subprocess
import threading
import time

from harness import HOST, b64, wait_for

from .fleet import crowd
from .http_load import PATIENCE, send
from .load import TIMEOUT, Failure
from .tables import Table, figure

ROUND_TRIP = 0.06  # Seconds.
SAMPLES = 7
# A letter for each member's zone, of which the first leads. Then the callers: where each is, its
# member, whether it goes through a proxy, and the most round trips for a call and for a watch.
LAYOUTS = {
    "3": ("abc", [("the leader", 0, False, 1.25, 1.25),
                  ("a follower", 1, False, 1.25, 1.75),
                  ("a proxy beside a follower", 1, True, 1.3, 1.75)]),
    "5": ("abcde", [("the leader", 0, False, 1.25, 1.25),
                    ("a follower", 1, False, 1.75, 1.75)]),
    "2 + 2 + 1": ("aabbc", [("a follower beside the leader", 1, False, 1.3, 1.75),
                            ("the other zone of two", 2, False, 1.3, 1.75),
                            ("the zone of one", 4, False, 1.75, 1.75)]),
}
CALLS = ("put", "get", "renew", "watch")


def _has_connected_from(member, port):
    """By commands rather than in Python, whose one lock would hold up the relays."""
    sockets = subprocess.check_output(["ss", "-Htne", f"src {HOST}:{port}"], text=True)
    files = subprocess.run(["ls", "-l", member.proc("fd")], capture_output=True, text=True).stdout
    return any(f"socket:[{inode}]" in files for inode in re.findall(r"ino:(\d+)", sockets))


@contextlib.contextmanager
def zoned_cluster(suite, program, zones, tls=False):
    """Its first member leads."""
    def delay_to(callee):
        def delay_for(port):
            near = any(each.running() and _has_connected_from(each, port) for each in beside)
            return 0 if near else ROUND_TRIP / 2

        beside = [each for each in cluster.others(callee)
                  if zones[each.index] == zones[callee.index]]
        return delay_for

    def first_leads():
        leader, first = cluster.leader(), cluster.members[0]
        if leader is not first:
            leader.v3("maintenance/transfer-leadership", {"targetID": first.member_id()})
        return leader is first

    with suite.new_cluster(program, size=len(zones), tls=tls, relayed=True) as cluster:
        for member in cluster.members:
            member.relay.delay_for = delay_to(member)
            member.flags += [] if program.is_etcd else [f"--zone={zones[member.index]}"]
        cluster.start(TIMEOUT)
        wait_for(first_leads, "the first member to lead")
        time.sleep(1)  # For the members to measure their links.
        yield cluster


@contextlib.contextmanager
def arrivals(node, key):
    """Watches the key, and yields a queue of the times at which its changes arrive."""
    def read():
        with contextlib.suppress(Exception):
            for line in stream:
                if b'"events"' in line:
                    times.put(time.monotonic())

    times = queue.Queue()
    with contextlib.closing(node.connect(timeout=PATIENCE)) as connection:
        connection.request("POST", "/v3/watch", json.dumps({"create_request": {"key": b64(key)}}))
        link, stream = connection.sock, connection.getresponse()
        if b'"created"' not in stream.readline():
            raise Failure(f"{node.name} made no watch")
        reader = threading.Thread(target=read, daemon=True)
        reader.start()
        try:
            yield times
        finally:
            socket.socket.shutdown(link, socket.SHUT_RDWR)
            reader.join()


def count_round_trips(node, members):
    """The median for each of CALLS. A watch lasts until a watcher at every member has the put."""
    def timed(name, path, **body):
        time.sleep(0.013)  # So that calls fall at all moments between heartbeats.
        began = time.monotonic()
        answer = send(node, "POST", f"/v3/{path}", body)
        seconds[name].append(time.monotonic() - began)
        return began, answer

    seconds = {name: [] for name in CALLS}
    key, lease = b64("k"), send(node, "POST", "/v3/lease/grant", {"TTL": 60})["ID"]
    with contextlib.ExitStack() as stack:
        watchers = [stack.enter_context(arrivals(member, "k")) for member in members]
        for sample in range(SAMPLES):
            value = b64(f"{node.name} {sample}")
            began, _ = timed("put", "kv/put", key=key, value=value)
            seconds["watch"].append(max(each.get(timeout=PATIENCE) for each in watchers) - began)
            if timed("get", "kv/range", key=key)[1]["kvs"][0]["value"] != value:
                raise Failure("a read was stale")
            if int(timed("renew", "lease/keepalive", ID=lease)[1]["result"]["TTL"]) <= 0:
                raise Failure("a lease ran out")
    return {name: statistics.median(samples) / ROUND_TRIP for name, samples in seconds.items()}


def measure_layout(suite, program, layout, tls):
    """The figures of each caller. etcd's own proxy speaks no JSON, and has none."""
    zones, callers = LAYOUTS[layout]
    figures = {}
    with zoned_cluster(suite, program, zones, tls) as cluster:
        for place, index, proxied, *_ in callers:
            node = cluster.members[index]
            if proxied and program.is_etcd:
                continue
            if proxied:
                node = cluster.proxy(f"--zone={zones[index]}", upstream=[node], program=program)
            figures[place] = count_round_trips(node, cluster.members)
        if cluster.leader() is not cluster.members[0]:
            raise Failure("the leader changed")
    return figures


class RoundTrips:
    @staticmethod
    def measure(suite):
        table = Table(["voters", "links", "caller at",
                       *(heading for call in CALLS for heading in (call, "etcd's"))])
        for layout, (_, callers) in LAYOUTS.items():
            for links, tls in (("plain", False), ("TLS", True)):
                ours = measure_layout(suite, suite.holdfast, layout, tls)
                theirs = measure_layout(suite, suite.etcd, layout, tls)
                for place, _, _, most, most_for_watch in callers:
                    table.add(layout, links, place,
                              *(f"{figures[place][call]:.2f}" if place in figures else ""
                                for call in CALLS for figures in (ours, theirs)))
                    table.failures += [
                        f"{layout} voters, {links}, at {place}: a {call} takes {trips:.2f}"
                        for call, trips in ours[place].items()
                        if trips > (most_for_watch if call == "watch" else most)]
        return table


class Bytes:
    IDLE_SECONDS, WRITES, VALUE_BYTES, PROXIES = 4, 30, 256, 1000
    ZONES = "abc"

    @classmethod
    def count(cls, cluster, write=None):
        """The bytes that cross zones in a second, or else for a write beyond those."""
        def during(action):
            before, began = crossed(), time.monotonic()
            action()
            return crossed() - before, time.monotonic() - began

        def crossed():
            return sum(relay.delayed_bytes for relay in cluster.relays)

        idle, seconds = during(lambda: time.sleep(cls.IDLE_SECONDS))
        if write is None:
            return idle / seconds
        busy, busy_seconds = during(lambda: [write() for _ in range(cls.WRITES)])
        return (busy - idle / seconds * busy_seconds) / cls.WRITES

    @classmethod
    def count_with_proxies(cls, cluster, proxies):
        """The relays see only members, so this fails unless each proxy is in its member's zone."""
        def all_in_their_zones():
            return all(
                member.metric("holdfast_feeds") == len(range(member.index, proxies, len(cls.ZONES)))
                for member in cluster.members) and all(
                each["upstream"] == cluster.members[cls.ZONES.index(each["zone"])].name
                for each in leader.http("GET", "/v1/status").json["proxies"])

        leader = cluster.members[0]
        with crowd("zoned", proxies, cluster.members) as write:
            wait_for(all_in_their_zones, "every proxy to use its zone's member", interval=0.5)
            counts = cls.count(cluster), cls.count(cluster, lambda: write(leader))
            if not all_in_their_zones():
                raise Failure("a proxy left its zone")
        return counts

    @classmethod
    def measure(cls, suite):
        proxies = suite.scaled(cls.PROXIES)
        rows = {name: ["", ""] for name in (
            "an idle second", "a write at the leader", "a write at a follower",
            f"an idle second with {proxies:,} proxies",
            f"a write at the leader that {proxies:,} proxies watch")}
        idle, at_leader, at_follower, idle_proxies, watched = rows.values()
        for column, program in enumerate((suite.holdfast, suite.etcd)):
            with zoned_cluster(suite, program, cls.ZONES) as cluster:
                leader, follower, _ = cluster.members
                idle[column] = figure(cls.count(cluster))
                for row, node in ((at_leader, leader), (at_follower, follower)):
                    row[column] = figure(
                        cls.count(cluster, lambda: node.put("config", "v" * cls.VALUE_BYTES)))
                if not program.is_etcd:
                    idle_proxies[column], watched[column] = map(
                        figure, cls.count_with_proxies(cluster, proxies))
        table = Table(["bytes between three zones, for", "Holdfast", "etcd"])
        for name, cells in rows.items():
            table.add(name, *cells)
        return table
