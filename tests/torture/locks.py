"""A lock has one holder at a time, and each holder's fencing token is above the last one's."""

from . import model


def possible_writes(call):
    """The transactions that a lock call may make: joining the queue and, if it lost, leaving."""
    key, value, lease = (call.request[field] for field in ("key", "value", "lease"))
    join = {"if": [[key, "create", "=", 0]], "then": [["put", key, value, lease]]}
    return [join] if call.outcome == "done" else [join, {"then": [["delete", key]]}]


class Locks:
    def __init__(self, report, log):
        self._report, self._log = report, log
        self._wins = []  # Not yet seen from a later call.
        self._tokens = {}  # By lock: the highest that has guarded a write.

    def on_win(self, call):
        if call.answer["token"] <= call.floor:
            self._report("fencing token", f"call {call.id} got one from before it began")
        else:
            self._wins.append(call)

    def on_observation(self, call, revision):
        """A linearizable call saw that revision. Whoever had won by then is first, or gone."""
        for win in [win for win in self._wins if win.ended < call.began]:
            self._wins.remove(win)
            key, token = win.request["key"], win.answer["token"]
            logged = self._log.revisions.get(token)
            if token > revision or logged is None or logged.changes.get(key) is None:
                self._report("fencing token", f"{token} is not when call {win.id} joined the queue")
                continue
            state = self._log.state(revision)
            queue = model.select(state, win.request["name"] + "/")
            if key in queue and key != min(queue, key=lambda name: state[name].create):
                self._report("two holders", f"call {win.id} won {win.request['name']}, and another "
                                            f"still held it at revision {revision}")

    def on_guarded_write(self, revision, name, token):
        """Called in the order of revisions."""
        if token < self._tokens.get(name, 0):
            self._report("fencing token", f"revision {revision} was written under {token}, "
                                          f"after a write under {self._tokens[name]}")
        self._tokens[name] = max(token, self._tokens.get(name, 0))
