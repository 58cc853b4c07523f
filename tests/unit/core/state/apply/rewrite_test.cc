#include <fmt/core.h>
#include <google/protobuf/text_format.h>
#include <gtest/gtest.h>

#include <set>

#include "core/api/errors.h"
#include "core/api/etcd/auth.pb.h"
#include "core/api/etcd/lease.pb.h"
#include "core/api/tenant.pb.h"
#include "core/base/random.h"
#include "core/state/apply/apply.h"
#include "core/state/apply/large_answer.h"
#include "core/state/apply/rewrite_plan.h"
#include "core/state/store/deletion.h"
#include "core/state/store/snapshot.h"

namespace holdfast {
namespace {
// Two members apply one log. The first writes everything at once. The second slices every revert
// and load, goes at a random pace, and is now and then rebuilt from a snapshot of the first. Plans
// are made in slices too, and are out of date when they are applied.
class RewriteTrial {
 public:
  explicit RewriteTrial(std::uint64_t seed) : random_(seed) {
    slow_.slice_keys = 1;
    const auto set_up = [&](Op op, const std::string& request) {
      const std::string secrets = EncodeSecrets({"", {log_.size() + 1, "hash"}, "key"});
      EXPECT_TRUE(Apply(op, "", request, secrets).ok());
    };
    set_up(Op::kAuthInit, "");
    set_up(Op::kTenantAdd, Encoded<holdfastpb::TenantAddRequest>(
                               "name: 'tenant' prefix: 'a' settings {max_keys: 9 max_bytes: 60}"));
    set_up(Op::kUserAdd,
           Encoded<etcdserverpb::AuthUserAddRequest>("name: 'user' options {no_password: true}"));
    set_up(Op::kRoleAdd, Encoded<etcdserverpb::AuthRoleAddRequest>("name: 'r'"));
    set_up(Op::kRoleGrantPermission,
           Encoded<etcdserverpb::AuthRoleGrantPermissionRequest>(
               "name: 'r' perm {permType: READWRITE key: 'b' range_end: 'c'}"));
    set_up(Op::kUserGrantRole,
           Encoded<etcdserverpb::AuthUserGrantRoleRequest>("user: 'user' role: 'r'"));
  }

  void Step() {
    const std::string user = Pick({"root", "tenant", "user"});
    const std::string home = user == "root" ? Pick({"a", "b"}) : (user == "tenant" ? "a" : "b");
    const std::uint64_t kind = random_.Below(100);
    if (kind < 50) {
      WriteKeys(user, home);
    } else if (kind < 68) {
      UseLease(user);
    } else if (kind < 70) {
      const auto request = Encoded<etcdserverpb::CompactionRequest>(
          fmt::format("revision: {}", Raw(PastRevision())));
      static_cast<void>(Apply(Op::kCompact, Pick({"root", "tenant"}), request));
    } else if (kind < 76) {
      Stage(user, home);
    } else {
      planner_ ? GoOnPlanning() : BeginPlanning(user, home);
    }
    quick_.keys->CollectGarbage(random_.Below(6));
    slow_.keys->CollectGarbage(random_.Below(3));
    if (random_.Percent(30)) ContinueDeletion(slow_);
    MoveSnapshotOn();
  }

  void Finish() {
    while (writer_) MoveSnapshotOn();
    FinishDeletions(slow_, {});
    ExpectAlike();
  }

  std::int64_t rewrites = 0;
  std::int64_t skipped = 0;
  std::int64_t overtaken = 0;  // Commands that the slow member applied during a rewrite.

 private:
  using Keys = std::map<std::string, std::pair<std::string, LeaseId>>;

  template <typename Message>
  static std::string Encoded(const std::string& text) {
    Message message;
    EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message)) << text;
    return message.SerializeAsString();
  }
  static Keys KeysAt(const MvccStore& keys, const KeyRange& range, Revision revision) {
    Keys all;
    keys.Scan(range, revision, [&](const Record& record) {
      all[std::string(record.key())] = {std::string(record.value()), record.lease()};
      return true;
    });
    return all;
  }
  static std::string Saved(const Store& store) {
    std::string all;
    for (StateWriter writer(store); writer.Next(1 << 20, all);) continue;
    return all;
  }
  static Principal Named(const std::string& user) {
    return user.empty() ? MemberPrincipal() : Principal{Proof::kCertificate, user, 0, {}};
  }

