#include "core/cluster/duplicate_cluster.h"

#include <algorithm>
#include <tuple>

namespace holdfast {
namespace {
constexpr std::uint32_t kLeastVotersOfWholeCluster = 3;
// Far more than elections take off a replicated clock, or than a message is delayed.
constexpr Duration kOutlivedBy = 1min;

template <typename List, typename Item>
bool Has(const List& list, const Item& item) {
  return std::ranges::find(list, item) != list.end();
}

// Wiped founders come back together, also those that `owner` has removed since.
bool FoundedAtAddressesOf(const peer::ClusterDescriptor& cluster,
                          const peer::ClusterDescriptor& owner) {
  return std::ranges::all_of(cluster.founder_urls(), [&](const std::string& url) {
    return Has(owner.member_urls(), url) || Has(owner.founder_urls(), url);
  });
}

// Whether the clients of `owner` may reach `cluster` instead.
bool Duplicates(const peer::ClusterDescriptor& cluster, const peer::ClusterDescriptor& owner) {
  if (cluster.replaces() == owner.cluster()) return true;
  if (cluster.token() != owner.token() && cluster.token() != 0 && owner.token() != 0 &&
      !Has(cluster.ancestors(), owner.cluster()))
    return false;
  if (owner.met_by_join_name() && !owner.group().empty() && owner.group() == cluster.group())
    return true;
  return (owner.met_by_join_name() || Has(owner.member_urls(), cluster.url())) &&
         FoundedAtAddressesOf(cluster, owner);
}

// The ancestor, or else the older. But where only a --join name connects the two, one of fewer than
// three voters may be a forgotten trial, and does not count as the original of a larger one.
bool IsOriginal(const peer::ClusterDescriptor& one, const peer::ClusterDescriptor& other) {
  const bool only_by_name = !FoundedAtAddressesOf(one, other) && !FoundedAtAddressesOf(other, one);
  const auto rank = [&](const peer::ClusterDescriptor& of, const peer::ClusterDescriptor& rival) {
    return std::tuple(Has(rival.ancestors(), of.cluster()),
                      only_by_name && of.voters() >= kLeastVotersOfWholeCluster, rival.founded_at(),
                      rival.cluster());
  };
  return rank(one, other) > rank(other, one);
}

// A replicated clock runs only while its cluster commits, and a successor's goes on from its
// ancestor's. So a cluster that has worked all along is never outlived.
bool HasOutlived(const peer::ClusterDescriptor& cluster, const peer::ClusterDescriptor& original) {
  return cluster.voters() >= std::max(original.voters(), kLeastVotersOfWholeCluster) &&
         Duration(std::max<std::int64_t>(cluster.clock(), 0)) - kOutlivedBy >
             Duration(original.clock());
}
}  // namespace

bool MustStopAsDuplicate(const peer::ClusterDescriptor& own, const peer::ClusterDescriptor& other) {
  if (!other.has_leader() || !(Duplicates(own, other) || Duplicates(other, own))) return false;
  return IsOriginal(own, other) ? HasOutlived(other, own) : !HasOutlived(own, other);
}
}  // namespace holdfast
