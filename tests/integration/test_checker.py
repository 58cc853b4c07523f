"""The judge of `./dev torture` accepts what a correct store may do, and rejects the rest."""

import itertools
import unittest

from torture import levels
from torture.checker import Checker

LEASE, OTHER_LEASE = 7, 8


def put(key, value, lease=0, **options):
    return {"kind": "txn", "then": [["put", key, value, lease]], "lease": lease, **options}


def get(key, **options):
    return {"kind": "txn", "then": [["get", key]], **options}


def delete(key):
    return {"kind": "txn", "then": [["delete", key]]}


def answer(revision, *rows, succeeded=True):
    return {"revision": revision, "succeeded": succeeded, "results": [list(rows)]}


def new(value, revision, lease=0):
    """The entry of a key that has been written once."""
    return [value, revision, revision, 1, lease]


class Story(unittest.TestCase):
    def setUp(self):
        self.checker, self.now, self.ids = Checker(kept_revisions=100), 0.0, itertools.count(1)

    def feed(self, kind, **fields):
        self.now += 0.001
        self.checker.feed({"type": kind, "at": self.now, **fields})

    def begin(self, request):
        self.feed("begin", id=(number := next(self.ids)), request=request)
        return number

    def end(self, number, reply):
        self.feed("end", id=number, outcome="done", answer=reply)

    def done(self, request, reply=None):
        self.end(self.begin(request), reply or {})

    def failed(self, request, outcome, error="etcdserver: request timed out"):
        self.feed("end", id=self.begin(request), outcome=outcome, error=error)

    def watched(self, first, last, *events, prefix=""):
        self.feed("watch", prefix=prefix, events=list(events), through=last, **{"from": first})

    def applied(self, revision, changes):
        self.watched(revision, revision, *([revision, *change] for change in changes.items()))

    def create(self, revision, key, value, lease=0):
        self.done(put(key, value, lease), answer(revision))
        self.applied(revision, {key: new(value, revision, lease)})

    def assert_verdict(self, *kinds):
        self.checker.finish()
        self.assertEqual({kind for kind, _ in self.checker.violations}, set(kinds),
                         self.checker.violations)


class TransactionTest(Story):
    def test_overlapping_calls_may_take_effect_in_either_order(self):
        first, second, read = map(self.begin, (put("k", "a"), put("k", "b"), get("k")))
        self.end(first, answer(3, ["k", *new("b", 2)]))
        self.end(read, answer(1))
        self.applied(2, {"k": new("b", 2)})
        self.applied(3, {"k": ["a", 2, 3, 2, 0]})
        self.end(second, answer(2))
        self.assert_verdict()

    def test_a_read_that_misses_a_finished_write_is_stale(self):
        self.create(2, "k", "a")
        self.done(get("k"), answer(1))
        self.assert_verdict("stale answer")

    def test_a_read_that_misses_what_a_watch_has_shown_is_stale(self):
        write = self.begin(put("k", "a"))
        self.applied(2, {"k": new("a", 2)})
        self.done(get("k"), answer(1))
        self.end(write, answer(2))
        self.assert_verdict("stale answer")

    def test_an_old_value_under_a_new_revision_is_wrong(self):
        self.create(2, "k", "a")
        self.done(get("k"), answer(2))
        self.assert_verdict("wrong answer")

    def test_a_serializable_read_may_be_old_but_not_wrong(self):
        self.create(2, "k", "a")
        self.done(get("k", stale=True), answer(1))
        self.assertEqual(self.checker.violations, [])
        self.done(get("k", stale=True), answer(1, ["k", *new("a", 2)]))
        self.assert_verdict("wrong answer")

    def test_an_acknowledged_write_that_never_shows_is_lost(self):
        self.done(put("k", "a"), answer(2))
        self.assert_verdict("lost write")

    def test_an_acknowledged_write_whose_revision_goes_to_another_is_lost(self):
        self.failed(put("j", "b"), "unknown")
        self.done(put("k", "a"), answer(2))
        self.applied(2, {"j": new("b", 2)})
        self.assert_verdict("lost write")

    def test_two_writes_cannot_share_a_revision(self):
        first, second = self.begin(put("k", "a")), self.begin(put("k", "b"))
        self.end(first, answer(2))
        self.end(second, answer(2))
        self.applied(2, {"k": new("a", 2)})
        self.assert_verdict("lost write")

    def test_half_of_a_transaction_is_a_lost_write(self):
        both = {"kind": "txn", "then": [["put", "j", "a", 0], ["put", "k", "b", 0]]}
        self.done(both, {"revision": 2, "succeeded": True, "results": [[], []]})
        self.applied(2, {"j": new("a", 2)})
        self.assert_verdict("lost write")

    def test_two_swaps_from_one_value_cannot_both_succeed(self):
        absent = {"if": [["k", "create", "=", 0]]}
        first, second = self.begin(put("k", "a") | absent), self.begin(put("k", "b") | absent)
        self.end(first, answer(2))
        self.end(second, answer(3, ["k", *new("a", 2)]))
        self.applied(2, {"k": new("a", 2)})
        self.applied(3, {"k": ["b", 2, 3, 2, 0]})
        self.assert_verdict("lost write")

    def test_a_write_that_misreports_the_previous_value_is_wrong(self):
        self.create(2, "k", "a")
        self.done(put("k", "b"), answer(3))
        self.applied(3, {"k": ["b", 2, 3, 2, 0]})
        self.assert_verdict("wrong answer")

    def test_a_tenant_must_not_reach_another(self):
        self.done(get("theirs", forbidden=True), answer(1))
        self.assert_verdict("trespass")

    def test_history_stays_until_it_is_compacted_and_no_longer(self):
        self.create(2, "k", "a")
        self.create(3, "j", "b")
        self.done(get("k", revision=1), answer(3))
        self.done({"kind": "compact", "revision": 2})
        self.failed(get("k", revision=1), "refused", "required revision has been compacted")
        self.assertEqual(self.checker.violations, [])
        self.done(get("k", revision=1), answer(3))
        self.failed(get("k", revision=2), "refused", "required revision has been compacted")
        self.assertEqual([kind for kind, _ in self.checker.violations], 2 * ["compaction"])


