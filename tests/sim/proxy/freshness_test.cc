// Reads with a max_stale or a min_revision, at every kind of node.
#include <fmt/core.h>

#include "core/api/wire_scan.h"
#include "tests/sim/proxy/fixture.h"

namespace holdfast::sim {
namespace {
enum class Place : std::uint8_t { kLeader, kFollower, kLearner, kProxy, kChainedProxy };

// The zones are 60 ms apart, and each proxy is 30 ms or more from its upstream.
class FreshnessTest : public ProxyFixture, public testing::WithParamInterface<Place> {
 protected:
  static constexpr Duration kNoRoundTrip = 2ms;

  void SetUp() override {
    ProxyFixture::SetUp();
    AddLearner("d");
    cluster.network.Everywhere([](Path& path) { path.delay = 30ms; });
    fleet.usual.delay = 15ms;
    Wait(10s);
    const std::size_t leader = *cluster.leader();
    writer_.emplace(cluster, cluster.host((leader + 2) % 3));
    member_ = GetParam() == Place::kLeader     ? leader
              : GetParam() == Place::kFollower ? (leader + 1) % 3
                                               : 3;
    node_ = &cluster.host(member_);
    if (GetParam() >= Place::kProxy) node_ = proxy_ = &AddProxy();
    if (GetParam() == Place::kChainedProxy) node_ = proxy_ = &AddProxy({}, {"p0"});
    Wait(1s);
  }
  void TearDown() override {
    Wait(1s);  // For the last reads, which keep themselves alive until they are answered.
    ProxyFixture::TearDown();
  }

  // Cuts the node off, or the proxy above it.
  void CutOff(Duration time) {
    if (proxy_ != nullptr) {
      for (const char* member : {"m0", "m1", "m2", "m3"})
        fleet.wire(fleet[0], member).stalled_until = now() + time;
      return;
    }
    cluster.network.Around(member_, [](Path& path) { path.cut = true; });
    cluster.scheduler.After(time, [this] { cluster.network.Heal(); });
  }
  void Pause(Duration time) {
    proxy_ != nullptr ? proxy_->Pause(time) : cluster.host(member_).Pause(time);
  }
  void Suspend(Duration time) {
    Pause(time);
    proxy_ != nullptr ? proxy_->JumpClock(-time) : cluster.host(member_).JumpClock(-time);
  }

  // Writes elsewhere and reads at the node, every 10 ms. Returns how many of the reads were
  // answered with no round trip.
  int WriteAndRead(Duration time, Duration max_stale, const Credentials& reader = {}) {
    Client client(cluster, *node_, reader);
    client.freshness.max_stale = max_stale;
    const int before = quick_;
    for (auto steps = time / 10ms; steps > 0; --steps, Wait(10ms)) {
      writer_->Put("k", "v", [this](const Result<std::string>& answer) {
        if (!answer.ok()) return;
        const std::int64_t revision = Raw(wire::HeaderOf(*answer).revision);
        acknowledged_[now()] = newest_ = std::max(newest_, revision);
      });
      client.Get(
          "k", Client::Read::kLinearizable, [this, max_stale, sent = now()](const auto& found) {
            if (!found.ok()) return;
            quick_ += now() - sent < kNoRoundTrip ? 1 : 0;
            last_answered_ = std::max(last_answered_, sent);
            const auto later = acknowledged_.upper_bound(sent - max_stale);
            if (later != acknowledged_.begin() && found->revision < std::prev(later)->second) {
              cluster.scheduler.Violation(
                  fmt::format("revision {} is older than max_stale", found->revision));
            }
          });
    }
    return quick_ - before;
  }

  Duration TimeToRead(Client& client, const std::string& key = "k") {
    const Instant sent = now();
    EXPECT_TRUE(client.Get(key).ok());
    return now() - sent;
  }
  std::uint64_t ReadIndexRequests() {
    if (proxy_ == nullptr) return cluster.host(member_).view()->raft.quorum_reads();
    return static_cast<std::uint64_t>(Client(cluster, *proxy_).Metric("barriers_total"));
  }
  Instant now() { return cluster.scheduler.now(); }