  std::string Pick(std::initializer_list<const char*> choices) {
    return std::data(choices)[random_.Below(choices.size())];
  }
  std::string Name() { return Pick({"a", "b", "c", "d"}) + Pick({"", "a", "b"}); }
  std::string Value() { return Pick({"1", "2", "three", "fourteen"}); }
  std::int64_t LeaseNumber() { return 1 + static_cast<std::int64_t>(random_.Below(3)); }
  Revision PastRevision() {
    const auto back = static_cast<std::int64_t>(random_.Below(25));
    return std::max(quick_.keys->revision() - back, Revision(1));
  }

  void WriteKeys(const std::string& user, const std::string& home) {
    const std::string key = home + Name();
    std::string op = fmt::format("request_put {{key: '{}' value: '{}' lease: {} prev_kv: true}}",
                                 key, Value(), random_.Percent(30) ? LeaseNumber() : 0);
    if (random_.Percent(25)) {
      op = fmt::format("request_delete_range {{key: '{}' range_end: '{}'}}", key,
                       random_.Percent(30) ? home + Name() : "");
    }
    const std::string txn =
        fmt::format("success {{{}}} success {{request_range {{key: '{}'}}}}", op, home + Name());
    static_cast<void>(Apply(Op::kTxn, user, Encoded<etcdserverpb::TxnRequest>(txn)));
  }

  void UseLease(const std::string& user) {
    const std::int64_t id = LeaseNumber();
    std::string request;
    if (random_.Percent(55)) {
      request = Encoded<etcdserverpb::LeaseGrantRequest>(fmt::format("ID: {} TTL: 60", id));
      static_cast<void>(Apply(Op::kLeaseGrant, user, request));
    } else if (random_.Percent(30)) {
      request = Encoded<etcdserverpb::LeaseRevokeRequest>(fmt::format("ID: {}", id));
      static_cast<void>(Apply(Op::kLeaseRevoke, user, request));
    } else if (random_.Percent(50)) {
      AppendRenewal(request, Named(user), LeaseId{id});
      EXPECT_TRUE(Apply(Op::kRenew, "", request).ok());
    } else {
      AppendTime(request, ClockAt(log_.size()));
      EXPECT_TRUE(Apply(Op::kExpire, "", request).ok());
    }
  }

  void Stage(const std::string& user, const std::string& home) {
    holdfastpb::StageLoadRequest request;
    request.set_prefix(home);
    request.set_load(quick_.loads.Find(loads_[user + home]) != nullptr ? loads_[user + home] : 0);
    request.set_abandon(random_.Percent(5));
    for (int line = 0; line < 2; ++line) {
      request.add_lines()->set_key(Name());
      request.mutable_lines(line)->set_value(Value());
    }
    const Result<Outcome> staged = Apply(Op::kStageLoad, user, request.SerializeAsString());
    holdfastpb::StageLoadResponse response;
    if (staged.ok() && response.ParseFromString(staged->body))
      loads_[user + home] = response.load();
  }

  void BeginPlanning(const std::string& user, const std::string& home) {
    asker_ = user;
    asked_.Clear();
    asked_.set_prefix(true);
    asked_.set_key(home);
    if (random_.Percent(30)) {
      asked_.set_load(loads_[user + home]);
    } else {
      asked_.set_to(Raw(PastRevision()));
      if (user == "root" && random_.Percent(50)) asked_.clear_key();
      if (random_.Percent(10)) asked_.set_if_revision(Raw(quick_.keys->revision()));
    }
    who_ = quick_.access.Identify(Named(user)).value();
    const Result<RewriteTarget> target = ResolveRewrite(quick_, *who_, asked_);
    if (!target.ok()) return;
    pins_.emplace_back(quick_.keys);
    if (target->rewrite.loaded) pins_.emplace_back(target->rewrite.loaded);
    planner_.emplace(*target, quick_.keys->revision());
    ended_.clear();
    Plan();
  }

