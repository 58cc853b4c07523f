#include <fmt/core.h>

#include "core/api/etcd/lease.pb.h"
#include "core/api/etcd/watch.pb.h"
#include "core/api/history/history.pb.h"
#include "core/api/parse.h"
#include "core/state/mvcc/work_counter.h"
#include "tests/sim/scenarios/story.h"
#include "tests/sim/sim_call.h"

// The hosts fail any turn that does too much work, so these need only make the requests.
namespace holdfast::sim {
namespace {
namespace pb = etcdserverpb;

class LargeRequestsTest : public Story {
 protected:
  static constexpr int kKeys = 50'000;
  static constexpr std::int64_t kLease = 7;

  struct Sent {
    std::vector<std::string> messages;
    std::optional<Status> end;
    std::shared_ptr<SimCall> call;
  };

  void SetUp() override {
    MemberOptions options;
    options.snapshot_bytes = 1 << 30;
    Begin(3, options);
    pb::LeaseGrantRequest grant;
    grant.set_id(kLease);
    grant.set_ttl(3600);
    ASSERT_TRUE(Call<pb::LeaseGrantResponse>(0, Method::kLeaseGrant, grant).ok());
    for (int number = 0; number < kKeys;) {
      pb::TxnRequest txn;
      while (txn.success_size() < 125) {
        pb::PutRequest& put = *txn.add_success()->mutable_request_put();
        put.set_key(Key(number++));
        put.set_value("v");
        put.set_lease(kLease);
      }
      ASSERT_TRUE(Call<pb::TxnResponse>(leader(), Method::kTxn, txn).ok());
    }
    ASSERT_TRUE(cluster().Settle());
  }

  static std::string Key(int number) { return fmt::format("big/{:05}", number); }
  template <typename Request>
  static Request All() {
    Request request;
    request.set_key("big/");
    request.set_range_end("big0");
    return request;
  }
  Sent& Send(Method method, const std::string& request) {
    Sent& sent = sent_.emplace_back();
    sent.call = std::make_shared<SimCall>(cluster().scheduler, method, request);
    sent.call->on_message = [&sent](const std::string& text) { sent.messages.push_back(text); };
    sent.call->on_finish = [&sent](const Status& status) { sent.end = status; };
    host(leader()).Serve(sent.call);
    return sent;
  }
  Sent& Watch(pb::WatchCreateRequest create) {
    Sent& sent = Send(Method::kWatch, "");
    pb::WatchRequest request;
    *request.mutable_create_request() = std::move(create);
    sent.call->Deliver(request.SerializeAsString());
    return sent;
  }
  bool Deleting(std::size_t index) { return host(index).view() && host(index).view()->deleting; }
  std::int64_t Count(std::size_t index) {
    auto count = All<pb::RangeRequest>();
    count.set_count_only(true);
    return Call<pb::RangeResponse>(index, Method::kRange, count).value().count();
  }

  // Each of these is quicker than the deletion, and sees all of it.
  void ExpectServiceDuring(const Sent& deletion) {
    ASSERT_TRUE(Within(1s, [&] { return Deleting(leader()); }));
    EXPECT_TRUE(Put(leader(), "neighbour", "1").ok());
    EXPECT_EQ(Get(leader(), Key(kKeys - 1)), "none");
    EXPECT_TRUE(Put(leader(), Key(kKeys - 2), "again").ok());
    EXPECT_TRUE(Deleting(leader()));
    EXPECT_EQ(Count(follower()), 1);
    ASSERT_TRUE(Within(5s, [&] { return deletion.end.has_value(); }));
    EXPECT_TRUE(deletion.end->ok());
    ASSERT_TRUE(cluster().Settle());
    EXPECT_EQ(Get(follower(), Key(kKeys - 2)), "again");
    EXPECT_EQ(elections(), 0);
  }

