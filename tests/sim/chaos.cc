#include "tests/sim/chaos.h"

#include <fmt/core.h>

#include "core/api/etcd/cluster.pb.h"
#include "core/api/etcd/maintenance.pb.h"
#include "core/replication/context.h"
#include "tests/sim/sabotage.h"
#include "tests/sim/workload.h"

namespace holdfast::sim {
namespace pb = etcdserverpb;

namespace {
void ListEveryHost(Cluster& cluster, Host& host) {
  if (!host.options.join.empty()) return;
  host.options.initial_cluster.clear();
  for (std::size_t i = 0; i < cluster.size(); ++i) {
    host.options.initial_cluster.push_back({cluster.host(i).options.name, {cluster.host(i).url()}});
  }
}
}  // namespace

Chaos::Chaos(Cluster& cluster)
    : cluster_(cluster), random_(cluster.scheduler.random), pace_(random_.Between(200ms, 1500ms)) {
  // Each run has only some kinds of fault, which gets further into each than all at once would.
  for (const Fault fault : {Fault{6, &Chaos::Crash},
                            {2, &Chaos::CrashAll},
                            {2, &Chaos::Terminate},
                            {3, &Chaos::Pause},
                            {1, &Chaos::JumpClock},
                            {6, &Chaos::Partition},
                            {3, &Chaos::Degrade},
                            {3, &Chaos::SpoilDisk},
                            {2, &Chaos::Rot},
                            {2, &Chaos::Wipe},
                            {2, &Chaos::Diverge},
                            {3, &Chaos::ChangeMembers},
                            {2, &Chaos::MoveLeader}}) {
    if (random_.Percent(65)) faults_.insert(faults_.end(), fault.weight, fault);
  }
  faults_.insert(faults_.end(), 1 + faults_.size() / 4, {1, &Chaos::Heal});
  Beat();
}

void Chaos::Beat() {
  if (stopped_) return;
  (this->*faults_[random_.Below(faults_.size())].inject)(Victim());
  cluster_.scheduler.After(random_.Between(0ms, pace_), [this] { Beat(); });
}

std::size_t Chaos::Victim() {
  const std::size_t any = random_.Below(cluster_.size());
  return random_.Percent(50) ? cluster_.leader().value_or(any) : any;
}

void Chaos::Revive(std::size_t index) {
  Host& host = cluster_.host(index);
  if (host.up() || (host.exit && host.exit->code == ExitCode::kRemoved)) return;
  host.disk_stuck = host.disk.full = host.disk.syncs_fail = false;
  if (!stopped_ && random_.Percent(15)) {  // It dies again while it recovers.
    host.disk.DieAfter(random_.Below(6));
    host.Start();
    host.CutPower();
    host.disk.DieAfter(std::nullopt);
  }
  if (!host.Start())
    cluster_.scheduler.Violation(host.options.name + " cannot start: " + host.refusal);
}

void Chaos::ReviveLater(std::size_t index) {
  cluster_.scheduler.After(random_.Between(1ms, random_.Percent(60) ? 200ms : 3s),
                           [this, index] { Revive(index); });
}

void Chaos::Crash(std::size_t victim) {
  random_.Percent(60) ? cluster_.host(victim).CutPower() : cluster_.host(victim).Kill();
  ReviveLater(victim);
}

void Chaos::CrashAll(std::size_t /*victim*/) {
  for (std::size_t i = 0; i < cluster_.size(); ++i) Crash(i);
}

void Chaos::Terminate(std::size_t victim) {
  cluster_.host(victim).Terminate();
  cluster_.scheduler.After(2s, [this, victim] { Revive(victim); });
}

void Chaos::Pause(std::size_t victim) {
  cluster_.scheduler.Trace(fmt::format("m{} is paused", victim));
  cluster_.host(victim).Pause(random_.Between(10ms, 2s));
}

void Chaos::JumpClock(std::size_t victim) {
  cluster_.scheduler.Trace(fmt::format("m{}'s clock jumps", victim));
  cluster_.invariants.clocks_true = false;
  cluster_.host(victim).JumpClock(random_.Between(10ms, random_.Percent(50) ? 1s : 3600s));
}

void Chaos::Partition(std::size_t victim) {
  const std::uint64_t shape = random_.Below(5);
  cluster_.scheduler.Trace(fmt::format("partition of shape {} around m{}", shape, victim));
  const std::uint64_t side = random_.Next();
  for (std::size_t from = 0; from < cluster_.size(); ++from) {
    for (std::size_t to = 0; to < cluster_.size(); ++to) {
      const std::array<bool, 5> cuts = {from == victim || to == victim, from == victim,
                                        to == victim, (side >> from & 1) != (side >> to & 1),
                                        random_.Percent(30)};
      cluster_.network.path(from, to).cut = cuts.at(shape);
    }
  }
}

void Chaos::Degrade(std::size_t victim) {
  cluster_.scheduler.Trace("links degrade");
  const auto degrade = [&](Path& path) {
    path.loss = random_.Below(25);
    path.repeat = random_.Below(15);
    path.reorder = random_.Below(25);
  };
  random_.Percent(50) ? cluster_.network.Everywhere(degrade)
                      : cluster_.network.Around(victim, degrade);
}

void Chaos::Heal(std::size_t /*victim*/) {
  cluster_.scheduler.Trace("all is healed");
  cluster_.network.Heal();
  for (std::size_t i = 0; i < cluster_.size(); ++i) {
    Host& host = cluster_.host(i);
    host.disk_stuck = host.disk.full = host.disk.syncs_fail = false;
    host.most_sync = 2ms;
    Revive(i);
  }
}

void Chaos::SpoilDisk(std::size_t victim) {
  Host& host = cluster_.host(victim);
  if (host.context() == nullptr) return;
  const std::uint64_t how = random_.Below(4);
  cluster_.scheduler.Trace(fmt::format("m{}'s disk is {}", victim,
                                       std::array{"stuck", "full", "slow", "failing"}.at(how)));
  host.disk_stuck = how == 0;
  host.disk.full = how == 1;
  if (how == 2) host.most_sync = random_.Between(10ms, 800ms);
  host.disk.syncs_fail = how == 3;
  if (how == 3) ReviveLater(victim);
}

// Only when every voter is up and whole, and no change of membership can make one loss a majority.
bool Chaos::MayLoseData() const {
  const std::optional<std::size_t> leader = cluster_.leader();
  if (!leader || changes_ > 0 || cluster_.scheduler.now() < calm_until_ || cluster_.Divided() ||
      !cluster_.Settled())
    return false;
  const Membership& membership = cluster_.host(*leader).context()->membership();
  std::size_t whole = 0;
  for (std::size_t i = 0; i < cluster_.size(); ++i) {
    if (cluster_.Votes(i) && !cluster_.host(i).context()->raft.owes_entries() &&
        cluster_.host(i).context()->raft.synced() == cluster_.host(i).context()->applied) {
      ++whole;
    }
  }
  return whole >= 3 && whole == membership.members.size();
}

// Not if that could leave a member that has lost data as one of two voters.
bool Chaos::MayRemove() {
  if (MayLoseData()) data_lost_ = false;
  const std::optional<std::size_t> leader = cluster_.leader();
  return !data_lost_ ||
         (leader && changes_ == 0 && cluster_.host(*leader).context()->membership().voters() > 3);
}

void Chaos::Rot(std::size_t victim) {
  Host& host = cluster_.host(victim);
  if (!host.up() || !MayLoseData()) return;
  data_lost_ = true;
  ListEveryHost(cluster_, host);  // Without its identity, it comes back as a newcomer.
  if (random_.Percent(60)) {
    host.CutPower();
  } else {
    // It is to find the rot by itself. Until then, its data may be as good as lost.
    calm_until_ = cluster_.scheduler.now() + host.options.scrub_interval + 3s;
  }
  const std::vector<std::string> names = *host.disk.List();
  const std::string& name = names[random_.Below(names.size())];
  std::string bytes = host.disk.Contents(name);
  // The end of the log is spared: rot in its last batch reads as a torn write, a documented limit.
  const std::size_t spared = name.starts_with("log-") ? 2048 : 0;
  const std::size_t used = bytes.find_last_not_of('\0') + 1;
  if (used > spared) {
    cluster_.scheduler.Trace(fmt::format("{} rots on m{}", name, victim));
    bytes[random_.Below(used - spared)] ^= 0x10;
    host.disk.Overwrite(name, bytes);
  }
  ReviveLater(victim);
}

void Chaos::Diverge(std::size_t victim) {
  Host& host = cluster_.host(victim);
  if (!host.up() || !MayLoseData()) return;
  // A wrong key would be served until it is found, which the stories test. Here it is a table that
  // the workload does not read, or a flipped bit, which is never served.
  const Sabotage kind = std::array{Sabotage::kLease, Sabotage::kUser, Sabotage::kTenant,
                                   Sabotage::kSession, Sabotage::kFlippedBit}
                            .at(random_.Below(5));
  cluster_.scheduler.Trace(
      fmt::format("m{}'s state goes wrong in way {}", victim, static_cast<int>(kind)));
  cluster_.invariants.compare_digests = false;
  calm_until_ = cluster_.scheduler.now() + 6s;
  Spoil(host, kind, "k0");
}

void Chaos::Wipe(std::size_t victim) {
  Host& host = cluster_.host(victim);
  if (!host.up() || !MayLoseData()) return;
  host.Kill();
  cluster_.scheduler.Trace(fmt::format("m{} is wiped", victim));
  host.disk.Wipe();
  data_lost_ = true;
  ListEveryHost(cluster_, host);
  ReviveLater(victim);
}

void Chaos::ChangeMembers(std::size_t victim) {
  Host& asked = cluster_.host(random_.Below(cluster_.size()));
  const Context* context = cluster_.host(victim).context();
  if (context == nullptr || cluster_.Divided()) return;
  const auto ask = [&](Method method, const std::string& request) {
    ++changes_;
    cluster_.Ask(asked, method, request, 10s, [this](const Result<std::string>& answer) {
      if (answer.ok() || answer.error().code != Code::kUnavailable) --changes_;
    });
  };
  const MemberInfo* self = context->membership().Find(context->self());
  if (self != nullptr && self->learner) {
    pb::MemberPromoteRequest request;
    request.set_id(Raw(self->id));
    ask(Method::kMemberPromote, request.SerializeAsString());
  } else if (cluster_.size() < 8 && random_.Percent(55)) {
    pb::MemberAddRequest request;
    Host& newcomer = cluster_.AddHost();
    ReviveLater(cluster_.size() - 1);
    if (newcomer.options.self_managed()) {
      newcomer.options.initial_cluster.clear();
      newcomer.options.join = "balancer:2380";
      calm_until_ = cluster_.scheduler.now() + 6s;
      return;
    }
    request.add_peerurls(newcomer.url());
    request.set_islearner(random_.Percent(30));
    cluster_.scheduler.Trace("adding " + request.peerurls(0));
    ask(Method::kMemberAdd, request.SerializeAsString());
  } else if (MayRemove()) {
    cluster_.scheduler.Trace(fmt::format("removing m{}", victim));
    pb::MemberRemoveRequest request;
    request.set_id(Raw(context->self()));
    ask(Method::kMemberRemove, request.SerializeAsString());
  }
}

void Chaos::MoveLeader(std::size_t victim) {
  const std::optional<std::size_t> leader = cluster_.leader();
  const Context* target = cluster_.host((victim + 1) % cluster_.size()).context();
  if (!leader || target == nullptr) return;
  pb::MoveLeaderRequest request;
  request.set_targetid(Raw(target->self()));
  cluster_.Ask(cluster_.host(*leader), Method::kMoveLeader, request.SerializeAsString(), 3s,
               [](const auto&) {});
}

bool Chaos::AtRest() const {
  for (std::size_t i = 0; i < cluster_.size(); ++i) {
    if (cluster_.host(i).terminating() || cluster_.host(i).paused()) return false;
  }
  return cluster_.scheduler.now() >= calm_until_ && cluster_.Settled() && !cluster_.Divided();
}

void Chaos::Stop() {
  stopped_ = true;
  // The second time is for those that were on their way out.
  Heal(0);
  // Most runs are at rest as soon as the last stray frame has arrived. A few stay on, for whatever
  // takes longer to show.
  const Instant limit = cluster_.scheduler.now() + 10s;
  cluster_.scheduler.RunFor(random_.Percent(10) ? 10s : 2s);
  while (cluster_.scheduler.now() < limit && cluster_.scheduler.violation().empty() && !AtRest())
    cluster_.scheduler.RunFor(50ms);
  Heal(0);
  cluster_.scheduler.RunFor(1s);
  // One that never heard of its removal may have outlived all the members that it knew.
  const std::optional<std::size_t> leader = cluster_.leader();
  if (!leader) return;
  const Membership membership = cluster_.host(*leader).context()->membership();
  for (std::size_t i = 0; i < cluster_.size(); ++i) {
    const Context* context = cluster_.host(i).context();
    if (context != nullptr && membership.WasRemoved(context->self())) cluster_.host(i).Kill();
    // So may one that is still asking for a place.
    if (context == nullptr && cluster_.host(i).up()) {
      cluster_.host(i).Kill();
      ListEveryHost(cluster_, cluster_.host(i));
      Revive(i);
    }
  }
}

std::optional<std::string> RunChaos(std::uint64_t seed) {
  Random random(seed);
  MemberOptions options;
  // Small enough that a short run fills segments, takes snapshots and outruns the log.
  options.snapshot_bytes = 2000 + random.Below(40000);
  options.segment_bytes = 2000 + random.Below(20000);
  options.chunk_bytes = 100 + random.Below(2000);
  options.least_tail_bytes = random.Below(4000);
  options.most_tail_bytes = random.Below(60000);
  options.disk_stall_limit = 4s;
  options.scrub_interval = random.Between(1s, 6s);
  if (random.Percent(25)) {
    options.dead_member_timeout = 2s;
    options.join_token = "secret";
  }
  Cluster cluster(random.Next(),
                  std::array<std::size_t, 8>{1, 2, 3, 3, 3, 4, 5, 5}.at(random.Below(8)), options);
  const Duration distance = std::array<Duration, 4>{50us, 500us, 5ms, 40ms}.at(random.Below(4));
  cluster.network.Everywhere(
      [&](Path& path) { path.jitter = path.delay = random.Between(distance / 4, distance); });
  for (std::size_t i = 0; i < cluster.size(); ++i) cluster.host(i).Start();

  Workload workload(cluster, {});
  Chaos chaos(cluster);
  cluster.scheduler.RunFor(15s);
  chaos.Stop();
  workload.Finish();
  if (std::ranges::count(workload.operations(), Operation::End::kDone, &Operation::end) < 10) {
    cluster.scheduler.Violation("next to nothing succeeded, so nothing was checked");
  }
  if (cluster.scheduler.violation().empty()) return std::nullopt;
  return cluster.scheduler.RecentTrace();
}
}  // namespace holdfast::sim
