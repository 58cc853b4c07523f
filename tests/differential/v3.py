"""Plays v3's steps. Revisions must be equal on both servers, so little needs hiding."""

import base64
import collections
import contextlib
import json
import time

import harness

from .protocols import Grpc, Json
from .v3_steps import MAX_OPERATIONS, may_fail_twice, sequence

__all__ = ["FLAGS", "Player", "sequence"]

FLAGS = ("--bcrypt-cost=4", f"--max-txn-ops={MAX_OPERATIONS}")
BYTES_FIELDS = {"key", "keys", "value", "range_end"}
RANDOM_FIELDS = {"cluster_id", "member_id", "raft_term", "token"}
UNORDERED_FIELDS = {"leases", "keys"}
PROGRESS_ID = "-1"
LATE_FAULTS = {"etcdserver: key not found", "etcdserver: requested lease not found",
               "etcdserver: mvcc: required revision has been compacted",
               "etcdserver: mvcc: required revision is a future revision"}
# A stream with no watch gets no answer to a request for progress.
ANCHOR = {"key": base64.b64encode(b"never written").decode(), "watch_id": 1000}


def normal(value, field=""):
    if isinstance(value, list):
        items = [normal(item, field) for item in value]
        return sorted(items, key=json.dumps) if field in UNORDERED_FIELDS else items
    if isinstance(value, dict):
        out = {name: normal(item, name) for name, item in value.items()}
        if "grantedTTL" in out and 0 <= int(out["grantedTTL"]) - int(out["TTL"]) < 600:
            out["TTL"] = "nearly all"
        return out
    if field in RANDOM_FIELDS:
        return "any"
    return base64.b64decode(value).decode("latin-1") if field in BYTES_FIELDS else value


def by_watch(answers):
    """Watches may interleave and batch as they like, so each gets a list of single events."""
    watches = collections.defaultdict(list)
    for answer in answers:
        events = answer.get("events")
        rest = {name: item for name, item in answer.items() if name != "header"}
        watches[answer.get("watch_id", "0")] += events or [rest]
    return normal(dict(watches))


class Watches:
    """One gRPC stream."""

    def __init__(self, client, token):
        self.stream = client.open("Watch", token)
        self.seen, self.compacted = [], []
        self.create(ANCHOR)

    def close(self):
        self.stream.close()

    def await_answer(self, ends, seconds=harness.TIMEOUT):
        """Returns whether an answer came for which `ends` holds, or the stream's end."""
        while (answer := self.stream.receive(seconds)) is not None:
            if answer.get("watch_id") != PROGRESS_ID or answer.get("created"):
                self.seen.append(answer)
            if "compact_revision" in answer:
                self.compacted.append(answer.get("watch_id", "0"))
            if "code" in answer or ends(answer):
                return True
        return False

    def create(self, request):
        self.stream.send({"create_request": request})
        self.await_answer(lambda answer: answer.get("created"))

    def cancel(self, watch_id):
        self.stream.send({"cancel_request": {"watch_id": watch_id}})
        # A cancel may have no answer. This create is refused, and that comes after any.
        self.create(ANCHOR)

    def forget_compacted(self):
        """As etcd's own client does; see "A watch that was cancelled as compacted"."""
        while self.compacted:
            start = len(self.seen)
            self.cancel(self.compacted.pop())
            self.seen[start:] = [answer for answer in self.seen[start:]
                                 if "events" in answer or "compact_revision" in answer]

    def drain(self, revision):
        """Returns all that has come, once every watch has reached the revision."""
        def caught_up(answer):
            return (answer.get("watch_id") == PROGRESS_ID and not answer.get("created")
                    and int(answer["header"]["revision"]) >= revision)

        # See "A progress request while a watch catches up".
        deadline = time.monotonic() + harness.TIMEOUT
        while time.monotonic() < deadline:
            self.forget_compacted()
            self.stream.send({"progress_request": {}})
            if self.await_answer(caught_up, 0.03):
                self.forget_compacted()
                seen, self.seen = self.seen, []
                return seen
        raise TimeoutError("no answer to a request for progress")


