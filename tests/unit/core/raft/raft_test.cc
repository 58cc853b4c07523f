#include "core/raft/raft.h"

#include <gtest/gtest.h>

#include <deque>
#include <functional>
#include <set>

namespace holdfast::raft {
namespace {
constexpr MemberId kA{1}, kB{2}, kC{3};

Membership Voters(std::uint64_t count) {
  Membership membership;
  for (std::uint64_t id = 1; id <= count; ++id) {
    MemberInfo member;
    member.id = MemberId{id};
    membership.Put(member);
  }
  return membership;
}

// Three members whose messages arrive and whose writes finish at once, unless a test says
// otherwise.
class RaftTest : public testing::Test {
 protected:
  RaftTest() {
    for (const MemberId id : {kA, kB, kC}) Boot(id, {});
    Pass(10ms);
  }

  void Boot(MemberId id, HardState hard_state) {
    nodes.erase(id);
    writing.erase(id);
    Raft& node = nodes
                     .try_emplace(id, id, ++processes,
                                  Recovered{hard_state, {{}, {}, Voters(3)}, {}, {}}, now)
                     .first->second;
    node.SetTiming({50ms, 250ms, (Raw(id) - 1) * 30ms, false});
  }

  void Deliver() {
    for (bool busy = true; busy;) {
      busy = false;
      for (auto& [id, node] : nodes) {
        node.SetTime(now);
        node.Tick();
        const Ready ready = node.TakeReady();
        if (ready.write) writing.insert(id);
        if (!slow_disks.contains(id) && writing.erase(id) > 0) {
          node.FinishWrite();
          busy = true;
        }
        reads[id].insert(reads[id].end(), ready.read_indexes.begin(), ready.read_indexes.end());
        for (const Message& message : ready.messages) {
          if (cut.contains(id) || cut.contains(message.peer) || drop(message)) continue;
          OutputQueue bytes;
          Encode(message, bytes);
          nodes.at(message.peer).SetTime(now);
          nodes.at(message.peer).Step(Decode(SharedBytes(bytes.Joined()), id).value());
          busy = true;
        }
      }
    }
  }

  void Pass(Duration time) {
    for (const Instant end = now + time; now < end; now += 5ms) Deliver();
  }

  LogIndex Propose(MemberId id, const std::string& data) {
    at(id).Propose(EntryKind::kCommand, {}, SharedBytes(data));
    Deliver();
    return at(id).log().last_index();
  }

  Raft& at(MemberId id) { return nodes.at(id); }

  std::vector<ReadIndexResponse> TakeReads(MemberId id) { return std::exchange(reads[id], {}); }