class UnknownOutcomeTest(Story):
    def test_a_write_that_timed_out_may_apply_much_later_or_never(self):
        self.failed(put("k", "a"), "unknown")
        self.failed(put("k", "never"), "unknown")
        self.now += 60
        self.done(get("k"), answer(1))
        self.applied(2, {"k": new("a", 2)})
        self.assert_verdict()

    def test_it_may_not_apply_twice(self):
        self.failed(put("k", "a"), "unknown")
        self.applied(2, {"k": new("a", 2)})
        self.applied(3, {"k": ["a", 2, 3, 2, 0]})
        self.assert_verdict("unexplained write")

    def test_it_may_not_apply_before_it_began(self):
        self.done(get("j"), answer(2))
        self.failed(put("k", "a"), "unknown")
        self.applied(2, {"k": new("a", 2)})
        self.assert_verdict("unexplained write")

    def test_it_may_not_apply_against_its_condition(self):
        self.failed(put("k", "a") | {"if": [["k", "version", ">", 0]]}, "unknown")
        self.applied(2, {"k": new("a", 2)})
        self.assert_verdict("unexplained write")

    def test_a_refused_write_may_not_apply_at_all(self):
        self.failed(put("k", "a"), "refused", "etcdserver: no leader")
        self.applied(2, {"k": new("a", 2)})
        self.assert_verdict("unexplained write")

    def test_one_delete_explains_one_deletion(self):
        self.failed(delete("k"), "unknown")
        for revision in (2, 4):
            self.assertEqual(self.checker.violations, [])
            self.create(revision, "k", f"v{revision}")
            self.applied(revision + 1, {"k": None})
        self.assert_verdict("unexplained write")


class WatchTest(Story):
    def setUp(self):
        super().setUp()
        self.create(2, "a/1", "x")
        self.create(3, "b/1", "y")
        self.create(4, "a/2", "z")
        self.first, self.last = [2, "a/1", new("x", 2)], [4, "a/2", new("z", 4)]

    def test_a_watch_gets_the_events_of_its_prefix(self):
        self.watched(2, 4, self.first, self.last, prefix="a/")
        self.assert_verdict()

    def test_a_gap_a_repeat_a_swap_a_leak_and_a_wrong_value_are_each_caught(self):
        for events in ([self.last], [self.first, self.first, self.last], [self.last, self.first],
                       [self.first, [3, "b/1", new("y", 3)], self.last],
                       [self.first, [4, "a/2", new("other", 4)]], []):
            self.watched(2, 4, *events, prefix="a/")
        self.assertEqual([kind for kind, _ in self.checker.violations], 6 * ["wrong watch"])

    def test_an_event_from_before_its_start_is_a_repeat(self):
        self.watched(5, 4, self.last, prefix="a/")
        self.assert_verdict("wrong watch")

    def test_two_nodes_must_agree_on_a_revision(self):
        self.applied(4, {"a/2": new("other", 4)})
        self.assert_verdict("wrong watch")


