"""What one heavy but legal request costs a neighbour, who only gets and puts small keys.

Each scene has a new cluster. It is played at the leader, and then through a proxy.
"""

import time

from .effect import effect_of
from .http_load import (LAST, PATIENCE, Streams, add_tenants, discard, each, fill, send,
                        write_history)
from .load import Failure
from .suite import start_proxy
from .tables import Table, figure, ratio

RATE = 1000
CALM_SECONDS = 1
AFTERMATH_SECONDS = 0.5  # The followers may still be at work when the request is answered.
MAX_EXTRA_WAIT_MS = 50
MAX_GROWTH_MB = 160
LOOPS, LOOP_SECONDS = 4, 3


# A scene prepares the cluster at `leader`, and yields the heavy request for each node in turn.

def listing(leader, nodes, size):
    fill(leader, "big/", size)
    for node in nodes:
        yield lambda: discard(node, "GET", "/v1/kv/big/?prefix")


def delete(leader, nodes, size):
    for node in nodes:
        fill(leader, f"{node.name}/", size)
        yield lambda: discard(node, "DELETE", f"/v1/kv/{node.name}/?prefix")


def revoke(leader, nodes, size):
    for node in nodes:
        lease = leader.v3("lease/grant", {"TTL": 3600})["ID"]
        fill(leader, f"{node.name}/", size, lease=lease)
        yield lambda: send(node, "POST", "/v3/lease/revoke", {"ID": lease})


def revert(leader, nodes, size):
    for node in nodes:
        fill(leader, f"{node.name}/", size)
        before = leader.put("mark", "")
        fill(leader, f"{node.name}/", size, value_size=101)
        yield lambda: discard(node, "POST", f"/v1/revert/{node.name}/?prefix&to={before}")


def load(_, nodes, size):
    lines = "".join(f'{{"key":"{n:07}","value":"{"v" * 100}"}}\n' for n in range(size)).encode()
    for node in nodes:
        yield lambda: node.gateway.request("POST", f"/v1/load/{node.name}/", lines, PATIENCE)


def history(leader, nodes, size):
    def pages():
        path = "/v1/history/big/?prefix&limit=1000"
        page = send(node, "GET", path)
        while page["more"]:
            page = send(node, "GET", f"{path}&cursor={page['cursor']}")

    # The listing must first pass four times as many changes to other keys.
    fill(leader, "big/", size)
    fill(leader, "other/", 4 * size, value_size=1)
    for node in nodes:
        yield pages


def tenants(leader, nodes, size):
    add_tenants(leader, size)
    for node in nodes:
        yield lambda: discard(node, "GET", "/v1/tenants")


def lock_waiters(_, nodes, size):
    for node in nodes:
        with Streams() as waiters:
            yield lambda: waiters.queue_for_lock(node, node.name, size)


def fan_out(_, nodes, size):
    def write():
        node.put("wide", "v" * 500_000 + LAST)
        watchers.await_text(LAST)

    for node in nodes:
        with Streams() as watchers:
            watchers.watch(node, ["wide"] * size)
            yield write


def resume(leader, nodes, size):
    keys = write_history(leader, size)
    for node in nodes:
        with Streams() as watchers:
            yield lambda: watchers.resume(node, keys)


def list_loops(leader, nodes, size):
    def loop(_):
        end = time.monotonic() + LOOP_SECONDS
        while time.monotonic() < end:
            discard(node, "GET", "/v1/kv/big/?prefix")

    fill(leader, "big/", size, value_size=1000)
    for node in nodes:
        yield lambda: each(loop, range(LOOPS))


SCENES = (("listing {:,} keys", listing, 1_000_000),
          ("deleting {:,} keys", delete, 1_000_000),
          ("revoking a lease of {:,} keys", revoke, 500_000),
          ("reverting {:,} keys", revert, 100_000),
          ("loading {:,} keys", load, 100_000),
          ("paging through {:,} changes", history, 100_000),
          ("listing {:,} tenants", tenants, 5000),
          ("{:,} waiters join one lock", lock_waiters, 5000),
          ("a put of 500 kB to {:,} watchers", fan_out, 100),
          ("{:,} watchers resume", resume, 5000),
          ("four loops list {:,} keys of 1 kB", list_loops, 20_000))


def play(request, cluster, node):
    """Returns the cells of a row, and what is beyond the limits."""
    took, problems = 0, []

    def job():
        nonlocal took
        start = time.monotonic()
        try:
            request()
        except Exception as error:  # What the neighbour saw meanwhile is still worth having.
            problems.append(f"the request failed: {error}")
        took = time.monotonic() - start
        time.sleep(AFTERMATH_SECONDS)

    calm = effect_of(lambda: time.sleep(CALM_SECONDS), cluster, node, RATE)
    busy = effect_of(job, cluster, node, RATE)
    if calm.errors:
        raise Failure(f"{calm.errors} calls failed before the request")
    limits = ((busy.elections, 0, "elections"), (busy.errors, 0, "failed calls"),
              (busy.max_ms - calm.max_ms, MAX_EXTRA_WAIT_MS, "ms of waiting over calm"),
              (busy.memory_mb, MAX_GROWTH_MB, "MB more memory"))
    problems += [f"{value:,.0f} {what}" for value, limit, what in limits if value > limit]
    return [figure(took), figure(calm.max_ms), figure(busy.max_ms),
            ratio(busy.p99_ms / calm.p99_ms), str(busy.errors), str(busy.elections),
            f"{busy.memory_mb:,.0f}"], problems


def measure(suite):
    table = Table(["request", "at", "took s", "calm ms", "longest ms", "p99, times calm", "errors",
                   "elections", "memory +MB"])
    for title, scene, size in SCENES:
        name = title.format(suite.scaled(size))
        with suite.cluster(suite.holdfast) as cluster:
            nodes = {"the leader": cluster.leader(), "a proxy": start_proxy(cluster)}
            requests = scene(nodes["the leader"], nodes.values(), suite.scaled(size))
            for request, (place, node) in zip(requests, nodes.items()):
                cells, problems = play(request, cluster, node)
                table.add(name, place, *cells)
                table.failures += [f"{name}, at {place}: {problem}" for problem in problems]
    return table
