"""The judge of `./dev torture` accepts what a correct store may do, and rejects the rest."""

import itertools

import pytest

from torture import resources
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


class History:
    """Feeds a checker with records, as the clients of a torture run do."""

    def __init__(self):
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
        assert {kind for kind, _ in self.checker.violations} == set(kinds), self.checker.violations


@pytest.fixture
def history():
    return History()


def test_overlapping_calls_may_take_effect_in_either_order(history):
    first, second, read = map(history.begin, (put("k", "a"), put("k", "b"), get("k")))
    history.end(first, answer(3, ["k", *new("b", 2)]))
    history.end(read, answer(1))
    history.applied(2, {"k": new("b", 2)})
    history.applied(3, {"k": ["a", 2, 3, 2, 0]})
    history.end(second, answer(2))
    history.assert_verdict()


def test_a_read_that_misses_a_finished_write_is_stale(history):
    history.create(2, "k", "a")
    history.done(get("k"), answer(1))
    history.assert_verdict("stale answer")


def test_a_read_that_misses_what_a_watch_has_shown_is_stale(history):
    write = history.begin(put("k", "a"))
    history.applied(2, {"k": new("a", 2)})
    history.done(get("k"), answer(1))
    history.end(write, answer(2))
    history.assert_verdict("stale answer")


def test_an_old_value_under_a_new_revision_is_wrong(history):
    history.create(2, "k", "a")
    history.done(get("k"), answer(2))
    history.assert_verdict("wrong answer")


def test_a_serializable_read_may_be_old_but_not_wrong(history):
    history.create(2, "k", "a")
    history.done(get("k", stale=True), answer(1))
    assert history.checker.violations == []
    history.done(get("k", stale=True), answer(1, ["k", *new("a", 2)]))
    history.assert_verdict("wrong answer")


def test_an_acknowledged_write_that_never_shows_is_lost(history):
    history.done(put("k", "a"), answer(2))
    history.assert_verdict("lost write")


def test_an_acknowledged_write_whose_revision_goes_to_another_is_lost(history):
    history.failed(put("j", "b"), "unknown")
    history.done(put("k", "a"), answer(2))
    history.applied(2, {"j": new("b", 2)})
    history.assert_verdict("lost write")


def test_two_writes_cannot_share_a_revision(history):
    first, second = history.begin(put("k", "a")), history.begin(put("k", "b"))
    history.end(first, answer(2))
    history.end(second, answer(2))
    history.applied(2, {"k": new("a", 2)})
    history.assert_verdict("lost write")


def test_half_of_a_transaction_is_a_lost_write(history):
    both = {"kind": "txn", "then": [["put", "j", "a", 0], ["put", "k", "b", 0]]}
    history.done(both, {"revision": 2, "succeeded": True, "results": [[], []]})
    history.applied(2, {"j": new("a", 2)})
    history.assert_verdict("lost write")


def test_two_swaps_from_one_value_cannot_both_succeed(history):
    absent = {"if": [["k", "create", "=", 0]]}
    first, second = history.begin(put("k", "a") | absent), history.begin(put("k", "b") | absent)
    history.end(first, answer(2))
    history.end(second, answer(3, ["k", *new("a", 2)]))
    history.applied(2, {"k": new("a", 2)})
    history.applied(3, {"k": ["b", 2, 3, 2, 0]})
    history.assert_verdict("lost write")


def test_a_write_that_misreports_the_previous_value_is_wrong(history):
    history.create(2, "k", "a")
    history.done(put("k", "b"), answer(3))
    history.applied(3, {"k": ["b", 2, 3, 2, 0]})
    history.assert_verdict("wrong answer")


def test_a_tenant_must_not_reach_another(history):
    history.done(get("theirs", forbidden=True), answer(1))
    history.assert_verdict("tenant isolation")


def test_history_stays_until_it_is_compacted_and_no_longer(history):
    history.create(2, "k", "a")
    history.create(3, "j", "b")
    history.done(get("k", revision=1), answer(3))
    history.done({"kind": "compact", "revision": 2})
    history.failed(get("k", revision=1), "refused", "required revision has been compacted")
    assert history.checker.violations == []
    history.done(get("k", revision=1), answer(3))
    history.failed(get("k", revision=2), "refused", "required revision has been compacted")
    assert [kind for kind, _ in history.checker.violations] == 2 * ["compaction"]


