#include "core/watch/watch_hub.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <limits>
#include <map>

#include "core/api/errors.h"
#include "core/api/etcd/watch.pb.h"

namespace holdfast {
namespace {
using etcdserverpb::WatchCreateRequest;
using etcdserverpb::WatchResponse;
using Lines = std::vector<std::string>;

class FakeHistory : public History {
 public:
  // One revision. An empty value deletes.
  void Write(const std::vector<std::pair<std::string, std::string>>& pairs) {
    ++revision_;
    for (const auto& [key, value] : pairs) {
      RecordPtr record = value.empty() ? Record::MakeDeletion(key, revision_)
                                       : Record::Make({key, value, revision_, revision_, 1});
      changes.push_back({record, std::exchange(newest_[key], value.empty() ? nullptr : record)});
    }
  }
  void Put(const std::string& key, const std::string& value = "v") { Write({{key, value}}); }
  // As when a repair loads an older snapshot.
  void ForgetLast() {
    changes.pop_back();
    revision_ = revision_ - 1;
  }

  Revision revision() const override { return revision_; }
  Revision compacted() const override { return floor; }
  void ReadNew(Revision from, std::vector<Change>& out,
               std::vector<KeyRange>& left_out) const override {
    for (const auto& [record, previous] : changes) {
      if (record->mod_revision() >= from) out.push_back({record.get(), previous.get()});
    }
    if (too_large) left_out.push_back(*too_large);
  }
  std::optional<HistoryCursor> Read(std::span<const KeyRange> ranges, const HistoryCursor& from,
                                    std::size_t enough, std::vector<Change>& out,
                                    std::int64_t& budget) const override {
    EXPECT_GE(from.revision, floor);
    if (damaged) return std::nullopt;
    if (unfinished) return from;
    bool skipping = !from.after.empty();
    for (const auto& [record, previous] : changes) {
      const Revision revision = record->mod_revision();
      if (revision < from.revision || !AnyContains(ranges, record->key())) continue;
      if (skipping) {
        skipping = record->key() != from.after;
        continue;
      }
      if (out.size() == enough) {
        if (revision == from.revision) return {{revision, std::string(out.back().record->key())}};
        std::erase_if(out, [&](const Change& c) { return c.record->mod_revision() == revision; });
        return {{revision}};
      }
      --budget;
      out.push_back({record.get(), previous.get()});
    }
    return {{revision_ + 1}};
  }

  std::vector<HistoryPage::Entry> changes;
  Revision floor;
  bool damaged = false;
  bool unfinished = false;
  std::optional<KeyRange> too_large;

 private:
  Revision revision_{1};
  std::map<std::string, RecordPtr> newest_;
};

class Client : public Call {
 public:
  explicit Client(CallInfo info) : Call(std::move(info), "") {}

  void Create(const std::string& key, const std::string& end = "", std::int64_t from = 0,
              const std::function<void(WatchCreateRequest&)>& adjust = {}) {
    etcdserverpb::WatchRequest request;
    WatchCreateRequest& create = *request.mutable_create_request();
    create.set_key(key);
    create.set_range_end(end);
    create.set_start_revision(from);
    if (adjust) adjust(create);
    Deliver(request.SerializeAsString());
  }
  void CancelWatch(std::int64_t id) {
    etcdserverpb::WatchRequest request;
    request.mutable_cancel_request()->set_watch_id(id);
    Deliver(request.SerializeAsString());
  }
  void AskProgress() {
    etcdserverpb::WatchRequest request;
    request.mutable_progress_request();
    Deliver(request.SerializeAsString());
  }
  void MakeRoom(int messages = std::numeric_limits<int>::max()) {
    room = messages;
    NotifyRoom();
  }

  // One line for each event, and for each other reply.
  Lines Take() {
    Lines lines;
    for (const WatchResponse& reply : std::exchange(replies, {})) {
      const std::string id = std::to_string(reply.watch_id()) + " ";
      for (const mvccpb::Event& event : reply.events()) {
        lines.push_back(id + (event.type() == mvccpb::Event::DELETE ? "-" : "") + event.kv().key() +
                        "@" + std::to_string(event.kv().mod_revision()) +
                        (event.has_prev_kv()
                             ? " was " + event.prev_kv().key() + "=" + event.prev_kv().value()
                             : ""));
      }
      if (reply.compact_revision() != 0) {
        lines.push_back(id + "compacted " + std::to_string(reply.compact_revision()));
      } else if (reply.canceled()) {
        lines.push_back(id + (reply.created() ? "refused " : "cancelled ") + reply.cancel_reason());
      } else if (reply.created()) {
        lines.push_back(id + "created");
      } else if (reply.events().empty()) {
        lines.push_back(id + "progress " + std::to_string(reply.header().revision()));
      }
    }
    return lines;
  }

