"""Judges a history as it is made, in bounded memory.

Revisions name one order of all writes, so there is no need to search for one. The order is not
taken on trust. A history is linearizable if

1. each revision is just what the model makes of the state before it and one request, which was not
   refused and explains no other revision; or else it is the end of a lease;
2. each answer is what the model gives at the revision that it names; and
3. no call is placed before a revision that anyone had been shown when it began.

A call of unknown outcome may take effect once, at any time after it began, or never. Which one
explains a revision is never in doubt, given two habits of the workload: every value is written by
one request only, and a write without a put deletes one key, which is not the last of its lease.
"""

import heapq
from collections import Counter
from typing import NamedTuple

from . import locks, model
from .history import Call
from .leases import Leases
from .revision_log import RevisionLog

KEPT_REVISIONS = 10_000
KEPT_SECONDS = 300  # A write that takes effect later than this counts as one that nobody made.
KEPT_VIOLATIONS = 100
COMPACTED = "required revision has been compacted"


class UnknownWrite(NamedTuple):
    """A write that may yet explain a revision."""

    call: Call
    txn: dict
    keys: frozenset  # That it may write. Only a quick way to pass over the others.


def wrote(call):
    steps = model.branch(call.request, call.answer["succeeded"])
    return any(step[0] == "put" or (step[0] == "delete" and found)
               for step, found in zip(steps, call.answer["results"]))


