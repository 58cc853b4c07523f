// What calls cost between zones, and what the shortcuts of docs/internals/round-trips.md must not
// do.
#include <algorithm>
#include <deque>

#include "core/api/etcd/lease.pb.h"
#include "core/api/etcd/maintenance.pb.h"
#include "core/peer/peer_transport.h"
#include "tests/sim/scenarios/story.h"
#include "tests/sim/workload/watcher.h"

namespace holdfast::sim {
namespace {
constexpr Duration kTrip = 60ms;
constexpr double kSlack = 0.15;  // For syncs and batching.

class RoundTrips : public Story {
 protected:
  // A letter for each member's zone. The first member leads.
  void BeginIn(std::string_view zones, const MemberOptions& options = {}) {
    Prepare(zones.size(), options);
    host(0).options.leader_priority = 1;
    for (std::size_t from = 0; from < zones.size(); ++from) {
      for (std::size_t to = 0; to < zones.size(); ++to)
        network().path(from, to).delay = zones[from] == zones[to] ? Duration(50us) : kTrip / 2;
    }
    Start();
    ASSERT_TRUE(Within(30s, [&] { return cluster().leader() == 0; }));
    Pass(1s);
  }

  // The most of several tries, which fall at different moments between heartbeats.
  double Trips(const std::function<void()>& call) {
    Duration most{};
    for (int i = 0; i < 5; ++i) {
      Pass(2 * kTrip + 13ms);
      const Instant began = now();
      call();
      most = std::max(most, now() - began);
    }
    return static_cast<double>(most.count()) / static_cast<double>(kTrip.count());
  }
  double PutTrips(std::size_t at) {
    return Trips([&] { EXPECT_TRUE(Put(at, "k", "v").ok()); });
  }
  double GetTrips(std::size_t at) {
    return Trips([&] { EXPECT_EQ(Get(at, "k"), "v"); });
  }
  double RenewTrips(std::size_t at) {
    etcdserverpb::LeaseGrantRequest grant;
    grant.set_ttl(60);
    etcdserverpb::LeaseKeepAliveRequest renewal;
    renewal.set_id(Call<etcdserverpb::LeaseGrantResponse>(at, Method::kLeaseGrant, grant)->id());
    const auto stream = std::make_shared<SimCall>(cluster().scheduler, Method::kLeaseKeepAlive, "");
    const auto answer = std::make_shared<etcdserverpb::LeaseKeepAliveResponse>();
    stream->on_message = [answer](const std::string& bytes) { answer->ParseFromString(bytes); };
    host(at).Serve(stream);
    return Trips([&] {
      answer->Clear();
      stream->Deliver(renewal.SerializeAsString());
      EXPECT_TRUE(Within(5s, [&] { return answer->ttl() == 60; }));
    });
  }
  // Until a watcher at every member has a write.
  double WatchTrips(std::size_t writer) {
    while (watchers_.size() < cluster().size()) {
      Host& at = host(watchers_.size());
      watchers_.emplace_back(cluster().scheduler, "watched", 1).Connect(at);
    }
    return Trips([&] {
      const std::size_t before = watchers_.front().record.events.size();
      const auto has_it = [&](const Watcher& each) { return each.record.events.size() > before; };
      EXPECT_TRUE(Put(writer, "watched", "v").ok());
      EXPECT_TRUE(Within(5s, [&] { return std::ranges::all_of(watchers_, has_it); }));
    });
  }
  void ExpectTrips(std::size_t at, double write, double read, double watch) {
    SCOPED_TRACE("at m" + std::to_string(at));
    EXPECT_NEAR(PutTrips(at), write, kSlack);
    EXPECT_NEAR(RenewTrips(at), write, kSlack);
    EXPECT_LT(GetTrips(at), read + kSlack);
    EXPECT_NEAR(WatchTrips(at), watch, kSlack);
  }

  // Sees each Raft message, and may drop it.
  void Filter(std::function<bool(std::size_t from, std::size_t to, const raft::Message&)> passes) {
    network().filter = [passes](std::size_t from, std::size_t to, std::string& frame) {
      const std::optional<Envelope> envelope = DecodeEnvelope(SharedBytes(frame));
      return !envelope->raft || passes(from, to, *envelope->raft);
    };
  }
  template <typename Body>
  static bool Is(const raft::Message& message) {
    return std::holds_alternative<Body>(message.body);
  }

