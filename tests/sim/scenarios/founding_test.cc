// A cluster is founded once, and a member that has forgotten something does not act as if it knew.
#include "core/api/errors.h"
#include "core/api/etcd/cluster.pb.h"
#include "core/api/etcd/lease.pb.h"
#include "core/api/node.pb.h"
#include "core/cluster/profile.h"
#include "core/storage/files.h"
#include "tests/sim/scenarios/story.h"

namespace holdfast::sim {
namespace {
class Founding : public Story {
 protected:
  void Grow() {
    etcdserverpb::MemberAddRequest request;
    request.add_peerurls(cluster().AddHost().url());
    ASSERT_TRUE(Call<etcdserverpb::MemberAddResponse>(0, Method::kMemberAdd, request).ok());
    host(cluster().size() - 1).Start();
    ASSERT_TRUE(Within(10s, [&] { return cluster().Votes(cluster().size() - 1); }));
  }
  void PrepareGroup(std::size_t size, bool bootstrap) {
    MemberOptions options;
    options.join = "balancer:2380";
    options.join_token = "secret";
    options.voters = 3;
    options.bootstrap = bootstrap;
    Prepare(size, options);
    for (std::size_t i = 0; i < size; ++i) host(i).options.initial_cluster.clear();
  }
  void ExpectOneCluster() {
    ASSERT_TRUE(cluster().Settle());
    for (std::size_t i = 0; i < cluster().size(); ++i)
      EXPECT_EQ(host(i).member().cluster(), host(0).member().cluster());
  }
  // Runs the member on, and then stops it with the disk that it had before.
  void RollBack(std::size_t index, const std::function<void()>& meanwhile) {
    FakeDisk copy;
    const std::vector<std::string> names = *host(index).disk.List();
    for (const std::string& name : names)
      ASSERT_TRUE(storage::WriteWhole(copy, name, host(index).disk.Contents(name)).ok());
    meanwhile();
    host(index).Kill();
    host(index).disk = copy;
  }
};

TEST_F(Founding, TheWipedFoundersOfAGrownClusterJoinIt) {
  Begin(3);
  for (int i = 0; i < 4; ++i) Grow();
  ASSERT_TRUE(Put(0, "k", "v").ok());
  for (std::size_t i = 0; i < 3; ++i) host(i).Kill();
  for (std::size_t i = 0; i < 3; ++i) {
    host(i).disk.Wipe();
    host(i).Start();
  }
  Pass(20s);
  ExpectOneCluster();
  EXPECT_EQ(Get(0, "k"), "v");
}

TEST_F(Founding, ANewMemberIsNotPutOffByAnotherClusterAtTheFoundersAddresses) {
  Begin(1);
  Grow();
  Grow();
  etcdserverpb::MemberRemoveRequest remove;
  remove.set_id(Raw(host(0).view()->id));
  ASSERT_TRUE(Call<etcdserverpb::MemberRemoveResponse>(1, Method::kMemberRemove, remove).ok());
  host(0).Wipe();
  Pass(5s);
  host(0).Start();
  ASSERT_TRUE(Within(10s, [&] { return cluster().InOtherCluster(host(0)); }));

  Host& newcomer = cluster().AddHost();
  newcomer.options.initial_cluster.erase(newcomer.options.initial_cluster.begin());
  etcdserverpb::MemberAddRequest add;
  add.add_peerurls(newcomer.url());
  ASSERT_TRUE(Call<etcdserverpb::MemberAddResponse>(1, Method::kMemberAdd, add).ok());
  // The stranger's refusal arrives before the log does.
  for (std::size_t i = 1; i < 3; ++i) network().path(i, 3).delay = 30ms;
  newcomer.Start();
  EXPECT_TRUE(Within(10s, [&] { return cluster().Votes(3); }));
}

TEST_F(Founding, BootstrapOnEveryMachineFoundsOneCluster) {
  PrepareGroup(7, /*bootstrap=*/true);
  Start();
  ExpectOneCluster();
}

TEST_F(Founding, BootstrapFoundsNothingWhileTheJoinNameIsSilent) {
  PrepareGroup(3, /*bootstrap=*/true);
  network().Everywhere([](Path& path) { path.cut = true; });
  for (std::size_t i = 0; i < 3; ++i) host(i).Start();
  Pass(60s);
  EXPECT_FALSE(cluster().leader());
  network().Heal();
  ExpectOneCluster();
}

TEST_F(Founding, ClusterInitNeedsTheJoinTokenAndFoundsOnce) {
  PrepareGroup(3, /*bootstrap=*/false);
  for (std::size_t i = 0; i < 3; ++i) host(i).Start();
  EXPECT_TRUE(cluster().Await(host(0), Method::kClusterInit, "").error() ==
              errors::kPermissionDenied);
  holdfastpb::ClusterInitRequest request;
  request.set_join_proof(ClusterInitProof("secret"));
  int answered = 0, founded = 0;
  for (std::size_t i = 0; i < 3; ++i) {
    cluster().Ask(host(i), Method::kClusterInit, request.SerializeAsString(), 20s,
                  [&](const Result<std::string>& answer) {
                    ++answered;
                    founded += answer.ok() ? 1 : 0;
                  });
  }
  ASSERT_TRUE(Within(20s, [&] { return answered == 3; }));
  EXPECT_EQ(founded, 1);
  ExpectOneCluster();
}

TEST_F(Founding, ForceNewClusterDoesNothingBesideAWorkingMajorityOrWhenLeftOn) {
  Begin(3);
  const ClusterId id = host(0).member().cluster();
  host(2).Kill();
  ASSERT_TRUE(Put(0, "k", "late").ok());
  host(2).options.force_new_cluster = true;
  host(2).Start();
  Pass(10s);
  EXPECT_EQ(Get(2, "k"), "late");
  // All restart, and the one with the flag comes first.
  for (std::size_t i = 0; i < 3; ++i) host(i).CutPower();
  host(2).Start();
  Pass(10s);
  EXPECT_FALSE(cluster().leader());
  Start();
  EXPECT_EQ(host(2).member().cluster(), id);
  EXPECT_EQ(Get(2, "k"), "late");
}

TEST_F(Founding, AMemberOnAnOldCopyOfItsDiskCannotHelpToElectOneThatLacksAWrite) {
  Begin(3);
  const std::size_t holder = leader(), copied = follower(1), behind = follower(2);
  RollBack(copied, [&] {
    Pass(5s);
    Isolate(behind);
    ASSERT_TRUE(Put(holder, "k", "acknowledged").ok());
    host(holder).Kill();
  });
  network().Heal();
  host(copied).Start();
  Pass(20s);
  EXPECT_TRUE(host(copied).Logged("old copy"));
  ASSERT_FALSE(cluster().leader());
  EXPECT_NE(Get(copied, "k", /*serializable=*/true), "none");
  host(holder).Start();
  Pass(5s);
  EXPECT_EQ(Get(copied, "k"), "acknowledged");
  // It votes again.
  host(holder).Kill();
  EXPECT_TRUE(Put(behind, "k", "later").ok());
}

TEST_F(Founding, AMemberOnAnOldCopyWaitsForMembersThatTheCopyDoesNotList) {
  Begin(3);
  RollBack(2, [&] {
    Grow();
    Grow();
    Pass(2s);
    Isolate(0);
    Isolate(1);
    Pass(5s);
    ASSERT_TRUE(Put(3, "k", "acknowledged").ok());
    host(3).Kill();
    host(4).Kill();
  });
  network().Heal();
  host(2).Start();
  Pass(20s);
  EXPECT_TRUE(host(2).Logged("old copy"));
  ASSERT_FALSE(cluster().leader());
  Start();
  EXPECT_EQ(Get(2, "k"), "acknowledged");
}

TEST_F(Founding, AClusterDoesNotGiveWayToASurvivorThatItHasRemoved) {
  Begin(3);
  const ClusterId id = host(0).member().cluster();
  etcdserverpb::MemberRemoveRequest remove;
  remove.set_id(Raw(host(2).view()->id));
  host(2).Kill();
  Isolate(2);
  host(2).options.force_new_cluster = true;
  host(2).Start();
  Pass(10s);
  ASSERT_TRUE(cluster().InOtherCluster(host(2)));
  // The operator means to replace it, so the cluster calls at its address again.
  ASSERT_TRUE(Call<etcdserverpb::MemberRemoveResponse>(0, Method::kMemberRemove, remove).ok());
  etcdserverpb::MemberAddRequest add;
  add.add_peerurls(host(2).url());
  ASSERT_TRUE(Call<etcdserverpb::MemberAddResponse>(0, Method::kMemberAdd, add).ok());
  ASSERT_TRUE(Put(0, "k", "late").ok());
  Pass(1s);
  for (std::size_t i = 0; i < 2; ++i) host(i).Kill();
  network().Heal();
  for (std::size_t i = 0; i < 2; ++i) host(i).Start();
  Pass(10s);
  EXPECT_EQ(host(0).cluster_id(), id);
  EXPECT_EQ(Get(0, "k"), "late");
}

TEST_F(Founding, TwoOldCopiesOfThreeFollowTheThird) {
  Begin(3);
  RollBack(0, [&] {
    RollBack(1, [&] {
      ASSERT_TRUE(Put(2, "k", "v").ok());
      Pass(1s);
    });
  });
  Start();
  EXPECT_EQ(Get(0, "k"), "v");
}

TEST_F(Founding, TimeInWhichNothingCommitsDoesNotCountAgainstALease) {
  Begin(3);
  const std::size_t via = leader();
  etcdserverpb::LeaseGrantRequest grant;
  grant.set_id(7);
  grant.set_ttl(3);
  ASSERT_TRUE(Call<etcdserverpb::LeaseGrantResponse>(via, Method::kLeaseGrant, grant).ok());
  ASSERT_TRUE(Put(via, "k", "leased", 7).ok());
  host(follower(1)).disk.full = host(follower(2)).disk.full = true;
  Pass(20s);
  for (std::size_t i = 0; i < 3; ++i) host(i).disk.full = false;
  Pass(2s);
  EXPECT_EQ(Get(via, "k"), "leased");
  Pass(3s);
  EXPECT_EQ(Get(via, "k"), "none");
}
}  // namespace
}  // namespace holdfast::sim
