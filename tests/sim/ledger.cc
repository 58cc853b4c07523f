#include "tests/sim/ledger.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>

namespace holdfast::sim {
using Kind = Operation::Kind;

std::optional<std::string> Ledger::Record(std::int64_t at, const std::vector<Version>& changes) {
  if (at > revision() + 1) return fmt::format("a watch skipped to revision {}", at);
  if (at <= revision()) {
    if (changes_.at(at - 2) == changes) return std::nullopt;
    return fmt::format("a write is lost: revision {} has two different contents", at);
  }
  changes_.push_back(changes);
  for (const Version& change : changes) {
    by_key_[change.key][at] = change.value;
    if (!change.value.empty() && !values_.insert(change.value).second) {
      return fmt::format("a write was applied twice, again at revision {}", at);
    }
  }
  return std::nullopt;
}

std::vector<Version> Ledger::StateAt(const std::string& key, std::int64_t at) const {
  std::vector<Version> state;
  for (const auto& [name, versions] : by_key_) {
    if (!key.empty() && name != key) continue;
    auto version = versions.upper_bound(at);
    if (version == versions.begin()) continue;
    if (!(--version)->second.empty()) state.push_back({name, version->second, version->first});
  }
  return state;
}

bool Ledger::Fits(const Operation& op) const {
  if (op.kind == Kind::kRead) return op.seen == StateAt(op.key, op.revision);
  const std::vector<Version> before = StateAt(op.key, op.revision - (op.changed ? 1 : 0));
  const bool should_change =
      op.kind == Kind::kPut ? true
      : op.kind == Kind::kDelete
          ? !before.empty()
          : op.expected_revision == (before.empty() ? 0 : before[0].revision);
  if (op.changed != should_change) return false;
  if (!op.changed) return !values_.contains(op.value);
  return changes_.at(op.revision - 2) == std::vector<Version>{{op.key, op.value, op.revision}};
}

std::optional<std::string> Ledger::Judge(const std::vector<Operation>& operations) const {
  std::map<Instant, std::int64_t> finished;  // The highest revision answered by then.
  for (const Operation& op : operations) {
    if (op.end == Operation::End::kRefused && values_.contains(op.value)) {
      return "a write was refused, and applied all the same";
    }
    if (op.end != Operation::End::kDone) continue;
    if (op.revision > revision())
      return fmt::format("a write is lost: revision {} is gone", op.revision);
    if (!Fits(op)) {
      return fmt::format("{} of '{}' does not fit revision {}",
                         op.kind == Kind::kRead ? "a read" : "a write is lost or misreported: that",
                         op.key, op.revision);
    }
    finished[op.ended] = std::max(finished[op.ended], op.revision);
  }
  std::int64_t highest = 0;
  for (auto& [when, at] : finished) at = highest = std::max(highest, at);
  for (const Operation& op : operations) {
    auto earlier = finished.lower_bound(op.began);
    if (op.end != Operation::End::kDone || earlier == finished.begin()) continue;
    if (const std::int64_t floor = (--earlier)->second;
        op.revision < floor + (op.changed ? 1 : 0)) {
      return fmt::format("a stale answer: revision {} after {} had been seen", op.revision, floor);
    }
  }
  return std::nullopt;
}

std::optional<std::string> Ledger::JudgeDeletions(const std::vector<Operation>& operations,
                                                  const std::vector<Instant>& recorded) const {
  std::set<std::string> keys;
  std::set<std::int64_t> claimed;
  std::map<std::string, Instant> leased;                  // By value.
  std::map<std::string, std::deque<Instant>> unanswered;  // When each such delete began, by key.
  for (const Operation& op : operations) {
    keys.insert(op.key);
    if (op.leased_until) leased[op.value] = *op.leased_until;
    if (op.kind != Kind::kDelete) continue;
    if (op.end == Operation::End::kUnknown) unanswered[op.key].push_back(op.began);
    if (op.changed) claimed.insert(op.revision);
  }
  for (std::int64_t at = 2; at <= revision(); ++at) {
    for (const Version& change : changes_.at(at - 2)) {
      if (!change.value.empty() || !keys.contains(change.key) || claimed.contains(at)) continue;
      const std::vector<Version> before = StateAt(change.key, at - 1);
      if (before.empty()) return fmt::format("revision {} deletes a key that was not there", at);
      const auto lease = leased.find(before[0].value);
      if (lease != leased.end() && lease->second <= recorded.at(at - 2)) continue;
      std::deque<Instant>& deletes = unanswered[change.key];
      if (deletes.empty() || deletes.front() > recorded.at(at - 2)) {
        return fmt::format("a write is lost: {} at revision {}",
                           lease != leased.end() ? "its lease ended early" : "its key vanished",
                           at);
      }
      deletes.pop_front();
    }
  }
  return std::nullopt;
}

std::optional<std::string> Ledger::Judge(const WatchRecord& watch) const {
  if (watch.through > revision()) return "a watch saw a revision that is gone";
  std::vector<Version> expected;
  for (std::int64_t at = std::max<std::int64_t>(watch.from, 2); at <= watch.through; ++at) {
    for (const Version& change : changes_.at(at - 2)) {
      if (watch.key.empty() || change.key == watch.key) expected.push_back(change);
    }
  }
  if (expected == watch.events) return std::nullopt;
  return fmt::format("a watch from {} to {} missed or repeated events: {} for {}", watch.from,
                     watch.through, watch.events.size(), expected.size());
}
}  // namespace holdfast::sim