class Player:
    def __init__(self, node):
        self.clients = {"grpc": Grpc(node), "json": Json(node)}
        self.revision = 1
        self.auth_on = False
        self.tried_zero = False
        self.passwords, self.tokens = {}, {}
        self.watches = None

    def close(self):
        for each in (self.watches, *self.clients.values()):
            if each:
                each.close()

    def encode(self, value, field=""):
        if isinstance(value, dict):
            return {name: self.encode(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [self.encode(item, field) for item in value]
        if field in BYTES_FIELDS and isinstance(value, str):
            return base64.b64encode(value.encode("latin-1")).decode()
        if isinstance(value, str) and value.startswith("@"):
            return max(self.revision + int(value[1:]), 0)
        return value

    def token_of(self, user):
        if self.auth_on and user in self.passwords and user not in self.tokens:
            login = {"name": user, "password": self.passwords[user]}
            self.tokens[user] = self.clients["grpc"].call("Authenticate", login).get("token")
        return self.tokens.get(user)

    def play(self, step):
        request = self.encode(step.get("request"))
        if step["do"] == "Compact" and request["revision"] == 0:
            if self.tried_zero:
                request["revision"] = -1  # See "Compacting at revision 0 again".
            self.tried_zero = True
        if step["do"] == "end":
            return self.drain()
        if step["do"] == "replay":
            return self.replay(request)
        if step["do"] == "watch":
            self.watches = self.watches or Watches(self.clients["grpc"], self.token_of("root"))
            self.watches.create(request)
            return self.drain()
        if step["do"] == "cancel":
            return self.cancel(request)
        return self.call(step, request)

    def drain(self):
        return self.watches and by_watch(self.watches.drain(self.revision))

    def cancel(self, request):
        before = self.drain()
        if self.watches:
            self.watches.cancel(request["watch_id"])
        return before, self.drain()

    def replay(self, request):
        """A watch of history over JSON. The same one over gRPC tells how much is due."""
        token = self.token_of("root")
        with contextlib.closing(Watches(self.clients["grpc"], token)) as twin:
            twin.seen.clear()
            twin.create(request)
            due = sum(len(answer.get("events", [None])) for answer in twin.drain(self.revision))
        answers = []
        stream = self.clients["json"].stream("Watch", {"create_request": request}, token)
        with contextlib.closing(stream):
            while sum(len(answer.get("events", [None])) for answer in answers) < due:
                answers.append(next(stream))
        return by_watch(answers)

    def call(self, step, request):
        method, events = step["do"], None
        # Watches race with a compaction. For the rest, see "A revoke, a deleted user...".
        ends_watches = method in ("AuthEnable", "AuthDisable") or request.get("name") == "root"
        if method == "Compact" or ends_watches:
            events = self.drain()
        if ends_watches and self.watches:
            self.watches.close()
            self.watches = None
        answer = self.clients[step["via"]].call(method, request,
                                                self.token_of(step.get("user", "root")))
        if "code" not in answer:
            self.learn(method, request, answer)
        elif method == "Txn" and answer["message"] in LATE_FAULTS and may_fail_twice(request):
            answer = "a put's fault or a range's"
        return {"answer": normal(answer), "events": events}

    def learn(self, method, request, answer):
        self.revision = max(self.revision, int(answer.get("header", {}).get("revision", 0)))
        if method in ("UserAdd", "UserChangePassword"):
            self.passwords[request["name"]] = request["password"]
        if method in ("UserAdd", "UserChangePassword", "UserDelete"):
            self.tokens.pop(request["name"], None)
        if method in ("AuthEnable", "AuthDisable"):
            self.auth_on, self.tokens = method == "AuthEnable", {}