  std::size_t member_ = 0;
  ProxyHost* proxy_ = nullptr;
  Service* node_ = nullptr;
  std::optional<Client> writer_;
  Instant last_answered_;  // When the last read that succeeded was sent.

 private:
  std::map<Instant, std::int64_t> acknowledged_;  // The newest revision by then.
  std::int64_t newest_ = 0;
  int quick_ = 0;
};

TEST_P(FreshnessTest, ABusyReaderWaitsForNoRoundTrip) {
  WriteAndRead(1s, 600ms);
  EXPECT_EQ(WriteAndRead(4s, 600ms), 400);
}

TEST_P(FreshnessTest, NorDoesOneThatIsSlowerThanItsBound) {
  Client client(cluster, *node_);
  client.freshness.max_stale = 1s;
  for (int visit = 0; visit < 8; ++visit) {
    for (const char* key : {"k", "other", "k"}) {
      const Duration time = TimeToRead(client, key);
      EXPECT_TRUE(visit < 2 || time < kNoRoundTrip) << "visit " << visit;
    }
    Wait(visit % 2 == 0 ? 7s : 9s);
  }
}

TEST_P(FreshnessTest, ACopyThatIsCutOffServesUntilTheBoundAndNoLonger) {
  WriteAndRead(1s, 1500ms);
  const Instant cut = now();
  CutOff(6s);
  EXPECT_GT(WriteAndRead(5s, 1500ms), 50);
  EXPECT_LT(last_answered_, cut + 1500ms);
  WriteAndRead(8s, 1500ms);
  EXPECT_EQ(WriteAndRead(1s, 1500ms), 100);
}

TEST_P(FreshnessTest, APauseCountsAgainstTheBound) {
  EXPECT_GT(WriteAndRead(1s, 1s), 0);
  CutOff(8s);
  Pause(4s);
  EXPECT_EQ(WriteAndRead(6s, 1s), 0);
  Wait(10s);
}

TEST_P(FreshnessTest, SoDoesASuspendThatTheMonotonicClockMisses) {
  EXPECT_GT(WriteAndRead(1s, 1s), 0);
  CutOff(8s);
  Suspend(4s);
  EXPECT_EQ(WriteAndRead(6s, 1s), 0);
  Wait(10s);
}

TEST_P(FreshnessTest, MinRevisionNeedsNoMajorityOnceTheCopyHasIt) {
  Client client(cluster, *node_);
  for (int i = 0; i < 5; ++i) {
    const std::int64_t written = *writer_->Put("k", std::to_string(i));
    client.freshness.min_revision = Revision(written);
    EXPECT_EQ(client.Get("k")->pairs, fmt::format("k={}", i));
  }
  client.freshness.min_revision = client.freshness.min_revision + 1;
  EXPECT_TRUE(client.Get("k").error() == errors::kFutureRevision);
  client.freshness.min_revision = client.freshness.min_revision - 1;
  CutOff(1min);
  Wait(5s);
  EXPECT_LT(TimeToRead(client), kNoRoundTrip);
  client.freshness.min_revision = Revision(*writer_->Put("k", "unseen"));
  EXPECT_FALSE(client.Get("k").ok());
}

TEST_P(FreshnessTest, ARevokedTokenReadsForNoLongerThanTheBound) {
  const Credentials root = TokenIn(*writer_->Call(Method::kAuthInit, ""));
  writer_.emplace(cluster, cluster.host((member_ + 2) % 3), root);
  const Credentials shop = TokenIn(*writer_->Call(Method::kTenantAdd, "name: 'shop' prefix: 'k'"));
  EXPECT_GT(WriteAndRead(2s, 1s, shop), 100);
  CutOff(8s);
  Wait(1s);
  const Instant bound = now();
  ASSERT_TRUE(writer_->Call(Method::kTenantRemove, "name: 'shop'").ok());
  WriteAndRead(12s, 1s, shop);
  EXPECT_LT(last_answered_, bound);
}

INSTANTIATE_TEST_SUITE_P(Everywhere, FreshnessTest,
                         testing::Values(Place::kLeader, Place::kFollower, Place::kLearner,
                                         Place::kProxy, Place::kChainedProxy));

class FarFreshnessTest : public FreshnessTest {};

// The answer to each ReadIndex request is older than the bound by the time that it arrives.
TEST_P(FarFreshnessTest, TheAgeCountsFromWhenTheRequestWasSent) {
  if (proxy_ != nullptr) {
    fleet.usual.delay = 250ms;
    node_ = proxy_ = &AddProxy();
  } else {
    cluster.network.Around(member_, [](Path& path) { path.delay = 250ms; });
  }
  Wait(10s);
  const Instant began = now();
  EXPECT_EQ(WriteAndRead(8s, 100ms), 0);
  Wait(5s);
  EXPECT_GT(last_answered_, began + 7s);
}

TEST_P(FarFreshnessTest, NothingIsSentWithoutReaders) {
  Client client(cluster, *node_);
  client.freshness.max_stale = 1s;
  TimeToRead(client);
  Wait(1s);
  std::uint64_t requests = ReadIndexRequests();
  Wait(10s);
  EXPECT_EQ(ReadIndexRequests(), requests);

  WriteAndRead(5s, 3s);
  requests = ReadIndexRequests();
  WriteAndRead(5s, 3s);
  EXPECT_NEAR(static_cast<double>(ReadIndexRequests() - requests), 5, 1);
  Wait(2s);
  requests = ReadIndexRequests();
  Wait(10s);
  EXPECT_EQ(ReadIndexRequests(), requests);
}

TEST_P(FarFreshnessTest, RareReadsWithATightBoundCauseOnlyTheirOwnRequests) {
  Client client(cluster, *node_);
  client.freshness.max_stale = 30ms;
  const std::uint64_t requests = ReadIndexRequests();
  for (int visit = 0; visit < 3; ++visit) {
    TimeToRead(client);
    Wait(5s);
  }
  EXPECT_LE(ReadIndexRequests() - requests, 3U);
}

INSTANTIATE_TEST_SUITE_P(Far, FarFreshnessTest, testing::Values(Place::kLearner, Place::kProxy));

using DefaultFreshnessTest = ProxyFixture;

TEST_F(DefaultFreshnessTest, ItIsForClientsReadsThatLieWithinItsPrefix) {
  ProxyOptions options;
  options.cache_prefixes = {""};
  options.default_max_stale = {{"conf/", 1min}, {"conf/strict/", 0s}};
  Client client(cluster, AddProxy(options));
  const auto waits = [&](const std::string& key) {
    const double before = client.Metric("barriers_total");
    EXPECT_TRUE(client.Get(key).ok());
    return client.Metric("barriers_total") > before;
  };
  EXPECT_TRUE(waits("conf/a"));
  EXPECT_TRUE(waits("conf/a"));  // As the reads of a lock do.
  client.freshness.takes_default = true;
  for (const char* key : {"conf/a", "conf/a*"}) EXPECT_FALSE(waits(key)) << key;
  for (const char* key : {"other", "conf*", "conf/*", "conf/strict/a"})
    EXPECT_TRUE(waits(key)) << key;
  client.freshness.max_stale = 0s;
  EXPECT_TRUE(waits("conf/a"));
}

TEST_F(DefaultFreshnessTest, AProxyWithNoCachePassesItToItsMember) {
  cluster.network.Everywhere([](Path& path) { path.delay = 30ms; });
  Wait(10s);
  ProxyOptions options;
  options.cache_bytes = 0;
  options.default_max_stale = {{"", 1min}};
  Client client(cluster, AddProxy(options));
  client.freshness.takes_default = true;
  ASSERT_TRUE(client.Get("k").ok());
  const Instant sent = cluster.scheduler.now();
  ASSERT_TRUE(client.Get("other").ok());
  EXPECT_LT(cluster.scheduler.now() - sent, 5ms);
}
}  // namespace
}  // namespace holdfast::sim