  void Plan() {
    for (const LeaseId id : {LeaseId{1}, LeaseId{2}, LeaseId{3}}) {
      if (!CheckLeaseToReturnTo(quick_, *who_, id).ok()) ended_.insert(id);
    }
    while (!planner_->Step(quick_, *who_, [](const KeyEdit&) {})) continue;
  }

  // A lease that had ended, and was granted again after the planning began, may count as either.
  bool Lives(LeaseId id) const {
    return CheckLeaseToReturnTo(quick_, *who_, id).ok() &&
           (!ended_.contains(id) || planner_->rewrite().leases.contains(id));
  }

  void GoOnPlanning() {
    if (random_.Percent(30)) {
      planner_->CatchUp(quick_);
      return Plan();
    }
    const KeyRange range = KeyRange::WithPrefix(asked_.key());
    const Keys before = KeysAt(*quick_.keys, range, quick_.keys->revision());
    const auto [after, skips] = Expected(range, before);
    const Revision revision = quick_.keys->revision();
    const Result<Outcome> outcome =
        Apply(asked_.load() != 0 ? Op::kLoad : Op::kRevert, asker_, asked_.SerializeAsString(),
              planner_->plan().SerializeAsString());
    planner_.reset();
    pins_.clear();
    const Keys& wanted = outcome.ok() ? after : before;
    EXPECT_EQ(KeysAt(*quick_.keys, range, quick_.keys->revision()), wanted);
    EXPECT_EQ(quick_.keys->revision(), revision + (wanted == before ? 0 : 1));
    if (outcome.ok()) ExpectCounts(outcome->body, before, after, skips);
  }

  std::pair<Keys, std::int64_t> Expected(const KeyRange& range, const Keys& before) const {
    if (asked_.load() != 0) {
      Keys after = before;
      const StagedLoad* load = quick_.loads.Find(asked_.load());
      if (load == nullptr) return {after, 0};
      for (const auto& [key, held] : KeysAt(*load->keys, {}, load->keys->revision())) {
        if (!after.contains(key) || after[key].first != held.first) after[key] = held;
      }
      return {after, 0};
    }
    Keys after;
    std::int64_t skips = 0;
    for (const auto& [key, held] : KeysAt(*quick_.keys, range, Revision(asked_.to()))) {
      const auto now = before.find(key);
      if (held.second == kNoLease || (now != before.end() && now->second == held) ||
          Lives(held.second)) {
        after[key] = held;
        continue;
      }
      ++skips;
      if (now != before.end()) after.insert(*now);
    }
    return {after, skips};
  }

  void ExpectCounts(const std::string& body, const Keys& before, const Keys& after,
                    std::int64_t skips) {
    holdfastpb::RewriteResponse response;
    ASSERT_TRUE(response.ParseFromString(body));
    const auto missing = [](const Keys& these, const Keys& those) {
      return std::ranges::count_if(these,
                                   [&](const auto& row) { return !those.contains(row.first); });
    };
    EXPECT_EQ(response.counts().created(), missing(after, before));
    EXPECT_EQ(response.counts().deleted(), missing(before, after));
    EXPECT_EQ(response.counts().updated(), std::ranges::count_if(after, [&](const auto& row) {
                return before.contains(row.first) && before.at(row.first) != row.second;
              }));
    EXPECT_EQ(response.counts().skipped(), skips);
    rewrites += ChangesIn(response.counts()) > 0 ? 1 : 0;
    skipped += skips;
  }

  static ClusterTime ClockAt(std::size_t index) {
    return ClusterTime(static_cast<std::int64_t>(index) * 1s);
  }

