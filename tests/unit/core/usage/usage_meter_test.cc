#include "core/usage/usage_meter.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "core/api/errors.h"
#include "core/api/local_call.h"
#include "core/api/wire.h"
#include "core/usage/heavy_users.h"
#include "core/usage/proxy_reports.h"
#include "core/usage/request_keys.h"

namespace holdfast {
namespace {
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::SizeIs;

std::string Fields(std::string_view first, std::string_view second = {}) {
  std::string message;
  wire::AppendBytes(message, 1, first);
  if (!second.empty()) wire::AppendBytes(message, 2, second);
  return message;
}

Identity TenantNamed(const std::string& name, bool jailed = false) {
  Identity who;
  who.user = name;
  who.prefix = name + "/";
  who.jailed = jailed;
  return who;
}

std::shared_ptr<const Credentials> From(std::string address) {
  auto credentials = std::make_shared<Credentials>();
  credentials->address = std::move(address);
  credentials->token = "a secret";
  return credentials;
}

class UsageMeterTest : public testing::Test, protected Logger {
 protected:
  UsageMeterTest() { Pass(1h); }

  void Write(LogLevel /*level*/, std::string_view line) override { lines_.emplace_back(line); }

  // Ends the turn, and begins the next after that long.
  void Pass(Duration time) {
    meter_.EndTurn();
    meter_.BeginTurn(now_ += time);
  }
  void Flush() {
    Pass(UsageMeter::kFlushPeriod);
    Pass({});
  }
  CallPtr Begin(const Identity& who, std::string request, Method method = Method::kRange,
                std::string address = "10.0.0.1:4711") {
    const auto call = std::make_shared<UnaryCall>(InfoFor(method, From(std::move(address))),
                                                  std::move(request), [] {});
    meter_.Begin(*call);
    meter_.Attribute(*call, who);
    return call;
  }
  UsageTables Recent(std::string_view user = {}, Duration within = 1min) {
    Flush();
    return ledger_->Recent(now_, within, user);
  }
  std::vector<holdfastpb::Finding> Findings() {
    holdfastpb::TopResponse top;
    Recent({}, kHeavyUseWindow).ToWire(20, UsageOrder::kLoad, top);
    return FindHeavyUsers(top);
  }

