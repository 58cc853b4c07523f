// Wrong states and rotten files, and clusters that see to their own membership.
#include "core/api/errors.h"
#include "core/api/node.pb.h"
#include "core/cluster/join_proof.h"
#include "core/member/restore.h"
#include "core/state/store/store.h"
#include "tests/sim/faults/sabotage.h"
#include "tests/sim/scenarios/story.h"

namespace holdfast::sim {
namespace {
class Healing : public Story {
 protected:
  void SetUp() override {
    MemberOptions options;
    options.scrub_interval = 20s;
    Begin(3, options);
    cluster().invariants.compare_digests = false;
    ASSERT_TRUE(Put(0, "marker", "right").ok());
    Pass(1s);
  }
  bool Repaired(std::size_t index, std::uint64_t times = 1) {
    return inspect(index).health().repairs() == times;
  }
  Result<holdfastpb::VerifyResponse> Verify(std::size_t via) {
    return Call<holdfastpb::VerifyResponse>(via, Method::kVerify, holdfastpb::VerifyRequest());
  }
};

TEST_F(Healing, AWrongApplyInAnyTableIsMendedWithinFiveSecondsWhileWritesGoOn) {
  const std::array<std::pair<Sabotage, std::string>, 5> kinds = {
      {{Sabotage::kKey, "keys"},
       {Sabotage::kLease, "leases"},
       {Sabotage::kUser, "users"},
       {Sabotage::kTenant, "tenants"},
       {Sabotage::kSession, "sessions"}}};
  for (const auto& [kind, table] : kinds) {
    for (const bool on_leader : {false, true}) {
      const std::size_t victim = on_leader ? leader() : follower(), other = (victim + 1) % 3;
      const std::uint64_t before = inspect(victim).health().repairs();
      const Instant start = now();
      Spoil(host(victim), kind, "marker");
      while (!Repaired(victim, before + 1) && now() - start < 5s)
        ASSERT_TRUE(Put(other, "k", "v").ok());
      EXPECT_EQ(inspect(victim).health().last_repair(),
                "its " + table + " differ from the majority's");
      EXPECT_EQ(Get(victim, "marker"), "right");
      Pass(5s);
    }
  }
}

TEST_F(Healing, AnIdleClusterFindsItTooAndCancelsTheWatchesAsCompacted) {
  Watcher watcher(cluster().scheduler, "k", 3);
  watcher.Connect(host(1));
  Spoil(host(1), Sabotage::kLease, "");
  EXPECT_TRUE(Within(5s, [&] { return Repaired(1); }));
  EXPECT_TRUE(watcher.compacted);
  const std::vector<std::string> names = host(1).disk.List().value();
  EXPECT_EQ(std::ranges::count(names, "damaged-log-0000000000000001"), 1);
}

TEST_F(Healing, ARottenIdentityIsWrittenAgainBeforeARestartNeedsIt) {
  const MemberId id = raft(1).self();
  std::string bytes = host(1).disk.Contents("identity");
  bytes.back() ^= 1;
  host(1).disk.Overwrite("identity", bytes);
  EXPECT_TRUE(Within(21s, [&] { return Repaired(1); }));
  host(1).CutPower();
  ASSERT_TRUE(host(1).Start());
  ASSERT_TRUE(cluster().Settle());
  EXPECT_EQ(raft(1).self(), id);
}

TEST_F(Healing, ACompactionThatWasAppliedIsAnsweredThoughItsMemberThenFallsOut) {
  // Enough history that freeing it takes several turns.
  etcdserverpb::TxnRequest txn;
  for (int i = 0; i < 128; ++i) txn.add_success()->mutable_request_put();
  for (int round = 0; round < 400; ++round) {
    for (int i = 0; i < 128; ++i) {
      txn.mutable_success(i)->mutable_request_put()->set_key(std::to_string(round / 2 * 128 + i));
    }
    ASSERT_TRUE(Call<etcdserverpb::TxnResponse>(1, Method::kTxn, txn).ok());
  }
  KvStateMachine& machine = inspect(1).machine();
  etcdserverpb::CompactionRequest request;
  request.set_revision(Raw(machine.revision()));
  request.set_physical(true);
  std::optional<Result<std::string>> answer;
  cluster().Ask(host(1), Method::kCompact, request.SerializeAsString(), 5s,
                [&](const Result<std::string>& given) { answer = given; });
  ASSERT_TRUE(Within(1s, [&] { return machine.store().keys->has_garbage(); }));
  machine.InvalidateStreams();
  ASSERT_TRUE(Within(6s, [&] { return answer.has_value(); }));
  EXPECT_TRUE(answer->ok());
}

TEST_F(Healing, AFlippedBitIsNeverServed) {
  Spoil(host(1), Sabotage::kFlippedBit, "marker");
  EXPECT_TRUE(Get(1, "marker", /*serializable=*/true).starts_with("etcdserver: "));
  EXPECT_TRUE(Within(1s, [&] { return Repaired(1); }));
  EXPECT_EQ(Get(1, "marker"), "right");
}

TEST_F(Healing, TheScrubFindsAFlippedBitThatNobodyReads) {
  Spoil(host(1), Sabotage::kFlippedBit, "marker");
  EXPECT_TRUE(Within(21s, [&] { return Repaired(1); }));
}

TEST_F(Healing, RotInAFileIsMendedWhileTheMemberRuns) {
  std::string bytes = host(1).disk.Contents("log-0000000000000001");
  bytes[bytes.find("right")] ^= 1;
  host(1).disk.Overwrite("log-0000000000000001", bytes);
  ASSERT_TRUE(Within(25s, [&] { return Repaired(1); }));
  Pass(10s);
  host(1).CutPower();
  host(1).Start();
  EXPECT_EQ(inspect(1).health().repairs(), 0);
  EXPECT_EQ(Get(1, "marker", /*serializable=*/true), "right");
}

TEST_F(Healing, WithNoMajorityWritesAreRefusedUntilThereIsOne) {
  const std::size_t wrong = follower(1), absent = follower(2), right = leader();
  host(absent).Kill();
  Spoil(host(wrong), Sabotage::kLease, "");
  Pass(8s);
  EXPECT_TRUE(Put(right, "k", "v").error() == errors::kCorrupt);
  EXPECT_EQ(inspect(wrong).health().repairs() + inspect(right).health().repairs(), 0);
  host(absent).Start();
  Pass(8s);
  EXPECT_TRUE(Repaired(wrong));
  EXPECT_TRUE(Put(right, "k", "v").ok());
}

TEST_F(Healing, ACopyOfAWrongStateCannotOutvoteTheRightOne) {
  const std::size_t wrong = leader(), copy = follower(1), right = follower(2);
  host(right).Kill();
  Spoil(host(wrong), Sabotage::kLease, "");
  holdfastpb::ResyncRequest request;
  request.set_member(Raw(raft(copy).self()));
  Pass(300ms);
  ASSERT_TRUE(Call<holdfastpb::ResyncResponse>(wrong, Method::kResync, request).ok());
  host(copy).Kill();  // It remembers where its state came from.
  host(copy).Start();
  Pass(200ms);
  host(right).Start();
  Pass(15s);
  EXPECT_EQ(inspect(right).health().repairs(), 0);
  EXPECT_TRUE(Put(right, "k", "v").error() == errors::kCorrupt);
}

TEST_F(Healing, CopiesThatDifferRaiseTheAlarmThoughNeitherHasASay) {
  const std::size_t source = leader(), first = follower(1), second = follower(2);
  // Each is copied while the other is away, so that nobody seconds it.
  for (const auto& [copy, away] : {std::pair(first, second), std::pair(second, first)}) {
    host(away).Kill();
    host(copy).Start();
    Pass(2s);
    holdfastpb::ResyncRequest request;
    request.set_member(Raw(raft(copy).self()));
    ASSERT_TRUE(Call<holdfastpb::ResyncResponse>(source, Method::kResync, request).ok());
    ASSERT_NE(inspect(copy).node().copied_from(), kNoMember);
  }
  Spoil(host(second), Sabotage::kLease, "");
  Pass(8s);
  EXPECT_TRUE(Put(source, "k", "v").error() == errors::kCorrupt);
}

TEST_F(Healing, AResyncKeepsTheMembersIdLogAndVote) {
  const std::size_t victim = leader();
  const MemberId id = raft(victim).self();
  holdfastpb::ResyncRequest request;
  request.set_member(Raw(id));
  ASSERT_TRUE(Call<holdfastpb::ResyncResponse>(follower(), Method::kResync, request).ok());
  EXPECT_TRUE(Repaired(victim));
  EXPECT_EQ(raft(victim).self(), id);
  EXPECT_EQ(raft(victim).log().base(), LogIndex());
}

TEST_F(Healing, VerifyNamesTheTableAndTheRow) {
  EXPECT_TRUE(Verify(0)->equal());
  Spoil(host(2), Sabotage::kUser, "mallory");
  const holdfastpb::VerifyResponse response = Verify(0).value();
  EXPECT_FALSE(response.equal());
  ASSERT_EQ(response.differences_size(), 1);
  EXPECT_EQ(response.differences(0).table(), "users");
  EXPECT_EQ(response.differences(0).name(), "mallory");
  EXPECT_EQ(response.differences(0).members(0), "m2");
}

TEST_F(Healing, OfTwoVerificationsAtOnceNeitherIsLeftWaiting) {
  for (int i = 0; i < 8; ++i)
    ASSERT_TRUE(Put(0, std::to_string(i), std::string(1 << 20, 'v')).ok());
  host(leader()).Pause(10ms);  // So that both orders are committed together.
  std::vector<Code> ends;
  for (const std::size_t via : {follower(1), follower(2)}) {
    cluster().Ask(host(via), Method::kVerify, "", 1min, [&](const Result<std::string>& answer) {
      ends.push_back(answer.ok() ? Code::kOk : answer.error().code);
    });
  }
  ASSERT_TRUE(Within(2s, [&] { return ends.size() == 2; }));
  EXPECT_EQ(ends, std::vector({Code::kResourceExhausted, Code::kOk}));
}

class SelfManaged : public Story {
 protected:
  // Nobody is listed anywhere: all go through one balancer.
  void Gather(std::size_t size, const std::string& zones = "") {
    MemberOptions options;
    options.join = "balancer:2380";
    options.join_token = "secret";
    options.voters = 3;
    options.dead_member_timeout = 10s;
    Prepare(size, options);
    for (std::size_t i = 0; i < size; ++i) {
      host(i).options.initial_cluster.clear();
      if (!zones.empty()) host(i).options.zone = zones.substr(i, 1);
      host(i).Start();
    }
    Pass(5s);
    ASSERT_FALSE(cluster().leader());
    ASSERT_TRUE(Init(0).ok());
    Pass(20s);
    ASSERT_EQ(members().members.size(), size);
  }
  Result<holdfastpb::ClusterInitResponse> Init(std::size_t via) {
    holdfastpb::ClusterInitRequest request;
    request.set_join_proof(ClusterInitProof(host(via).options.join_token));
    return Call<holdfastpb::ClusterInitResponse>(via, Method::kClusterInit, request);
  }
  Host& Newcomer() {
    Host& added = cluster().AddHost();
    added.options.initial_cluster.clear();
    return added;
  }
  const Membership& members() { return raft(leader()).membership(); }
};

TEST_F(SelfManaged, SevenThatStartAtOnceFormOneClusterWithAVoterInEachZone) {
  Gather(7, "aaaaabc");
  std::string zones;
  for (const MemberInfo& member : members().members)
    zones += member.learner ? "" : member.profile.zone;
  std::ranges::sort(zones);
  EXPECT_EQ(zones, "abc");
  for (std::size_t i = 0; i < 7; ++i) EXPECT_TRUE(Put(i, "k", "v").ok());
  EXPECT_EQ(Init(3).error().code, Code::kAlreadyExists);
}

TEST_F(SelfManaged, AWrongTokenIsRefused) {
  Gather(3);
  Host& stranger = Newcomer();
  stranger.options.join_token = "guess";
  stranger.Start();
  ASSERT_TRUE(Within(10s, [&] { return !stranger.up(); }));
  EXPECT_NE(stranger.exit.value().reason.find("--join-token"), std::string::npos);
}

TEST_F(SelfManaged, EveryMemberIsReplacedInTurn) {
  Gather(3);
  Load(50ms);
  for (std::size_t i = 0; i < 3; ++i) {
    const MemberId old = raft(i).self();
    host(i).Kill();
    Newcomer().Start();
    Pass(9s);
    EXPECT_TRUE(members().IsVoter(old));
    Pass(8s);
    EXPECT_TRUE(members().WasRemoved(old));
    EXPECT_EQ(members().voters(), 3);
  }
}

TEST_F(SelfManaged, APartitionIsNoCauseForAWaveOfRemovals) {
  Gather(7);
  std::vector<std::size_t> standbys;
  for (std::size_t i = 0; i < 7; ++i) {
    if (!cluster().Votes(i)) standbys.push_back(i);
  }
  for (const std::size_t i : standbys) Isolate(i);
  Pass(19s);
  EXPECT_EQ(members().members.size(), 6);
  // The one that was removed comes back by itself.
  network().Heal();
  Pass(10s);
  EXPECT_EQ(members().members.size(), 7);
}

TEST_F(SelfManaged, AMemberWithANewAddressKeepsItsPlace) {
  Gather(3);
  const MemberId id = raft(1).self();
  host(1).Kill();
  host(1).options.peer_urls = {"http://elsewhere:2380"};
  host(1).Start();
  Pass(5s);
  EXPECT_EQ(members().Find(id)->peer_urls.front(), "http://elsewhere:2380");
  EXPECT_TRUE(Put(1, "k", "v").ok());
}

TEST_F(SelfManaged, CopiesOfAMachineImageAreDifferentMembers) {
  Gather(3);
  Host& first = Newcomer();
  first.Start();
  first.CutPower();
  Host& second = Newcomer();
  second.disk = first.disk;
  first.Start();
  second.Start();
  Pass(10s);
  EXPECT_EQ(members().members.size(), 5);
}

TEST_F(SelfManaged, AWipedBootstrapMemberFoundsNoSecondCluster) {
  Gather(3);
  host(0).Kill();
  host(0).disk.Wipe();
  host(0).options.join.clear();
  host(0).options.bootstrap = true;
  host(0).Start();
  Pass(10s);
  EXPECT_EQ(host(0).member().cluster(), host(1).member().cluster());
  EXPECT_TRUE(cluster().Votes(0));
}

TEST_F(SelfManaged, NorDoesOneThatWasRefusedAndIsThenCutOff) {
  Gather(3);
  Host& late = Newcomer();
  late.options.bootstrap = true;
  late.options.max_feature_level = 1;
  late.Start();
  ASSERT_TRUE(Within(10s, [&] { return late.exit.has_value(); }));
  late.options.max_feature_level = kFeatureLevel;
  Isolate(3);
  late.Start();
  Pass(30s);
  EXPECT_EQ(late.member().cluster(), ClusterId());
  network().Heal();
  EXPECT_TRUE(Within(30s, [&] { return late.cluster_id() == host(0).cluster_id(); }));
}

TEST_F(SelfManaged, TheFeatureLevelRisesOnlyWhenAllAreReady) {
  MemberOptions old;
  old.max_feature_level = 1;
  Begin(3, old);
  const auto restart = [&](std::size_t index, std::uint32_t level) {
    host(index).Kill();
    host(index).options.max_feature_level = level;
    const bool started = host(index).Start();
    Pass(3s);
    return started;
  };
  ASSERT_TRUE(restart(0, 2) && restart(1, 2) && restart(0, 1) && restart(2, 2));
  EXPECT_EQ(members().feature_level, 1);
  ASSERT_TRUE(restart(0, 2));
  EXPECT_EQ(members().feature_level, 2);
  host(0).Kill();
  const std::size_t bytes = host(0).disk.used_bytes();
  EXPECT_FALSE(restart(0, 1));
  EXPECT_NE(host(0).refusal.find("feature level 2"), std::string::npos);
  EXPECT_EQ(host(0).disk.used_bytes(), bytes);
}

TEST_F(SelfManaged, ARecoveredSurvivorTakesInTheOldMembersAsNewOnes) {
  Gather(3);
  ASSERT_TRUE(Put(0, "k", "v").ok());
  Pass(1s);
  const ClusterId old = host(0).member().cluster();
  for (std::size_t i = 0; i < 3; ++i) host(i).CutPower();
  EXPECT_GT(SeedFromOwnLog(host(0).disk, 99)->revision, Revision(kRevisionJump));
  cluster().invariants.Forget();
  host(0).Start();
  EXPECT_EQ(Get(0, "k"), "v");
  host(1).Start();
  host(2).Start();
  Pass(10s);
  for (std::size_t i = 0; i < 3; ++i) {
    EXPECT_NE(host(i).member().cluster(), old);
    EXPECT_EQ(Get(i, "k"), "v");
  }
  EXPECT_EQ(members().voters(), 3);
}
}  // namespace
}  // namespace holdfast::sim
