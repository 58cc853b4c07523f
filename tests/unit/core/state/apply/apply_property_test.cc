#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "core/api/errors.h"
#include "core/api/wire.h"
#include "core/base/random.h"
#include "core/state/apply/apply.h"
#include "core/state/apply/large_answer.h"
#include "core/state/apply/validate.h"
#include "core/state/store/deletion.h"
#include "core/state/store/snapshot.h"
#include "tests/unit/core/state/apply/model.h"

namespace holdfast {
namespace {
namespace pb = etcdserverpb;

// Draws requests over a few keys, so that they collide often.
class Dice : public Random {
 public:
  Dice(std::uint64_t seed, std::int64_t revision) : Random(seed), revision_(revision) {}

  std::int64_t Number(std::int64_t bound) { return static_cast<std::int64_t>(Below(bound)); }
  std::int64_t SomeRevision() { return std::max<std::int64_t>(revision_ + 1 - Number(12), 1); }
  std::string Letter() { return {static_cast<char>('a' + Below(3))}; }
  std::string Key() { return Letter() + (Percent(70) ? Letter() : ""); }

  template <typename Request>
  void Span(Request& request) {
    request.set_key(Key());
    if (Percent(50)) request.set_range_end(Percent(30) ? std::string(1, '\0') : Key());
  }

  void Fill(pb::RangeRequest& range) {
    Span(range);
    if (Percent(50)) range.set_revision(SomeRevision());
    if (Percent(40)) range.set_limit(Number(4));
    if (Percent(40)) range.set_sort_target(static_cast<pb::RangeRequest::SortTarget>(Below(5)));
    if (Percent(40)) range.set_sort_order(static_cast<pb::RangeRequest::SortOrder>(Below(3)));
    if (Percent(20)) range.set_min_mod_revision(SomeRevision());
    if (Percent(20)) range.set_max_create_revision(SomeRevision());
    range.set_keys_only(Percent(20));
    range.set_count_only(Percent(10));
  }

  void Fill(pb::PutRequest& put) {
    put.set_key(Key());
    put.set_prev_kv(Percent(50));
    put.set_ignore_value(Percent(8));
    put.set_ignore_lease(Percent(8));
    if (!put.ignore_value()) put.set_value(Key());
    if (!put.ignore_lease() && Percent(40)) put.set_lease(Number(3) - 1);
  }

  void Fill(pb::TxnRequest& txn, int depth = 0) {
    while (Percent(30)) {
      pb::Compare& compare = *txn.add_compare();
      Span(compare);
      compare.set_result(static_cast<pb::Compare::CompareResult>(Below(4)));
      compare.set_target(static_cast<pb::Compare::CompareTarget>(Below(5)));
      if (compare.target() == pb::Compare::VALUE) compare.set_value(Key());
      if (compare.target() == pb::Compare::MOD) compare.set_mod_revision(SomeRevision());
      if (compare.target() == pb::Compare::VERSION) compare.set_version(Number(3));
    }
    for (auto* branch : {txn.mutable_success(), txn.mutable_failure()}) {
      for (std::uint64_t ops = 1 + Below(3); ops > 0; --ops) Fill(*branch->Add(), depth);
    }
  }

  void Fill(pb::RequestOp& op, int depth) {
    if (Percent(40)) return Fill(*op.mutable_request_put());
    if (Percent(60)) return Fill(*op.mutable_request_range());
    if (Percent(40) && depth < 2) return Fill(*op.mutable_request_txn(), depth + 1);
    Span(*op.mutable_request_delete_range());
    op.mutable_request_delete_range()->set_prev_kv(Percent(50));
  }

 private:
  std::int64_t revision_;
};

std::string Numbers(std::int64_t first, std::int64_t second = 0) {
  std::string out;
  wire::AppendNumber(out, 1, first);
  wire::AppendNumber(out, 2, second);
  return out;
}

std::string Dump(const Store& store) {
  std::string all;
  for (StateWriter writer(store); writer.Next(1 << 20, all);) continue;
  return all;
}

// One store replays everything. Now and then a second one is rebuilt from a snapshot of the first,
// which is read while commands go on, and then catches up. They sweep at different paces, and
// the second slices every deletion and every answer.
class Trial {
 public:
  Trial() { copy_.slice_keys = 1; }

  void Step(std::uint64_t seed) {
    Dice dice(seed, model_.revision());
    const std::int64_t lease = dice.Percent(50) ? 1 : -1;
    if (dice.Percent(70)) {
      Transact(dice);
    } else if (dice.Percent(50)) {
      const std::string prefix = dice.Percent(50) ? dice.Letter() : "";
      const std::int64_t at = dice.SomeRevision();
      Expect(model_.Compact(prefix, at), Apply(Op::kCompact, Numbers(at), prefix));
    } else if (dice.Percent(60)) {
      Expect(model_.leases.insert(lease).second ? Status() : errors::kLeaseExists,
             Apply(Op::kLeaseGrant, Numbers(60, lease)));
    } else {
      Expect(model_.Revoke(lease), Apply(Op::kLeaseRevoke, Numbers(lease)));
    }
    store_.keys->CollectGarbage(dice.Below(6));
    copy_.keys->CollectGarbage(dice.Below(3));
    if (dice.Percent(40)) ContinueDeletion(copy_);
    MoveSnapshotOn(dice);
  }

