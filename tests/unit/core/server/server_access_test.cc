#include <fmt/core.h>
#include <gtest/gtest.h>

#include <set>

#include "core/api/errors.h"
#include "core/api/local_call.h"
#include "tests/unit/core/server/server_fixture.h"

namespace holdfast::fixture {
namespace {
using enum Method;

constexpr std::string_view kDenied = errors::kPermissionDenied.message;
constexpr std::string_view kBadToken = errors::kInvalidToken.message;
constexpr std::string_view kOverQuota = errors::kOverQuota.message;

class AccessTest : public testing::Test {
 protected:
  // Its prefix is its name and a slash.
  Credentials AddTenant(const std::string& name, const std::string& settings = "") {
    const auto request =
        fmt::format("name: '{0}' prefix: '{0}/' settings {{ {1} }}", name, settings);
    return Bearer(node_.Run(kTenantAdd, request, root_)->Field("token"));
  }
  Credentials LogIn(const std::string& name, const std::string& password) {
    const auto request = fmt::format("name: '{}' password: '{}'", name, password);
    return Bearer(node_.Run(kAuthenticate, request)->Field("token"));
  }
  TextCallPtr Watch(const std::string& request, const Credentials& shown) {
    TextCallPtr watch = node_.Start(kWatch, "", shown);
    watch->Say("create_request { " + request + " }");
    node_.Settle();
    watches_.push_back(watch);
    return watch;
  }
  void TearDown() override {
    for (const TextCallPtr& watch : watches_) watch->Cancel();
  }

