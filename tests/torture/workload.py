"""The clients of a run: tenants that transact, hold leases, take locks and watch."""

import threading
import time
import traceback
from random import Random

from . import model
from .client import Client

BEAT = 0.4  # Seconds. All clients act on the same beat, so that a light load still overlaps.
KEYS = 4  # For each tenant. Few, so that transactions contend.
# Large values make the log fill its segments, and the members trim it, several times in an hour.
BALLAST_BYTES = 25_000


def txn(*steps, **options):
    return {"kind": "txn", "then": [list(step) for step in steps], **options}


class Workload:
    """A context manager, within which the clients run."""

    def __init__(self, cluster, history, checker, random):
        self._cluster, self._history, self._checker = cluster, history, checker
        self._random = random
        self._stop_calls, self._stop_watches = threading.Event(), threading.Event()
        self._callers, self._watchers = [], []

    def client(self, user):
        return Client(user, self._cluster.nodes, self._history, Random(self._random.random()))

    def __enter__(self):
        root, tenants = self._cluster.root, self._cluster.tenants
        # These write the revision log. There are three, so that one is likely to be in touch.
        for _ in range(3):
            self._start(self._watchers, self._watch, root, "")
        self._start(self._callers, self._add_ballast, root)
        for tenant in tenants:
            self._start(self._watchers, self._watch, tenant, tenant.prefix + "data/")
            for work in 3 * [self._transact] + 2 * [self._lock] + [self._hold_lease]:
                self._start(self._callers, work, tenant)
        return self

    def stop_calls(self):
        self._stop_calls.set()
        for thread in self._callers:
            thread.join()

    def __exit__(self, *_):
        self._stop_watches.set()
        self.stop_calls()
        for thread in self._watchers:
            thread.join()

    def _start(self, threads, work, user, *arguments):
        def run(client):
            try:
                work(client, *arguments)
            except Exception:  # Such as an answer that lacks a field. The others go on.
                self._checker.report("client failed", traceback.format_exc())

        threads.append(threading.Thread(target=run, args=[self.client(user)], daemon=True))
        threads[-1].start()

    def _next_beat(self):
        return not self._stop_calls.wait(BEAT - time.monotonic() % BEAT)

    def _put(self, key, lease=0):
        return ["put", key, str(self._history.new_id()), lease]

    def _add_ballast(self, client):
        while self._next_beat():
            value = f"{self._history.new_id()}~{client.random.randrange(2 * BALLAST_BYTES)}"
            client.call(txn(["put", f"ballast/{client.random.randrange(8)}", value, 0]))

    def _transact(self, client):
        known = {}  # What it last saw of each key, which may be out of date.
        while self._next_beat():
            for _ in range(client.random.randint(1, 2)):
                answer = client.call(self._draw_txn(client, known))
                for rows in answer["results"] if answer else []:
                    known |= {row[0]: model.Entry(*row[1:]) for row in rows if len(row) > 2}

    def _draw_txn(self, client, known):
        random, home = client.random, client.user.prefix
        data = home + "data/"
        one, other = (f"{data}k{number}" for number in random.sample(range(KEYS), 2))
        field = random.choice(("mod", "mod", "create", "version", "value"))
        relation = "=" if field == "value" else random.choice("==<>")
        condition = [one, field, relation, getattr(known.get(one, model.MISSING), field)]
        read = ["get", random.choice((one, data))]
        past = max(1, self._checker.log.newest - random.randrange(400))
        choices = [
            (25, txn(read)),
            (5, txn(read, stale=True)),
            (5, txn(read, revision=past)),
            (5, txn(read, ["get", other]) | {"if": [condition]}),
            (15, txn(self._put(one))),
            (6, txn(["delete", one])),
            (20, txn(self._put(one)) | {"if": [condition], "else": [["get", one]]}),
            (12, txn(self._put(one), ["delete", other], ["get", data])
             | {"if": [condition], "else": [self._put(other), read]}),
            (2, txn(["delete", data], self._put(home + "cleared"))),
        ]
        if not client.user.jail:
            neighbour = next(each for each in self._cluster.tenants if each != client.user)
            theirs = neighbour.prefix + "data/k0"
            choices += [(1, txn(self._put(theirs), forbidden=True)),
                        (1, txn(["get", theirs], forbidden=True))]
        weights, requests = zip(*choices)
        return random.choices(requests, weights)[0]

    def _new_lease(self, client, ttl):
        """Returns a lease with a key that only its end deletes, or None."""
        lease = self._history.new_id()
        if client.call({"kind": "grant", "lease": lease, "ttl": ttl}) is None:
            return None
        return lease if self._attach(client, lease, "first") else None

    def _attach(self, client, lease, name):
        key = f"{client.user.prefix}leased/{lease}/{name}"
        return client.call(txn(self._put(key, lease), lease=lease))

    def _hold_lease(self, client):
        random = client.random
        while self._next_beat():
            ttl = random.randint(2, 4)
            if not (lease := self._new_lease(client, ttl)):
                continue
            for _ in range(random.randrange(4)):
                # Some renewals come just as it runs out.
                share = random.choice((0.2, 0.3, 0.5, random.uniform(0.9, 1.2)))
                self._stop_calls.wait(share * ttl)
                client.call({"kind": "renew", "lease": lease})
                self._attach(client, lease, random.choice("abc"))
            if random.random() < 0.5:
                client.call({"kind": "revoke", "lease": lease})
                client.call({"kind": "renew", "lease": lease})

    def _lock(self, client):
        random, name = client.random, client.user.prefix + "lock"
        while self._next_beat():
            if not (lease := self._new_lease(client, 2)):
                continue
            key = f"{name}/{lease:x}"
            won = client.call({"kind": "lock", "name": name, "key": key, "lease": lease,
                               "value": str(self._history.new_id())})
            for _ in range(2 if won else 0):
                guard = {"if": [[key, "create", "=", won["token"]]], "fence": [name, won["token"]]}
                client.call(txn(self._put(name + "-guarded")) | guard)
                # A holder that stalls past its lease must find its writes fenced off.
                self._stop_calls.wait(3.5 if random.random() < 0.05 else BEAT)
            client.call(txn(["delete", key]) if random.random() < 0.7
                        else {"kind": "revoke", "lease": lease})

    def _watch(self, client, prefix):
        start = 2
        while not self._stop_watches.wait(0.05):
            until = time.monotonic() + client.random.uniform(2, 20)
            start = client.watch(prefix, start, lambda: time.monotonic() < until
                                 and not self._stop_watches.is_set())
            # Compactions stay behind the revision log, so that no revision goes unrecorded.
            if start is None or client.random.random() < 0.2:
                start = max(2, self._checker.log.newest + 1 - client.random.randrange(50))
