#include "tests/sim/simulation.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <deque>
#include <map>

#include "tests/sim/faults/chaos.h"
#include "tests/sim/faults/disaster.h"
#include "tests/sim/workload/importer.h"
#include "tests/sim/workload/workload.h"

namespace holdfast::sim {
namespace {
// Each seed has only some features, which keeps it cheap and gets further into each.
struct Plan {
  enum class Membership : std::uint8_t {
    kStatic,
    kSelfManaged,  // Static founders, with --dead-member-timeout. Newcomers use --join.
    kZones,        // --join and --bootstrap on every host, with --voters and zones.
  };
  enum class Disaster : std::uint8_t { kNone, kRestore, kRestoreTwice, kRecovery };

  Membership membership{};
  std::size_t founders = 0;
  std::size_t grown_to = 0;  // Before the faults begin.
  bool auth = false;
  bool import = false;
  bool mixed_levels = false;
  bool faults_from_birth = false;
  Disaster disaster{};
  MemberOptions member;
  ServerOptions server;
  Workload::Options load;
};

template <typename Value>
Value OneOf(Random& random, std::initializer_list<Value> values) {
  return values.begin()[random.Below(values.size())];
}

Plan DrawPlan(Random& random) {
  using enum Plan::Membership;
  using enum Plan::Disaster;
  Plan plan;
  MemberOptions& member = plan.member;
  // Small enough that a short run fills segments, takes snapshots and outruns the log.
  member.snapshot_bytes = 2000 + random.Below(40000);
  member.segment_bytes = 2000 + random.Below(20000);
  member.chunk_bytes = 100 + random.Below(2000);
  member.least_tail_bytes = random.Below(4000);
  member.most_tail_bytes = random.Below(60000);
  member.disk_stall_limit = 4s;
  member.scrub_interval = random.Between(1s, 6s);

  plan.membership = random.Percent(70) ? kStatic : OneOf(random, {kSelfManaged, kZones});
  plan.founders = plan.grown_to = OneOf<std::size_t>(random, {1, 2, 3, 3, 3, 3, 4, 5, 5});
  if (plan.membership != kStatic) {
    member.dead_member_timeout = OneOf<Duration>(random, {2s, 2s, 20s});
    member.join_token = "secret";
  }
  if (plan.membership == kZones) {
    plan.founders = plan.grown_to = 4 + random.Below(2);
    member.join = "balancer:2380";
    member.bootstrap = true;
    member.voters = 3;
  } else if (plan.membership == kStatic && random.Percent(20)) {
    plan.founders = OneOf<std::size_t>(random, {1, 1, 2, 2, 3});
    plan.grown_to = 2 * plan.founders + 1;
  }
  plan.auth = random.Percent(35);
  plan.mixed_levels = random.Percent(15);
  plan.import = !plan.mixed_levels && random.Percent(10);
  plan.faults_from_birth = !plan.auth && plan.membership != kZones &&
                           plan.grown_to == plan.founders && random.Percent(30);
  if (random.Percent(20))
    plan.disaster = OneOf(random, {kRestore, kRestoreTwice, kRecovery, kRecovery});
  if (random.Percent(12))
    plan.server.quota_bytes = 20'000 + static_cast<std::int64_t>(random.Below(20'000));

  plan.load.interval = random.Between(8ms, 20ms);
  plan.load.transactions = random.Percent(70);
  plan.load.past_reads = random.Percent(60);
  plan.load.locks = random.Percent(60);
  plan.load.admin = plan.disaster != kNone || random.Percent(50);
  return plan;
}

class Simulation {
 public:
  explicit Simulation(std::uint64_t seed)
      : random_(seed),
        plan_(DrawPlan(random_)),
        cluster_(random_.Next(), plan_.founders, plan_.member, plan_.server) {}