  bool HasRoom() const override { return room > 0; }

  std::vector<WatchResponse> replies;
  int room = std::numeric_limits<int>::max();
  Status ending;
  bool evicted = false;
  std::size_t largest_send = 0;

 private:
  void DoSend(std::string_view message) override {
    --room;
    largest_send = std::max(largest_send, message.size());
    parts_ += message;
    if (parts_.size() < announced_) return;
    ASSERT_EQ(parts_.size(), std::exchange(announced_, 0) == 0 ? message.size() : expected_);
    ASSERT_TRUE(replies.emplace_back().ParseFromString(std::exchange(parts_, {})));
  }
  void DoAnnounce(std::size_t size) override { announced_ = expected_ = size; }
  void DoFinish(const Status& status) override { ending = status; }
  void DoEvict() override { evicted = true; }

  std::string parts_;
  std::size_t announced_ = 0;
  std::size_t expected_ = 0;
};

// What a test lets its watches do.
struct Rules {
  std::string jail;
  Status access;
  Revision floor;
  Revision complete_from;
  bool hold = false;
  std::vector<std::function<void()>> held;
  std::function<Result<HistoryPage>(Revision, Revision)> fetch;
  int permits = 0;
  std::int64_t max_watches = 0;

  IdentityPtr Who() const {
    Identity who;
    who.root = true;
    who.prefix = jail;
    who.jailed = !jail.empty();
    who.quotas.max_watches = max_watches;
    return std::make_shared<const Identity>(who);
  }
};

class RuledPermit : public WatchPermit {
 public:
  RuledPermit(Rules& rules, const KeyRange& named)
      : WatchPermit(*rules.Who(), rules.Who()->Locate(named)), rules_(rules) {
    ++rules_.permits;
  }
  ~RuledPermit() override { --rules_.permits; }
  Result<IdentityPtr> identity() const override {
    HOLDFAST_TRY(rules_.access);
    return rules_.Who();
  }
  Revision floor() const override { return rules_.floor; }
  Revision complete_from() const override { return rules_.complete_from; }
  void Fetch(const HistoryCursor& from, Revision until,
             const std::function<void(Result<HistoryPage>)>& done) override {
    done(rules_.fetch(from.revision, until));
  }

 private:
  Rules& rules_;
};

class RuledGuard : public WatchGuard {
 public:
  explicit RuledGuard(Rules& rules) : rules_(rules) {}
  void Admit(const KeyRange& range, bool, std::function<void(Admission)> done) override {
    const auto admit = [&rules = rules_, range, done] {
      done(std::unique_ptr<WatchPermit>(std::make_unique<RuledPermit>(rules, range)));
    };
    rules_.hold ? rules_.held.push_back(admit) : admit();
  }

 private:
  Rules& rules_;
};

class WatchHubTest : public testing::Test {
 protected:
  std::shared_ptr<Client> Connect(bool require_leader = false) {
    CallInfo info;
    info.require_leader = require_leader;
    info.takes_parts = true;
    auto client = std::make_shared<Client>(info);
    hub.Serve(client, std::make_unique<RuledGuard>(rules));
    return client;
  }
  // Returns how many turns it took.
  int Settle() {
    int turns = 0;
    do {
      woken = false;
      hub.Turn(now);
      ++turns;
    } while (woken && turns < 1000);
    EXPECT_FALSE(woken);
    return turns;
  }
  // A stream whose watch of "a" to "z" has been created.
  std::shared_ptr<Client> Watching() {
    auto client = Connect();
    client->Create("a", "z");
    Settle();
    EXPECT_EQ(client->Take(), Lines{"0 created"});
    return client;
  }