  Instant now{1s};
  std::uint64_t processes = 0;
  std::map<MemberId, Raft> nodes;
  std::map<MemberId, std::vector<ReadIndexResponse>> reads;
  std::set<MemberId> writing;
  std::set<MemberId> cut;
  std::set<MemberId> slow_disks;
  std::function<bool(const Message&)> drop = [](const Message&) { return false; };
};

TEST_F(RaftTest, TheBestPlacedMemberLeadsANewCluster) {
  for (const MemberId id : {kA, kB, kC}) EXPECT_EQ(at(id).leader(), kA);
}

TEST_F(RaftTest, NothingCommitsUntilAMajorityHasSyncedIt) {
  slow_disks = {kA, kB};
  const LogIndex index = Propose(kA, "x");
  EXPECT_EQ(at(kB).log().last_index(), index);
  EXPECT_LT(at(kA).committed(), index);
  // The leader's own disk need not be among them.
  slow_disks = {kA};
  Deliver();
  EXPECT_EQ(at(kA).committed(), index);
}

TEST_F(RaftTest, AMemberThatWasCutOffDoesNotDisturbTheLeader) {
  const Term term = at(kA).term();
  cut = {kC};
  Pass(10s);
  cut = {};
  Pass(1s);
  EXPECT_EQ(at(kC).leader(), kA);
  EXPECT_EQ(at(kC).term(), term);
}

TEST_F(RaftTest, ALeaderWithoutAMajorityStepsDownAndLosesItsUncommittedEntries) {
  cut = {kA};
  const LogIndex index = Propose(kA, "lost");
  Pass(400ms);
  EXPECT_EQ(at(kA).leading(), nullptr);
  Propose(kB, "kept");
  cut = {};
  Pass(500ms);
  EXPECT_EQ(at(kA).log().At(index).kind, EntryKind::kNoOp);
  EXPECT_EQ(at(kA).log().At(at(kA).committed()).data.view(), "kept");
}

TEST_F(RaftTest, APreCandidateGivesTheVoteThatItStillHasInItsTerm) {
  const Term term = at(kA).term() + 1;
  const EntryId last = at(kA).log().last_id();
  Boot(kC, {term, kNoMember, {}});
  cut = {kC};
  Pass(400ms);
  ASSERT_EQ(at(kC).hard_state().vote, kNoMember);
  at(kC).Step({kB, term, RequestVote{false, last}});
  EXPECT_EQ(at(kC).hard_state().vote, kB);
}

TEST_F(RaftTest, ADeposedLeaderConfirmsNoRead) {
  at(kA).ReadIndex(1);
  Deliver();
  EXPECT_EQ(TakeReads(kA).size(), 1);
  cut = {kA};
  at(kA).ReadIndex(2);
  Pass(1s);
  EXPECT_TRUE(TakeReads(kA).empty());
}

TEST_F(RaftTest, ANewLeaderWaitsForAnEntryOfItsOwnTerm) {
  drop = [](const Message& message) { return std::holds_alternative<AppendEntries>(message.body); };
  cut = {kA};
  Pass(400ms);
  ASSERT_NE(at(kB).leading(), nullptr);
  at(kB).ReadIndex(1);
  Pass(100ms);
  EXPECT_TRUE(TakeReads(kB).empty());
  EXPECT_FALSE(at(kB).may_change_membership());
  drop = [](const Message&) { return false; };
  Pass(300ms);
  EXPECT_EQ(TakeReads(kB).size(), 1);
  EXPECT_TRUE(at(kB).may_change_membership());
}

TEST_F(RaftTest, HandingOverTakesNoTimeout) {
  at(kA).TransferLeadership(kC);
  EXPECT_FALSE(at(kA).accepting());
  Deliver();
  EXPECT_EQ(at(kA).leader(), kC);
}

TEST_F(RaftTest, ASlowFollowerIsSentOnlySoMuch) {
  slow_disks = {kC};
  for (int i = 0; i < 20; ++i) Propose(kA, std::string(1 << 20, 'x'));
  const RaftLog& log = at(kC).log();
  EXPECT_LT(log.BytesBetween(log.base(), log.last_index()),
            Raft::kMaxInFlightBytes + 2 * Raft::kMaxAppendBytes);
  slow_disks = {};
  Deliver();
  EXPECT_EQ(log.last_index(), at(kA).log().last_index());
}

// A burst of writes is under way, and C was the last to sync the first.
class SpareFollowerTest : public RaftTest {
 protected:
  SpareFollowerTest() {
    slow_disks = {kC};
    Propose(kA, "first");
    slow_disks = {};
    Deliver();
    now += 1ms;
  }
};

TEST_F(SpareFollowerTest, GetsItsEntriesInOneBatchSoonAfter) {
  const LogIndex before = at(kC).log().last_index();
  Propose(kA, "second");
  const LogIndex index = Propose(kA, "third");
  EXPECT_EQ(at(kA).committed(), index);
  EXPECT_EQ(at(kC).log().last_index(), before);
  EXPECT_LE(at(kA).NextDeadline(), now + 3ms);
  now += 3ms;
  Deliver();
  EXPECT_EQ(at(kB).committed(), index);
  EXPECT_EQ(at(kC).committed(), index);
}

TEST_F(SpareFollowerTest, TakesThePlaceOfOneThatStalls) {
  slow_disks = {kB};
  const LogIndex held_up = Propose(kA, "second");
  now += 3ms;
  Deliver();
  EXPECT_EQ(at(kA).committed(), held_up);
  const LogIndex next = Propose(kA, "third");
  EXPECT_EQ(at(kA).committed(), next);
}

TEST_F(SpareFollowerTest, KeepsNoReaderOfItsOwnWaiting) {
  const LogIndex index = Propose(kA, "second");
  at(kC).ReadIndex(1);
  Deliver();
  EXPECT_EQ(TakeReads(kC).at(0).index, index);
  EXPECT_EQ(at(kC).committed(), index);
}

TEST_F(SpareFollowerTest, KeepsNoWriterOfItsOwnWaiting) {
  const std::uint64_t incarnation = at(kA).leading()->followers.at(kC).incarnation;
  at(kA).Propose(EntryKind::kCommand, {incarnation, 1}, SharedBytes(std::string("second")));
  Deliver();
  EXPECT_EQ(at(kC).committed(), at(kA).log().last_index());
}

TEST_F(SpareFollowerTest, HearsOfALoneWriteAtOnce) {
  Pass(20ms);
  const LogIndex index = Propose(kA, "second");
  EXPECT_EQ(at(kB).committed(), index);
  EXPECT_EQ(at(kC).committed(), index);
}

TEST_F(RaftTest, AMemberThatLostEntriesVotesAsIfItHadThem) {
  cut = {kC};
  const LogIndex index = Propose(kA, "only on A and B");
  Boot(kB, {at(kB).term(), kA, at(kB).log().last_id()});
  cut = {kA};
  Pass(5s);
  EXPECT_EQ(at(kB).leader(), kNoMember);
  cut = {};
  Pass(2s);
  EXPECT_EQ(at(kB).log().At(index).data.view(), "only on A and B");
  EXPECT_FALSE(at(kB).has_lost_entries());
}

TEST_F(RaftTest, TheClockLeavesOutALeadersPauseThatIsWithinTheElectionTimeout) {
  at(kA).SetTiming({50ms, 3s, {}, false});
  const ClusterTime before = at(kA).clock();
  at(kA).SetTime(now += 2s);
  at(kA).DiscountPause(2s);
  EXPECT_LT(at(kA).clock() - before, 100ms);
}

TEST_F(RaftTest, TheClockStopsWhileATransferHoldsProposalsUp) {
  at(kA).SetTiming({50ms, 3s, {}, false});
  cut.insert(kB);
  const ClusterTime before = at(kA).clock();
  at(kA).TransferLeadership(kB);
  Pass(1s);
  ASSERT_NE(at(kA).leading(), nullptr);
  ASSERT_FALSE(at(kA).accepting());
  EXPECT_LT(at(kA).clock() - before, 300ms);
}

TEST_F(RaftTest, TheClockStandsStillWithoutALeader) {
  Pass(1s);
  const ClusterTime before = at(kA).log().ClockAt(Propose(kA, "x"));
  cut = {kA, kB, kC};
  Pass(60s);
  cut = {};
  Pass(500ms);
  const ClusterTime after = at(at(kA).leader()).clock();
  EXPECT_GE(after, before);
  EXPECT_LE(after, before + 500ms);
}

TEST(RaftMessageTest, NoCutOffMessageDecodes) {
  OutputQueue encoded;
  LogEntry entry{Term(2), LogIndex(8), EntryKind::kCommand, {}, {1, 2}, SharedBytes("data")};
  Encode({kA, Term(2), AppendEntries{{Term(1), LogIndex(7)}, LogIndex(7), {entry}}}, encoded);
  const std::string bytes = encoded.Joined();
  EXPECT_EQ(std::get<AppendEntries>(Decode(SharedBytes(bytes), kB).value().body)
                .entries.at(0)
                .data.view(),
            "data");
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_FALSE(Decode(SharedBytes(bytes.substr(0, size)), kB)) << size;
  }
}
}  // namespace
}  // namespace holdfast::raft
