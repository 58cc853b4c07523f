// Founding a cluster, changing its members, and what its data directories hold over time.
#include "core/api/errors.h"
#include "core/api/etcd/cluster.pb.h"
#include "tests/sim/scenarios/story.h"

namespace holdfast::sim {
namespace {
namespace pb = etcdserverpb;

class Lifecycle : public Story {
 protected:
  Result<pb::MemberAddResponse> Add(const Host& newcomer, bool learner) {
    pb::MemberAddRequest request;
    request.add_peerurls(newcomer.url());
    request.set_islearner(learner);
    return Call<pb::MemberAddResponse>(0, Method::kMemberAdd, request);
  }
  Result<pb::MemberRemoveResponse> Remove(std::size_t via, MemberId id) {
    pb::MemberRemoveRequest request;
    request.set_id(Raw(id));
    return Call<pb::MemberRemoveResponse>(via, Method::kMemberRemove, request);
  }
  static MemberOptions Small() {
    MemberOptions options;
    options.snapshot_bytes = options.segment_bytes = options.most_tail_bytes = 20'000;
    options.least_tail_bytes = options.chunk_bytes = 1000;
    return options;
  }
  // Stops the member, and changes a byte of `text` wherever its files hold it.
  void Damage(std::size_t index, const std::string& text) {
    host(index).Terminate();
    ASSERT_TRUE(Within(5s, [&] { return !host(index).up(); }));
    int changed = 0;
    const std::vector<std::string> names = host(index).disk.List().value();
    for (const std::string& name : names) {
      std::string bytes = host(index).disk.Contents(name);
      const std::size_t at = bytes.find(text);
      if (at == std::string::npos) continue;
      bytes[at] ^= 1;
      host(index).disk.Overwrite(name, bytes);
      ++changed;
    }
    ASSERT_GT(changed, 0);
  }
};

TEST_F(Lifecycle, AClusterIsFoundedOnlyOnceEveryListedMemberIsThere) {
  Prepare(3);
  host(0).Start();
  host(1).Start();
  Pass(30s);
  EXPECT_FALSE(cluster().leader());
  EXPECT_TRUE(host(0).Logged("waiting for \"m2\""));
  Start();
  EXPECT_TRUE(Put(2, "k", "v").ok());
}

TEST_F(Lifecycle, NineVotersWorkAndATenthIsRefused) {
  Begin(9);
  EXPECT_TRUE(Put(8, "k", "v").ok());
  EXPECT_EQ(Add(cluster().AddHost(), false).error().code, Code::kFailedPrecondition);
}

TEST_F(Lifecycle, AddingAVoterThatNeverStartsCostsNoQuorum) {
  Begin(1);
  Host& newcomer = cluster().AddHost();
  EXPECT_FALSE(Add(newcomer, false)->member().islearner());
  EXPECT_TRUE(Put(0, "k", "v").ok());
  newcomer.Start();
  EXPECT_TRUE(Within(5s, [&] { return cluster().Votes(1); }));
  EXPECT_EQ(Get(1, "k"), "v");
}

TEST_F(Lifecycle, AMemberThatWasNeverAddedIsToldSo) {
  Begin(3);
  Host& stranger = cluster().AddHost();
  stranger.Start();
  ASSERT_TRUE(Within(5s, [&] { return !stranger.up(); }));
  EXPECT_NE(stranger.exit.value().reason.find("add it first"), std::string::npos);
}

TEST_F(Lifecycle, TheLeaderCanRemoveItself) {
  Begin(3);
  const std::size_t old = leader(), other = follower();
  EXPECT_EQ(Remove(old, raft(old).self())->members_size(), 2);
  EXPECT_TRUE(Put(other, "k", "v").ok());
  EXPECT_TRUE(Within(1s, [&] { return !host(old).up(); }));
}

TEST_F(Lifecycle, ARemovalThatWouldCostTheQuorumIsRefused) {
  Begin(3);
  host(follower(1)).Kill();
  Pass(1s);
  EXPECT_TRUE(Remove(leader(), raft(follower(2)).self()).error() == errors::kUnhealthy);
}

TEST_F(Lifecycle, AFollowerThatTheLogHasLeftBehindGetsASnapshot) {
  Begin(3, Small());
  const std::size_t behind = follower();
  host(behind).Kill();
  for (int i = 0; i < 200; ++i)
    ASSERT_TRUE(Put(leader(), std::to_string(i), std::string(500, 'v')).ok());
  host(behind).Start();
  EXPECT_EQ(Get(behind, "199"), std::string(500, 'v'));
  EXPECT_TRUE(host(behind).Logged("caught up from a snapshot"));
}

TEST_F(Lifecycle, ASnapshotRestsBetweenChunksWhileCallersAreAbout) {
  constexpr int kChunks = 400;
  MemberOptions options;
  options.chunk_bytes = 1000;
  options.snapshot_entries = kChunks + 100;
  Begin(1, options);
  for (int i = 0; i < kChunks; ++i)
    ASSERT_TRUE(Put(0, "k" + std::to_string(i), std::string(1000, 'v') + std::to_string(i)).ok());
  host(0).least_sync = host(0).most_sync = 100us;
  const auto saving = [&] { return host(0).disk.Open("snapshot-own.partial").ok(); };
  Load();
  ASSERT_TRUE(Within(10s, saving));
  const Instant began = now();
  ASSERT_TRUE(Within(10s, [&] { return !saving(); }));
  EXPECT_GT(now() - began, kChunks * 1ms);
  EXPECT_LT(now() - began, kChunks * 3ms);
}

TEST_F(Lifecycle, ASnapshotIsSentWithRestsOnlyWhileCallersAreAbout) {
  constexpr int kChunks = 400;
  Begin(3, Small());
  const std::size_t behind = follower();
  host(behind).least_sync = host(behind).most_sync = 100us;
  const auto time_to_send = [&](int puts, bool callers) {
    host(behind).Kill();
    for (int i = 0; i < puts; ++i) {
      EXPECT_TRUE(Put(leader(), std::to_string(i), std::string(1000, 'v')).ok());
    }
    Pass(1s);
    if (callers) Load();
    host(behind).Start();
    const auto receiving = [&] { return host(behind).disk.Open("snapshot-received.partial").ok(); };
    EXPECT_TRUE(Within(10s, receiving));
    const Instant began = now();
    EXPECT_TRUE(Within(10s, [&] { return !receiving(); }));
    const Duration took = now() - began;
    Pass(1s);
    return took;
  };
  EXPECT_LT(time_to_send(kChunks, false), kChunks * 1ms);
  // The log is kept for half of the state, so it takes more puts to leave the follower behind
  // again.
  EXPECT_GT(time_to_send(2 * kChunks, true), 3 * kChunks * 1ms);
}

TEST_F(Lifecycle, DiskAndMemoryLevelOffUnderOverwrites) {
  ServerOptions frontend;
  frontend.auto_compaction_period = 1s;
  Begin(3, Small(), frontend);
  std::size_t most_disk = 0, most_log = 0;
  for (int i = 0; i < 5000; ++i) {
    ASSERT_TRUE(Put(i % 3, std::to_string(i % 10), std::string(500, 'v')).ok());
    Pass(50ms);
    const RaftLog& log = raft(0).log();
    most_disk = std::max(most_disk, host(0).disk.used_bytes());
    most_log = std::max(most_log, log.BytesBetween(log.base(), log.last_index()));
  }
  EXPECT_LT(most_disk, 200'000);  // Of the 2.5 MB that were written.
  EXPECT_LT(most_log, 30'000);
}

TEST_F(Lifecycle, AFullDiskRefusesWritesAndLosesNothing) {
  Begin(1);
  ASSERT_TRUE(Put(0, "k", "before").ok());
  host(0).disk.full = true;
  EXPECT_TRUE(Put(0, "other", "in doubt").error() == errors::kTimedOut);
  EXPECT_TRUE(Put(0, "k", "refused").error() == errors::kNoSpace);
  EXPECT_EQ(Get(0, "k"), "before");
  host(0).disk.full = false;
  Pass(1s);
  EXPECT_TRUE(Put(0, "later", "after").ok());
  host(0).CutPower();
  host(0).Start();
  EXPECT_EQ(Get(0, "k"), "before");
  EXPECT_EQ(Get(0, "later"), "after");
}

TEST_F(Lifecycle, AFailedSyncIsFatal) {
  Begin(1);
  host(0).disk.syncs_fail = true;
  EXPECT_FALSE(Put(0, "k", "v").ok());
  EXPECT_EQ(host(0).exit.value().code, ExitCode::kDiskFailed);
}

TEST_F(Lifecycle, ADamagedLogOrSnapshotIsRepairedFromPeers) {
  MemberOptions options = Small();
  options.snapshot_entries = 50;
  Begin(3, options);
  ASSERT_TRUE(Put(0, "marker", "the right value").ok());
  for (const int filler : {0, 100}) {
    for (int i = 0; i < filler; ++i) ASSERT_TRUE(Put(0, "filler", std::string(500, 'v')).ok());
    Damage(1, "the right value");
    ASSERT_TRUE(host(1).Start());
    EXPECT_EQ(Get(1, "marker"), "the right value");
    EXPECT_TRUE(host(1).Logged(filler == 0 ? "log-0000000000000001 is damaged" : "chunk"));
  }
}

TEST_F(Lifecycle, ALoneMemberWithDamageRefusesToStartAndTouchesNothing) {
  Begin(1);
  ASSERT_TRUE(Put(0, "marker", "the right value").ok());
  Damage(0, "the right value");
  const std::size_t bytes = host(0).disk.used_bytes();
  EXPECT_FALSE(host(0).Start());
  EXPECT_NE(host(0).refusal.find("is damaged"), std::string::npos);
  EXPECT_EQ(host(0).disk.used_bytes(), bytes);
}

TEST_F(Lifecycle, AWipedMemberRejoinsUnderANewId) {
  Begin(3);
  ASSERT_TRUE(Put(0, "k", "v").ok());
  const MemberId old = raft(0).self();
  host(0).Kill();
  host(0).disk.Wipe();
  host(0).Start();
  ASSERT_TRUE(Within(10s, [&] { return cluster().Votes(0); }));
  EXPECT_NE(raft(0).self(), old);
  EXPECT_EQ(raft(0).membership().voters(), 3);
  EXPECT_EQ(Get(0, "k"), "v");
}

TEST_F(Lifecycle, SoDoesOneThatFoundedTheClusterAloneOrHasLostItsWholeLog) {
  Begin(1);
  for (std::size_t i = 1; i < 3; ++i) {
    ASSERT_TRUE(Add(cluster().AddHost(), false).ok());
    host(i).Start();
    ASSERT_TRUE(Within(5s, [&] { return cluster().Votes(i); }));
  }
  ASSERT_TRUE(Put(0, "k", "v").ok());
  for (const std::size_t victim : {0, 2}) {
    Pass(1s);
    host(victim).Kill();
    victim == 0 ? host(0).disk.Wipe() : host(2).disk.Overwrite("log-0000000000000001", "");
    ASSERT_TRUE(host(victim).Start());
    ASSERT_TRUE(Within(10s, [&] { return cluster().Votes(victim); }));
    EXPECT_EQ(Get(victim, "k"), "v");
  }
}

TEST_F(Lifecycle, AMemberCanBeAddedAfterEveryFounderHasGone) {
  Begin(1);
  ASSERT_TRUE(Add(cluster().AddHost(), false).ok());
  host(1).Start();
  ASSERT_TRUE(Within(5s, [&] { return cluster().Votes(1); }));
  Host& late = cluster().AddHost();
  ASSERT_TRUE(Add(late, false).ok());
  ASSERT_TRUE(Remove(1, raft(0).self()).ok());
  late.options.initial_cluster.erase(late.options.initial_cluster.begin());
  late.Start();
  EXPECT_TRUE(Within(10s, [&] { return cluster().Votes(2); }));
}

TEST_F(Lifecycle, AnotherClustersDirectoryIsRefused) {
  Begin(3);
  Cluster other(/*seed=*/2, 3);
  ASSERT_TRUE(other.Start());
  other.host(0).CutPower();
  host(0).Kill();
  host(0).disk = other.host(0).disk;
  host(0).Start();
  ASSERT_TRUE(Within(5s, [&] { return !host(0).up(); }));
  EXPECT_NE(host(0).exit.value().reason.find("another cluster"), std::string::npos);
  EXPECT_TRUE(Put(1, "k", "v").ok());
  // When the flags already show it, it does not get as far as its peers.
  host(0).options.initial_cluster_token = "another";
  EXPECT_FALSE(host(0).Start());
  EXPECT_NE(host(0).refusal.find("another cluster"), std::string::npos);
}
}  // namespace
}  // namespace holdfast::sim
