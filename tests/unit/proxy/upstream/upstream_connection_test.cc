#include "proxy/upstream/upstream_connection.h"

#include <gtest/gtest.h>

#include "core/api/errors.h"

namespace holdfast::proxy {
namespace {
// A proxy's connection to a member whose feeds the test answers by hand.
class UpstreamConnectionTest : public testing::Test,
                               private UpstreamConnection::Listener,
                               private Logger {
 protected:
  // Takes turns until the proxy has opened another feed, and returns its hello.
  holdfastpb::FeedHello NextHello() {
    const std::size_t before = hellos_.size();
    for (int turns = 0; turns < 10'000 && hellos_.size() == before; ++turns) Turn();
    EXPECT_GT(hellos_.size(), before);
    return hellos_.empty() ? holdfastpb::FeedHello() : hellos_.back();
  }
  void OpenFeedAt(std::int64_t revision) {
    holdfastpb::FeedDown down;
    down.set_revision(revision);
    down.mutable_state()->set_cluster_id(kCluster);
    feed_->Send(down.SerializeAsString());
    Turn();
    ASSERT_TRUE(upstream_.healthy());
  }
  void ReportDataLoss() { feed_->Finish(Error(Code::kDataLoss, "holdfast: damaged")); }
  void Show(std::int64_t revision) { upstream_.Show(Revision(revision)); }

  int resets_ = 0;

 private:
  static constexpr std::uint64_t kCluster = 7;

  struct HelloReader final : CallListener {
    explicit HelloReader(std::vector<holdfastpb::FeedHello>& heard) : hellos(heard) {}
    void OnMessage(std::string_view message) override {
      holdfastpb::FeedUp up;
      ASSERT_TRUE(up.ParseFromString(std::string(message)));
      if (up.has_hello()) hellos.push_back(up.hello());
    }
    std::vector<holdfastpb::FeedHello>& hellos;
  };

  struct Member final : Service {
    explicit Member(UpstreamConnectionTest& owner) : test(owner) {}
    void Serve(CallPtr call) override {
      if (call->info().method == Method::kFeed) {
        call->Listen(std::make_shared<HelloReader>(test.hellos_));
        test.feed_ = std::move(call);
        return;
      }
      holdfastpb::SurveyResponse survey;
      survey.mutable_header()->set_cluster_id(kCluster);
      survey.mutable_header()->set_member_id(1);
      call->Reply(survey.SerializeAsString());
    }
    UpstreamConnectionTest& test;
  };

  static ProxyOptions Options() {
    ProxyOptions options;
    options.endpoints = {{false, false, "member", 2379}};
    return options;
  }

  void Turn() {
    clock_.BeginTurn(clock_.now() + 1ms);
    upstream_.Receive();
    upstream_.Send(/*waiting=*/true);
  }

  void OnOpening(feed::FeedClient& /*client*/) override {}
  Status OnChanges(const holdfastpb::FeedDown& /*down*/) override { return {}; }
  void OnNotices(const holdfastpb::FeedDown& /*down*/, bool /*first*/) override {}
  void OnLost() override {}
  void OnReset() override { ++resets_; }
  [[nodiscard]] bool has_unmovable_call() const override { return false; }
  void Write(LogLevel /*level*/, std::string_view /*line*/) override {}

  std::vector<holdfastpb::FeedHello> hellos_;
  CallPtr feed_;
  Random random_{1};
  TurnClock clock_;
  Env env_{{*this, [this](const Url&) { return std::make_unique<Member>(*this); }, [] {}},
           Options(),
           clock_,
           random_};
  UpstreamConnection upstream_{env_, *this};
};

TEST_F(UpstreamConnectionTest, AfterDamageTheNextUpstreamMustReachAllThatClientsHaveSeen) {
  EXPECT_EQ(NextHello().seen_revision(), 0);
  OpenFeedAt(40);
  ReportDataLoss();
  const holdfastpb::FeedHello hello = NextHello();
  EXPECT_EQ(resets_, 1);
  EXPECT_EQ(hello.revision(), 0);
  EXPECT_EQ(hello.seen_revision(), 40);

  OpenFeedAt(41);
  Show(45);  // As an answer does that is ahead of the feed.
  ReportDataLoss();
  EXPECT_EQ(NextHello().seen_revision(), 45);
}

TEST_F(UpstreamConnectionTest, ARevisionThatTheClusterNeverHadIsForgotten) {
  NextHello();
  OpenFeedAt(40);
  ReportDataLoss();
  EXPECT_EQ(NextHello().seen_revision(), 40);
  ReportDataLoss();
  EXPECT_EQ(NextHello().seen_revision(), 0);
  OpenFeedAt(3);
}
}  // namespace
}  // namespace holdfast::proxy
