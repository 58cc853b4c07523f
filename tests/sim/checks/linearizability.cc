#include "tests/sim/checks/linearizability.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <string_view>

#include "core/api/errors.h"

namespace holdfast::sim {
namespace {
using etcdserverpb::RequestOp;
using etcdserverpb::TxnRequest;

// Visits the operations of both branches, nested ones too.
template <typename Visit>
void ForEachOp(const TxnRequest& txn, const Visit& visit) {
  for (const auto* branch : {&txn.success(), &txn.failure()}) {
    for (const RequestOp& op : *branch)
      op.has_request_txn() ? ForEachOp(op.request_txn(), visit) : visit(op);
  }
}

std::int64_t PastRevisionOf(const Operation& op) {
  return op.request.success().empty() ? 0 : op.request.success(0).request_range().revision();
}

class LinearizabilityCheck {
 public:
  LinearizabilityCheck(const Ledger& history, const std::vector<Operation>& operations,
                       const LeaseCheck& leases, const KvRules& rules)
      : history_(history), operations_(operations), leases_(leases), rules_(rules) {}

  Problem Run() {
    for (const Operation& op : operations_) {
      Index(op);
      Problem problem = op.end == Operation::End::kDone      ? CheckAnswer(op)
                        : op.end == Operation::End::kRefused ? CheckRefusal(op)
                                                             : std::nullopt;
      if (problem) return *problem + ": " + op.request.ShortDebugString();
    }
    for (std::int64_t at = rules_.own_revisions + 1; at <= history_.revision(); ++at) {
      if (claimed_.contains(at)) continue;
      if (Problem problem = Explain(at)) return problem;
    }
    return std::nullopt;
  }

 private:
  void Index(const Operation& op) {
    bool valueless = false;
    ForEachOp(op.request, [&](const RequestOp& part) {
      if (!part.request_put().value().empty()) writer_of_[part.request_put().value()] = &op;
      valueless |= part.has_request_delete_range() || part.request_put().ignore_value();
    });
    if (valueless && op.end == Operation::End::kUnknown) unanswered_valueless_.push_back(&op);
  }

  [[nodiscard]] Result<KvEffect> Model(const Operation& op, std::int64_t revision) const {
    return Execute(op.request, history_, revision, rules_.quota);
  }

  Problem CheckAnswer(const Operation& op) {
    const std::int64_t seen = op.revision - (op.answer.wrote ? 1 : 0);
    if (op.revision > history_.RevisionBefore(op.ended + 1us))
      return fmt::format("a write is lost: no member had revision {}", op.revision);
    if (seen < op.least_revision) {
      return fmt::format("a stale answer: from revision {}, where {} was the least", seen,
                         op.least_revision);
    }
    if (const std::int64_t past = PastRevisionOf(op); past != 0 && past < op.compacted)
      return "a stale answer: from a revision that had been compacted";
    const Result<KvEffect> effect = Model(op, seen);
    if (!effect.ok()) return "a request passed that should fail with " + effect.error().message;
    if (op.answer.wrote && (effect->changes != history_.ChangesOf(op.revision) ||
                            !claimed_.insert(op.revision).second))
      return fmt::format("a write is lost or misreported: it is not revision {}", op.revision);
    if (effect->answer != op.answer)
      return fmt::format("an answer does not fit revision {}", op.revision);
    return std::nullopt;
  }

  // A refusal that speaks of the keys is a read of them, and must be true at some time in the call.
  [[nodiscard]] Problem CheckRefusal(const Operation& op) const {
    const Error& error = *op.error;
    const std::string unfounded = "a request was refused for no reason, with " + error.ToString();
    if (error == errors::kCompacted) {
      const std::int64_t floor = std::max(rules_.highest_compaction, history_.base() + 1);
      return PastRevisionOf(op) < floor || rules_.short_of_space ? Problem() : unfounded;
    }
    if (error == errors::kOverQuota && rules_.short_of_space) return std::nullopt;
    if (error == errors::kKeyNotFound || error == errors::kOverQuota ||
        error == errors::kFutureRevision) {
      const std::int64_t newest = history_.RevisionBefore(op.ended + 1us);
      for (std::int64_t at = op.least_revision; at <= newest; ++at) {
        const Result<KvEffect> effect = Model(op, at);
        if (!effect.ok() && effect.error().message == error.message) return std::nullopt;
      }
      return "a stale answer: " + unfounded;
    }
    // Every request is well formed, and its caller has the right to make it.
    const bool blames_caller = error.code == Code::kInvalidArgument ||
                               error.code == Code::kPermissionDenied ||
                               error.code == Code::kUnauthenticated;
    return blames_caller ? unfounded : Problem();
  }

