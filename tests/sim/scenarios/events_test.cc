// What the cluster says of itself: its record of events, and its findings.
#include <algorithm>
#include <regex>

#include "core/api/node.pb.h"
#include "core/api/reports/failure_tolerance.h"
#include "tests/sim/scenarios/story.h"

namespace holdfast::sim {
namespace {
namespace hf = holdfastpb;

class EventsStory : public Story {
 protected:
  std::string Told(std::size_t index) {
    const auto answer = Call<hf::EventsResponse>(index, Method::kEvents, hf::EventsRequest());
    std::string lines;
    for (const hf::ClusterEvent& event : answer.value().events())
      lines += event.member() + " " + event.kind() + ": " + event.text() + "\n";
    return lines;
  }
  testing::AssertionResult Tells(std::size_t index, const std::string& pattern) {
    const std::string told = Told(index);
    if (std::regex_search(told, std::regex(pattern))) return testing::AssertionSuccess();
    return testing::AssertionFailure() << "no " << pattern << " in\n" << told;
  }
  hf::DescribeResponse View(std::size_t index) {
    return Call<hf::DescribeResponse>(index, Method::kDescribe, hf::DescribeRequest()).value();
  }
  // The problem of its first finding with that code; empty if there is none.
  std::string Finding(std::size_t index, const std::string& code) {
    const hf::DescribeResponse view = View(index);
    const auto found = std::ranges::find(view.findings(), code, &hf::Finding::code);
    return found == view.findings().end() ? "" : found->problem();
  }
  std::string name(std::size_t index) { return host(index).options.name; }
  void Record(std::size_t index, std::string_view kind, int count) {
    auto& own = inspect(index).events();
    for (int i = 0; i < count; ++i) own.Record(kind, LogLevel::kInfo, std::to_string(i));
  }
};

TEST_F(EventsStory, AnElectionNamesItsCause) {
  Begin(3);
  const std::size_t stopped = leader();
  host(stopped).Terminate();
  Pass(3s);
  EXPECT_TRUE(Tells(leader(), name(stopped) + " handover: .*is stopping"));
  EXPECT_TRUE(Tells(leader(), "election: leads term .*" + name(stopped) + "\" handed over"));
  host(stopped).Start();
  Pass(10s);

  const std::size_t killed = leader();
  host(killed).Kill();
  Pass(3s);
  EXPECT_TRUE(Tells(leader(), "election: leads term .*" + name(killed) + "\" is down"));
}

TEST_F(EventsStory, BothSidesOfAPartitionAreHeardOnceItEnds) {
  Begin(3);
  const std::size_t cut_off = leader();
  const std::size_t other = follower();
  Isolate(cut_off);
  Pass(10s);
  EXPECT_TRUE(Tells(cut_off, "quorum: there is no leader: this member reaches 1 of 3"));
  EXPECT_NE(Finding(cut_off, "no-leader"), "");
  network().Around(cut_off, [](Path& path) { path.cut = false; });
  Pass(10s);
  EXPECT_TRUE(Tells(other, name(cut_off) + " election: stepped down: no majority answers it"));
  EXPECT_TRUE(Tells(other, name(cut_off) + " quorum: there is a leader again"));
  EXPECT_EQ(Told(cut_off), Told(other));
}

TEST_F(EventsStory, AMemberWithAStuckDiskLeavesItsLastWords) {
  Begin(3);
  Load();
  const std::size_t victim = follower();
  host(victim).disk_stuck = true;
  Pass(5s);
  EXPECT_EQ(Finding(leader(), "member-unsound"),
            '"' + name(victim) + "\" cannot serve: its disk is stuck");
  ASSERT_TRUE(Within(60s, [&] { return !host(victim).up(); }));
  Pass(1s);
  EXPECT_TRUE(Tells(leader(), name(victim) + " fence: the disk is stuck"));
  EXPECT_TRUE(Tells(leader(), name(victim) + " stop: exiting: a write to the log has not"));
  host(victim).disk_stuck = false;
  host(victim).Start();
}

TEST_F(EventsStory, AFullRecordEndsUpTheSameEverywhereDespiteLoss) {
  Begin(5);
  network().Everywhere([](Path& path) { path.loss = path.repeat = path.reorder = 10; });
  for (std::size_t i = 0; i < 5; ++i) {
    Record(i, event::kRepair, 400);
    Record(i, event::kLink, 400);
  }
  Pass(30s);
  network().Heal();
  host(0).Kill();
  host(0).Start();
  Pass(20s);
  const std::string told = Told(0);
  EXPECT_EQ(std::ranges::count(told, '\n'), EventLog::kMaxLinkEvents + EventLog::kMaxOtherEvents);
  for (std::size_t i = 1; i < 5; ++i) EXPECT_TRUE(Told(i) == told) << i;
  // Nothing that has been pushed out comes round again.
  const std::uint64_t arrivals = inspect(0).events().latest();
  Pass(20s);
  EXPECT_EQ(inspect(0).events().latest(), arrivals);
}

TEST_F(EventsStory, ALinkThatFlapsPushesOutNoElection) {
  Begin(3);
  Record(0, event::kLink, 5000);
  Pass(5s);
  EXPECT_TRUE(Tells(1, "election: leads term"));
}

TEST_F(EventsStory, AThirdMemberNamesABrokenLink) {
  Begin(3);
  EXPECT_EQ(Finding(leader(), "link-down"), "");
  const std::size_t one = follower(1);
  const std::size_t other = follower(2);
  network().path(one, other).cut = true;
  Pass(3s);
  const std::string problem = Finding(leader(), "link-down");
  EXPECT_NE(problem.find(name(one)), std::string::npos) << problem;
  EXPECT_NE(problem.find(name(other)), std::string::npos) << problem;

  // All three are sound, and yet the two could elect nobody.
  const hf::DescribeResponse view = View(leader());
  EXPECT_EQ(view.sound_voters(), 3U);
  EXPECT_EQ(view.failures_tolerated(), 0U);
  for (const std::size_t index : {leader(), one, other}) {
    const auto lost = [&](const hf::MemberView& member) { return member.name() == name(index); };
    EXPECT_EQ(Survives(view, lost), index != leader());
  }
}

TEST_F(EventsStory, FiveVotersCanSpareTwoAndUnderLoadAllStaySound) {
  Begin(5);
  Load(1ms);
  for (int look = 0; look < 20; ++look) {
    Pass(330ms);
    EXPECT_EQ(View(look % 5).failures_tolerated(), 2U);
  }
  host(follower()).Kill();
  Pass(2s);
  EXPECT_EQ(View(leader()).failures_tolerated(), 1U);
}

TEST_F(EventsStory, AMemberThatWaitsForASnapshotDoesNotCallItselfSound) {
  MemberOptions options;
  options.least_tail_bytes = options.most_tail_bytes = 1024;
  options.chunk_bytes = 1024;
  Begin(3, options);
  const std::size_t late = follower();
  host(late).Kill();
  for (int i = 0; i < 200; ++i)
    ASSERT_TRUE(Put(leader(), std::to_string(i), std::string(2000, 'x')).ok());
  Pass(10s);
  host(late).least_sync = host(late).most_sync = 50ms;
  host(late).Start();
  Pass(2s);
  ASSERT_LT(raft(late).applied() + 100, raft(leader()).applied());
  // It is too far behind to authorise Describe, but its metrics are from the same view.
  const auto metrics = Call<hf::MetricsResponse>(late, Method::kMetrics, hf::MetricsRequest());
  const auto metric = [&](const std::string& name) {
    return std::ranges::find(metrics->samples(), name, &hf::Sample::name)->value();
  };
  ASSERT_EQ(metric("etcd_server_has_leader"), 1);
  EXPECT_EQ(metric("holdfast_sound_voters"), 2);
  EXPECT_EQ(metric("holdfast_failures_tolerated"), 0);
  EXPECT_TRUE(Within(120s, [&] { return raft(late).applied() >= raft(leader()).applied(); }));
  Pass(5s);
  EXPECT_EQ(View(late).failures_tolerated(), 1U);
}

TEST_F(EventsStory, ASlowDiskAndAWrongClockAreNamed) {
  Begin(3);
  Load();
  const std::size_t slow = follower();
  EXPECT_EQ(Finding(leader(), "slow-disk"), "");
  host(slow).least_sync = host(slow).most_sync = 200ms;
  host(slow).wall_clock_offset = 24h;
  Pass(5s);
  EXPECT_TRUE(Finding(leader(), "slow-disk").starts_with('"' + name(slow) + "\" takes 2"));
  EXPECT_NE(Finding(slow, "clock").find("behind that of \"" + name(slow)), std::string::npos);
}
}  // namespace
}  // namespace holdfast::sim
