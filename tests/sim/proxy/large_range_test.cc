// Answers that are too large to hold, through proxies.
#include <fmt/core.h>

#include "core/api/etcd/kv.pb.h"
#include "core/api/local_call.h"
#include "core/api/wire_scan.h"
#include "tests/sim/proxy/fixture.h"

namespace holdfast::sim {
namespace {
constexpr std::string_view kEveryKey = "key: 'k' range_end: 'l'";

std::string PastHeader(const std::string& answer) {
  return answer.substr(wire::FieldSize(wire::FindField(answer, 1)));
}

class PartedRangeTest : public ProxyFixture {
 protected:
  void SetUp() override {
    ProxyFixture::SetUp();
    for (int i = 0; i < 100; ++i) {
      ASSERT_TRUE(Direct().Put(fmt::format("k{}", i), std::string(100'000 + i, 'v')).ok());
    }
    whole_ = *Direct().Call(Method::kRange, std::string(kEveryKey));
  }

  // Reads every key, and stops the clock once a third has come.
  void BeginReading(ProxyHost& proxy, const std::string& options = "",
                    Method method = Method::kRange) {
    CallInfo info = InfoFor(method, WithToken(""));
    info.takes_parts = true;
    LocalCall::Handlers handlers;
    handlers.announce = [this](std::size_t size) { announced_ += size; };
    handlers.message = [this](std::string_view part) {
      EXPECT_LT(part.size(), 512 << 10);
      got_ += part;
    };
    handlers.finish = [this](const Status& status) { status_ = status; };
    handlers.has_room = [this] { return reading_; };
    call_ = std::make_shared<LocalCall>(info, Encode(method, std::string(kEveryKey) + options),
                                        handlers);
    proxy.Serve(call_);
    for (int i = 0; i < 10'000 && got_.size() < whole_.size() / 3; ++i) Wait(100us);
    ASSERT_FALSE(status_);
    ASSERT_GE(got_.size(), whole_.size() / 3);
  }

  void ExpectWhole() {
    Wait(5s);
    ASSERT_TRUE(status_);
    EXPECT_TRUE(status_->ok()) << status_->error().ToString();
    EXPECT_EQ(announced_, got_.size());
    EXPECT_EQ(wire::HeaderOf(got_).revision, wire::HeaderOf(whole_).revision);
    EXPECT_TRUE(PastHeader(got_) == PastHeader(whole_));
  }

  CallPtr call_;
  bool reading_ = true;
  std::string whole_;
  std::string got_;
  std::size_t announced_ = 0;
  std::optional<Status> status_;
};

TEST_F(PartedRangeTest, CrossesTwoProxiesInPartsAndOnlyOnce) {
  ProxyHost& upper = AddProxy();
  BeginReading(AddProxy({}, {"p0"}));
  ExpectWhole();
  EXPECT_LT(fleet.wire(upper, upper.upstream()).bytes_down, whole_.size() + 100'000);
}

TEST_F(PartedRangeTest, ACallerThatTakesNoPartsGetsItWhole) {
  Client client(cluster, AddProxy());
  EXPECT_TRUE(PastHeader(*client.Call(Method::kRange, std::string(kEveryKey))) ==
              PastHeader(whole_));
}

TEST_F(PartedRangeTest, GoesOnAtItsOwnRevisionWhenTheUpstreamDies) {
  ProxyHost& proxy = AddProxy();
  BeginReading(proxy);
  proxy.Pause(2s);
  cluster.host(UpstreamOf(proxy)).Kill();
  Wait(1s);
  ASSERT_TRUE(Direct().Put("k99", "newer").ok());
  ExpectWhole();
  EXPECT_GT(Client(cluster, proxy).Metric("upstreams_total"), 1);
}

TEST_F(PartedRangeTest, AClientThatStopsReadingIsDropped) {
  BeginReading(AddProxy());
  reading_ = false;
  Wait(59s);
  EXPECT_FALSE(status_);
  Wait(2s);
  ASSERT_TRUE(status_ && !status_->ok());
  EXPECT_TRUE(status_->error() == errors::kDeadlineExceeded) << status_->error().ToString();
}

TEST_F(PartedRangeTest, AClientThatHasPausedStillOutlivesAFailover) {
  ProxyHost& proxy = AddProxy();
  BeginReading(proxy);
  reading_ = false;
  Wait(30s);
  // So that the next feed takes a while to open.
  for (const char* host : {"m0", "m1", "m2"}) fleet.wire(proxy, host).delay = 30ms;
  cluster.host(UpstreamOf(proxy)).Kill();
  Wait(5s);
  reading_ = true;
  call_->NotifyRoom();
  ExpectWhole();
}

TEST_F(PartedRangeTest, AStaleAnswerStaysStaleWhenAHealthyMemberFinishesIt) {
  ProxyHost& proxy = AddProxy();
  const std::size_t survivor = UpstreamOf(proxy);
  for (const std::size_t step : {1, 2}) cluster.host((survivor + step) % 3).Kill();
  Wait(10s);
  BeginReading(proxy, " serializable: true");
  reading_ = false;
  for (const std::size_t step : {1, 2}) cluster.host((survivor + step) % 3).Start();
  Wait(5s);
  cluster.host(UpstreamOf(proxy)).Kill();
  Wait(5s);
  reading_ = true;
  call_->NotifyRoom();
  ExpectWhole();
  EXPECT_GT(call_->staleness(), 5s);
}

TEST_F(PartedRangeTest, FailsIfThatRevisionHasGoneMeanwhile) {
  ProxyHost& proxy = AddProxy();
  BeginReading(proxy);
  proxy.Pause(2s);
  cluster.host(UpstreamOf(proxy)).Kill();
  Wait(1s);
  ASSERT_TRUE(Direct().Compact(*Direct().Put("k99", "newer")).ok());
  Wait(5s);
  ASSERT_TRUE(status_ && !status_->ok());
  EXPECT_TRUE(status_->error() == errors::kCompacted) << status_->error().ToString();
  EXPECT_LT(got_.size(), announced_);
}

class PartedWriteTest : public PartedRangeTest {
 protected:
  void BeginDeleting(ProxyHost& proxy) {
    BeginReading(proxy, " prev_kv: true", Method::kDeleteRange);
    reading_ = false;
  }
};

TEST_F(PartedWriteTest, CrossesTwoProxiesAtItsClientsPaceAndHoldsUpNobody) {
  ProxyHost& upper = AddProxy();
  ProxyHost& lower = AddProxy({}, {"p0"});
  BeginDeleting(lower);
  Wait(5s);
  EXPECT_LT(fleet.wire(upper, upper.upstream()).bytes_down, whole_.size() * 9 / 10);
  EXPECT_EQ(Client(cluster, lower).Get("k*").value().pairs, "");
  reading_ = true;
  call_->NotifyRoom();
  Wait(1s);
  ASSERT_TRUE(status_ && status_->ok());
  EXPECT_EQ(announced_, got_.size());
  etcdserverpb::DeleteRangeResponse answer;
  ASSERT_TRUE(answer.ParseFromString(got_));
  EXPECT_EQ(answer.deleted(), 100);
  EXPECT_EQ(answer.prev_kvs_size(), 100);
}

TEST_F(PartedWriteTest, OneThatIsCutOffSaysThatItWasAppliedAndIsNotSentAgain) {
  ProxyHost& proxy = AddProxy();
  BeginDeleting(proxy);
  ASSERT_TRUE(Direct().Put("k1", "later").ok());
  cluster.host(UpstreamOf(proxy)).Kill();
  Wait(5s);
  ASSERT_TRUE(status_ && !status_->ok());
  EXPECT_TRUE(status_->error() == errors::kTimedOut);
  EXPECT_TRUE(status_->error().detail.starts_with("the write was applied"));
  EXPECT_EQ(Client(cluster, proxy).Get("k*").value().pairs, "k1=later");
}
}  // namespace
}  // namespace holdfast::sim