 private:
  std::deque<Sent> sent_;
};

TEST_F(LargeRequestsTest, ADeleteAppearsAtOnceAndHoldsNobodyUp) {
  Sent& watch = Watch(All<pb::WatchCreateRequest>());
  ASSERT_TRUE(Within(1s, [&] { return watch.messages.size() == 1; }));
  host(follower()).store().slice_keys = 700;
  const Sent& deletion =
      Send(Method::kDeleteRange, All<pb::DeleteRangeRequest>().SerializeAsString());
  ExpectServiceDuring(deletion);
  pb::DeleteRangeResponse answer;
  ASSERT_TRUE(answer.ParseFromString(deletion.messages.at(0)));
  EXPECT_EQ(answer.deleted(), kKeys);

  ASSERT_TRUE(Within(1s, [&] { return watch.messages.size() == 3; }));
  pb::WatchResponse events;
  ASSERT_TRUE(events.ParseFromString(watch.messages[1]));
  ASSERT_EQ(events.events_size(), kKeys);
  for (int number = 0; number < kKeys; ++number) {
    ASSERT_EQ(events.events(number).kv().key(), Key(number));
    ASSERT_EQ(events.events(number).kv().mod_revision(), answer.header().revision());
  }
}

TEST_F(LargeRequestsTest, SoDoesARevoke) {
  pb::LeaseRevokeRequest revoke;
  revoke.set_id(kLease);
  ExpectServiceDuring(Send(Method::kLeaseRevoke, revoke.SerializeAsString()));
}

TEST_F(LargeRequestsTest, MembersThatCrashInTheMiddleOfADeleteEndAlike) {
  Send(Method::kDeleteRange, All<pb::DeleteRangeRequest>().SerializeAsString());
  ASSERT_TRUE(Within(1s, [&] { return Deleting(leader()); }));
  ASSERT_TRUE(Put(leader(), Key(kKeys - 2), "again").ok());
  ASSERT_TRUE(Deleting(leader()));
  for (std::size_t index = 0; index < 3; ++index) host(index).CutPower();
  ASSERT_TRUE(cluster().Start());
  for (std::size_t index = 0; index < 3; ++index) {
    EXPECT_EQ(Count(index), 1);
    EXPECT_EQ(host(index).store().digest(), host(0).store().digest());
  }
}

class LargeRevertTest : public LargeRequestsTest {
 protected:
  // Deletes all the keys, and begins to bring them back.
  Sent& BeginRevert() {
    const auto erase = All<pb::DeleteRangeRequest>();
    const auto deleted = Call<pb::DeleteRangeResponse>(leader(), Method::kDeleteRange, erase);
    EXPECT_TRUE(cluster().Settle());
    holdfastpb::RewriteRequest request;
    request.set_key("big/");
    request.set_prefix(true);
    request.set_to(deleted.value().header().revision() - 1);
    revision = request.to() + 2;
    host(follower()).store().slice_keys = 700;
    Sent& sent = Send(Method::kRevert, request.SerializeAsString());
    EXPECT_TRUE(Within(2s, [&] { return Deleting(leader()); }));
    return sent;
  }
  void ExpectAllAlike(std::int64_t keys) {
    ASSERT_TRUE(cluster().Settle());
    for (std::size_t index = 0; index < 3; ++index) {
      EXPECT_EQ(Count(index), keys);
      ASSERT_TRUE(Within(2s, [&] { return !Deleting(index); }));
      EXPECT_EQ(host(index).store().digest(), host(0).store().digest());
    }
  }