  std::vector<std::string> lines_;
  Instant now_;
  const std::shared_ptr<UsageLedger> ledger_ =
      std::make_shared<UsageLedger>(static_cast<Logger&>(*this), 300ms, nullptr);
  UsageMeter meter_{ledger_};
  const Identity shop_ = TenantNamed("shop");
};

TEST(RequestKeysTest, UseIsCountedTwoLevelsDownOrOneBelowATenantsPrefix) {
  EXPECT_EQ(CountedPrefix({"/registry/pods/default/web", {}}, {}), "/registry/pods/");
  EXPECT_EQ(CountedPrefix({"a/b", {}}, {}), "a/");
  EXPECT_EQ(CountedPrefix({"flat", {}}, {}), "");
  EXPECT_EQ(CountedPrefix({"big", "bih"}, {}), "big");
  EXPECT_EQ(CountedPrefix({"big7", "bih"}, {}), "");
  EXPECT_EQ(CountedPrefix({"x/y/shop/cart/7/item", {}}, "x/y/shop/"), "x/y/shop/cart/");
  EXPECT_EQ(CountedPrefix({"shop-key", {}}, "shop-"), "shop-");
  EXPECT_THAT(CountedPrefix({std::string(999, 'a') + "/", {}}, {}), IsEmpty());
}

TEST(RequestKeysTest, AValueIsNeverTakenForAKey) {
  EXPECT_THAT(KeysOfRequest(Method::kPut, Fields("k", "value"), {})->end, IsEmpty());
  std::string put;
  wire::AppendBytes(put, 2, Fields("written", "value"));
  const std::string txn = Fields(Fields("compared"), put);
  const auto keys = KeysOfRequest(Method::kTxn, txn, {});
  EXPECT_EQ(keys->key, "written");
  EXPECT_THAT(keys->end, IsEmpty());
  EXPECT_FALSE(KeysOfRequest(Method::kAuthenticate, Fields("user", "password"), {}));
  EXPECT_FALSE(KeysOfRequest(Method::kTxn, "\xff\xff", {}));
}

TEST_F(UsageMeterTest, ACallCountsUnderItsUserItsHostAndItsPrefix) {
  const CallPtr call = Begin(TenantNamed("shop", /*jailed=*/true), Fields("cart/7"));
  Pass(5ms);
  call->Reply("12345");
  Begin(shop_, Fields("other/k"), Method::kRange, "10.0.0.1:9")->Finish(errors::kPermissionDenied);
  Begin(TenantNamed("blog"), Fields("blog/k"))->Finish(errors::kCompacted);
  UsageTables use = Recent("shop");
  const UsageCounts both{
      .calls = 2, .refusals = 1, .received_bytes = 17, .sent_bytes = 5, .time_us = 5000};
  EXPECT_EQ(use.users, (UsageTable{{{"shop"}, both}}));
  EXPECT_EQ(use.callers, (UsageTable{{{"shop", "10.0.0.1"}, both}}));
  EXPECT_EQ(use.prefixes.at({"shop", "shop/cart/"}).sent_bytes, 5);
  EXPECT_EQ(Recent().users.at({"blog"}).refusals, 0);
}

TEST_F(UsageMeterTest, CallsAgeOutButTotalsAndOpenWatchesStay) {
  Begin(shop_, Fields("shop/k"))->Reply("v");
  MeteredWatch watch = meter_.CountWatch(*From("h:1"), shop_, KeyRange::WithPrefix("shop/w/"));
  watch.CountSent(7);
  EXPECT_EQ(Recent().users.at({"shop"}).sent_bytes, 8);
  Pass(UsageLedger::kKept + UsageLedger::kPeriod);
  EXPECT_EQ(Recent().prefixes, (UsageTable{{{"shop", "shop/w/"}, {.watches = 1}}}));
  watch = {};
  EXPECT_TRUE(Recent().empty());
  EXPECT_EQ(ledger_->Totals({}).users.at({"shop"}).calls, 2);
}

TEST_F(UsageMeterTest, AFloodOfNamesIsBoundedAndHidesNeitherTotalsNorLargeReads) {
  constexpr std::size_t kCalls = 2 * UsageMeter::kMaxCallers;
  for (std::size_t i = 0; i < kCalls; ++i) {
    const std::string name = std::to_string(i);
    Begin(shop_, Fields("shop/" + name + "/k"), Method::kRange, "host" + name + ":1")->Reply("");
    Begin(shop_, Fields("shop/" + name + "/k"), Method::kRange, "host0:1")->Reply("");
  }
  Begin(shop_, Fields("shop/big/", "shop/big0"), Method::kRange, "host0:1")
      ->Reply(std::string(1 << 20, 'x'));
  const UsageTables use = Recent();
  EXPECT_EQ(use.users.at({"shop"}).calls, 2 * kCalls + 1);
  EXPECT_LE(use.callers.size(), 2 * UsageLedger::kMaxRowsInPeriod);
  EXPECT_LE(use.prefixes.size(), 2 * UsageLedger::kMaxRowsInPeriod);
  EXPECT_EQ(use.prefixes.at({"shop", "shop/big/"}).sent_bytes, 1 << 20);
}

TEST_F(UsageMeterTest, ASlowCallSaysWhoWhatAndWhereTheTimeWent) {
  const CallPtr call = Begin(TenantNamed("shop", true), Fields("a\n\"b", "value"), Method::kPut);
  Pass(100ms);
  meter_.Enter(*call, CallStage::kCommit);
  Pass(250ms);
  call->Reply("ok");
  EXPECT_THAT(lines_, ElementsAre("slow request: Put of key " + Quoted("shop/a\n\"b") +
                                  R"( by user "shop" at "10.0.0.1" took 350 ms: 100 ms queued, )"
                                  "250 ms waiting for the commit; 13 bytes in, 2 bytes out, OK"));
}

TEST_F(UsageMeterTest, OnlySlicesCountAsReadingAndASliceMayMoveItsCallOn) {
  std::string request = Fields("shop/cart");
  wire::AppendNumber(request, 2, true);
  const CallPtr call = Begin(shop_, request, Method::kRevert);
  meter_.TimeSlice(*call, [&] { Pass(10ms); });
  Pass(20ms);
  meter_.TimeSlice(*call, [&] {
    Pass(30ms);
    meter_.Enter(*call, CallStage::kCommit);
  });
  Pass(400ms);
  call->Reply("");
  ASSERT_THAT(lines_, ElementsAre(HasSubstr(R"(Revert of prefix "shop/cart" by)")));
  EXPECT_THAT(lines_[0], HasSubstr("400 ms waiting for the commit, 40 ms reading, 20 ms giving"));
  EXPECT_EQ(Recent().prefixes.at({"shop", "shop/cart"}).reading_us, 40'000);
}

TEST_F(UsageMeterTest, ACallThatWaitsOnPurposeIsNotSlow) {
  const auto is_slow = [this](Method method) {
    const std::uint64_t before = ledger_->slow_calls();
    const CallPtr call = Begin(shop_, Fields("shop/k"), method);
    Pass(1min);
    call->Finish({});
    return ledger_->slow_calls() > before;
  };
  using enum Method;
  for (const Method method :
       {kWatch, kLeaseKeepAlive, kSnapshot, kVerify, kResync, kDescribe, kTop})
    EXPECT_FALSE(is_slow(method)) << InfoOf(method).path;
  for (const Method method : {kRangeStream, kListChanges, kPlanRevert, kStageLoad, kLoad, kEnrol})
    EXPECT_TRUE(is_slow(method)) << InfoOf(method).path;
}

TEST_F(UsageMeterTest, TheSameCredentialsCountUnderWhomeverTheyNameNow) {
  const auto credentials = From("h:1");
  for (const Identity& who : {Identity(), shop_, shop_}) {
    UnaryCall call(InfoFor(Method::kRange, credentials), Fields("k"), [] {});
    meter_.Begin(call);
    meter_.Attribute(call, who);
    call.Reply("");
  }
  const UsageTables use = Recent();
  EXPECT_EQ(use.users.at({""}).calls, 1);
  EXPECT_EQ(use.users.at({"shop"}).calls, 2);
  EXPECT_EQ(credentials.use_count(), 1);
}

TEST_F(UsageMeterTest, SlowCallsLeaveOneLineForEachCallerInAPeriod) {
  const auto slow = [this](const Identity& who, int count) {
    std::vector<CallPtr> calls(count);
    for (CallPtr& call : calls) call = Begin(who, Fields("k"));
    Pass(300ms);
    for (const CallPtr& call : calls) call->Cancel();
  };
  slow(shop_, 100);
  slow(TenantNamed("blog"), 1);
  EXPECT_THAT(lines_, ElementsAre(HasSubstr("shop"), HasSubstr("(and 99 earlier ones")));
  for (int i = 0; i < 20; ++i) slow(TenantNamed(std::to_string(i)), 1);
  EXPECT_THAT(lines_, SizeIs(UsageLedger::kMaxSlowLines));
  Pass(UsageLedger::kSlowLogPeriod);
  slow(shop_, 1);
  EXPECT_THAT(lines_, SizeIs(UsageLedger::kMaxSlowLines + 1));
  EXPECT_EQ(ledger_->slow_calls(), 122);
}

TEST_F(UsageMeterTest, OnlyRepeatedLargeReadsAreAFindingAndOnlyWhileTheyLast) {
  const auto read = [this](std::uint64_t bytes) {
    const CallPtr call = Begin(shop_, Fields("shop/big/", "shop/big0"));
    call->usage().sent_bytes = bytes;
    call->Finish({});
  };
  for (int i = 0; i < 5000; ++i) read(1 << 20);
  EXPECT_THAT(Findings(), IsEmpty());
  read(1 << 30);
  EXPECT_THAT(Findings(), IsEmpty());
  Pass(1min);
  for (int i = 0; i < 8; ++i) read(20'000'000);
  ASSERT_THAT(Findings(), SizeIs(1));
  EXPECT_THAT(Findings()[0].problem(), HasSubstr(R"(under "shop/big/", from "10.0.0.1")"));
  Pass(kHeavyUseWindow + UsageLedger::kPeriod);
  EXPECT_THAT(Findings(), IsEmpty());
}

TEST_F(UsageMeterTest, MostOfTheLoadIsAFindingOnlyWhileOthersAreSlow) {
  const auto wait = [this](const Identity& who) {
    for (int i = 0; i < 4; ++i) {
      const CallPtr call = Begin(who, Fields("k"));
      Pass(300ms);
      call->Reply("");
    }
  };
  const Identity blog = TenantNamed("blog");
  wait(blog);
  EXPECT_THAT(Findings(), IsEmpty());
  Pass(1min);
  const std::string put = Fields("shop/logs/1", std::string(1 << 20, 'x'));
  for (int i = 0; i < 128; ++i) Begin(shop_, put, Method::kPut)->Reply("");
  wait(shop_);
  EXPECT_THAT(Findings(), IsEmpty());
  wait(blog);
  ASSERT_THAT(Findings(), SizeIs(1));
  EXPECT_THAT(Findings()[0].problem(),
              HasSubstr(R"("shop" made most of the load: 132 calls, 128 MiB in and 0 MiB out, )"
                        R"(most under "shop/logs/")"));
}

TEST_F(UsageMeterTest, AProxySpeaksOnlyForItsCallersAndItsWatchesEndWithItsFeed) {
  const auto upstream = std::make_shared<UsageLedger>(static_cast<Logger&>(*this), 0s, nullptr);
  std::optional<UsageReportReader> feed(std::in_place, upstream, "10.0.0.9:1");
  UsageReportWriter writer;
  const auto report = [&](std::uint64_t generation) {
    Pass(1s);
    Flush();
    const auto next = writer.Next(*ledger_, now_, generation);
    if (next) feed->Read(*next, now_, [](const std::string& user) { return user == "shop"; });
    return next.has_value();
  };
  const auto seen = [&] { return upstream->Recent(now_, 1min, {}).callers; };
  MeteredWatch watch = meter_.CountWatch(*From("h:1"), shop_, KeyRange::WithPrefix("shop/"));
  Begin(TenantNamed("blog"), Fields("k"))->Reply("");
  EXPECT_TRUE(report(1));
  const UsageKey caller{"shop", "h", "10.0.0.9"};
  EXPECT_EQ(seen(), (UsageTable{{caller, {.calls = 1, .watches = 1}}}));
  EXPECT_FALSE(report(1));

  feed.emplace(upstream, "10.0.0.9:2");
  EXPECT_EQ(seen().at(caller).watches, 0);
  EXPECT_TRUE(report(2));
  EXPECT_EQ(seen().at(caller).watches, 1);
  watch = {};
  EXPECT_TRUE(report(2));
  EXPECT_EQ(seen(), (UsageTable{{caller, {.calls = 1}}}));
}
}  // namespace
}  // namespace holdfast