class Checker:
    def __init__(self, on_violation=lambda kind, text: None, kept_revisions=KEPT_REVISIONS):
        self.violations = []  # The first few, as (kind, text).
        self.counts = Counter()
        self.log = RevisionLog()
        self._on_violation, self._kept_revisions = on_violation, kept_revisions
        self._leases = Leases(self.report)
        self._locks = locks.Locks(self.report, self.log)
        self._open = {}  # By id, and so in the order of their floors.
        self._shown = 1  # The highest revision in any answer or watch.
        self._explained = 1
        self._claims = {}  # The call that was told that it made each revision.
        self._unknown = []
        self._early = []  # A heap of checks that wait for the revision log to reach their revision.
        self._compaction_asked = self._compaction_done = 0
        self._compacted_at_begin = {}
        self._next_tidy = 0.0

    def report(self, kind, text):
        self.counts["violations"] += 1
        if len(self.violations) < KEPT_VIOLATIONS:
            self.violations.append((kind, text))
            self._on_violation(kind, text)

    def held(self):
        """How many things it remembers."""
        return sum(map(len, (self.log.revisions, self._leases, self._open, self._claims,
                             self._unknown, self._early, self.violations)))

    def feed(self, record):
        if record["type"] == "begin":
            self._on_begin(Call(record["id"], record["request"], record["at"], self._shown))
        elif record["type"] == "end":
            call = self._open.pop(record["id"])
            call.ended, call.outcome = record["at"], record["outcome"]
            call.answer, call.error = record.get("answer"), record.get("error")
            self._on_end(call)
        elif record["type"] == "watch":
            self._on_watch(record)
        self._advance()
        if record["at"] >= self._next_tidy:
            self._tidy(record["at"])

    def caught_up(self):
        return self._shown <= self.log.newest

    def finish(self):
        """Call once every call has ended, and a watch of all keys has had time to catch up."""
        if not self.caught_up():
            self.report("lost write", f"revision {self._shown} was shown to a client, "
                                      f"and the store ends at {self.log.newest}")
        if self._open:
            self.report("unfinished", f"calls {list(self._open)} have no end")

    def _on_begin(self, call):
        self._open[call.id] = call
        self._compacted_at_begin[call.id] = self._compaction_done
        self._leases.on_begin(call)
        if call.request["kind"] == "compact":
            self._compaction_asked = max(self._compaction_asked, call.request["revision"])

    def _on_end(self, call):
        request, kind = call.request, call.request["kind"]
        self.counts[f"{kind} {call.outcome}"] += 1
        self._leases.on_end(call)
        self._check_compaction(call, self._compacted_at_begin.pop(call.id))
        if request.get("forbidden"):
            if call.outcome == "done":
                self.report("tenant isolation", f"call {call.id} reached another tenant's keys")
        elif kind == "lock" and call.outcome != "refused":
            for txn in locks.possible_writes(call):
                self._add_unknown(call, txn)
            if call.outcome == "done":
                self._locks.on_win(call)
                self._shown = max(self._shown, call.answer["token"])
        elif kind == "txn" and call.outcome == "unknown":
            self._add_unknown(call, request)
        elif call.outcome == "done" and "revision" in call.answer:
            self._place(call, call.answer["revision"])

    def _check_compaction(self, call, compacted_before):
        past = call.request.get("revision")
        if call.request["kind"] == "compact":
            if call.outcome == "done":
                self._compaction_done = max(self._compaction_done, past)
        elif past and call.outcome == "done" and past < compacted_before:
            self.report("compaction", f"call {call.id} read revision {past}, which was compacted")
        elif past and COMPACTED in (call.error or "") and past >= self._compaction_asked:
            self.report("compaction", f"call {call.id} missed revision {past}, which was to stay")

    def _add_unknown(self, call, txn):
        steps = txn.get("then", []) + txn.get("else", [])
        if keys := frozenset(step[1] for step in steps if step[0] != "get"):
            self._unknown.append(UnknownWrite(call, txn, keys))

    def _place(self, call, revision):
        self._shown = max(self._shown, revision)
        writes = call.request["kind"] == "txn" and wrote(call)
        if not call.request.get("stale") and revision < call.floor + writes:
            self.report("stale answer", f"call {call.id} is placed at revision {revision}, "
                                        f"and {call.floor} had been shown before it began")
        elif not writes:
            self._when_known(max(revision, call.request.get("revision", 0)), self._judge_read, call)
        elif (rival := self._claims.setdefault(revision, call)) is not call:
            self.report("lost write", f"calls {rival.id} and {call.id} both made {revision}")

    def _on_watch(self, watch):
        self._shown = max(self._shown, watch["through"])
        if not watch["prefix"]:
            self.log.extend(watch)
        self._when_known(watch["through"], self._judge_watch, watch)

    def _when_known(self, revision, judge, subject):
        self.counts["checks"] += 1
        heapq.heappush(self._early, (revision, self.counts["checks"], judge, subject))

    def _advance(self):
        while self._early and self._early[0][0] <= self.log.newest:
            *_, judge, subject = heapq.heappop(self._early)
            judge(subject)
        # A revision waits for every call that could have made it.
        oldest = next(iter(self._open.values()), None)
        while self._explained < min(self.log.newest, oldest.floor if oldest else self._shown):
            self._explained += 1
            self._explain(self._explained)

    def _too_old(self, revision):
        """Only a stale read or a watch from far behind can be. They are counted, not judged."""
        self.counts["too old to judge"] += revision < self.log.oldest
        return revision < self.log.oldest

    def _judge_read(self, call):
        revision = call.request.get("revision", call.answer["revision"])
        if self._too_old(revision):
            return
        state = self.log.state(revision)
        if call.request["kind"] == "revoke":
            self._leases.check_revoked(call, state)
        elif call.request["kind"] == "txn":
            self._compare(call, model.execute(state, call.request, revision + 1), revision)
        if not call.request.get("stale"):
            self._locks.on_observation(call, call.answer["revision"])

    def _compare(self, call, effect, revision):
        answer = (call.answer["succeeded"], call.answer["results"])
        if answer != (effect.succeeded, effect.results):
            self.report("wrong answer", f"call {call.id}, {call.request}, got {answer} at revision "
                                        f"{revision}; the model gives {effect[:2]}")

    def _judge_watch(self, watch):
        if self._too_old(watch["from"]):
            return
        events = watch["events"]
        self.counts["watch events"] += len(events)
        expected = self.log.events(watch["prefix"], watch["from"], watch["through"])
        in_order = all(one[0] <= other[0] for one, other in zip(events, events[1:]))
        if not in_order or sorted(events, key=lambda event: event[:2]) != expected:
            self.report("wrong watch", f"{watch} should have had the events {expected}")

    def _explain(self, revision):
        before, logged = self.log.state(revision - 1), self.log.revisions[revision]
        self._leases.on_revision(revision, logged.changes)
        if call := self._claims.pop(revision, None):
            effect = model.execute(before, call.request, revision)
            if effect.changes != logged.changes:
                self.report("lost write", f"call {call.id}, {call.request}, was told of revision "
                                          f"{revision}, which is {logged.changes}")
                return
            self._compare(call, effect, revision)
            self._locks.on_observation(call, revision)
        elif call := self._match_unknown_write(revision, before, logged.changes):
            self.counts["unknown writes applied"] += call.request["kind"] == "txn"
        elif self._leases.explains(before, logged):
            self.counts["lease ends"] += 1
        else:
            self.report("unexplained write",
                        f"no request could make revision {revision}, "
                        f"{logged.changes}: it was refused, repeated or made up")
        if call and "fence" in call.request:
            self.counts["fenced writes"] += 1
            self._locks.on_guarded_write(revision, *call.request["fence"])

    def _match_unknown_write(self, revision, before, changes):
        for index, (call, txn, keys) in enumerate(self._unknown):
            if (call.floor < revision and not keys.isdisjoint(changes)
                    and model.execute(before, txn, revision).changes == changes):
                del self._unknown[index]
                return call
        return None

    def _tidy(self, now):
        self._next_tidy = now + 5
        self.log.forget_before(self._explained - self._kept_revisions)
        self._unknown = [each for each in self._unknown if each.call.ended > now - KEPT_SECONDS]
        self._leases.forget_before(now - KEPT_SECONDS, self.log.state(self._explained))
