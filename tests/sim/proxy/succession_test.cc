// Which cluster a proxy serves when others answer at the addresses that it knows.
#include "tests/sim/proxy/fixture.h"

namespace holdfast::sim {
namespace {
class SuccessionTest : public ProxyFixture {
 protected:
  void Replace(Host& outsider) {
    for (std::size_t i = 0; i < 3; ++i) {
      cluster.host(i).Kill();
      fleet.addresses[cluster.host(i).options.name] = &outsider;
    }
    Wait(10s);
  }
  std::string Backup() { return *TakeBackup(cluster, cluster.host(0)); }
  std::string KeysOf(Host& host) { return Client(cluster, host).Get("*")->pairs; }
};

TEST_F(SuccessionTest, AStrangerAtAnAdvertisedUrlGetsNoWrite) {
  Host& stranger = fleet.AddOutsider();
  fleet.addresses = {{"m1", &stranger}, {"m2", &stranger}};
  for (int i = 0; i < 16; ++i) ASSERT_TRUE(Client(cluster, AddProxy()).Put("k", "v").ok());
  EXPECT_EQ(Direct().Get("k")->version, 16);
  cluster.host(0).Kill();
  Wait(10s);
  EXPECT_TRUE(Client(cluster, fleet[0]).Put("k", "v").error() == errors::kNoLeader);
  EXPECT_EQ(KeysOf(stranger), "");
}

TEST_F(SuccessionTest, ACopyRestoredAtAnAdvertisedUrlIsNoSuccessor) {
  Host& copy = fleet.AddOutsider(Backup());
  fleet.addresses = {{"m1", &copy}, {"m2", &copy}};
  Client client(cluster, AddProxy());
  cluster.host(0).Kill();
  Wait(10s);
  EXPECT_TRUE(client.Put("k", "v").error() == errors::kNoLeader);
}

TEST_F(SuccessionTest, EndpointsThatDisagreeAreSettledOnlyByAMajority) {
  Host& stranger = fleet.AddOutsider();
  fleet.addresses = {{"m0", &stranger}};
  const Error error = Client(cluster, AddProxy({}, {"m0", "m1"})).Put("k", "1").error();
  EXPECT_NE(error.detail.find("do not agree"), std::string::npos) << error.ToString();
  ASSERT_TRUE(Client(cluster, AddProxy({}, {"m0", "m1", "m2"})).Put("k", "2").ok());
  EXPECT_EQ(Direct().Get("k")->pairs, "k=2");
  EXPECT_EQ(KeysOf(stranger), "");
}

TEST_F(SuccessionTest, AnEmptyClusterAtTheSameAddressesIsRefusedUntilTheRealOneReturns) {
  Client client(cluster, AddProxy());
  ASSERT_TRUE(client.Put("k", "old").ok());
  const auto watch = client.Watch("k");
  Wait();
  Host& stranger = fleet.AddOutsider();
  Replace(stranger);
  const Error error = client.Put("k", "lost").error();
  EXPECT_NE(error.detail.find("another cluster"), std::string::npos) << error.ToString();
  EXPECT_EQ(KeysOf(stranger), "");

  fleet.addresses.clear();
  ASSERT_TRUE(cluster.Start());
  Wait(5s);
  ASSERT_TRUE(client.Put("k", "new").ok());
  EXPECT_EQ(News(watch), (Lines{"created", "k=new@3"}));
}

TEST_F(SuccessionTest, BothTiersFollowEachRestoreAndServeNothingOld) {
  AddProxy();
  Client client(cluster, AddProxy({}, {"p0"}));
  ASSERT_TRUE(client.Put("k", "saved").ok());
  Wait();
  const std::string backup = Backup();
  ASSERT_TRUE(client.Put("k", "lost").ok());
  const auto watch = client.Watch("k");
  Wait();
  Host& first = fleet.AddOutsider(backup);
  Replace(first);
  EXPECT_EQ(News(watch), (Lines{"created", "compacted 3"}));
  EXPECT_EQ(client.Get("k", kSerializable)->pairs, "k=saved");
  ASSERT_TRUE(client.Put("k", "lost again").ok());

  first.Kill();
  Host& second = fleet.AddOutsider(backup);
  Replace(second);
  EXPECT_EQ(client.Get("k", kSerializable)->pairs, "k=saved");
  ASSERT_TRUE(client.Put("k", "new").ok());
  EXPECT_EQ(KeysOf(second), "k=new");
}

TEST_F(SuccessionTest, ARestoredCopyDoesNotTakeAProxyFromAClusterThatStillAnswers) {
  Client client(cluster, AddProxy());
  Host& copy = fleet.AddOutsider(Backup());
  fleet.addresses = {{"m0", &copy}};
  cluster.host(0).Kill();
  Wait(10s);
  ASSERT_TRUE(client.Put("k", "v").ok());
  EXPECT_EQ(KeysOf(copy), "");
}
}  // namespace
}  // namespace holdfast::sim