 private:
  std::deque<Watcher> watchers_;
};

TEST_F(RoundTrips, ThreeVotersTakeOneFromEveryZone) {
  BeginIn("abc");
  ExpectTrips(0, 1, 1, 1);
  ExpectTrips(1, 1, 1, 1.5);
}

TEST_F(RoundTrips, FiveVotersInFiveZonesTakeOneAndAHalf) {
  BeginIn("abcde");
  ExpectTrips(0, 1, 1, 1);
  ExpectTrips(1, 1.5, 1.5, 1.5);
}

TEST_F(RoundTrips, FiveVotersInThreeZonesTakeOne) {
  BeginIn("aabbc");
  ExpectTrips(0, 1, 1, 1);
  ExpectTrips(1, 1, 1, 1);
  ExpectTrips(2, 1, 1, 1.5);
  ExpectTrips(4, 1, 1, 1.5);
}

TEST_F(RoundTrips, ReadsTakeNoLongerDuringWrites) {
  BeginIn("abc");
  Load(5ms);
  for (const std::size_t at : {0, 1}) {
    const auto get = [&] { EXPECT_EQ(Get(at, "absent"), "none"); };
    EXPECT_NEAR(Trips(get), 1, kSlack);
  }
}

TEST_F(RoundTrips, AnEarlierFeatureLevelTakesTwoAtAFollower) {
  MemberOptions old;
  old.max_feature_level = kEarlyCommitLevel - 1;
  BeginIn("abc", old);
  EXPECT_NEAR(PutTrips(1), 2, kSlack);
  EXPECT_NEAR(GetTrips(1), 2, kSlack);
}

TEST_F(RoundTrips, NearMembersExchangeNothingMore) {
  BeginIn("aaaaa");
  int extra = 0;
  Filter([&](std::size_t from, std::size_t to, const raft::Message& message) {
    extra += Is<raft::LeaderSynced>(message) || Is<raft::QuorumReadRequest>(message) ||
             (from != 0 && to != 0);
    return true;
  });
  PutTrips(1);
  GetTrips(1);
  network().filter = nullptr;
  EXPECT_EQ(extra, 0);
}

TEST_F(RoundTrips, AFollowerThatReachesOnlyTheLeaderTakesTwo) {
  BeginIn("abcde");
  for (const std::size_t other : {2, 3, 4})
    network().path(1, other).cut = network().path(other, 1).cut = true;
  Pass(1s);
  EXPECT_NEAR(PutTrips(1), 2, kSlack);
  EXPECT_NEAR(GetTrips(1), 2, kSlack);
}

TEST_F(RoundTrips, ReadsGoOnWhileTheFollowersDisksAreFull) {
  BeginIn("abc");
  ASSERT_TRUE(Put(0, "k", "v").ok());
  Pass(kTrip);
  host(1).disk.full = host(2).disk.full = true;
  Pass(3s);  // The leader appends an entry at least every two seconds.
  ASSERT_GT(raft(0).leading()->announced, raft(0).committed());
  EXPECT_NEAR(GetTrips(0), 1, kSlack);
  EXPECT_NEAR(GetTrips(1), 2, kSlack);
}

TEST_F(RoundTrips, ReadsGoOnIfOneFollowerIsDownAndTheOthersDiskFills) {
  BeginIn("abc");
  ASSERT_TRUE(Put(0, "k", "v").ok());
  host(2).Kill();
  Pass(3s);
  host(1).disk.full = true;
  Pass(3s);
  ASSERT_GT(raft(0).leading()->announced, raft(0).committed());
  EXPECT_NEAR(GetTrips(0), 1, kSlack);
  EXPECT_NEAR(GetTrips(1), 2, kSlack);
}

TEST_F(RoundTrips, ALeaderThatCanConfirmNoReadStillServesItsOwnStore) {
  BeginIn("abc");
  host(1).disk.full = host(2).disk.full = true;
  Pass(3s);
  host(2).Kill();
  etcdserverpb::RangeRequest range;
  range.set_key("k");
  EXPECT_FALSE(Call<etcdserverpb::RangeResponse>(0, Method::kRange, range).ok());
  EXPECT_TRUE(Call<etcdserverpb::HashResponse>(0, Method::kHash, etcdserverpb::HashRequest()).ok());
}

TEST_F(RoundTrips, AReadThatTheOtherFollowersIgnoreTakesTwo) {
  BeginIn("abcde");
  Filter([](std::size_t, std::size_t to, const raft::Message& message) {
    return to == 0 || !Is<raft::QuorumReadRequest>(message);
  });
  ASSERT_TRUE(Put(0, "k", "v").ok());
  EXPECT_NEAR(GetTrips(1), 2, kSlack);
}

TEST_F(RoundTrips, AReadSeesAWriteThatOnlyAFollowerKnowsToBeCommitted) {
  BeginIn("abc");
  // The leader hears nothing of m1's disk, and m2 can confirm reads but store nothing.
  Filter([](std::size_t from, std::size_t, const raft::Message& message) {
    return from != 1 || !Is<raft::AppendResponse>(message);
  });
  host(2).disk.full = true;
  ASSERT_TRUE(Put(1, "k", "v").ok());
  ASSERT_LT(raft(0).committed(), raft(1).committed());
  cluster().scheduler.After(1s, [&] { network().filter = nullptr; });
  EXPECT_EQ(Get(0, "k"), "v");
}

TEST_F(RoundTrips, WhatTheLeadersEarlierRunHadSyncedCommitsNothing) {
  BeginIn("abc");
  std::vector<std::string> late;
  network().filter = [&](std::size_t from, std::size_t to, std::string& frame) {
    const std::optional<raft::Message> message = DecodeEnvelope(SharedBytes(frame))->raft;
    if (!message || !(Is<raft::AppendEntries>(*message) || Is<raft::LeaderSynced>(*message)))
      return true;
    if (from == 0 && to == 1) late.push_back(frame);
    return false;
  };
  const FakeDisk copy = host(0).disk.Copy();
  ASSERT_TRUE(
      Within(5s, [&] { return raft(0).leading()->announced > raft(1).log().last_index(); }));
  const LogIndex index = raft(0).leading()->announced;

  // It comes back without that entry, and hears that the others lack it too. Nobody is elected yet.
  Filter([](std::size_t, std::size_t, const raft::Message&) { return false; });
  host(0).Kill();
  host(0).disk = copy;
  ASSERT_TRUE(host(0).Start());
  Pass(5 * kTrip);
  ASSERT_LT(raft(0).log().last_index(), index);
  for (std::string& frame : late) host(1).member().OnFrame(std::move(frame));
  ASSERT_TRUE(Within(1s, [&] { return raft(1).synced() >= index; }));
  Pass(10ms);
  EXPECT_LT(raft(1).committed(), index);
  network().filter = nullptr;
}

TEST_F(RoundTrips, WhatAFollowersEarlierRunHadSyncedCommitsNothing) {
  BeginIn("abcde");
  // Only m2 gets the next entry. m1 hears that it did, and the rest comes late.
  std::vector<std::string> late;
  network().filter = [&](std::size_t from, std::size_t to, std::string& frame) {
    const std::optional<raft::Message> message = DecodeEnvelope(SharedBytes(frame))->raft;
    if (!message || to == 2 ||
        !(Is<raft::AppendEntries>(*message) || Is<raft::LeaderSynced>(*message)))
      return true;
    if (from == 0 && to == 1) late.push_back(frame);
    return false;
  };
  const FakeDisk copy = host(2).disk.Copy();
  ASSERT_TRUE(Within(5s, [&] { return raft(2).synced() > raft(1).log().last_index(); }));
  const LogIndex index = raft(2).synced();
  Pass(kTrip);

  Filter([](std::size_t, std::size_t, const raft::Message& message) {
    return !Is<raft::AppendEntries>(message);
  });
  host(2).Kill();
  host(2).disk = copy;
  ASSERT_TRUE(host(2).Start());
  Pass(5 * kTrip);
  ASSERT_LT(raft(2).log().last_index(), index);
  for (std::string& frame : late) host(1).member().OnFrame(std::move(frame));
  ASSERT_TRUE(Within(1s, [&] { return raft(1).synced() >= index; }));
  Pass(10ms);
  EXPECT_LT(raft(1).committed(), index);
  network().filter = nullptr;
}
}  // namespace
}  // namespace holdfast::sim