  std::int64_t revision = 0;
};

TEST_F(LargeRevertTest, HoldsNobodyUpAndIsSeenWholeOrNotAtAll) {
  const Sent& revert = BeginRevert();
  auto create = All<pb::WatchCreateRequest>();
  create.set_start_revision(revision);
  const Sent& watch = Watch(create);
  auto count = All<pb::RangeRequest>();
  count.set_count_only(true);
  const Sent& counted = Send(Method::kRange, count.SerializeAsString());
  EXPECT_TRUE(Put(leader(), "neighbour", "1").ok());
  EXPECT_TRUE(Put(leader(), Key(kKeys - 2), "again").ok());
  EXPECT_TRUE(Deleting(leader()));
  EXPECT_EQ(Get(follower(), Key(kKeys - 1)), "v");

  ASSERT_TRUE(Within(5s, [&] { return revert.end && counted.end && watch.messages.size() > 1; }));
  EXPECT_EQ(Parsed<pb::RangeResponse>(counted.messages.at(0)).value().count(), kKeys);
  const auto answer = Parsed<holdfastpb::RewriteResponse>(revert.messages.at(0)).value();
  EXPECT_EQ(answer.counts().created(), kKeys);
  EXPECT_EQ(answer.header().revision(), revision);
  const auto events = Parsed<pb::WatchResponse>(watch.messages[1]).value().events();
  ASSERT_GE(events.size(), kKeys);
  for (int number = 0; number < kKeys; ++number) {
    ASSERT_EQ(events[number].kv().key(), Key(number));
    ASSERT_EQ(events[number].kv().mod_revision(), revision);
    ASSERT_EQ(events[number].kv().lease(), kLease);
  }
  ExpectAllAlike(kKeys);
  EXPECT_EQ(Get(follower(), Key(kKeys - 2)), "again");
  EXPECT_EQ(elections(), 0);
}

TEST_F(LargeRevertTest, ALeaseThatEndsMeanwhileTakesAllItsKeys) {
  BeginRevert();
  pb::LeaseRevokeRequest revoke;
  revoke.set_id(kLease);
  EXPECT_TRUE(Call<pb::LeaseRevokeResponse>(follower(), Method::kLeaseRevoke, revoke).ok());
  ExpectAllAlike(0);
}

TEST_F(LargeRevertTest, MembersThatCrashInTheMiddleEndAlikeThoughItsHistoryIsCompacted) {
  BeginRevert();
  ASSERT_TRUE(Put(leader(), Key(kKeys - 2), "again").ok());
  pb::CompactionRequest compaction;
  compaction.set_revision(revision);
  ASSERT_TRUE(Call<pb::CompactionResponse>(leader(), Method::kCompact, compaction).ok());
  ASSERT_TRUE(Deleting(leader()));
  for (std::size_t index = 0; index < 3; ++index) host(index).CutPower();
  ASSERT_TRUE(cluster().Start());
  ExpectAllAlike(kKeys);
  EXPECT_EQ(Get(0, Key(kKeys - 2)), "again");
}

TEST_F(LargeRequestsTest, ATransactionAnswersWithTheKeysThatItDeletes) {
  pb::TxnRequest txn;
  *txn.add_success()->mutable_request_range() = All<pb::RangeRequest>();
  const auto read = Call<pb::TxnResponse>(leader(), Method::kTxn, txn);
  EXPECT_EQ(read.value().responses(0).response_range().kvs_size(), kKeys);

  pb::DeleteRangeRequest& erase = *txn.add_success()->mutable_request_delete_range();
  erase = All<pb::DeleteRangeRequest>();
  erase.set_prev_kv(true);
  *txn.add_success()->mutable_request_range() = All<pb::RangeRequest>();
  const auto written = Call<pb::TxnResponse>(follower(), Method::kTxn, txn);
  EXPECT_EQ(written.value().responses(0).response_range().kvs_size(), kKeys);
  EXPECT_EQ(written.value().responses(1).response_delete_range().prev_kvs_size(), kKeys);
  EXPECT_EQ(written.value().responses(2).response_range().count(), 0);
}

TEST_F(LargeRequestsTest, WatchersThatResumeCostTheirOwnChanges) {
  constexpr int kWatchers = 200;
  const std::uint64_t before = WorkCounter::count();
  std::vector<const Sent*> watchers;
  for (int number = 0; number < kWatchers; ++number) {
    pb::WatchCreateRequest create;
    create.set_key(Key(number * 200));
    create.set_range_end(Key(number * 200 + 3));
    create.set_start_revision(2);
    watchers.push_back(&Watch(create));
  }
  EXPECT_TRUE(Within(1s, [&] {
    return std::ranges::all_of(watchers,
                               [](const Sent* sent) { return sent->messages.size() == 2; });
  }));
  EXPECT_LT(WorkCounter::count() - before, std::uint64_t{kWatchers} * kKeys / 100);
}
}  // namespace
}  // namespace holdfast::sim
