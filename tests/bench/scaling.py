"""The processor time of each operation at its usual size, and at ten times that.

A cost is for one item or one request, so a ratio of 1 means that the whole grows linearly, and 10
that it is quadratic. Each size has a new member.
"""

import harness
from harness import b64

from .fleet import crowd
from .http_load import (LAST, Streams, add_tenants, count_keys, discard, each, fill, put_all,
                        send, write_history)
from .suite import cpu_seconds, settle
from .tables import Table, figure, ratio

REPEATS = 5  # Of a request that goes over all the items.
FOLDERS = 100
REQUESTS = 500  # Of a request that touches one.


class Meter:
    def __init__(self, cluster):
        self.cluster, self.member, self.costs = cluster, cluster.leader(), {}

    def cost(self, name, count, job):
        settle(self.cluster)
        before = cpu_seconds(self.member)
        job()
        self.costs[name] = (cpu_seconds(self.member) - before) * 1e6 / count

    def repeat(self, name, count, job):
        self.cost(name, count * REPEATS, lambda: [job() for _ in range(REPEATS)])

    def get(self, name, count, path):
        self.repeat(name, count, lambda: discard(self.member, "GET", path))

    def requests(self, name, request):
        """One at a time, so that both sizes are batched alike."""
        self.cost(name, REQUESTS, lambda: [request(n) for n in range(REQUESTS)])

    def puts(self, name):
        self.requests(name, lambda n: self.member.gateway.put(b"other", b"v", harness.TIMEOUT))


def keys(meter, member, size):
    meter.cost("adding, for each", size, lambda: fill(member, "big/", size))
    meter.requests("one get",
                   lambda n: send(member, "GET", f"/v1/kv/big/{n * size // REQUESTS:07}"))
    meter.cost("listing, for each", size, lambda: discard(member, "GET", "/v1/kv/big/?prefix"))
    everything = {"key": b64("big/"), "range_end": b64("big0")}
    meter.repeat("a transaction that compares them, for each", size, lambda: send(
        member, "POST", "/v3/kv/txn",
        {"compare": [{**everything, "target": "VERSION", "result": "GREATER", "version": 0}]}))
    meter.cost("deleting, for each", size, lambda: discard(member, "DELETE", "/v1/kv/big/?prefix"))


def keys_in_folders(meter, member, size):
    put_all(member, [f"tree/{n % FOLDERS:03}/{n:07}" for n in range(size)], "v" * 100)
    for name, query in ((f"browsing {FOLDERS} folders", "separator=/"), ("counting them", "count")):
        meter.requests(name, lambda n, query=query: send(member, "GET", f"/v1/kv/tree/?{query}"))
    meter.requests("a page of 100 keys in one folder",
                   lambda n: send(member, "GET", "/v1/kv/tree/000/?separator=/&limit=100"))


def watchers(meter, member, size):
    hosts = write_history(member, size)
    with Streams() as streams:
        meter.cost("resuming, for each", size, lambda: streams.resume(member, hosts))
        meter.puts("one put that none watches")
    with Streams() as streams:
        meter.cost("joining, for each", size, lambda: streams.watch(member, ["wide"] * size))
        meter.repeat("an event, for each", size,
                     lambda: (member.put("wide", LAST), streams.await_text(LAST)))


def waiters(meter, member, size):
    def leave():
        streams.close()
        harness.wait_for(lambda: count_keys(member, "busy") <= 1, "the waiters to leave")

    with Streams() as streams:
        meter.cost("joining a lock, for each", size,
                   lambda: streams.queue_for_lock(member, "busy", size))
        meter.requests("asking who holds it", lambda n: send(member, "GET", "/v1/locks/busy"))
        meter.cost("giving up, for each", size, leave)


def leases(meter, member, size):
    def grant(n):
        send(member, "POST", "/v3/lease/grant", {"ID": n + 1, "TTL": 3600})

    each(grant, range(size))
    meter.requests("one grant", lambda n: grant(size + n))
    meter.requests("one revoke", lambda n: send(member, "POST", "/v3/lease/revoke", {"ID": n + 1}))
    meter.get("listing, for each", size, "/v1/leases")
    meter.requests("one renewal",
                   lambda n: send(member, "POST", "/v3/lease/keepalive", {"ID": size + n + 1}))


def tenants(meter, member, size):
    add_tenants(member, size)
    meter.requests("adding one",
                   lambda n: send(member, "PUT", f"/v1/tenants/u{n}", {"prefix": f"u{n}/"}))
    meter.requests("removing one", lambda n: send(member, "DELETE", f"/v1/tenants/u{n}"))
    meter.get("listing, for each", size, "/v1/tenants")
    meter.get("their metrics, for each", size, "/v1/metrics")
    meter.get("the status, for each", size, "/v1/status")


def tokens(meter, member, size):
    def create(_):
        return send(member, "POST", "/v1/tenants/t0/tokens")["token_id"]

    add_tenants(member, 1)
    each(create, range(size))
    ids = []
    meter.requests("creating one", lambda n: ids.append(create(n)))
    meter.requests("revoking one",
                   lambda n: send(member, "DELETE", f"/v1/tenants/t0/tokens/{ids[n]}"))
    meter.get("listing, for each", size, "/v1/tenants/t0")


def proxies(meter, member, size):
    with crowd("proxies", size, [member]) as write:
        meter.repeat("an event, for each", size, lambda: write(member))
        meter.puts("one put that none watches")
        meter.get("the status, for each", size, "/v1/status")


USUAL_SIZES = {keys: 100_000, keys_in_folders: 100_000, watchers: 500, waiters: 500, leases: 2000,
               tenants: 1000, tokens: 1000, proxies: 200}


def costs_at(suite, operations, size):
    with suite.cluster(suite.holdfast, size=1) as cluster:
        meter = Meter(cluster)
        operations(meter, meter.member, size)
        return meter.costs


def measure(suite):
    table = Table(["usual size", "operation", "µs", "at ten times", "ratio"])
    for operations, usual in USUAL_SIZES.items():
        size = suite.scaled(usual)
        small, large = costs_at(suite, operations, size), costs_at(suite, operations, 10 * size)
        for name, cost in small.items():
            table.add(f"{size:,} {operations.__name__.replace('_', ' ')}", name, figure(cost),
                      figure(large[name]), ratio(large[name] / cost))
    return table