  void Run() {
    if (!Found()) return;
    const bool disaster = plan_.disaster != Plan::Disaster::kNone;
    StartFaults();
    if (plan_.import && !Import()) return;
    RunLoad(disaster ? 6s : 11s);
    if (disaster) RunDisaster();
    if (!scheduler().violation().empty()) return;
    if (random_.Percent(40)) faults_.back().CheckBareMajority();
    faults_.back().Stop();
    loads_.back().Finish();
    CheckAutopilot();
    faults_.back().Abandon();
    if (survivor_) ReturnOldMembers(cluster_, *survivor_);
    const auto done = [](const Workload& load) {
      return std::ranges::count(load.operations(), Operation::End::kDone, &Operation::end) > 0;
    };
    if (std::ranges::none_of(loads_, done) && !scheduler().counts().contains("corrupt alarm"))
      scheduler().Violation("nothing succeeded, so nothing was checked");
  }

  Scheduler& scheduler() { return cluster_.scheduler; }

 private:
  bool Require(bool condition, const std::string& otherwise) {
    if (!condition) scheduler().Violation(otherwise);
    return condition;
  }

  bool Found() {
    cluster_.VaryPaces();
    const Duration distance = OneOf<Duration>(random_, {50us, 500us, 5ms, 40ms});
    cluster_.network.Everywhere(
        [&](Path& path) { path.jitter = path.delay = random_.Between(distance / 4, distance); });
    for (std::size_t i = 0; i < cluster_.size(); ++i) {
      MemberOptions& options = cluster_.host(i).options;
      if (plan_.mixed_levels && (i == 0 || random_.Percent(60)))
        options.max_feature_level =
            1 + static_cast<std::uint32_t>(random_.Below(kFeatureLevel - 1));
      if (plan_.membership == Plan::Membership::kZones) {
        options.initial_cluster.clear();
        options.zone = OneOf<const char*>(random_, {"a", "a", "b", "c"});
      }
      cluster_.host(i).Start();
    }
    if (plan_.faults_from_birth) return true;
    if (!Require(cluster_.Settle(), "the hosts did not form one cluster") || !Grow()) return false;
    if (!plan_.auth) return true;
    plan_.load.tenant = EnableAuth(cluster_);
    return Require(plan_.load.tenant.has_value(), "auth could not be turned on");
  }

  bool Grow() {
    DataLossBudget budget(cluster_);
    Operator person(cluster_, budget);
    while (cluster_.size() < plan_.grown_to) {
      Host& newcomer = person.AddMember(/*learner=*/false);
      const auto listed = [&] { return Lists(cluster_.invariants.membership(), newcomer); };
      const auto votes = [&] {
        return cluster_.invariants.membership().voters() == cluster_.size();
      };
      if (!Require(scheduler().RunUntil(listed, 10s) && newcomer.Start() &&
                       scheduler().RunUntil(votes, 10s),
                   "the cluster did not grow"))
        return false;
    }
    return true;
  }

  void StartFaults() { faults_.emplace_back(cluster_, /*second_clusters=*/true); }

  void RunLoad(Duration time) {
    loads_.emplace_back(cluster_, plan_.load);
    scheduler().RunFor(time);
  }

  // An import that the faults hold up must go on once they are over.
  bool Import() {
    const Ledger source = DrawSource(random_);
    if ((plan_.load.history = RunImport(cluster_, source, 6s))) return true;
    faults_.back().Stop();
    plan_.load.history = RunImport(cluster_, source, 60s);
    faults_.back().Resume();
    return Require(plan_.load.history.has_value(), "the import did not finish");
  }

  bool RunSuccessor(const std::function<std::optional<Ledger>()>& make) {
    faults_.back().Abandon();
    loads_.back().Abandon();
    if (!scheduler().violation().empty() || !(plan_.load.history = make())) return false;
    StartFaults();
    RunLoad(plan_.disaster == Plan::Disaster::kRestoreTwice ? 2s : 5s);
    return true;
  }

  void RunDisaster() {
    // A state that is known to be wrong is nothing to make a cluster from.
    if (!cluster_.invariants.compare_digests) return;
    const Workload& first = loads_.front();
    if (plan_.disaster == Plan::Disaster::kRecovery) {
      survivor_ = ChooseSurvivor(cluster_);
      if (survivor_) RunSuccessor([&] { return RecoverFromSurvivor(cluster_, *survivor_, first); });
      return;
    }
    if (first.last_backup() == nullptr) return;
    const auto restore = [&] {
      return RestoreFromBackup(cluster_, *first.last_backup(), first.ledger(),
                               loads_.back().ledger().revision());
    };
    if (RunSuccessor(restore) && plan_.disaster == Plan::Disaster::kRestoreTwice &&
        RunSuccessor(restore)) {
      scheduler().Count("second restore of one backup");
    }
  }

