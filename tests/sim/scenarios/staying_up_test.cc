// Failovers, flapping links, bad disks and long distances, with default settings.
#include "core/api/etcd/cluster.pb.h"
#include "core/api/etcd/lease.pb.h"
#include "core/api/node.pb.h"
#include "tests/sim/scenarios/story.h"

namespace holdfast::sim {
namespace {
namespace pb = etcdserverpb;

class StayingUp : public Story {
 protected:
  // Strikes ten leaders in turn, and returns the longest outage. No write through the others fails.
  Duration WorstFailover(const std::function<void(std::size_t)>& strike) {
    Begin(3);
    Load();
    Duration worst{};
    for (int round = 0; round < 10; ++round) {
      const std::size_t victim = leader();
      shunned = victim;
      Pass(round % 3 == 0 ? 30s : 700ms);
      const Instant start = now();
      strike(victim);
      Pass(2s);
      EXPECT_EQ(Since(start, 1s).failed_share, 0);
      worst = std::max(worst, Since(start).longest_outage);
      network().Heal();
      host(victim).Start();
      EXPECT_TRUE(cluster().Settle());
    }
    return worst;
  }

  // The leader of five flaps, and keeps flapping whoever leads.
  void Flap(Duration half, Duration time, const std::function<void(std::size_t)>& fail) {
    Prepare(5);
    const std::size_t victim = 0;
    host(victim).options.leader_priority = 10;  // Even the preferred member must wait to be steady.
    Start();
    ASSERT_TRUE(Within(15s, [&] { return cluster().leader() == victim; }));
    Pass(1s);
    const std::size_t before = elections();
    if (time > 1min)
      shunned = victim;  // At so slow a beat, each of its turns would read as an outage.
    Load(time > 1min ? 200ms : 20ms);
    const Instant start = now();
    while (now() - start < time) {
      fail(victim);
      Pass(half);
      network().Heal();
      Pass(half);
    }
    EXPECT_LE(Since(start).unavailable_share, 0.05);
    EXPECT_EQ(elections(), before + 1);
    EXPECT_NE(leader(), victim);
  }

  void Spread(Duration delay) {
    network().Everywhere([&](Path& path) {
      path.delay = delay;
      path.jitter = delay / 4;
    });
  }