  SharedLog log_;
  Node node_{log_, 1, {.quota_bytes = 16 << 20}};
  Credentials root_ = Bearer(node_.Run(kAuthInit, "")->Field("token"));
  std::vector<TextCallPtr> watches_;
};

// A new method fails this until somebody decides who may call it.
TEST_F(AccessTest, EveryMethodIsRefusedUnlessItIsListedHere) {
  const std::set kOpen{kAuthenticate, kMemberList, kHealth, kMetrics, kWatch, kFeed,
                       kSurvey,       kRelay,      kFetch,  kStatus,  kEnrol};
  const std::set kForAnyUser{kLeaseGrant,      kLeaseRevoke, kLeaseKeepAlive,
                             kLeaseTimeToLive, kLeaseLeases, kOpenSession,
                             kDescribe,        kLogOut,      kTop};
  const std::map<Method, std::string> requests{
      {kRange, "key: 'a'"},       {kRangeStream, "key: 'a'"},     {kPut, "key: 'a'"},
      {kDeleteRange, "key: 'a'"}, {kTxn, "compare { key: 'a' }"}, {kAlarm, "action: ACTIVATE"},
      {kListChanges, "key: 'a'"}, {kRevisionAt, "prefix: true"},  {kPlanRevert, "key: 'a'"},
      {kRevert, "key: 'a'"},      {kLoad, "prefix: true"}};
  node_.Ask(kUserAdd, "name: 'nobody' options { no_password: true }", root_);
  for (const MethodInfo& info : AllMethods()) {
    if (kOpen.contains(info.method)) continue;
    const std::string request = requests.contains(info.method) ? requests.at(info.method) : "";
    EXPECT_EQ(node_.Ask(info.method, request), errors::kUserEmpty.message) << info.path;
    EXPECT_EQ(node_.Ask(info.method, request, Bearer("forged")), kBadToken) << info.path;
    EXPECT_EQ(node_.Ask(info.method, request, Certificate("nobody")) == kDenied,
              !kForAnyUser.contains(info.method))
        << info.path;
  }
  EXPECT_TRUE(Has(Watch("key: 'a'", {})->Outcome(), "user name is empty"));
  EXPECT_TRUE(Has(Watch("key: 'a'", Certificate("nobody"))->Outcome(), kDenied));
  EXPECT_FALSE(Has(node_.Ask(kStatus, ""), "dbSize"));
  EXPECT_TRUE(Has(node_.Ask(kStatus, "", root_), "dbSize"));
  node_.Ask(kMemberList, "");
  EXPECT_TRUE(node_.listed_briefly);
  node_.Ask(kMemberList, "", Certificate("nobody"));
  EXPECT_FALSE(node_.listed_briefly);
}

TEST_F(AccessTest, ADenialNamesTheUserTheKeyAndTheRight) {
  const TextCallPtr call = node_.Run(kPut, "key: 'b/k'", AddTenant("a"));
  EXPECT_EQ(call->status.error().detail, R"(user "a" lacks write permission on key "b/k")");
}

TEST_F(AccessTest, ALaggingMemberWaitsBeforeItRefusesANewTokenOrGrant) {
  Node slow(log_, 2);
  slow.Settle();
  slow.lagging = true;
  const Credentials a = AddTenant("a");
  const TextCallPtr first = slow.Run(kPut, "key: 'a/k'", a);
  EXPECT_EQ(first->Outcome(), "open");
  slow.lagging = false;
  slow.Settle();
  EXPECT_EQ(first->Outcome(), "");

  node_.Ask(kTenantSet, "name: 'a' settings { grant_read: 'b/' }", root_);
  EXPECT_EQ(slow.Ask(kRange, "key: 'b/k' serializable: true", a), "");
}

TEST_F(AccessTest, AMemberThatIsCutOffDoesNotPassOffOldRightsAsARefusal) {
  const Credentials a = AddTenant("a");
  node_.member_status.leader = kNoMember;
  EXPECT_EQ(node_.Ask(kRange, "key: 'b/k'", a), errors::kUnhealthy.message);
  EXPECT_EQ(node_.Ask(kRange, "key: 'b/k'", Bearer("unheard of")), errors::kUnhealthy.message);
  EXPECT_EQ(Watch("key: 'b/k'", a)->Outcome(), errors::kUnhealthy.message);
  EXPECT_EQ(node_.Ask(kRange, "key: 'a/k' serializable: true", a), "");
}

TEST_F(AccessTest, ALaggingMemberCannotBeUsedToOutrunARevoke) {
  const Credentials a = AddTenant("a");
  Node slow(log_, 2);
  slow.Settle();
  node_.Ask(kTokenRevoke, "user: 'a' all: true", root_);
  const TextCallPtr write = slow.Start(kPut, "key: 'a/k'", a);
  const TextCallPtr read = slow.Start(kRange, "key: 'a/k'", a);
  slow.Settle();
  EXPECT_EQ(write->Outcome(), kBadToken);
  EXPECT_EQ(read->Outcome(), kBadToken);
}

TEST_F(AccessTest, AWatchGetsEveryEventBeforeARevokeAndNoneAfter) {
  const TextCallPtr watch = Watch("key: 'a/' range_end: 'a0'", AddTenant("a"));
  const TextCallPtr bystander = Watch("key: 'b/' range_end: 'b0'", AddTenant("b"));
  node_.Start(kPut, "key: 'a/before'", root_);
  node_.Start(kUserDelete, "name: 'a'", root_);
  node_.Ask(kPut, "key: 'a/after'", root_);
  EXPECT_TRUE(Has(watch->All(), "a/before"));
  EXPECT_FALSE(Has(watch->All(), "a/after"));
  EXPECT_TRUE(Has(watch->Outcome(), "canceled: true"));
  EXPECT_EQ(bystander->Outcome(), "created: true");
}

TEST_F(AccessTest, ALoginWorksEverywhereUntilItExpiresOrThePasswordChanges) {
  AddTenant("a", "password: 'secret'");
  const Credentials login = LogIn("a", "secret");
  const TextCallPtr watch = Watch("key: 'a/k'", login);
  AddTenant("b", "password: 'other'");
  Node other(log_, 2);
  EXPECT_EQ(other.Ask(kRange, "key: 'a/k'", login), "");
  node_.Pass(338s);
  EXPECT_EQ(other.Ask(kRange, "key: 'a/k'", login), kBadToken);
  AddTenant("c");
  EXPECT_EQ(watch->Outcome(), "created: true") << "expiry ends no stream";
  const Credentials again = LogIn("a", "secret");
  node_.Ask(kUserChangePassword, "name: 'a' password: 'new'", root_);
  EXPECT_EQ(node_.Ask(kRange, "key: 'a/k'", again), kBadToken);
  EXPECT_TRUE(Has(watch->Outcome(), "canceled: true"));
}

TEST_F(AccessTest, EachUseExtendsALoginOnEveryMemberWithFewWrites) {
  AddTenant("a", "password: 'secret'");
  const Credentials login = LogIn("a", "secret");
  // One connection's credentials, which the member caches.
  const CallInfo info = InfoFor(kRange, std::make_shared<const Credentials>(login));
  const std::size_t entries = log_.entries.size();
  for (int second = 0; second < 1000; ++second) {
    const TextCallPtr read = node_.Start(info, "\n\3a/k");
    node_.Pass(1s);
    ASSERT_EQ(read->Outcome(), "") << second;
  }
  EXPECT_LE(log_.entries.size() - entries, 1000U * 16 / 300);
  Node other(log_, 2);
  for (Node* node : {&other, &node_, &other}) {
    node_.Pass(299s);
    EXPECT_EQ(node->Ask(kRange, "key: 'a/k'", login), "");
  }
  node_.Pass(338s);
  for (Node* node : {&other, &node_}) EXPECT_EQ(node->Ask(kRange, "key: 'a/k'", login), kBadToken);
  EXPECT_EQ(node_.machine.store().logins.size(), 0U);
}

// A new method that writes is refused without anybody having to think of it.
TEST_F(AccessTest, AReadOnlyTokenOfRootMakesNoCallThatWrites) {
  const Credentials reader =
      Bearer(node_.Run(kTokenIssue, "user: 'root' read_only: true", root_)->Field("token"));
  const std::size_t entries = log_.entries.size();
  for (const MethodInfo& info : AllMethods()) {
    if (info.permission == Permission::kAnybody || info.method == kOpenSession) continue;
    if (info.effect != Effect::kWrites && info.method != kSnapshot) continue;
    EXPECT_EQ(node_.Ask(info.method, "", reader), kDenied) << info.path;
  }
  EXPECT_EQ(node_.Ask(kAlarm, "action: ACTIVATE alarm: NOSPACE", reader), kDenied);
  EXPECT_EQ(log_.entries.size(), entries);
  EXPECT_EQ(node_.Ask(kRange, "key: 'a'", reader), "");
}

TEST_F(AccessTest, ATenantGainsNoTimeByRotatingItsTokens) {
  const auto rotate = [this](const std::string& fields, const Credentials& shown) {
    return Bearer(
        node_.Run(kTokenCreate, "user: 'a' rotate: true " + fields, shown)->Field("token"));
  };
  AddTenant("a");
  const Credentials first = rotate("ttl: 1000", root_);
  const Credentials second = rotate("overlap: 100 ttl: 5000", first);
  const Credentials late = rotate("overlap: 10", first);
  node_.Pass(99s);
  EXPECT_EQ(node_.Ask(kRange, "key: 'a/k'", late), "");
  node_.Pass(2s);
  EXPECT_EQ(node_.Ask(kRange, "key: 'a/k'", first), kBadToken);
  EXPECT_EQ(node_.Ask(kRange, "key: 'a/k'", late), kBadToken);
  node_.Pass(890s);
  EXPECT_EQ(node_.Ask(kRange, "key: 'a/k'", second), "");
  node_.Pass(10s);
  EXPECT_EQ(node_.Ask(kRange, "key: 'a/k'", second), kBadToken);
}

TEST_F(AccessTest, AnExtendedLoginOutlivesASnapshotButNoRevocation) {
  for (const auto& [method, request] : {std::pair{kUserChangePassword, "name: 'a' password: 'new'"},
                                        {kTokenRevoke, "user: 'a' all: true"},
                                        {kTenantRemove, "name: 'a'"}}) {
    if (method == kUserChangePassword) AddTenant("a");
    node_.Ask(kUserChangePassword, "name: 'a' password: 'secret'", root_);
    const Credentials login = LogIn("a", "secret");
    const TextCallPtr watch = Watch("key: 'a/k'", login);
    for (int use = 0; use < 3; ++use) {
      node_.Pass(200s);
      watch->Say("create_request { key: 'a/k' }");
      node_.Settle();
    }
    EXPECT_EQ(node_.Ask(kRange, "key: 'a/k'", login), "");

    std::string snapshot;
    for (const auto state = node_.machine.Pin(); state->Next(1 << 20, snapshot);) continue;
    KvStateMachine copy;
    const auto loader = copy.Load();
    ASSERT_TRUE(loader->Add(snapshot).ok() && loader->Finish().ok());
    loader->Install();
    EXPECT_EQ(copy.store().logins.size(), 1U);

    node_.Ask(method, request, root_);
    EXPECT_EQ(node_.Ask(kRange, "key: 'a/k'", login), kBadToken) << request;
    EXPECT_TRUE(Has(watch->Outcome(), "canceled: true"));
  }
}

TEST_F(AccessTest, LoggingOutEndsOneLoginAndItsWatchesEvenAtAMemberThatLags) {
  const Credentials lasting = AddTenant("a", "password: 'secret'");
  const Credentials ended = LogIn("a", "secret");
  const Credentials other = LogIn("a", "secret");
  const TextCallPtr watch = Watch("key: 'a/k'", ended);
  const TextCallPtr other_watch = Watch("key: 'a/k'", other);
  Node slow(log_, 2);
  slow.Settle();
  slow.lagging = true;
  EXPECT_EQ(node_.Ask(kLogOut, "", ended), "");
  const TextCallPtr late = slow.Run(kPut, "key: 'a/k'", ended);
  slow.lagging = false;
  slow.Settle();
  EXPECT_EQ(late->Outcome(), kBadToken);
  EXPECT_EQ(node_.Ask(kRange, "key: 'a/k'", ended), kBadToken);
  EXPECT_TRUE(Has(watch->Outcome(), "canceled: true"));
  EXPECT_FALSE(Has(other_watch->Outcome(), "canceled: true"));
  EXPECT_EQ(node_.Ask(kRange, "key: 'a/k'", other), "");
  EXPECT_EQ(node_.Ask(kLogOut, "", lasting), errors::kBadArgument.message);

  std::string snapshot;
  for (const auto state = node_.machine.Pin(); state->Next(1 << 20, snapshot);) continue;
  KvStateMachine copy;
  const auto loader = copy.Load();
  ASSERT_TRUE(loader->Add(snapshot).ok() && loader->Finish().ok());
  loader->Install();
  EXPECT_EQ(copy.store().access.tables().users.at("a").ended_logins.size(), 1U);
}

TEST_F(AccessTest, EndedLoginsAreForgottenOnlyOnceTheyHaveExpiredOrAllAreEnded) {
  AddTenant("a", "password: 'secret'");
  const auto remembered = [&] {
    return node_.machine.store().access.tables().users.at("a").ended_logins.size();
  };
  const Credentials first = LogIn("a", "secret");
  node_.Ask(kLogOut, "", first);
  node_.Pass(300s);
  node_.Ask(kLogOut, "", LogIn("a", "secret"));
  EXPECT_EQ(remembered(), 2U);
  node_.Pass(601s);
  const Credentials kept = LogIn("a", "secret");
  for (int i = 0; i < 1000; ++i) ASSERT_EQ(node_.Ask(kLogOut, "", LogIn("a", "secret")), "");
  EXPECT_EQ(remembered(), 1000U);
  EXPECT_EQ(node_.Ask(kRange, "key: 'a/k'", first), kBadToken);
  EXPECT_EQ(node_.Ask(kRange, "key: 'a/k'", kept), "");
  const Credentials last = LogIn("a", "secret");
  EXPECT_EQ(node_.Ask(kLogOut, "", last), "");
  EXPECT_EQ(remembered(), 0U);
  for (const Credentials& login : {kept, last})
    EXPECT_EQ(node_.Ask(kRange, "key: 'a/k'", login), kBadToken);
}

TEST_F(AccessTest, BelowFeatureLevelFiveNoCommandNamesALogin) {
  AddTenant("a", "password: 'secret'");
  const Credentials login = LogIn("a", "secret");
  node_.member_status.feature_level = 4;
  EXPECT_EQ(node_.Ask(kLogOut, "", login), errors::kNotCapable.message);
  node_.Ask(kPut, "key: 'a/k'", login);
  const Command put = DecodeCommand(log_.entries.back().data.view()).value();
  EXPECT_EQ(put.principal.user, "a");
  EXPECT_EQ(put.principal.login, 0U);
}

TEST_F(AccessTest, UseExtendsNeitherAJwtLoginNorAnyBelowFeatureLevelFour) {
  AddTenant("a", "password: 'secret'");
  Node jwt(log_, 2, {.token_ttl = 250s, .extend_logins = false});
  const Credentials fixed =
      Bearer(jwt.Run(kAuthenticate, "name: 'a' password: 'secret'")->Field("token"));
  const Credentials simple = LogIn("a", "secret");
  node_.Pass(249s);
  EXPECT_EQ(node_.Ask(kRange, "key: 'a/k'", fixed), "");
  node_.Pass(1s);
  EXPECT_EQ(node_.Ask(kRange, "key: 'a/k'", fixed), kBadToken);
  node_.member_status.feature_level = 3;
  const std::size_t entries = log_.entries.size();
  EXPECT_EQ(node_.Ask(kRange, "key: 'a/k'", simple), "");
  EXPECT_EQ(log_.entries.size(), entries);
}

TEST_F(AccessTest, LeasesAreListedOnceEachInTheOrderInWhichTheyExpire) {
  const Credentials a = AddTenant("a");
  constexpr int kLeases = 2100;  // More than one slice.
  for (int id = 1; id <= kLeases; ++id) {
    node_.Start(kLeaseGrant, fmt::format("ID: {} TTL: {}", id, 9000 - id), a);
  }
  node_.Settle();
  std::string expected;
  for (int id = kLeases; id > 0; --id) expected += fmt::format(" leases {{ ID: {} }}", id);
  for (const Credentials& who : {a, root_}) {
    EXPECT_TRUE(" " + node_.Ask(kLeaseLeases, "", who) == expected);
  }
}

TEST_F(AccessTest, ACertificateThatNamesNoUserMayListTheAlarmsButChangeNone) {
  node_.Ask(kAlarm, "action: ACTIVATE alarm: NOSPACE memberID: 1", root_);
  const Credentials probe = Certificate("no user");
  EXPECT_EQ(node_.Ask(kAlarm, "action: DEACTIVATE alarm: NOSPACE memberID: 1", probe), kDenied);
  EXPECT_EQ(node_.Ask(kAlarm, "", probe), "alarms { memberID: 1 alarm: NOSPACE }");
  EXPECT_EQ(node_.Ask(kAlarm, ""), errors::kUserEmpty.message);
}

TEST_F(AccessTest, ARotatedTokenOverlapsAndThenEndsWithItsWatches) {
  const Credentials old = AddTenant("a");
  const TextCallPtr watch = Watch("key: 'a/k'", old);
  const Credentials fresh =
      Bearer(node_.Run(kTokenCreate, "user: 'a' rotate: true overlap: 60", root_)->Field("token"));
  node_.Pass(59s);
  EXPECT_EQ(node_.Ask(kRange, "key: 'a/k'", old), "");
  node_.Pass(2s);
  EXPECT_EQ(node_.Ask(kRange, "key: 'a/k'", old), kBadToken);
  EXPECT_TRUE(Has(watch->Outcome(), "canceled: true"));
  EXPECT_EQ(node_.Ask(kRange, "key: 'a/k'", fresh), "");
}

TEST_F(AccessTest, NoSecretReachesTheLogTheSnapshotOrTheAudit) {
  const Credentials a = AddTenant("a", "password: 'hunter2'");
  node_.Ask(kUserAdd, "name: 'line\\nbreak\"' password: 'hunter2'", root_);
  const Credentials login = LogIn("a", "hunter2");
  node_.Ask(kAuthenticate, "name: 'a' password: 'hunter2!'");
  node_.Ask(kPut, "key: 'b/k'", login);
  node_.Ask(kPut, "key: 'a/k'", a);
  std::string all = node_.audit.text + node_.log.text;
  for (const LogEntry& entry : log_.entries) all += entry.data.view();
  for (const auto state = node_.machine.Pin(); state->Next(1 << 20, all);) continue;
  for (const std::string& secret : {std::string("hunter2"), a.token, login.token, root_.token}) {
    EXPECT_FALSE(Has(all, secret)) << secret;
  }
  for (const char* line : {R"({"event":"change","outcome":"ok","user":"root","action":"TenantAdd")",
                           R"({"event":"login","outcome":"ok","user":"a")",
                           R"({"event":"login","outcome":"failed","user":"a")",
                           R"({"event":"denied","outcome":"failed","user":"a","action":"Put")"}) {
    EXPECT_TRUE(Has(node_.audit.text, line)) << line << " in\n" << node_.audit.text;
  }
}

TEST_F(AccessTest, AStormOfLoginsIsBoundedAndHoldsUpNoWrite) {
  AddTenant("a", "password: 'secret'");
  AddTenant("b", "password: 'secret'");
  node_.hasher.stopped = true;
  int refused = 0;
  for (int i = 0; i < 100; ++i) {
    refused += node_.Ask(kAuthenticate, fmt::format("name: 'a' password: 'guess{}'", i)) ==
               errors::kTooManyRequests.message;
  }
  EXPECT_EQ(refused, 100 - 16);
  EXPECT_EQ(node_.hasher.jobs.size(), 1);
  EXPECT_EQ(node_.Ask(kPut, "key: 'k'", root_), "");
  const TextCallPtr other = node_.Run(kAuthenticate, "name: 'b' password: 'secret'");
  node_.hasher.stopped = false;
  node_.Settle();
  EXPECT_TRUE(Has(other->Outcome(), "token"));
}

TEST_F(AccessTest, BasicHashesAPasswordOnceAndForgetsItWhenItChanges) {
  AddTenant("a", "password: 'secret'");
  const std::size_t before = node_.hasher.ran;
  for (int i = 0; i < 20; ++i) EXPECT_EQ(node_.Ask(kPut, "key: 'a/k'", Basic("a", "secret")), "");
  EXPECT_EQ(node_.hasher.ran, before + 1);
  EXPECT_EQ(node_.Ask(kPut, "key: 'a/k'", Basic("a", "wrong")), errors::kAuthFailed.message);
  node_.Ask(kTenantSet, "name: 'a' settings { password: '' }", root_);
  EXPECT_EQ(node_.Ask(kPut, "key: 'a/k'", Basic("a", "secret")), errors::kAuthFailed.message);
  EXPECT_EQ(node_.Ask(kPut, "key: 'a/k'", Basic("a", "")), errors::kAuthFailed.message);
}

TEST_F(AccessTest, OnlySoManyCredentialsAreRemembered) {
  Credentials bulky = AddTenant("a");
  bulky.address.assign(1 << 20, 'x');
  const auto show = [&] {
    const TextCallPtr call = node_.Run(kRange, "key: 'a/k'", bulky);
    EXPECT_EQ(call->Outcome(), "");
    return std::weak_ptr(call->info().credentials);
  };
  const auto first = show();
  show();
  EXPECT_FALSE(first.expired());
  for (int i = 0; i < 16; ++i) show();
  EXPECT_TRUE(first.expired());
}

TEST_F(AccessTest, AProxySpeaksForACertificateOnlyWithAGrant) {
  const Credentials token = AddTenant("a");
  const auto read = [&](Credentials client, Credentials proxy) {
    return node_.Ask(kRange, "key: 'a/k'", Through(std::move(client), std::move(proxy)));
  };
  EXPECT_EQ(read(token, {}), "");
  EXPECT_EQ(read({}, Certificate("root")), errors::kUserEmpty.message);
  EXPECT_EQ(read(Certificate("a"), Certificate("edge")), kDenied);
  node_.Ask(kProxyGrant, "proxy: 'edge' user: '*'", root_);
  EXPECT_EQ(read(Certificate("a"), Certificate("edge")), "");
  EXPECT_EQ(read(Certificate("root"), Certificate("edge")), kDenied);
  EXPECT_EQ(read(Certificate("a"), {}), kDenied);
  // A proxy without the grant cannot borrow it by claiming to have "edge" behind it.
  EXPECT_EQ(read(Certificate("a"), Through(Certificate("edge"), Certificate("rogue"))), kDenied);
  node_.Ask(kProxyRevoke, "proxy: 'edge' user: '*'", root_);
  EXPECT_EQ(read(Certificate("a"), Certificate("edge")), kDenied);
}

TEST_F(AccessTest, ASessionIsItsUsersOwn) {
  const Credentials a = AddTenant("a");
  node_.Ask(kOpenSession, "", a);
  const SessionStamp stamp{log_.entries.size(), 1, 1};
  EXPECT_EQ(node_.Ask(kPut, "key: 'a/k'", a, stamp), "");
  EXPECT_EQ(node_.Ask(kPut, "key: 'b/k'", AddTenant("b"), stamp), errors::kSessionExpired.message);
}

TEST_F(AccessTest, AddingATenantCanBeRepeatedButNeverTakesWhatIsAnothers) {
  const Credentials a = AddTenant("a", "max_keys: 5");
  EXPECT_EQ(AddTenant("a").token, "");
  EXPECT_TRUE(Has(node_.Ask(kTenantGet, "name: 'a'", a), "max_keys: 5"));
  for (const char* request : {"name: 'a' prefix: 'z/'", "name: 'b' prefix: 'a/b'",
                              "name: 'b' prefix: 'a'", "name: 'root' prefix: 'z/'"}) {
    EXPECT_EQ(node_.Ask(kTenantAdd, request, root_), errors::kTenantConflict.message) << request;
  }
  EXPECT_EQ(node_.Ask(kTenantAdd, "name: 'b'", root_), errors::kBadArgument.message);
  node_.Ask(kLeaseGrant, "ID: 1 TTL: 60", a);
  node_.Ask(kPut, "key: 'a/leased' lease: 1", a);
  node_.Ask(kPut, "key: 'a/kept'", a);
  EXPECT_EQ(node_.Ask(kTenantRemove, "name: 'a'", root_), "deleted: 1");
  AddTenant("a");
  EXPECT_EQ(node_.Ask(kRange, "key: 'a/kept'", a), kBadToken);
  EXPECT_EQ(node_.Ask(kTenantRemove, "name: 'a' purge: true", root_), "deleted: 1");
}

TEST_F(AccessTest, APurgedTenantLeavesNoValueForTheNext) {
  const Credentials old = AddTenant("a");
  node_.Ask(kOpenSession, "", old);
  const SessionStamp stamp{log_.entries.size(), 1, 1};
  node_.Ask(kPut, "key: 'a/k' value: 'private'", old);
  node_.Ask(kPut, "key: 'a/k' value: 'private' prev_kv: true", old, stamp);
  const TextCallPtr watch = Watch("key: 'a/k'", root_);
  node_.Ask(kTenantRemove, "name: 'a' purge: true", root_);
  EXPECT_TRUE(Has(watch->Outcome(), "DELETE"));
  const Credentials next = AddTenant("a");
  EXPECT_EQ(node_.Ask(kRange, "key: 'a/k' revision: 3", next), errors::kCompacted.message);
  EXPECT_FALSE(Has(Watch("key: 'a/k' start_revision: 4 prev_kv: true", next)->All(), "private"));
  EXPECT_EQ(node_.Ask(kPut, "key: 'a/k'", next, stamp), errors::kSessionExpired.message);
}

TEST_F(AccessTest, ATenantOverQuotaCanStillReadShrinkDeleteAndRenew) {
  const Credentials a = AddTenant("a", "max_keys: 2 max_bytes: 20 max_leases: 1 max_watches: 1");
  EXPECT_EQ(node_.Ask(kPut, "key: 'a/1' value: '0123456789'", a), "");
  EXPECT_EQ(node_.Ask(kPut, "key: 'a/2' value: '0123456789'", a), kOverQuota);
  EXPECT_EQ(node_.Ask(kPut, "key: 'a/2'", a), "");
  EXPECT_EQ(node_.Ask(kPut, "key: 'a/3'", a), kOverQuota);
  const std::string erase = "success { request_delete_range { key: 'a/2' } }";
  const std::string put = "success { request_put { key: 'a/3' } }";
  EXPECT_EQ(node_.Ask(kTxn, erase + erase + put + "success { request_put { key: 'a/4' } }", a),
            kOverQuota);
  EXPECT_TRUE(Has(node_.Ask(kTxn, erase + put, a), "succeeded"));
  node_.Ask(kTenantSet, "name: 'a' settings { max_bytes: 1 }", root_);
  EXPECT_EQ(node_.Ask(kPut, "key: 'a/1' value: 'less'", a), "");
  EXPECT_EQ(node_.Ask(kDeleteRange, "key: 'a/1'", a), "deleted: 1");
  EXPECT_EQ(node_.Ask(kLeaseGrant, "ID: 1 TTL: 60", a), "ID: 1 TTL: 60");
  EXPECT_EQ(node_.Ask(kLeaseGrant, "ID: 2 TTL: 60", a), kOverQuota);
  const TextCallPtr watch = Watch("key: 'a/1'", a);
  EXPECT_TRUE(Has(Watch("key: 'a/1'", a)->Outcome(), "ResourceExhausted"));
  watch->Cancel();
  node_.Settle();
  EXPECT_EQ(Watch("key: 'a/1'", a)->Outcome(), "created: true");
  EXPECT_EQ(node_.Ask(kPut, "key: 'b/1' value: '0123456789'", AddTenant("b")), "");
}

TEST_F(AccessTest, TheRateLimitsATenantsReadsAndWritesButNotItsDeletes) {
  const Credentials a = AddTenant("a", "rate: 10");
  for (int i = 0; i < 10; ++i) EXPECT_EQ(node_.Ask(kPut, "key: 'a/k'", a), "");
  EXPECT_EQ(node_.Ask(kPut, "key: 'a/k'", a), errors::kTooManyRequests.message);
  EXPECT_EQ(node_.Ask(kRange, "key: 'a/k'", a), errors::kTooManyRequests.message);
  EXPECT_EQ(node_.Ask(kTxn, "compare { key: 'a/k' }", a), errors::kTooManyRequests.message);
  EXPECT_EQ(node_.Ask(kDeleteRange, "key: 'a/k'", a), "deleted: 1");
  node_.Pass(100ms);
  EXPECT_EQ(node_.Ask(kPut, "key: 'a/k'", a), "");
  EXPECT_EQ(node_.Ask(kPut, "key: 'a/k'", a), errors::kTooManyRequests.message);
}

TEST_F(AccessTest, AQuietTenantGoesAheadOfAFlood) {
  const Credentials loud = AddTenant("a");
  const Credentials quiet = AddTenant("b");
  TextCallPtr last;
  for (int i = 0; i < 2000; ++i) last = node_.Start(kPut, "key: 'a/k'", loud);
  const TextCallPtr one = node_.Start(kPut, "key: 'b/k'", quiet);
  node_.Turn();
  EXPECT_TRUE(one->done());
  EXPECT_FALSE(last->done());
  node_.Settle();
  EXPECT_EQ(node_.machine.revision(), Revision(2002));
}

TEST_F(AccessTest, ChurnTakesNeitherTheClustersSpaceNorAnothersHistory) {
  const Credentials b = AddTenant("b");
  node_.Ask(kPut, "key: 'b/k' value: 'first'", b);
  node_.Ask(kPut, "key: 'b/k' value: 'second'", b);
  for (const auto& [name, settings] : {std::pair{"a", "max_bytes: 200000"}, {"c", ""}}) {
    const Credentials churner = AddTenant(name, settings);
    const auto put = fmt::format("key: '{}/k' value: '{}'", name, std::string(100'000, 'v'));
    for (int i = 0; i < 200; ++i) ASSERT_EQ(node_.Ask(kPut, put, churner), "") << i;
    EXPECT_LT(node_.machine.bytes(), 17 << 20);
  }
  EXPECT_TRUE(Has(node_.Ask(kRange, "key: 'b/k' revision: 2", b), "first"));
}

TEST_F(AccessTest, ATenantsCompactionTakesEffectForItsKeysAlone) {
  const Credentials a = AddTenant("a", "jail: true");
  const Credentials b = AddTenant("b", "jail: true");
  for (const char* value : {"1", "2"}) {
    for (const Credentials& who : {a, b})
      node_.Ask(kPut, fmt::format("key: 'k' value: '{}'", value), who);
  }
  EXPECT_EQ(node_.Ask(kCompact, "revision: 5", a), "");
  EXPECT_EQ(node_.Ask(kCompact, "revision: 5", a), errors::kCompacted.message);
  EXPECT_EQ(node_.Ask(kRange, "key: 'k' revision: 3", a), errors::kCompacted.message);
  EXPECT_TRUE(Has(Watch("key: 'k' start_revision: 2", a)->Outcome(), "compact_revision: 5"));
  EXPECT_TRUE(Has(node_.Ask(kRange, "key: 'k' revision: 3", b), "value: \"1\""));
  EXPECT_TRUE(Has(Watch("key: 'k' start_revision: 2", b)->All(), "value: \"1\""));
  // Root is told, and not shown a history with holes.
  EXPECT_TRUE(
      Has(Watch("key: 'a' range_end: 'c' start_revision: 2", root_)->Outcome(), "compact_rev"));
  EXPECT_EQ(node_.Ask(kCompact, "revision: 4", b), "");
}

TEST_F(AccessTest, AJailHidesItsPrefixOnEveryCallAndEvent) {
  const Credentials a = AddTenant("a", "jail: true");
  node_.Ask(kPut, "key: 'b/outside'", root_);
  node_.Ask(kPut, "key: 'a/'", root_);
  const std::string everything = R"(key: '\0' range_end: '\0')";
  const TextCallPtr watch = Watch(everything + " prev_kv: true start_revision: 1", a);
  node_.Ask(kLeaseGrant, "ID: 1 TTL: 60", a);
  node_.Ask(kPut, "key: 'k' lease: 1", a);
  node_.Ask(kPut, "key: 'b/attached' lease: 1", root_);
  EXPECT_EQ(node_.Ask(kRange, "key: 'a/k' count_only: true", root_), "count: 1");
  for (const std::string& answer :
       {node_.Ask(kLeaseTimeToLive, "ID: 1 keys: true", a), node_.Ask(kRange, everything, a),
        node_.Ask(kRangeStream, everything + " keys_only: true", a),
        node_.Ask(kPut, "key: 'k' prev_kv: true", a),
        node_.Ask(
            kTxn,
            "compare { key: 'k' version: 2 } success { request_txn { success { request_range {" +
                everything + "} } } }",
            a),
        node_.Ask(kDeleteRange, everything + " prev_kv: true", a)}) {
    EXPECT_TRUE(Has(answer, ": \"k\"")) << answer;
    EXPECT_FALSE(Has(answer, "/") || Has(answer, "count: 2")) << answer;
  }
  EXPECT_TRUE(Has(watch->All(), "DELETE"));
  EXPECT_FALSE(Has(watch->All(), "/"));
  EXPECT_EQ(node_.Ask(kPut, "key: ''", a), errors::kEmptyKey.message);
}

TEST_F(AccessTest, ATenantsLeaseIsItsOwnEvenWithNoKeyOnIt) {
  const Credentials a = AddTenant("a");
  const Credentials b = AddTenant("b");
  node_.Ask(kLeaseGrant, "ID: 1 TTL: 60", a);
  EXPECT_EQ(node_.Ask(kLeaseLeases, "", b), "");
  EXPECT_EQ(node_.Ask(kLeaseTimeToLive, "ID: 1", b), kDenied);
  EXPECT_EQ(node_.Ask(kLeaseRevoke, "ID: 1", b), kDenied);
  EXPECT_EQ(node_.Ask(kPut, "key: 'b/k' lease: 1", b), kDenied);
  const TextCallPtr foreign = node_.Start(kLeaseKeepAlive, "", b);
  const TextCallPtr own = node_.Start(kLeaseKeepAlive, "", a);
  foreign->Say("ID: 1");
  own->Say("ID: 1");
  node_.Settle();
  EXPECT_EQ(foreign->Outcome(), kDenied);
  EXPECT_EQ(own->Outcome(), "ID: 1 TTL: 60");
  EXPECT_EQ(node_.Ask(kLeaseLeases, "", a), "leases { ID: 1 }");
}

TEST_F(AccessTest, ExplainNamesTheGrantOrSaysThatThereIsNone) {
  const Credentials a = AddTenant("a", "grant_read: 'shared/'");
  EXPECT_EQ(node_.Run(kExplain, "user: 'a' key: 'shared/k'", a)->Field("explanation"),
            R"(user "a" may read key "shared/k": role "a" grants read on prefix "shared/")");
  EXPECT_EQ(node_.Run(kExplain, "user: 'a' key: 'shared/k' write: true", a)->Field("explanation"),
            R"(user "a" may not write key "shared/k": no grant allows it)");
}
}  // namespace
}  // namespace holdfast::fixture