class LeaseTest(Story):
    def setUp(self):
        super().setUp()
        self.done({"kind": "grant", "lease": LEASE, "ttl": 5})
        self.create(2, "j", "a", LEASE)
        self.create(3, "k", "b", LEASE)

    def expire(self):
        self.applied(4, {"j": None, "k": None})

    def test_it_ends_after_its_time(self):
        self.now += 5
        self.expire()
        self.assert_verdict()

    def test_it_ends_when_it_is_revoked(self):
        self.done({"kind": "revoke", "lease": LEASE}, {"revision": 4})
        self.expire()
        self.assert_verdict()

    def test_a_renewal_gives_it_its_whole_time_again(self):
        self.now += 4
        self.done({"kind": "renew", "lease": LEASE})
        self.now += 4
        self.expire()
        self.assert_verdict("lease cut short")

    def test_a_renewal_that_is_answered_after_the_end_was_a_false_promise(self):
        self.now += 5
        renewal = self.begin({"kind": "renew", "lease": LEASE})
        self.expire()
        self.end(renewal, {})
        self.assert_verdict("lease cut short")

    def test_it_may_not_be_forgotten(self):
        self.failed({"kind": "renew", "lease": LEASE}, "refused", "requested lease not found")
        self.assert_verdict("lease cut short")

    def test_it_may_not_come_back(self):
        self.now += 5
        self.expire()
        self.done({"kind": "renew", "lease": LEASE})
        self.assert_verdict("lease revived")

    def test_no_key_may_join_it_after_its_end(self):
        self.now += 5
        self.failed(put("late", "c", LEASE), "unknown")
        self.expire()
        self.applied(5, {"late": new("c", 5, LEASE)})
        self.assert_verdict("lease revived")

    def test_its_keys_go_together(self):
        self.now += 5
        self.applied(4, {"j": None})
        self.assert_verdict("unexplained write")

    def test_its_keys_go_with_a_revoke(self):
        self.done({"kind": "revoke", "lease": LEASE}, {"revision": 3})
        self.assert_verdict("keys outlive lease")


class LockTest(Story):
    def bid(self, lease):
        return self.begin({"kind": "lock", "name": "l", "key": f"l/{lease}", "lease": lease,
                           "value": f"v{lease}"})

    def queue_two(self):
        """The first holds the lock, and the second's call is returned, waiting."""
        self.end(self.bid(LEASE), {"token": 2})
        self.applied(2, {f"l/{LEASE}": new(f"v{LEASE}", 2, LEASE)})
        waiter = self.bid(OTHER_LEASE)
        self.applied(3, {f"l/{OTHER_LEASE}": new(f"v{OTHER_LEASE}", 3, OTHER_LEASE)})
        return waiter

    def release_first(self):
        self.done(delete(f"l/{LEASE}"), answer(4, [f"l/{LEASE}", *new(f"v{LEASE}", 2, LEASE)]))
        self.applied(4, {f"l/{LEASE}": None})

    def test_it_passes_on_when_it_is_released(self):
        waiter = self.queue_two()
        self.release_first()
        self.end(waiter, {"token": 3})
        self.done(get("x"), answer(4))
        self.assert_verdict()

    def test_it_may_not_have_two_holders(self):
        self.end(self.queue_two(), {"token": 3})
        self.done(get("x"), answer(3))
        self.assert_verdict("two holders")

    def test_a_token_must_be_above_the_last_holders(self):
        waiter = self.queue_two()
        self.release_first()
        self.end(waiter, {"token": 2})
        self.assert_verdict("fencing token")

    def test_a_token_must_be_its_keys_revision(self):
        waiter = self.queue_two()
        self.release_first()
        self.end(waiter, {"token": 4})
        self.done(get("x"), answer(4))
        self.assert_verdict("fencing token")

    def test_a_guarded_write_may_not_follow_a_later_holders(self):
        for revision, token in ((2, 20), (3, 10)):
            self.done(put(f"g{token}", "v", fence=["l", token]), answer(revision))
            self.applied(revision, {f"g{token}": new("v", revision)})
        self.assert_verdict("fencing token")


class LongRunTest(Story):
    def test_the_checkers_memory_stops_growing(self):
        held = []
        for revision in range(2, 4002, 2):
            self.now += 1
            self.failed(put("k", f"never{revision}"), "unknown")
            self.done({"kind": "grant", "lease": revision, "ttl": 0})
            self.create(revision, "k", f"v{revision}", revision)
            self.applied(revision + 1, {"k": None})
            held.append(self.checker.held())
        self.assert_verdict()
        self.assertLessEqual(max(held[1000:]), max(held[:1000]))

    def test_a_leak_is_told_from_a_level_that_swings(self):
        swinging = [(40 + 30 * (i % 2)) * levels.MIB for i in range(300)]
        series = {("members", "disk"): swinging,
                  ("members", "memory"): [(60 + i // 5) * levels.MIB for i in range(300)],
                  ("proxies", "descriptors"): [30 + i // 8 for i in range(300)]}
        self.assertEqual(levels.compare(series, 3600)[1],
                         [("members", "memory"), ("proxies", "descriptors")])
