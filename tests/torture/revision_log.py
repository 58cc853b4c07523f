"""The order of writes that the cluster claims, as watches of all keys report it."""

from typing import NamedTuple

from . import model


class Revision(NamedTuple):
    changes: dict
    state: dict  # With the changes made.
    seen: float  # When a watch first reported it.


class RevisionLog:
    """Keeps the latest revisions only. Revision 1 is the empty store."""

    def __init__(self):
        self.revisions = {1: Revision({}, {}, 0.0)}
        self.oldest = self.newest = 1

    def extend(self, watch):
        """Takes what is new from a watch of all keys, if that leaves no gap."""
        while watch["from"] <= self.newest + 1 <= watch["through"]:
            self.newest += 1
            changes = {key: entry and model.Entry(*entry)
                       for revision, key, entry in watch["events"] if revision == self.newest}
            state = model.changed(self.revisions[self.newest - 1].state, changes)
            self.revisions[self.newest] = Revision(changes, state, watch["at"])

    def state(self, revision):
        return self.revisions[revision].state

    def events(self, prefix, first, last):
        return [[revision, key, entry and list(entry)]
                for revision in range(first, last + 1)
                for key, entry in sorted(self.revisions[revision].changes.items())
                if key.startswith(prefix)]

    def forget_before(self, revision):
        while self.oldest < revision:
            del self.revisions[self.oldest]
            self.oldest += 1