  void Finish() {
    for (Dice dice(0, 0); writer_;) MoveSnapshotOn(dice);
    FinishDeletions(copy_, {});
    RC_ASSERT(copy_.digest() == store_.digest());
    RC_ASSERT(Dump(copy_) == Dump(store_));
    // With all history compacted, only the live keys take memory.
    RC_ASSERT(Apply(Op::kPut, "\x0a\x01z").ok());
    RC_ASSERT(Apply(Op::kCompact, Numbers(Raw(store_.keys->revision()))).ok());
    for (Store* store : {&store_, &copy_}) {
      while (store->keys->has_garbage()) store->keys->CollectGarbage(100);
      RC_ASSERT(store->keys->tree().totals().history() == 0);
    }
    RC_ASSERT(copy_.bytes() == store_.bytes());
  }

 private:
  void Transact(Dice& dice) {
    pb::TxnRequest txn;
    dice.Fill(txn);
    if (!ValidateTxn(txn, 128).ok()) return;
    pb::TxnResponse expected;
    const Result<Outcome> answer = Apply(Op::kTxn, txn.SerializeAsString());
    Expect(model_.Run(txn, expected), answer);
    pb::TxnResponse actual;
    if (!answer.ok()) return;
    RC_ASSERT(actual.ParseFromString(answer->body));
    RC_ASSERT(actual.ShortDebugString() == expected.ShortDebugString());
  }

  void Expect(const Status& expected, const Result<Outcome>& answer) {
    expected.ok() ? model_.Commit() : model_.RollBack();
    RC_ASSERT((answer.ok() ? "" : answer.error().message) ==
              (expected.ok() ? "" : expected.error().message));
    RC_ASSERT(Raw(store_.keys->revision()) == model_.revision());
  }

  Result<Outcome> Apply(Op op, const std::string& request, const std::string& extra = {}) {
    Command command{op, MemberPrincipal(), {}, extra, request};
    // Only a command with limits has its compares evaluated in slices.
    if (log_.size() % 2 == 0) command.limits = Limits{.work = 1 << 30, .stored = 1 << 30};
    log_.push_back(EncodeCommand(command));
    Result<Outcome> answer = Replay(store_, log_.size());
    if (writer_) return answer;
    const Result<Outcome> same = Replay(copy_, log_.size());
    RC_ASSERT(same.ok() == answer.ok());
    if (same.ok()) RC_ASSERT(same->body == answer->body);
    RC_ASSERT(copy_.keys->deleting() || copy_.digest() == store_.digest());
    return answer;
  }

  Result<Outcome> Replay(Store& store, std::size_t index) {
    Result<Outcome> outcome = ApplyCommand(store, DecodeCommand(log_[index - 1]).value(),
                                           {LogIndex(index), ClusterTime(Duration(index))}, true);
    if (!outcome.ok() && outcome.error() == errors::kDeletionUnfinished) {
      RC_ASSERT(store.keys->deleting() || !store.range_compares.second.empty());
      ContinueDeletion(store);
      return Replay(store, index);
    }
    if (!outcome.ok() || !outcome->large) return outcome;
    while (!outcome->large->Measure(1)) continue;
    for (bool last = false; !last;) {
      std::string slice;
      last = outcome->large->Read(1, slice);
      outcome->body += slice;
    }
    RC_ASSERT(outcome->body.size() == std::exchange(outcome->large, nullptr)->size());
    return outcome;
  }

  void MoveSnapshotOn(Dice& dice) {
    if (!writer_ && dice.Percent(15)) {
      writer_.emplace(store_);
      builder_.emplace();
      pinned_ = log_.size();
    }
    if (!writer_) return;
    if (std::string chunk; writer_->Next(dice.Below(300), chunk)) {
      RC_ASSERT(builder_->Add(chunk).ok());
      return;
    }
    writer_.reset();
    RC_ASSERT(builder_->Finish().ok());
    builder_->MoveInto(copy_);
    while (pinned_ < log_.size()) static_cast<void>(Replay(copy_, ++pinned_));
    FinishDeletions(copy_, {});
    RC_ASSERT(copy_.digest() == store_.digest());
  }

  Model model_;
  Store store_;
  Store copy_;
  std::vector<std::string> log_;
  std::optional<StateWriter> writer_;
  std::optional<StateBuilder> builder_;
  std::size_t pinned_ = 0;
};

// Each number decides one step, so a failure shrinks to the steps that matter.
RC_GTEST_PROP(StoreProperty, AnswersLikeTheModelAcrossCompactionsAndSnapshots, ()) {
  const auto steps = *rc::gen::scale(
      4, rc::gen::container<std::vector<std::uint64_t>>(rc::gen::noShrink(
             rc::gen::resize(rc::kNominalSize, rc::gen::arbitrary<std::uint64_t>()))));
  Trial trial;
  for (const std::uint64_t step : steps) trial.Step(step);
  trial.Finish();
}
}  // namespace
}  // namespace holdfast