def test_a_write_that_timed_out_may_apply_much_later_or_never(history):
    history.failed(put("k", "a"), "unknown")
    history.failed(put("k", "never"), "unknown")
    history.now += 60
    history.done(get("k"), answer(1))
    history.applied(2, {"k": new("a", 2)})
    history.assert_verdict()


def test_an_unknown_write_may_not_apply_twice(history):
    history.failed(put("k", "a"), "unknown")
    history.applied(2, {"k": new("a", 2)})
    history.applied(3, {"k": ["a", 2, 3, 2, 0]})
    history.assert_verdict("unexplained write")


def test_an_unknown_write_may_not_apply_before_it_began(history):
    history.done(get("j"), answer(2))
    history.failed(put("k", "a"), "unknown")
    history.applied(2, {"k": new("a", 2)})
    history.assert_verdict("unexplained write")


def test_an_unknown_write_may_not_apply_against_its_condition(history):
    history.failed(put("k", "a") | {"if": [["k", "version", ">", 0]]}, "unknown")
    history.applied(2, {"k": new("a", 2)})
    history.assert_verdict("unexplained write")


def test_a_refused_write_may_not_apply_at_all(history):
    history.failed(put("k", "a"), "refused", "etcdserver: no leader")
    history.applied(2, {"k": new("a", 2)})
    history.assert_verdict("unexplained write")


def test_one_delete_explains_one_deletion(history):
    history.failed(delete("k"), "unknown")
    for revision in (2, 4):
        assert history.checker.violations == []
        history.create(revision, "k", f"v{revision}")
        history.applied(revision + 1, {"k": None})
    history.assert_verdict("unexplained write")


FIRST, LAST = [2, "a/1", new("x", 2)], [4, "a/2", new("z", 4)]


@pytest.fixture
def three_keys(history):
    history.create(2, "a/1", "x")
    history.create(3, "b/1", "y")
    history.create(4, "a/2", "z")


def test_a_watch_gets_the_events_of_its_prefix(history, three_keys):
    history.watched(2, 4, FIRST, LAST, prefix="a/")
    history.assert_verdict()


def test_a_gap_a_repeat_a_swap_a_leak_and_a_wrong_value_are_each_caught(history, three_keys):
    for events in ([LAST], [FIRST, FIRST, LAST], [LAST, FIRST],
                   [FIRST, [3, "b/1", new("y", 3)], LAST],
                   [FIRST, [4, "a/2", new("other", 4)]], []):
        history.watched(2, 4, *events, prefix="a/")
    assert [kind for kind, _ in history.checker.violations] == 6 * ["wrong watch"]


def test_an_event_from_before_its_start_is_a_repeat(history, three_keys):
    history.watched(5, 4, LAST, prefix="a/")
    history.assert_verdict("wrong watch")


def test_two_nodes_must_agree_on_a_revision(history, three_keys):
    history.applied(4, {"a/2": new("other", 4)})
    history.assert_verdict("wrong watch")


@pytest.fixture
def leased_keys(history):
    history.done({"kind": "grant", "lease": LEASE, "ttl": 5})
    history.create(2, "j", "a", LEASE)
    history.create(3, "k", "b", LEASE)


def expire(history):
    history.applied(4, {"j": None, "k": None})


def test_a_lease_ends_after_its_time(history, leased_keys):
    history.now += 5
    expire(history)
    history.assert_verdict()


def test_a_lease_ends_when_it_is_revoked(history, leased_keys):
    history.done({"kind": "revoke", "lease": LEASE}, {"revision": 4})
    expire(history)
    history.assert_verdict()


def test_a_renewal_gives_it_its_whole_time_again(history, leased_keys):
    history.now += 4
    history.done({"kind": "renew", "lease": LEASE})
    history.now += 4
    expire(history)
    history.assert_verdict("lease cut short")


