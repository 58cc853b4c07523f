#pragma once
#include <gtest/gtest.h>

#include <map>
#include <string>

#include "core/cluster/cluster_view.h"

namespace holdfast {
// A cluster as member 1, its leader, sees it. Every member is up and caught up until a test says
// otherwise.
class ViewTest : public testing::Test {
 protected:
  void Add(std::uint64_t id, const std::string& zone, bool votes) {
    MemberInfo member;
    member.id = MemberId{id};
    member.data_dir_id = id;
    member.learner = member.standby = !votes;
    member.peer_urls = {"http://m" + std::to_string(id)};
    member.profile = {"m" + std::to_string(id), {}, zone, 0, kFeatureLevel};
    membership.feature_level = kFeatureLevel;
    membership.Put(member);
    reports[id].set_steady(true);
    reports[id].set_feature_level(kFeatureLevel);
    view.peers[member.id] = {&reports[id], view.now, true, {}, true, true};
  }
  void AddVoters(const std::string& zones) {
    for (std::size_t i = 0; i < zones.size(); ++i) Add(i + 1, zones.substr(i, 1), /*votes=*/true);
  }
  void Silence(std::uint64_t id) {
    view.peers[MemberId{id}] = {.changed = view.now};
    for (auto& [other, report] : reports) report.add_silent(id);
  }
  MemberInfo& member(std::uint64_t id) { return membership.members.at(id - 1); }

  MemberOptions options;
  Membership membership;
  std::map<std::uint64_t, peer::HealthReport> reports;
  ClusterView view{Instant(1h), MemberId{1}, Instant(), membership, {}, {}};
};
}  // namespace holdfast
