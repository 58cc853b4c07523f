#include "proxy/upstream/cluster_binding.h"

#include <gtest/gtest.h>

namespace holdfast::proxy {
namespace {
Url At(const std::string& host) { return {false, false, host, 2379}; }

UpstreamStatus Member(const std::string& host, std::uint64_t cluster,
                      const std::vector<std::uint64_t>& ancestors = {}) {
  UpstreamStatus server;
  server.url = At(host);
  server.cluster = ClusterId{cluster};
  for (const std::uint64_t id : ancestors) server.ancestors.push_back(ClusterId{id});
  return server;
}

// Every etcd here has the same cluster id.
UpstreamStatus Etcd(const std::string& host, std::uint64_t node,
                    const std::vector<std::string>& listed) {
  UpstreamStatus server = Member(host, 7);
  server.etcd = true;
  server.node = node;
  server.revision = Revision(10);
  server.members = listed.size();
  for (const std::string& each : listed) server.member_urls.push_back(At(each).ToString());
  return server;
}

class ClusterBindingTest : public testing::Test {
 protected:
  // The hosts that are admissible, run together.
  std::string Admitted(std::vector<UpstreamStatus> answers) {
    search.answers = std::move(answers);
    std::string hosts;
    for (const UpstreamStatus& server : binding.Admissible(search)) hosts += server.url.host;
    return hosts;
  }

  ClusterBinding binding{{At("a"), At("b"), At("c")}};
  ClusterBinding::Search search{{}, /*complete=*/true, /*may_succeed=*/true, Revision(10)};
};

TEST_F(ClusterBindingTest, OnlyEndpointsDecideTheCluster) {
  EXPECT_EQ(Admitted({Member("x", 2)}), "");
  EXPECT_EQ(Admitted({Member("a", 1), Member("x", 2), Member("y", 2)}), "a");
  EXPECT_EQ(Admitted({Member("a", 1), Member("b", 2)}), "");
  EXPECT_EQ(Admitted({Member("a", 1), Member("b", 2), Member("c", 2)}), "bc");
}

TEST_F(ClusterBindingTest, AMinorityOfTheEndpointsWaitsForTheOthers) {
  search.complete = false;
  EXPECT_EQ(Admitted({Member("a", 1)}), "");
  EXPECT_EQ(Admitted({Member("a", 1), Member("b", 1)}), "ab");
}

TEST_F(ClusterBindingTest, LeaderlessRemainsDoNotOutvoteTheirSuccessor) {
  std::vector answers{Member("a", 1), Member("b", 1), Member("c", 2, {1})};
  EXPECT_EQ(Admitted(answers), "ab");
  answers[0].problem = answers[1].problem = "it has no leader";
  EXPECT_EQ(Admitted(answers), "c");
}

TEST_F(ClusterBindingTest, ASuccessorDescendsFromTheClusterOrFromOneOfItsAncestors) {
  binding.Bind(Member("a", 3, {2, 1}));
  EXPECT_EQ(Admitted({Member("a", 4, {3, 2, 1})}), "a");
  EXPECT_EQ(Admitted({Member("a", 4, {1})}), "a");
  EXPECT_EQ(Admitted({Member("a", 2, {1})}), "");
  EXPECT_EQ(Admitted({Member("a", 4)}), "");
  EXPECT_EQ(Admitted({Member("a", 4, {9})}), "");
  EXPECT_EQ(Admitted({Member("x", 4, {3})}), "");
  EXPECT_EQ(Admitted({Member("a", 4, {3}), Member("b", 5, {3})}), "");
  EXPECT_EQ(Admitted({Member("a", 4, {3}), Member("x", 3)}), "x");
  search.may_succeed = false;
  EXPECT_EQ(Admitted({Member("a", 4, {3})}), "");
}

TEST_F(ClusterBindingTest, AFencedClusterIsLeftAndTheProxiesBelowAreTold) {
  UpstreamStatus usurper = Member("a", 2, {1});
  binding.Bind(usurper);
  usurper.fenced = true;
  EXPECT_EQ(Admitted({usurper, Member("b", 2, {1}), Member("c", 1)}), "c");
  EXPECT_TRUE(binding.Bind(Member("c", 1)));
  EXPECT_EQ(binding.ancestors(), std::vector{ClusterId{2}});
}

TEST_F(ClusterBindingTest, AnEtcdAtAnAdvertisedUrlMustAdvertiseAnEndpoint) {
  binding.Bind(Etcd("a", 1, {"a", "x"}));
  EXPECT_EQ(Admitted({Etcd("x", 2, {"a", "x"})}), "x");
  EXPECT_EQ(Admitted({Etcd("x", 2, {"x", "y"})}), "");
  EXPECT_EQ(Admitted({Etcd("x", 1, {"a"})}), "");
}

TEST_F(ClusterBindingTest, EtcdsWithEqualIdsAtTheEndpointsAreToldApart) {
  EXPECT_EQ(Admitted({Etcd("a", 1, {"a"}), Etcd("b", 1, {"b"})}), "");
  binding.Bind(Etcd("a", 1, {"localhost"}));
  EXPECT_EQ(Admitted({Etcd("a", 1, {"localhost"}), Etcd("b", 1, {"localhost"})}), "a");
  UpstreamStatus wiped = Etcd("a", 1, {"localhost"});
  wiped.revision = Revision(1);
  EXPECT_EQ(Admitted({wiped}), "");
}

TEST_F(ClusterBindingTest, EtcdIsSucceededOnlyByTheClusterThatWasImportedFromIt) {
  binding.Bind(Etcd("a", 1, {"a"}));
  UpstreamStatus target = Member("a", 1);
  EXPECT_EQ(Admitted({target}), "");
  target.imported_from = ClusterId{8};
  EXPECT_EQ(Admitted({target}), "");
  target.imported_from = ClusterId{7};
  EXPECT_EQ(Admitted({target}), "a");
}
}  // namespace
}  // namespace holdfast::proxy
