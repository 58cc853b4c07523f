#include <gtest/gtest.h>

#include "core/cluster/cluster_identity.h"
#include "core/peer/peer_urls.h"

namespace holdfast {
namespace {
bool AllOnLoopback(std::vector<std::string> urls) {
  MemberOptions options;
  options.peer_urls = std::move(urls);
  return OnLoopback(options);
}

TEST(IdentityTest, AMemberIsOnLoopbackOnlyIfEveryPeerUrlIs) {
  EXPECT_TRUE(AllOnLoopback({"http://127.0.0.2:2380", "http://localhost:2380"}));
  EXPECT_FALSE(AllOnLoopback({"http://127.db.example.com:2380"}));
  EXPECT_FALSE(AllOnLoopback({"http://127.0.0.1:2380", "http://10.0.0.1:2380"}));
}

TEST(IdentityTest, WithNoRecordOfTheTokenOnlyAFounderInsistsOnTheDefault) {
  ClusterIdentity identity;
  identity.stored.member = MemberId{1};
  identity.stored.token = MemberOptions().initial_cluster_token;
  EXPECT_EQ(identity.Token(), 0);
  MemberInfo founder;
  founder.id = identity.stored.member;
  identity.founders.Put(founder);
  EXPECT_NE(identity.Token(), 0);
}
}  // namespace
}  // namespace holdfast