  holdfastpb::DescribeResponse Describe(std::size_t index) {
    return Call<holdfastpb::DescribeResponse>(index, Method::kDescribe,
                                              holdfastpb::DescribeRequest())
        .value();
  }
  bool Healthy(std::size_t index) {
    return Call<holdfastpb::HealthResponse>(index, Method::kHealth, holdfastpb::HealthRequest())
        ->problem()
        .empty();
  }
};

TEST_F(StayingUp, AKilledLeaderIsReplacedWithoutATimeout) {
  EXPECT_LE(WorstFailover([&](std::size_t victim) { host(victim).Kill(); }), 100ms);
}

TEST_F(StayingUp, ALeaderThatIsCutOffIsReplacedAfterOne) {
  EXPECT_LE(WorstFailover([&](std::size_t victim) { Isolate(victim); }), 350ms);
}

TEST_F(StayingUp, SoIsOneThatIsPaused) {
  EXPECT_LE(WorstFailover([&](std::size_t victim) { host(victim).Pause(1500ms); }), 350ms);
}

TEST_F(StayingUp, ALeaderThatIsStoppedHandsOverFirst) {
  EXPECT_LE(WorstFailover([&](std::size_t victim) { host(victim).Terminate(); }), 30ms);
}

TEST_F(StayingUp, AnHourOfFlappingCostsOneElection) {
  Flap(1500ms, 1h, [&](std::size_t victim) { Isolate(victim); });
}

TEST_F(StayingUp, ADeafLeaderMakesWay) {
  Flap(600ms, 12s, [&](std::size_t victim) {
    for (std::size_t i = 0; i < 5; ++i) network().path(i, victim).cut = true;
  });
}

TEST_F(StayingUp, AMuteLeaderIsReplaced) {
  Flap(600ms, 12s, [&](std::size_t victim) {
    for (std::size_t i = 0; i < 5; ++i) network().path(victim, i).cut = true;
  });
}

TEST_F(StayingUp, ALeaderThatLosesPacketsMakesWay) {
  Flap(3s, 12s, [&](std::size_t victim) {
    network().Around(victim, [](Path& path) { path.retransmit = 30; });
  });
}

TEST_F(StayingUp, ALeaderWithOneFriendLeftMakesWay) {
  Flap(600ms, 12s, [&](std::size_t victim) {
    Isolate(victim);
    network().path(victim, (victim + 1) % 5).cut = network().path((victim + 1) % 5, victim).cut =
        false;
  });
}

TEST_F(StayingUp, LeadershipMovesToTheMemberThatReachesEveryone) {
  Begin(3);
  const std::size_t old = leader(), middle = follower(1), far = follower(2);
  network().path(old, far).cut = network().path(far, old).cut = true;
  Pass(60s);
  EXPECT_EQ(leader(), middle);
  EXPECT_EQ(elections(), 1);
  EXPECT_TRUE(Put(far, "k", "v").ok());
}

TEST_F(StayingUp, APreferredMemberLeadsAgainOnlyOnceItHasBeenSteady) {
  Prepare(3);
  host(2).options.leader_priority = 1;
  Start();
  ASSERT_TRUE(Within(15s, [&] { return cluster().leader() == 2; }));
  for (int i = 0; i < 20; ++i) {
    Isolate(2);
    Pass(2s);
    network().Heal();
    Pass(15s);
    EXPECT_NE(leader(), 2);
  }
  EXPECT_TRUE(Within(25min, [&] { return cluster().leader() == 2; }));
}

TEST_F(StayingUp, APenalisedMemberWinsIfNobodyElseCan) {
  Begin(3);
  const std::size_t flapper = leader(), holder = follower(1), behind = follower(2);
  for (int i = 0; i < 10; ++i) {
    Isolate(flapper);
    Pass(2s);
    network().Heal();
    Pass(2s);
  }
  const std::size_t last = leader(), other = last == holder ? behind : holder;
  Isolate(other);
  ASSERT_TRUE(Put(last, "k", "v").ok());
  host(last).Kill();
  network().Heal();
  ASSERT_TRUE(Within(3s, [&] { return cluster().leader() == flapper; }));
  EXPECT_EQ(Get(other, "k"), "v");
}

TEST_F(StayingUp, HiccupsStallsAndClockJumpsElectNobody) {
  Begin(3);
  Load(50ms);
  for (int i = 0; i < 30; ++i) {
    host(leader()).Pause(120ms);
    Pass(1s);
    host(follower()).Pause(1500ms);
    Pass(3s);
    for (std::size_t each = 0; each < 3; ++each) host(each).Pause(1s);
    Pass(2s);
    host(i % 3).JumpClock(1h);
    Pass(1s);
  }
  EXPECT_EQ(elections(), 0);
}

TEST_F(StayingUp, ALeaderWithASlowDiskMakesWay) {
  Begin(3);
  Load(30ms);
  const std::size_t victim = leader();
  host(victim).least_sync = 300ms;
  host(victim).most_sync = 800ms;
  const Instant start = now();
  Pass(60s);
  EXPECT_NE(leader(), victim);
  EXPECT_EQ(elections(), 1);
  EXPECT_LE(Since(start).median, 15ms);
}

TEST_F(StayingUp, AStuckDiskFencesItsMemberAndThenEndsIt) {
  Begin(3);
  Load(20ms);
  const std::size_t victim = leader();
  Watcher watcher(cluster().scheduler, "k0", 1);
  watcher.Connect(host(victim));
  host(victim).disk_stuck = true;
  const Instant start = now();
  EXPECT_TRUE(Within(2s, [&] { return raft(victim).leading() == nullptr; }));
  EXPECT_TRUE(Within(start + 3s - now(), [&] { return !watcher.connected(); }));
  EXPECT_FALSE(Healthy(victim));
  EXPECT_FALSE(Within(start + 29s - now(), [&] { return !host(victim).up(); }));
  Pass(2s);
  EXPECT_EQ(host(victim).exit.value().code, ExitCode::kDiskStuck);
  EXPECT_LE(Since(start).longest_outage, 400ms);
}

TEST_F(StayingUp, ARemovedMemberExitsWhateverItsDiskDoes) {
  Begin(3);
  const std::size_t victim = leader(), other = follower();
  host(victim).disk_stuck = true;
  pb::MemberRemoveRequest request;
  request.set_id(Raw(raft(victim).self()));
  ASSERT_TRUE(Call<pb::MemberRemoveResponse>(other, Method::kMemberRemove, request).ok());
  ASSERT_TRUE(Within(1s, [&] { return !host(victim).up(); }));
  EXPECT_EQ(host(victim).exit.value().code, ExitCode::kRemoved);
}

TEST_F(StayingUp, IfEveryDiskIsSlowNobodyIsFenced) {
  Begin(3);
  for (std::size_t i = 0; i < 3; ++i) host(i).least_sync = host(i).most_sync = 2s;
  for (int i = 0; i < 20; ++i) EXPECT_TRUE(Put(i % 3, "k", "v").ok());
  for (std::size_t i = 0; i < 3; ++i) EXPECT_FALSE(host(i).Logged("stuck"));
  EXPECT_EQ(elections(), 0);
}

TEST_F(StayingUp, TimeoutsFollowTheDistance) {
  Prepare(3);
  Spread(150ms);
  Start();
  const std::size_t before = elections();
  Load(50ms, 4s);
  Pass(60s);
  EXPECT_EQ(elections(), before);
  EXPECT_GT(Describe(follower()).timeouts().election_us(), 900'000);
  EXPECT_NE(Describe(follower()).timeouts().reason().find("round trip 3"), std::string::npos);
  Spread(100us);
  Pass(2s);
  EXPECT_GT(Describe(leader()).timeouts().election_us(), 700'000);
  Pass(2min);
  EXPECT_EQ(Describe(leader()).timeouts().election_us(), 250'000);
}

TEST_F(StayingUp, EtcdsFlagsAreFloorsUnlessTheTimeoutsAreFixed) {
  Prepare(2);
  host(0).options.timing = {100ms, 1s, false};
  host(1).options.timing = {30ms, 200ms, true};
  Start();
  EXPECT_EQ(Describe(0).timeouts().election_us(), 1'000'000);
  EXPECT_EQ(Describe(1).timeouts().election_us(), 200'000);
}

TEST_F(StayingUp, AWriteTakesOneRoundTripAtTheLeaderAndTwoAtAFollower) {
  Prepare(3);
  network().Everywhere([](Path& path) { path.delay = 50ms; });
  Start();
  Instant start = now();
  ASSERT_TRUE(Put(leader(), "k", "v").ok());
  EXPECT_LT(now() - start, 110ms);
  start = now();
  ASSERT_TRUE(Put(follower(), "k", "v").ok());
  EXPECT_LT(now() - start, 210ms);
}

TEST_F(StayingUp, WritesRideOutALeadersStallOverLongLinks) {
  Prepare(3);
  Spread(150ms);
  Start();
  Load(25ms, 4s);
  const Instant start = now();
  for (int i = 0; i <= 20; ++i) {
    ASSERT_TRUE(Within(5s, [&] { return cluster().leader().has_value(); }));
    network().Around(leader(), [&](Path& path) { path.stalled_until = now() + 1s + i * 50ms; });
    Pass(5s);
  }
  EXPECT_LE(Since(start, 4s).failed_share, 0.02);
}

TEST_F(StayingUp, LeadershipSettlesOnTheQuickestMajority) {
  Prepare(3);
  Spread(40ms);
  Start();
  const std::size_t far = leader(), one = follower(1), two = follower(2);
  network().path(one, two) = network().path(two, one) = Path();
  Pass(2min);
  EXPECT_NE(leader(), far);
  const std::size_t settled = elections();
  Pass(10min);
  EXPECT_EQ(elections(), settled);
}

TEST_F(StayingUp, AZoneWithAMajorityIsWarnedOf) {
  Prepare(3);
  host(0).options.zone = host(1).options.zone = "a";
  host(2).options.zone = "b";
  Start();
  EXPECT_NE(Describe(2).warnings(0).find("zone \"a\" holds a majority"), std::string::npos);
}

TEST_F(StayingUp, AZoneWithHalfOfTheVotersIsWarnedOf) {
  Prepare(4);
  for (std::size_t i = 0; i < 4; ++i) host(i).options.zone = std::string("aabc").substr(i, 1);
  Start();
  EXPECT_NE(Describe(2).warnings(0).find("zone \"a\" holds half"), std::string::npos);
}

TEST_F(StayingUp, ALeaseThatIsRenewedSurvivesEveryFault) {
  Begin(3);
  pb::LeaseGrantRequest grant;
  grant.set_id(-7);
  grant.set_ttl(2);
  ASSERT_TRUE(Call<pb::LeaseGrantResponse>(0, Method::kLeaseGrant, grant).ok());
  ASSERT_TRUE(Put(0, "lock", "held", -7).ok());
  // Like etcd's clients, it renews at a third of the lease's life, and moves on after a failure.
  std::size_t via = 0;
  bool renewed = true;
  std::function<void()> renew = [&] {
    if (!std::exchange(renewed, false)) via = (via + 1) % 3;
    const auto call = std::make_shared<SimCall>(cluster().scheduler, Method::kLeaseKeepAlive, "");
    call->on_message = [&](const std::string&) { renewed = true; };
    host(via).Serve(call);
    pb::LeaseKeepAliveRequest request;
    request.set_id(-7);
    call->Deliver(request.SerializeAsString());
    call->HalfClose();
    cluster().scheduler.After(660ms, renew);
  };
  renew();
  const std::vector<std::function<void()>> faults = {
      [&] { host(leader()).Kill(); },
      [&] { Isolate(leader()); },
      [&] { host(leader()).Pause(5s); },
      [&] { host(leader()).disk_stuck = true; },
      [&] { host(leader()).JumpClock(1h); },
      [&] { network().Everywhere([](Path& path) { path.cut = true; }); },
      [&] {
        for (std::size_t i = 0; i < 3; ++i) host(i).Pause(5s);
      },
      [&] {
        for (std::size_t i = 0; i < 3; ++i) host(i).CutPower();
      }};
  for (std::size_t round = 0; round < 5 * faults.size(); ++round) {
    faults[round % faults.size()]();
    Pass(6s);
    network().Heal();
    for (std::size_t i = 0; i < 3; ++i) {
      host(i).disk_stuck = false;
      host(i).Start();
    }
    Pass(3s + round * 130ms);
    ASSERT_EQ(Get(0, "lock"), "held") << "round " << round;
  }
}

TEST_F(StayingUp, ElectionsNeitherRestartNorShortenALease) {
  Begin(3);
  pb::LeaseGrantRequest grant;
  grant.set_id(7);
  grant.set_ttl(20);
  const Instant start = now();
  ASSERT_TRUE(Call<pb::LeaseGrantResponse>(0, Method::kLeaseGrant, grant).ok());
  ASSERT_TRUE(Put(0, "lock", "held", 7).ok());
  for (int i = 0; i < 3; ++i) {
    Pass(5s);
    const std::size_t victim = leader();
    host(victim).Kill();
    host(victim).Start();
  }
  Pass(start + 19900ms - now());
  EXPECT_EQ(Get(0, "lock"), "held");
  Pass(2s);
  EXPECT_EQ(Get(0, "lock"), "none");
}
}  // namespace
}  // namespace holdfast::sim