  Result<Outcome> Apply(Op op, const std::string& user, const std::string& request,
                        const std::string& extra = {}) {
    Command command{op, Named(user), {}, extra, request};
    // The quota is small enough for the tenant's share to matter, and the clocks disagree.
    command.limits = Limits{.work = 1 << 30, .stored = 1 << 30, .quota = 5000};
    command.time = ClockAt(log_.size() + random_.Below(4)).time_since_epoch();
    log_.push_back(EncodeCommand(command));
    Result<Outcome> answer = Replay(quick_, log_.size());
    if (writer_) return answer;
    const Result<Outcome> same = Replay(slow_, log_.size());
    overtaken += slow_.keys->Rewriting({}, slow_.keys->revision() - 1) ? 1 : 0;
    EXPECT_EQ(same.ok() ? same->body : same.error().message,
              answer.ok() ? answer->body : answer.error().message)
        << "op " << static_cast<int>(op);
    if (!slow_.keys->deleting()) {
      EXPECT_EQ(slow_.digest(), quick_.digest());
    }
    return answer;
  }

  Result<Outcome> Replay(Store& store, std::size_t index) {
    Result<Outcome> outcome = ApplyCommand(store, DecodeCommand(log_[index - 1]).value(),
                                           {LogIndex(index), ClockAt(index)}, true);
    if (!outcome.ok() && outcome.error() == errors::kDeletionUnfinished) {
      HOLDFAST_CHECK(store.keys->deleting() && !store.keys->damage());
      ContinueDeletion(store);
      return Replay(store, index);
    }
    if (!outcome.ok() || !outcome->large) return outcome;
    while (!outcome->large->Measure(1)) continue;
    for (bool last = false; !last;) {
      std::string slice;
      last = outcome->large->Read(1, slice);
      outcome->body += slice;
    }
    outcome->large = nullptr;
    return outcome;
  }

  void MoveSnapshotOn() {
    if (!writer_ && random_.Percent(1)) {
      writer_.emplace(quick_);
      builder_.emplace();
      pinned_ = log_.size();
    }
    if (!writer_) return;
    if (std::string chunk; writer_->Next(random_.Below(2000), chunk)) {
      EXPECT_TRUE(builder_->Add(chunk).ok());
      return;
    }
    writer_.reset();
    ASSERT_TRUE(builder_->Finish().ok());
    builder_->MoveInto(slow_);
    while (pinned_ < log_.size()) static_cast<void>(Replay(slow_, ++pinned_));
    FinishDeletions(slow_, {});
    ExpectAlike();
  }

  // A snapshot has the history in its order, with the stamps and the staged loads.
  void ExpectAlike() const {
    EXPECT_TRUE(Saved(slow_) == Saved(quick_));
    EXPECT_EQ(slow_.live_bytes(), quick_.live_bytes());
    for (const auto& [id, lease] : quick_.leases.all()) {
      KeyNames attached;
      for (const auto& [key, held] : KeysAt(*quick_.keys, {}, quick_.keys->revision())) {
        if (held.second == id) attached.insert(key);
      }
      EXPECT_TRUE(lease.keys == attached && slow_.leases.all().at(id).keys == attached);
    }
  }

  Random random_;
  Store quick_;
  Store slow_;
  std::vector<std::string> log_;
  std::map<std::string, std::uint64_t> loads_;
  std::string asker_;
  IdentityPtr who_;
  holdfastpb::RewriteRequest asked_;
  std::optional<RewritePlanner> planner_;
  std::set<LeaseId> ended_;
  std::list<MvccStore::Pin> pins_;
  std::optional<StateWriter> writer_;
  std::optional<StateBuilder> builder_;
  std::size_t pinned_ = 0;
};

TEST(RewriteTest, DoesWhatItSaysAndGivesTheSameStateAtAnyPace) {
  std::int64_t rewrites = 0;
  std::int64_t skipped = 0;
  std::int64_t overtaken = 0;
  for (std::uint64_t seed = 1; seed <= 150; ++seed) {
    RewriteTrial trial(seed);
    for (int step = 0; step < 500; ++step) {
      trial.Step();
      ASSERT_FALSE(HasFailure()) << "seed " << seed << ", step " << step;
    }
    trial.Finish();
    rewrites += trial.rewrites;
    skipped += trial.skipped;
    overtaken += trial.overtaken;
  }
  EXPECT_GT(rewrites, 1000);
  EXPECT_GT(skipped, 50);
  EXPECT_GT(overtaken, 1000);
}
}  // namespace
}  // namespace holdfast
