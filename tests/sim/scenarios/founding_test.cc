// A cluster is founded once, and a member that has forgotten something does not act as if it knew.
#include <set>

#include "core/api/errors.h"
#include "core/api/etcd/cluster.pb.h"
#include "core/api/etcd/lease.pb.h"
#include "core/api/node.pb.h"
#include "core/cluster/join_proof.h"
#include "core/member/restore.h"
#include "core/peer/peer_urls.h"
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
  void Remove(std::size_t via, MemberId id) {
    etcdserverpb::MemberRemoveRequest request;
    request.set_id(Raw(id));
    ASSERT_TRUE(Call<etcdserverpb::MemberRemoveResponse>(via, Method::kMemberRemove, request).ok());
  }
  void Force(std::size_t index) {
    host(index).Kill();
    Pass(1s);
    host(index).options.force_new_cluster = true;
    ASSERT_TRUE(host(index).Start());
  }
  void Separate(const std::set<std::size_t>& side) {
    for (std::size_t from = 0; from < cluster().size(); ++from) {
      for (std::size_t to = 0; to < cluster().size(); ++to)
        network().path(from, to).cut = side.contains(from) != side.contains(to);
    }
  }
  bool Fenced(std::size_t index) {
    return host(index).up() && host(index).Logged("has stopped serving") && !host(index).view();
  }
  // `edit` sees each message that is not Raft's own. It may change it, or return false to drop it.
  void EditMessages(const std::function<bool(std::size_t from, peer::PeerMessage&)>& edit) {
    network().filter = [edit](std::size_t from, std::size_t /*to*/, std::string& frame) {
      Envelope envelope = DecodeEnvelope(SharedBytes(frame)).value();
      if (envelope.raft) return true;
      frame.resize(frame.size() - envelope.message.ByteSizeLong());
      return edit(from, envelope.message) && envelope.message.AppendToString(&frame);
    };
  }
  // m2 is down while m3 is added and m1 removed. Then all stop, and m2 and m3 return.
  void LeaveAVoterThatDoesNotListTheOnlyCandidate() {
    Begin(3);
    host(2).Kill();
    Grow();
    Remove(0, raft(1).self());
    ASSERT_TRUE(Put(3, "k", "v").ok());
    for (const std::size_t i : {0, 1, 3}) host(i).Kill();
    host(2).Start();
    host(3).Start();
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

TEST_F(Founding, AVoteCountsThoughTheVoterDoesNotListTheCandidate) {
  LeaveAVoterThatDoesNotListTheOnlyCandidate();
  EXPECT_EQ(Get(2, "k"), "v");
}

TEST_F(Founding, AVoteCountsThoughTheVoterIsOfTheFirstReleaseAndNeverPingsBack) {
  LeaveAVoterThatDoesNotListTheOnlyCandidate();
  EditMessages([](std::size_t, peer::PeerMessage& message) { return !message.ping().reply(); });
  EXPECT_EQ(Get(2, "k"), "v");
}

TEST_F(Founding, TwoOldCopiesHearFromAMemberThatJoinedAfterThem) {
  Begin(3);
  RollBack(0, [&] {
    RollBack(1, [&] {
      etcdserverpb::MemberAddRequest request;
      request.add_peerurls(cluster().AddHost().url());
      request.set_islearner(true);
      ASSERT_TRUE(Call<etcdserverpb::MemberAddResponse>(2, Method::kMemberAdd, request).ok());
      host(3).Start();
      ASSERT_TRUE(Put(2, "k", "v").ok());
      Pass(2s);
      host(0).Kill();
      host(3).Kill();
    });
  });
  host(0).Start();
  host(1).Start();
  // The learner may have been promoted, and hold writes that m2 lacks.
  Pass(5s);
  ASSERT_FALSE(cluster().leader());
  host(3).Start();
  EXPECT_TRUE(inspect(0).health().trouble().ends_with(raft(0).membership().NameOf(raft(3).self())));
  EXPECT_EQ(Get(0, "k"), "v");
}

TEST_F(Founding, AnOldCopyVotesAgainUnderALeaderOfTheFirstRelease) {
  Begin(5);
  const std::size_t old = leader(), copied = follower(1);
  RollBack(copied, [&] {
    ASSERT_TRUE(Put(old, "k", "v").ok());
    Pass(1s);
  });
  EditMessages([&](std::size_t from, peer::PeerMessage& message) {
    if (from != old || !message.has_ping()) return true;
    message.mutable_ping()->clear_disk();
    message.mutable_ping()->clear_receiver_disk();
    message.mutable_ping()->clear_heard_incarnation();
    return true;
  });
  host(copied).Start();
  Pass(2s);
  ASSERT_EQ(leader(), old);
  EXPECT_TRUE(host(copied).Logged("old copy"));
  EXPECT_FALSE(raft(copied).has_lost_entries());
}

TEST_F(Founding, ARemovedMemberThatIsForcedFoundsNothingBesideItsOldCluster) {
  Begin(3);
  host(2).Kill();
  Remove(0, FindByUrls(raft(0).membership(), {host(2).url()})->id);
  Pass(5s);
  Force(2);
  ASSERT_TRUE(Within(10s, [&] { return !host(2).up(); }));
  EXPECT_TRUE(host(2).Logged("still has a leader"));
}

TEST_F(Founding, ARemovedMemberThatIsForcedInAPartitionStopsOnceItEnds) {
  Begin(3);
  Grow();
  Remove(0, raft(3).self());
  Pass(5s);
  Isolate(3);
  Force(3);
  ASSERT_TRUE(Put(3, "k", "stray").ok());
  network().Heal();
  EXPECT_TRUE(Within(10s, [&] { return Fenced(3); }));
  EXPECT_EQ(Get(0, "k"), "none");
}

TEST_F(Founding, AForcedMemberThatStartsFirstAfterAPowerCutWaitsForTheOthersElection) {
  Begin(3);
  const ClusterId id = host(0).member().cluster();
  for (std::size_t i = 0; i < 3; ++i) host(i).CutPower();
  Force(2);
  Pass(2400ms);
  Separate({1});
  host(0).Start();
  host(1).Start();
  Pass(1s);
  network().Heal();
  Pass(10s);
  ExpectOneCluster();
  EXPECT_EQ(host(2).member().cluster(), id);
}

TEST_F(Founding, AClusterRebuiltInAPartitionDoesNotEndTheMajorityThatWorkedAllAlong) {
  PrepareGroup(6, /*bootstrap=*/true);
  Start();
  Pass(10s);
  const std::size_t kept = leader();
  std::set<std::size_t> side;
  std::size_t forced = 0;
  for (std::size_t i = 0; i < cluster().size(); ++i) {
    if (!cluster().Votes(i)) side.insert(i);
    if (cluster().Votes(i) && i != kept) forced = i;
  }
  // This standby stays in the old cluster, and falls ever further behind it.
  const std::size_t stale = side.extract(side.begin()).value();
  side.insert(forced);
  Separate(side);
  Isolate(stale);
  Force(forced);
  Pass(2min);
  ASSERT_TRUE(cluster().Votes(forced));
  ASSERT_EQ(raft(forced).membership().voters(), 3);
  side.insert(stale);
  Separate(side);
  EditMessages([](std::size_t, peer::PeerMessage& message) {
    return message.refusal().reason() != peer::Refusal::SUPERSEDED;
  });
  Pass(2s);
  network().Heal();
  EXPECT_TRUE(Within(20s, [&] { return Fenced(forced); }));
  Pass(10s);
  EXPECT_TRUE(Put(kept, "k", "v").ok());
}

TEST_F(Founding, AnOldMemberJoinsARecoveredClusterThatHasOutlivedItsOwn) {
  PrepareGroup(5, /*bootstrap=*/true);
  Start();
  Pass(10s);
  const std::size_t survivor = leader();
  std::vector<std::size_t> lost;
  for (std::size_t i = 0; i < cluster().size(); ++i) {
    if (cluster().Votes(i) && i != survivor) lost.push_back(i);
  }
  for (const std::size_t i : lost) host(i).Kill();
  Force(survivor);
  Pass(2min);
  ASSERT_TRUE(cluster().Votes(survivor));
  ASSERT_EQ(raft(survivor).membership().voters(), 3);
  for (const std::size_t i : lost) host(i).Start();
  Pass(20s);
  for (const std::size_t i : lost) EXPECT_EQ(host(i).cluster_id(), host(survivor).cluster_id());
  EXPECT_TRUE(Put(survivor, "k", "v").ok());
}

TEST_F(Founding, AMemberThatWasCatchingUpGivesWayToARecoveredClusterInTheEnd) {
  Begin(3);
  RollBack(1, [&] {
    ASSERT_TRUE(Put(2, "k", "v").ok());
    Pass(1s);
    host(0).Kill();
  });
  host(1).Start();
  Pass(2s);
  ASSERT_TRUE(raft(1).abstaining());
  Force(2);
  EXPECT_TRUE(Within(40s, [&] { return host(1).Logged("was given up"); }));
}

TEST_F(Founding, ClustersWithDifferentJoinNamesThatLeadToEachOtherBothGoOn) {
  PrepareGroup(2, /*bootstrap=*/true);
  host(1).options.join = "staging:2380";
  Separate({1});
  host(0).Start();
  host(1).Start();
  Pass(10s);
  network().Heal();
  Pass(60s);
  ASSERT_TRUE(host(0).Logged("it belongs to cluster"));
  EXPECT_TRUE(Put(0, "k", "production").ok());
  EXPECT_TRUE(Put(1, "k", "staging").ok());
}

TEST_F(Founding, AMemberThatWasLetInWithoutTheTokenMayBeGivenIt) {
  MemberOptions options;
  options.initial_cluster_token = "ours";
  Begin(1, options);
  Host& added = cluster().AddHost();
  added.options.initial_cluster_token = MemberOptions().initial_cluster_token;
  etcdserverpb::MemberAddRequest request;
  request.add_peerurls(added.url());
  ASSERT_TRUE(Call<etcdserverpb::MemberAddResponse>(0, Method::kMemberAdd, request).ok());
  Start();
  added.Kill();
  added.options.initial_cluster_token = "theirs";
  EXPECT_FALSE(added.Start());
  added.options.initial_cluster_token = "ours";
  EXPECT_TRUE(added.Start());
}

TEST_F(Founding, AnIdThatIsNotListedGetsNoSnapshot) {
  Begin(1);
  const auto ask = [&](MemberId id) {
    PeerTransport stranger(network().AddPort(), host(0).cluster_id(), id);
    peer::PeerMessage message;
    message.mutable_snapshot_request();
    stranger.SendTo(host(0).url(), raft(0).self(), message);
    Pass(1s);
    return host(0).Logged("sending a snapshot");
  };
  Grow();
  EXPECT_FALSE(ask(MemberId{7}));
  EXPECT_TRUE(ask(raft(1).self()));
}

TEST_F(Founding, ALostRejectionIsRepeatedAndHoldsUpNoWrites) {
  Begin(3);
  const std::size_t via = follower();
  bool lose = true;
  EditMessages(
      [&](std::size_t, peer::PeerMessage& message) { return !lose || !message.has_rejection(); });
  etcdserverpb::MemberAddRequest request;
  request.add_peerurls(host(0).url());
  std::optional<Result<std::string>> answer;
  cluster().Ask(host(via), Method::kMemberAdd, request.SerializeAsString(), 20s,
                [&](const Result<std::string>& given) { answer = given; });
  Pass(100ms);
  etcdserverpb::PutRequest put;
  put.set_key("k");
  constexpr int kWrites = 3000;  // More than a window holds.
  int written = 0;
  for (int i = 1; i <= kWrites; ++i) {
    cluster().Ask(host(via), Method::kPut, put.SerializeAsString(), 20s,
                  [&](const Result<std::string>& given) { written += given.ok() ? 1 : 0; });
  }
  Pass(2s);
  ASSERT_TRUE(Put(via, "k", "v").ok());
  EXPECT_EQ(written, kWrites);
  ASSERT_FALSE(answer);
  lose = false;
  ASSERT_TRUE(Within(1s, [&] { return answer.has_value(); }));
  EXPECT_TRUE(answer->error() == errors::kPeerUrlExists);
}

TEST_F(Founding, ALaterRestoreIsHigherWhicheverBackupItIsOf) {
  Begin(1);
  Duration wall_time = cluster().scheduler.wall_time();
  const auto backup = [&] {
    std::string bytes;
    for (const auto reader = host(0).member().Backup(); reader->Next(1000, bytes);) {
    }
    return bytes;
  };
  Revision highest;
  const auto restore = [&](const std::string& bytes, std::int64_t bump = kRevisionJump) {
    FakeDisk folder;
    ASSERT_TRUE(storage::WriteWhole(folder, "backup", bytes).ok());
    host(0).Wipe();
    cluster().invariants.Forget();
    const auto seeded = SeedFromBackup(folder, "backup", host(0).disk, 99, bump, wall_time += 10s);
    EXPECT_GT(seeded.value().revision, highest);
    highest = seeded.value().revision;
    Start();
  };
  const std::string first = backup();
  restore(first);
  restore(backup());
  restore(first);
  restore(first, /*bump=*/std::int64_t{1} << 49);
  const std::string ahead = backup();
  restore(ahead);
  restore(backup());
  restore(ahead);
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