def test_a_renewal_that_is_answered_after_the_end_was_a_false_promise(history, leased_keys):
    history.now += 5
    renewal = history.begin({"kind": "renew", "lease": LEASE})
    expire(history)
    history.end(renewal, {})
    history.assert_verdict("lease cut short")


def test_a_lease_may_not_be_forgotten(history, leased_keys):
    history.failed({"kind": "renew", "lease": LEASE}, "refused", "requested lease not found")
    history.assert_verdict("lease cut short")


def test_a_lease_may_not_come_back(history, leased_keys):
    history.now += 5
    expire(history)
    history.done({"kind": "renew", "lease": LEASE})
    history.assert_verdict("lease revived")


def test_no_key_may_join_it_after_its_end(history, leased_keys):
    history.now += 5
    history.failed(put("late", "c", LEASE), "unknown")
    expire(history)
    history.applied(5, {"late": new("c", 5, LEASE)})
    history.assert_verdict("lease revived")


def test_a_leases_keys_go_together(history, leased_keys):
    history.now += 5
    history.applied(4, {"j": None})
    history.assert_verdict("unexplained write")


def test_a_leases_keys_go_with_a_revoke(history, leased_keys):
    history.done({"kind": "revoke", "lease": LEASE}, {"revision": 3})
    history.assert_verdict("keys outlive lease")


def bid(history, lease):
    return history.begin({"kind": "lock", "name": "l", "key": f"l/{lease}", "lease": lease,
                          "value": f"v{lease}"})


def queue_two(history):
    """The first holds the lock, and the second's call is returned, waiting."""
    history.end(bid(history, LEASE), {"token": 2})
    history.applied(2, {f"l/{LEASE}": new(f"v{LEASE}", 2, LEASE)})
    waiter = bid(history, OTHER_LEASE)
    history.applied(3, {f"l/{OTHER_LEASE}": new(f"v{OTHER_LEASE}", 3, OTHER_LEASE)})
    return waiter


def release_first(history):
    history.done(delete(f"l/{LEASE}"), answer(4, [f"l/{LEASE}", *new(f"v{LEASE}", 2, LEASE)]))
    history.applied(4, {f"l/{LEASE}": None})


def test_a_lock_passes_on_when_it_is_released(history):
    waiter = queue_two(history)
    release_first(history)
    history.end(waiter, {"token": 3})
    history.done(get("x"), answer(4))
    history.assert_verdict()


def test_a_lock_may_not_have_two_holders(history):
    history.end(queue_two(history), {"token": 3})
    history.done(get("x"), answer(3))
    history.assert_verdict("two holders")


def test_a_token_must_be_above_the_last_holders(history):
    waiter = queue_two(history)
    release_first(history)
    history.end(waiter, {"token": 2})
    history.assert_verdict("fencing token")


def test_a_token_must_be_its_keys_revision(history):
    waiter = queue_two(history)
    release_first(history)
    history.end(waiter, {"token": 4})
    history.done(get("x"), answer(4))
    history.assert_verdict("fencing token")


def test_a_guarded_write_may_not_follow_a_later_holders(history):
    for revision, token in ((2, 20), (3, 10)):
        history.done(put(f"g{token}", "v", fence=["l", token]), answer(revision))
        history.applied(revision, {f"g{token}": new("v", revision)})
    history.assert_verdict("fencing token")


def test_the_checkers_memory_stops_growing(history):
    held = []
    for revision in range(2, 4002, 2):
        history.now += 1
        history.failed(put("k", f"never{revision}"), "unknown")
        history.done({"kind": "grant", "lease": revision, "ttl": 0})
        history.create(revision, "k", f"v{revision}", revision)
        history.applied(revision + 1, {"k": None})
        held.append(history.checker.held())
    history.assert_verdict()
    assert max(held[1000:]) <= max(held[:1000])


def test_a_leak_is_told_from_a_level_that_swings():
    swinging = [(40 + 30 * (i % 2)) * resources.MIB for i in range(300)]
    series = {("members", "disk"): swinging,
              ("members", "memory"): [(60 + i // 5) * resources.MIB for i in range(300)],
              ("proxies", "descriptors"): [30 + i // 8 for i in range(300)]}
    assert resources.compare(series, 3600)[1] == [("members", "memory"), ("proxies", "descriptors")]
