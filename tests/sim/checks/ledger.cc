#include "tests/sim/checks/ledger.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/check.h"

namespace holdfast::sim {
namespace {
std::string Summarize(const std::vector<Version>& changes) {
  std::string text;
  for (const Version& change : changes)
    text += fmt::format(" {}={:.12} (version {})", change.key, change.value, change.version);
  return text;
}
}  // namespace

void Ledger::StartFrom(std::int64_t revision, const std::vector<Version>& keys, Instant when) {
  HOLDFAST_CHECK(by_key_.empty());
  base_ = revision;
  base_time_ = when;
  for (const Version& key : keys) by_key_[key.key][revision] = key;
}

Problem Ledger::Record(std::int64_t at, const std::vector<Version>& changes, Instant when) {
  if (at > revision() + 1) return fmt::format("the revision skipped to {}", at);
  if (at <= revision()) {
    if (ChangesOf(at) == changes) return std::nullopt;
    return fmt::format("a write is lost: revision {} has two different contents:{} and{}", at,
                       Summarize(ChangesOf(at)), Summarize(changes));
  }
  revisions_.push_back({changes, when});
  for (const Version& change : changes) by_key_[change.key][at] = change;
  return std::nullopt;
}

std::int64_t Ledger::RevisionBefore(Instant when) const {
  if (when <= base_time_) return 1;
  return base_ +
         (std::ranges::lower_bound(revisions_, when, {}, &Entry::applied) - revisions_.begin());
}

std::vector<Version> Ledger::Range(const KeyRange& range, std::int64_t at) const {
  std::vector<Version> keys;
  for (auto it = by_key_.lower_bound(range.begin); it != by_key_.end() && range.Contains(it->first);
       ++it) {
    auto version = it->second.upper_bound(at);
    if (version == it->second.begin()) continue;
    if (!(--version)->second.deleted()) keys.push_back(version->second);
  }
  return keys;
}

std::vector<Version> Ledger::StateAt(const std::string& key, std::int64_t at) const {
  return Range(key.empty() ? KeyRange() : KeyRange::FromWire(key, ""), at);
}
}  // namespace holdfast::sim
