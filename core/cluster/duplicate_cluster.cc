#include "core/cluster/duplicate_cluster.h"

#include <algorithm>

namespace holdfast {
namespace {
constexpr std::uint32_t kLeastVotersOnceRebuilt = 3;

template <typename List, typename Item>
bool Has(const List& list, const Item& item) {
  return std::ranges::find(list, item) != list.end();
}

// Whether `newcomer` stands where members of `owner` should: behind its --join name, or at their
// peer URLs from its founding on.
bool TakesPlaceOf(const peer::Claim& newcomer, const peer::Claim& owner) {
  if (owner.met_by_join_name() && !owner.group().empty() && owner.group() == newcomer.group())
    return true;
  const auto listed = [&](const std::string& url) { return Has(owner.member_urls(), url); };
  return listed(newcomer.url()) && std::ranges::all_of(newcomer.founder_urls(), listed);
}

// One survivor or one backup is a minority of the old cluster, until the operator has rebuilt a
// whole cluster from it. After that it is the old cluster that has come back in error.
bool IsRebuilt(const peer::Claim& successor, const peer::Claim& ancestor) {
  return successor.voters() >= std::max(ancestor.voters(), kLeastVotersOnceRebuilt);
}
}  // namespace

bool IsDuplicate(const peer::Claim& own, const peer::Claim& other) {
  if (!other.has_leader()) return false;
  if (Has(own.ancestors(), other.cluster()))
    return TakesPlaceOf(own, other) && !IsRebuilt(own, other);
  if (Has(other.ancestors(), own.cluster()))
    return TakesPlaceOf(other, own) && IsRebuilt(other, own);
  if (own.token() != other.token() && own.token() != 0 && other.token() != 0) return false;
  if (!TakesPlaceOf(own, other)) return false;
  return !TakesPlaceOf(other, own) || std::pair(own.founded_at(), own.cluster()) >
                                          std::pair(other.founded_at(), other.cluster());
}
}  // namespace holdfast