  // Once all is well, the cluster has the newest feature level, and its voters are as many and as
  // widely spread as --voters asks.
  void CheckAutopilot() {
    const Membership& membership = cluster_.invariants.membership();
    const auto all_up = [&] {
      return std::ranges::all_of(membership.members, [&](const MemberInfo& member) {
        return cluster_.HostOf(member.id) != nullptr;
      });
    };
    const auto upgraded = [&] { return membership.feature_level == kFeatureLevel || !all_up(); };
    Require(scheduler().RunUntil(upgraded, 20s), "the feature level does not rise");
    const std::size_t wanted = plan_.member.voters;
    const auto spread = [&] {
      std::map<std::string, std::size_t> voters;
      std::size_t most = 0;
      for (const MemberInfo& member : membership.members)
        most = std::max(most, voters[member.profile.zone] += member.learner ? 0 : 1);
      return membership.voters() == std::min(wanted, membership.members.size()) &&
             std::ranges::none_of(membership.members, [&](const MemberInfo& member) {
               return member.standby && voters[member.profile.zone] + 1 < most;
             });
    };
    if (wanted == 0 || !all_up()) return;
    if (Require(scheduler().RunUntil(spread, 20s), "the voters are not as --voters asks"))
      scheduler().Count("voters spread over zones");
  }

  Random random_;
  Plan plan_;
  Cluster cluster_;
  std::optional<std::size_t> survivor_;
  // One of each for each cluster. The scheduler may hold their events until the end.
  std::deque<Chaos> faults_;
  std::deque<Workload> loads_;
};
}  // namespace

std::optional<std::string> Simulate(std::uint64_t seed, Counts& counts) {
  Simulation simulation(seed);
  simulation.Run();
  const Scheduler& scheduler = simulation.scheduler();
  for (const auto& [kind, count] : scheduler.counts()) counts[kind] += count;
  if (scheduler.violation().empty()) return std::nullopt;
  return scheduler.RecentTrace();
}

std::span<const std::string_view> ExpectedEffects() {
  static constexpr auto kEffects = std::to_array<std::string_view>({
      // Operations.
      "put",
      "read",
      "delete",
      "compare-and-swap",
      "range delete",
      "multi-key transaction",
      "nested transaction",
      "past read",
      "read of compacted history",
      "compaction",
      "watch",
      "watch progress",
      "lease renewed",
      "lease revoked",
      "lock taken",
      "write under a lock",
      "write fenced off",
      "tenant over its quota",
      "history dropped for space",
      "sliced deletion",
      "anonymous caller denied",
      "tenant denied",
      "revoked token denied",
      "learner listed",
      "backup saved",
      "import",
      "early commit",
      "early commit among over three voters",
      "early commit at a learner",
      "quorum read",
      "quorum read among over three voters",
      "quorum read at a learner",
      // The operator's work.
      "voter added",
      "voter demoted",
      "learner promoted",
      "member removed",
      "leader moved",
      "feature level raised",
      "voters spread over zones",
      "restore",
      "second restore of one backup",
      "recovery",
      "--force-new-cluster on a stale member",
      "--force-new-cluster on a removed member",
      "old member gave way",
      // Faults.
      "bare majority",
      "kill",
      "power cut",
      "SIGTERM",
      "pause",
      "clock jump",
      "frame lost in a partition",
      "frame lost",
      "frame repeated",
      "frame reordered",
      "stuck disk",
      "full disk",
      "slow disk",
      "failing disk",
      "stalled commits",
      "corrupt memory",
      "rot",
      "wipe",
      "founders wiped",
      "old copy of a directory",
      "data lost while unsettled",
      "second cluster in a partition",
      "second cluster stopped",
  });
  return kEffects;
}
}  // namespace holdfast::sim
