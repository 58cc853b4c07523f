"""What a store with one copy and one client would do. The checker holds the cluster to this.

A state maps each key to its Entry. Where a step names a key that ends in a slash, it means every
key with that prefix. A transaction is

    {"if": [[key, field, "=" | "<" | ">", operand]], "then": [step], "else": [step]}

and a step is ["get", key], ["delete", key] or ["put", key, value, lease].
"""

import operator
from typing import NamedTuple

RELATIONS = {"=": operator.eq, "<": operator.lt, ">": operator.gt}


class Entry(NamedTuple):
    value: str
    create: int
    mod: int
    version: int
    lease: int


MISSING = Entry("", 0, 0, 0, 0)


class Effect(NamedTuple):
    succeeded: bool
    results: list  # For each step, [key, *entry] of all that it found before it acted.
    changes: dict  # The new Entry of each key, or None for one that is deleted.


def select(state, key):
    if key.endswith("/") or not key:
        return sorted(name for name in state if name.startswith(key))
    return [key] if key in state else []


def holds(state, key, field, relation, operand):
    if field == "value" and key not in state:
        return False
    return RELATIONS[relation](getattr(state.get(key, MISSING), field), operand)


def branch(txn, succeeded):
    return txn.get("then" if succeeded else "else", [])


def changed(state, changes):
    return {key: entry for key, entry in (state | changes).items() if entry is not None}


def execute(state, txn, revision):
    """Runs a transaction whose writes, if it has any, get `revision`. `state` stays as it is."""
    succeeded = all(holds(state, *condition) for condition in txn.get("if", []))
    results, changes = [], {}
    for verb, key, *rest in branch(txn, succeeded):
        seen = changed(state, changes) if changes else state
        found = select(seen, key)
        results.append([[name, *seen[name]] for name in found])
        if verb == "delete":
            changes |= dict.fromkeys(found)
        elif verb == "put":
            value, lease = rest
            old = seen.get(key, MISSING)
            changes[key] = Entry(value, old.create or revision, revision, old.version + 1, lease)
    return Effect(succeeded, results, changes)