  FakeHistory history;
  Rules rules;
  bool woken = false;
  Instant now;
  WatchHub hub{history,
               {[] { return wire::Header{}; }, [this] { woken = true; }},
               {.progress_interval = 10s,
                .fragment_bytes = 1000,
                .max_per_stream = 50,
                .max_bytes = 1 << 20}};
};

const std::string kDenied =
    "rpc error: code = PermissionDenied desc = etcdserver: permission denied";

TEST_F(WatchHubTest, HistoryRunsIntoLiveEventsWithNoGapOrRepeat) {
  history.Put("a");
  history.Write({{"b", "1"}, {"z", "1"}, {"a", ""}});
  const auto client = Connect();
  client->Create("a", "z", 2);
  Settle();
  history.Put("c");
  Settle();
  EXPECT_EQ(client->Take(), (Lines{"0 created", "0 a@2", "0 b@3", "0 -a@3", "0 c@4"}));
}

TEST_F(WatchHubTest, LongKeysCannotTakeAllTheRoomAndGiveTheirsBack) {
  const auto hog = Connect();
  const auto other = Connect();
  const std::string long_key(80'000, 'k');
  hog->Create(long_key, "", 0);
  other->Create(long_key, "", 0);
  other->Create("a", "", 0);
  Settle();
  EXPECT_EQ(hog->Take(), Lines{"0 created"});
  const Lines answers = other->Take();
  EXPECT_NE(answers.at(0).find("too many requests"), std::string::npos);
  EXPECT_EQ(answers.at(1), "0 created");
  hog->Cancel();
  Settle();
  other->Create(long_key, "", 0);
  Settle();
  EXPECT_EQ(other->Take(), Lines{"1 created"});
}

TEST_F(WatchHubTest, WatchesOfOneRangeEachGetTheirOwnView) {
  const auto client = Connect();
  client->Create("a", "", 0, [](auto& create) { create.add_filters(WatchCreateRequest::NOPUT); });
  client->Create("a", "", 0,
                 [](auto& create) { create.add_filters(WatchCreateRequest::NODELETE); });
  client->Create("a", "", 0, [](auto& create) { create.set_prev_kv(true); });
  client->Create("a", "", 3);
  Settle();
  client->Take();
  history.Put("a", "1");
  history.Put("a", "");
  Settle();
  EXPECT_EQ(client->Take(), (Lines{"0 -a@3", "1 a@2", "2 a@2", "2 -a@3 was a=1", "3 -a@3"}));
}

TEST_F(WatchHubTest, RefusalsAndIdsAreEtcds) {
  const auto client = Connect();
  const auto one = [](auto& create) { create.set_watch_id(1); };
  client->Create("a", "", 0, one);
  client->Create("a", "", 0, one);
  client->Create("b", "a");
  client->Create("a", "", -1);
  client->Create("a");
  client->Create("a");
  client->CancelWatch(77);
  client->CancelWatch(1);
  client->HalfClose();
  Settle();
  EXPECT_EQ(client->Take(),
            (Lines{"1 created", "-1 refused mvcc: duplicate watch ID provided on the WatchStream",
                   "-1 refused mvcc: watcher range is empty",
                   "-1 refused etcdserver: mvcc: required revision has been compacted", "0 created",
                   "2 created", "1 cancelled "}));
  EXPECT_EQ(rules.permits, 2);
  client->Cancel();
  Settle();
  EXPECT_EQ(rules.permits, 0);
  EXPECT_EQ(hub.counts().streams, 0U);
}

TEST_F(WatchHubTest, CreatesAreAnsweredInOrderHoweverTheyAreAdmitted) {
  rules.hold = true;
  const auto client = Connect();
  client->Create("a", "", 0, [](auto& create) { create.set_watch_id(5); });
  client->Create("b", "", 0, [](auto& create) { create.set_watch_id(6); });
  Settle();
  rules.held.at(1)();
  Settle();
  EXPECT_EQ(client->Take(), Lines{});
  rules.held.at(0)();
  Settle();
  EXPECT_EQ(client->Take(), (Lines{"5 created", "6 created"}));
}

TEST_F(WatchHubTest, AStalledStreamDelaysNobodyAndItsProgressWaitsForItsEvents) {
  const auto slow = Watching();
  const auto quick = Watching();
  slow->room = 0;
  history.Put("a");
  Settle();
  slow->AskProgress();
  history.Put("b");
  history.Put("~");
  Settle();
  EXPECT_EQ(quick->Take(), (Lines{"0 a@2", "0 b@3"}));
  EXPECT_EQ(slow->Take(), Lines{});
  EXPECT_EQ(hub.counts().behind, 1U);
  slow->MakeRoom();
  Settle();
  EXPECT_EQ(slow->Take(), (Lines{"0 a@2", "0 b@3", "-1 progress 4"}));
}

TEST_F(WatchHubTest, EventsThatUseUpTheRoomDoNotStarveAProgressRequest) {
  const auto busy = Watching();
  busy->room = 1;
  history.Put("a");
  busy->AskProgress();
  Settle();
  EXPECT_EQ(busy->Take(), (Lines{"0 a@2", "-1 progress 2"}));
}

TEST_F(WatchHubTest, CompactionCancelsOnlyAWatchThatWouldMissSomething) {
  const auto slow = Watching();
  const auto quick = Watching();
  const auto unaffected = Connect();
  unaffected->Create("~");
  Settle();
  slow->room = unaffected->room = 0;
  history.Put("a");
  history.Put("b");
  hub.Dispatch();
  history.floor = Revision(3);
  slow->MakeRoom();
  unaffected->MakeRoom();
  Settle();
  EXPECT_EQ(quick->Take(), (Lines{"0 a@2", "0 b@3"}));
  EXPECT_EQ(slow->Take(), Lines{"0 compacted 3"});
  EXPECT_EQ(unaffected->Take(), Lines{"0 created"});
}

TEST_F(WatchHubTest, ALongHistoryGoesInSlicesThatKeepRevisionsWhole) {
  for (int i = 0; i < 1500; ++i) history.Write({{"a", "1"}, {"b", "1"}, {"c", "1"}});
  const auto client = Connect();
  client->Create("a", "z", 1);
  EXPECT_GT(Settle(), 3);
  for (const WatchResponse& reply : client->replies) EXPECT_EQ(reply.events_size() % 3, 0);
  EXPECT_EQ(client->Take().size(), 4501U);
}

TEST_F(WatchHubTest, OnlyAWatchThatAllowsItGetsFragments) {
  const auto whole = Watching();
  const auto cut = Connect();
  cut->Create("a", "z", 0, [](auto& create) { create.set_fragment(true); });
  Settle();
  cut->Take();
  const std::string value(400, 'v');
  history.Write({{"a", value}, {"b", value}, {"c", value + value + value}, {"d", value}});
  Settle();
  EXPECT_EQ(whole->replies.size(), 1U);
  std::vector<std::pair<int, bool>> parts;
  for (const auto& reply : cut->replies) parts.emplace_back(reply.events_size(), reply.fragment());
  EXPECT_EQ(parts, (decltype(parts){{2, true}, {1, true}, {1, false}}));
}

TEST_F(WatchHubTest, AUsersQuotaCountsItsWatchesOnEveryStream) {
  rules.max_watches = 1;
  const auto first = Watching();
  const auto second = Connect();
  second->Create("a");
  Settle();
  EXPECT_NE(second->Take().at(0).find("ResourceExhausted"), std::string::npos);
  first->Cancel();
  second->Create("a");
  Settle();
  EXPECT_EQ(second->Take(), Lines{"0 created"});
}

TEST_F(WatchHubTest, ProgressIsNotifiedAfterAQuietInterval) {
  const auto client = Connect();
  client->AskProgress();  // With no watch there is no answer.
  client->Create("a", "", 0, [](auto& create) { create.set_progress_notify(true); });
  client->Create("b");
  Settle();
  history.Put("a");
  history.Put("x");
  now += 10s;
  Settle();
  EXPECT_EQ(client->Take(), (Lines{"0 created", "1 created", "0 a@2"}));
  now += 10s;
  Settle();
  EXPECT_EQ(client->Take(), Lines{"0 progress 3"});
}

TEST_F(WatchHubTest, ProgressWaitsForTheRevisionBeforeAWatchsStart) {
  const auto client = Watching();
  client->Create("x", "", 4, [](auto& create) { create.set_progress_notify(true); });
  client->AskProgress();
  Settle();
  history.Put("0");
  now += 10s;
  Settle();
  EXPECT_EQ(client->Take(), Lines{"1 created"});
  history.Put("0");
  Settle();
  EXPECT_EQ(client->Take(), Lines{"-1 progress 3"});
}

TEST_F(WatchHubTest, CancellingAWatchFromTheFutureReleasesTheProgressReply) {
  const auto client = Watching();
  client->Create("x", "", 1000);
  client->AskProgress();
  Settle();
  client->CancelWatch(1);
  Settle();
  EXPECT_EQ(client->Take(), (Lines{"1 created", "1 cancelled ", "-1 progress 1"}));
}

TEST_F(WatchHubTest, ProgressNeverGoesBelowWhatTheStreamHasSaid) {
  history.Put("0");
  const auto client = Watching();
  client->CancelWatch(0);
  Settle();
  history.ForgetLast();
  hub.HistoryReplaced();
  client->Create("a", "", 0, [](auto& create) { create.set_progress_notify(true); });
  client->AskProgress();
  now += 10s;
  Settle();
  EXPECT_EQ(client->Take(), (Lines{"0 cancelled ", "1 created"}));
  history.Put("0");
  Settle();
  EXPECT_EQ(client->Take(), Lines{"-1 progress 2"});
}

// etcd's Go client resumes a watch that had no start revision from the one in this header.
TEST_F(WatchHubTest, TheCreatedReplyNamesTheRevisionJustBeforeTheFirstEvent) {
  rules.hold = true;
  const auto client = Connect();
  client->Create("a");
  Settle();
  history.Put("a");
  rules.held.at(0)();
  Settle();
  history.Put("a");
  Settle();
  EXPECT_EQ(client->replies.at(0).header().revision(), 2);
  EXPECT_EQ(client->Take(), (Lines{"0 created", "0 a@3"}));
}

TEST_F(WatchHubTest, ARevokeFallsBetweenTheSameEventsForSlowAndQuickWatches) {
  const auto slow = Watching();
  const auto quick = Watching();
  slow->room = 0;
  history.Put("a");
  rules.access = errors::kPermissionDenied;
  hub.AccessChanged();
  history.Put("b");
  rules.access = {};
  hub.AccessChanged();
  Settle();
  slow->MakeRoom();
  Settle();
  EXPECT_EQ(quick->Take(), (Lines{"0 a@2", "0 cancelled " + kDenied}));
  EXPECT_EQ(slow->Take(), (Lines{"0 a@2", "0 cancelled " + kDenied}));
}

TEST_F(WatchHubTest, AfterASnapshotAWatchGoesOnUnlessItLostItsRightOnTheWay) {
  const auto client = Watching();
  history.Put("a");
  hub.HistoryReplaced();
  Settle();
  EXPECT_EQ(client->Take(), Lines{"0 a@2"});
  history.Put("b");
  rules.access = errors::kPermissionDenied;
  hub.HistoryReplaced();
  Settle();
  EXPECT_EQ(client->Take(), Lines{"0 cancelled " + kDenied});
}

TEST_F(WatchHubTest, AJailHidesItsPrefixAndHasItsOwnCompaction) {
  rules.jail = "t/";
  history.Put("t/a", "1");
  history.Put("t/a", "2");
  history.Put("a");
  history.Put("t/a", "3");
  rules.floor = Revision(3);
  const auto client = Connect();
  client->Create("a", "z", 2);
  client->Create("a", "z", 3, [](auto& create) { create.set_prev_kv(true); });
  Settle();
  Lines lines = client->Take();
  std::ranges::sort(lines);
  EXPECT_EQ(lines, (Lines{"0 compacted 3", "0 created", "1 a@3", "1 a@5 was a=2", "1 created"}));
}

class LargeRevisionTest : public WatchHubTest {
 protected:
  static constexpr int kEvents = 5000;

  void WriteLargeRevision() {
    std::vector<std::pair<std::string, std::string>> pairs;
    for (int i = 0; i < kEvents; ++i)
      pairs.emplace_back("b" + std::to_string(i), std::string(900, 'v'));
    history.Write(pairs);
    history.too_large = KeyRange{"b", "c"};
  }
};

TEST_F(LargeRevisionTest, IsOneReplyInPartsAndOnlyItsOwnWatchesWaitForIt) {
  const auto client = Watching();
  client->Create("x");
  Settle();
  client->Take();
  WriteLargeRevision();
  history.Put("x");
  history.unfinished = true;
  Settle();
  EXPECT_EQ(client->Take(), Lines{"1 x@3"});

  history.unfinished = false;
  hub.RevisionCompleted();
  client->room = 2;
  Settle();
  client->AskProgress();
  client->Create("y");
  Settle();
  EXPECT_TRUE(client->replies.empty());
  client->MakeRoom();
  Settle();
  ASSERT_FALSE(client->replies.empty());
  EXPECT_EQ(client->replies[0].events_size(), kEvents);
  EXPECT_LT(client->largest_send, 1 << 20);
  client->replies.erase(client->replies.begin());
  EXPECT_EQ(client->Take(), (Lines{"2 created", "0 x@3", "-1 progress 3"}));
}

TEST_F(LargeRevisionTest, GoesInFragmentsIfTheWatchAllows) {
  const auto client = Connect();
  client->Create("b", "c", 0, [](WatchCreateRequest& create) { create.set_fragment(true); });
  Settle();
  client->Take();
  WriteLargeRevision();
  Settle();
  ASSERT_GT(client->replies.size(), 1);
  for (const WatchResponse& reply : client->replies) {
    EXPECT_EQ(reply.fragment(), &reply != &client->replies.back());
  }
  EXPECT_EQ(client->Take().size(), kEvents);
}

TEST_F(LargeRevisionTest, EndsTheStreamIfItIsCompactedInMidReply) {
  const auto client = Watching();
  WriteLargeRevision();
  history.Put("x");
  client->room = 2;
  Settle();
  history.floor = Revision(3);
  client->MakeRoom();
  Settle();
  EXPECT_TRUE(client->replies.empty());
  EXPECT_EQ(client->ending.error().code, Code::kUnavailable);
}

TEST_F(WatchHubTest, HistoryThatIsNotHereIsFetched) {
  for (const char* key : {"a", "b", "c", "d"}) history.Put(key);
  const auto elsewhere = history.changes;
  history.changes.erase(history.changes.begin(), history.changes.begin() + 3);
  rules.complete_from = Revision(5);
  rules.fetch = [&](Revision from, Revision until) -> Result<HistoryPage> {
    EXPECT_EQ(until, Revision(5));
    if (from == Revision(1)) return HistoryPage{{}, {}, Revision(2)};
    return HistoryPage{{elsewhere.at(static_cast<std::size_t>(Raw(from) - 2))}, {from + 1}, {}};
  };
  const auto client = Connect();
  client->Create("a", "z", 2);
  Settle();
  client->Create("a", "z", 1);
  Settle();
  EXPECT_EQ(client->Take(),
            (Lines{"0 created", "0 a@2", "0 b@3", "0 c@4", "0 d@5", "1 created", "1 compacted 2"}));
}

TEST_F(WatchHubTest, OnlyStreamsThatRequireALeaderAreToldThatThereIsNone) {
  const auto strict = Connect(/*require_leader=*/true);
  const auto other = Watching();
  hub.EndAll(errors::kStopped, /*leaderless=*/true);
  EXPECT_TRUE(strict->ending.error() == errors::kNoLeader);
  EXPECT_TRUE(other->ending.error() == errors::kStopped);
  EXPECT_TRUE(other->evicted);
  EXPECT_EQ(rules.permits, 0);
}

TEST_F(WatchHubTest, DisownedWatchesAreCancelledAsCompacted) {
  const auto client = Watching();
  hub.InvalidateStreams();
  EXPECT_EQ(client->Take(), Lines{"0 compacted 1"});
}

TEST_F(WatchHubTest, AWatchWaitsAtDamageUntilItIsCancelled) {
  history.Put("a");
  history.damaged = true;
  const auto client = Connect();
  client->Create("a", "z", 2);
  Settle();
  history.Put("b");
  Settle();
  hub.InvalidateStreams();
  EXPECT_EQ(client->Take(), (Lines{"0 created", "0 compacted 3"}));
}

TEST_F(WatchHubTest, GarbageOrAFloodEndsOnlyItsOwnStream) {
  const auto good = Watching();
  const auto garbled = Connect();
  garbled->Deliver("\xff\xff");
  const auto deaf = Connect();
  deaf->room = 0;
  for (int i = 0; i < 60; ++i) {
    deaf->Create("b", "a");
    Settle();
  }
  EXPECT_FALSE(garbled->ending.ok());
  EXPECT_TRUE(deaf->ending.error() == errors::kTooManyRequests);
  EXPECT_FALSE(good->done());
}
}  // namespace
}  // namespace holdfast