  // The lease whose keys are just those that the revision deletes, or zero.
  [[nodiscard]] std::int64_t LeaseEndedBy(std::int64_t at) const {
    const std::vector<Version>& changes = history_.ChangesOf(at);
    const std::vector<Version> first = history_.StateAt(changes[0].key, at - 1);
    if (first.empty() || first[0].lease == 0) return 0;
    std::vector<Version> deletions;
    for (const Version& key : history_.Range({}, at - 1)) {
      if (key.lease == first[0].lease) deletions.push_back({key.key, "", at});
    }
    return std::ranges::is_permutation(deletions, changes) ? first[0].lease : 0;
  }

  // Gives the revision an unanswered request of its own, if need be by giving another revision a
  // different one: a step of bipartite matching.
  bool Match(std::int64_t at, std::set<const Operation*>& tried) {
    for (const Operation* op : candidates_[at]) {
      if (!tried.insert(op).second) continue;
      const auto taken = matched_.find(op);
      if (taken != matched_.end() && !Match(taken->second, tried)) continue;
      matched_[op] = at;
      return true;
    }
    return false;
  }

  // For a revision that no answer claims.
  Problem Explain(std::int64_t at) {
    const std::vector<Version>& changes = history_.ChangesOf(at);
    if (!rules_.own_keys.Contains(changes[0].key)) {
      if (changes[0].deleted() || !changes[0].key.starts_with("k") ||
          foreign_values_.insert(changes[0].value).second)
        return std::nullopt;
      return fmt::format("a write was applied twice, again at revision {}", at);
    }
    Problem early_end;
    if (const std::int64_t lease = LeaseEndedBy(at); lease != 0) {
      early_end = leases_.CheckEnd(lease, history_.TimeOf(at));
      if (!early_end) return std::nullopt;
    }
    const auto makes_it = [&](const Operation* op) {
      if (op->began > history_.TimeOf(at)) return false;
      const Result<KvEffect> effect = Model(*op, at - 1);
      return effect.ok() && effect->changes == changes;
    };
    const Operation* writer = nullptr;
    for (const Version& change : changes) {
      const auto found = writer_of_.find(change.value);
      if (found == writer_of_.end() || !makes_it(found->second)) continue;
      writer = found->second;
    }
    std::vector<const Operation*>& candidates = candidates_[at];
    if (writer != nullptr && writer->end == Operation::End::kUnknown) candidates = {writer};
    std::set<const Operation*> tried;
    if (Match(at, tried)) return std::nullopt;
    std::ranges::copy_if(unanswered_valueless_, std::back_inserter(candidates), makes_it);
    tried.clear();
    if (Match(at, tried)) return std::nullopt;

    if (early_end) return early_end;
    if (writer != nullptr && writer->end == Operation::End::kRefused)
      return "a write was applied, though it was refused with " + writer->error->ToString();
    if (writer != nullptr || !candidates.empty())
      return fmt::format("a write was applied twice, again at revision {}", at);
    return fmt::format("a write is lost or invented: no request explains revision {}, of '{}'", at,
                       changes[0].key);
  }

  const Ledger& history_;
  const std::vector<Operation>& operations_;
  const LeaseCheck& leases_;
  const KvRules& rules_;
  std::set<std::int64_t> claimed_;
  std::map<std::string_view, const Operation*> writer_of_;  // By value.
  // Those whose changes may hold no value that would name them.
  std::vector<const Operation*> unanswered_valueless_;
  std::map<std::int64_t, std::vector<const Operation*>> candidates_;
  std::map<const Operation*, std::int64_t> matched_;
  std::set<std::string_view> foreign_values_;
};
}  // namespace

Problem CheckLinearizable(const Ledger& history, const std::vector<Operation>& operations,
                          const LeaseCheck& leases, const KvRules& rules) {
  return LinearizabilityCheck(history, operations, leases, rules).Run();
}
}  // namespace holdfast::sim
