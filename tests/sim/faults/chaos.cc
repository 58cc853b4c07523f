#include "tests/sim/faults/chaos.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "core/member/restore.h"
#include "tests/sim/faults/sabotage.h"

namespace holdfast::sim {
namespace {
constexpr std::size_t kMostHostsInService = 8;

std::vector<std::size_t> HostsInService(Cluster& cluster) {
  std::vector<std::size_t> hosts;
  for (std::size_t i = 0; i < cluster.size(); ++i) {
    if (!cluster.host(i).retired) hosts.push_back(i);
  }
  return hosts;
}

// Whether its flags would found a cluster, given an empty directory.
bool MayFound(const Host& host) {
  return host.options.bootstrap || (!host.options.existing_cluster && host.options.join.empty());
}

bool NamesNoPeer(const Host& host) {
  return host.options.join.empty() && host.options.initial_cluster.size() <= 1;
}

bool HasByte(FakeDisk& disk, const std::string& name, std::size_t offset, char byte) {
  auto file = disk.Open(name);
  return file.ok() && (*file)->Read(offset, 1).value() == std::string(1, byte);
}
}  // namespace

Chaos::Chaos(Cluster& cluster, bool second_clusters)
    : cluster_(cluster),
      scheduler_(cluster.scheduler),
      random_(cluster.scheduler.random),
      pace_(random_.Between(150ms, 1200ms)),
      second_clusters_(second_clusters) {
  // Each run has only some kinds of fault, which gets further into each than all at once would.
  const auto perhaps = [&](std::size_t weight, Fault fault, std::uint64_t percent = 65) {
    if (random_.Percent(percent)) faults_.insert(faults_.end(), weight, fault);
  };
  perhaps(6, &Chaos::Crash);
  perhaps(2, &Chaos::CrashAll);
  perhaps(2, &Chaos::Terminate);
  perhaps(3, &Chaos::Pause);
  perhaps(1, &Chaos::JumpClock);
  perhaps(6, &Chaos::Partition);
  perhaps(3, &Chaos::DegradeLinks);
  perhaps(3, &Chaos::BreakDisk);
  perhaps(1, &Chaos::StallCommits, 30);
  perhaps(2, &Chaos::CorruptMemory);
  perhaps(2, &Chaos::Rot);
  perhaps(3, &Chaos::Wipe);
  perhaps(5, &Chaos::RollBackDirectory, 30);
  perhaps(3, &Chaos::ChangeMembers);
  perhaps(2, &Chaos::MoveLeader);
  if (cluster.host(0).options.max_feature_level < kFeatureLevel) perhaps(10, &Chaos::Upgrade, 90);
  if (second_clusters) {
    perhaps(8, &Chaos::WipeFounders, 90);
    perhaps(2, &Chaos::ForceNewCluster, 40);
    perhaps(3, &Chaos::ForceRemovedMember, 40);
  }
  faults_.insert(faults_.end(), 1 + faults_.size() / 4, &Chaos::Heal);
  cluster.observers.emplace_back([this](Host& host) {
    if (!abandoned_) single_cluster_.AfterTurn(host);
  });
  InjectNext();
}

void Chaos::InjectNext() {
  if (stopped_) return;
  if (scheduler_.now() >= next_fault_) (this->*faults_[random_.Below(faults_.size())])(Victim());
  scheduler_.After(random_.Between(0ms, pace_), [this] { InjectNext(); });
}

std::size_t Chaos::Victim() {
  const std::vector<std::size_t> hosts = HostsInService(cluster_);
  const std::size_t any = hosts[random_.Below(hosts.size())];
  return random_.Percent(50) ? cluster_.leader().value_or(any) : any;
}

void Chaos::Restart(std::size_t index) {
  Host& host = cluster_.host(index);
  if (abandoned_ || host.up() || host.retired) return;
  if (host.exit && host.exit->code == ExitCode::kRemoved) return;
  host.disk_stuck = host.disk.full = host.disk.syncs_fail = false;
  if (!stopped_ && random_.Percent(15)) {  // It dies again while it recovers.
    host.disk.DieAfter(random_.Below(6));
    host.Start();
    host.CutPower();
    host.disk.DieAfter(std::nullopt);
  }
  if (host.Start()) return;
  // The feature level does not wait for a member that has been removed.
  if (host.refusal.find("feature level") != std::string::npos &&
      !Lists(cluster_.invariants.membership(), host)) {
    host.retired = true;
    return;
  }
  // If rot hides who its peers are and its flags name none, it may hold the only copy. It must
  // refuse, and leave the choice to the operator.
  const auto rot = rot_gone_.find(index);
  if (NamesNoPeer(host) && rot != rot_gone_.end() && !rot->second()) {
    scheduler_.Count("rotten lone founder emptied");
    host.Wipe();
    if (host.Start()) return;
  }
  scheduler_.Violation(host.options.name + " cannot start: " + host.refusal);
}

void Chaos::RestartLater(std::size_t index) {
  scheduler_.After(random_.Between(1ms, random_.Percent(60) ? 200ms : 3s),
                   [this, index] { Restart(index); });
}

void Chaos::Crash(std::size_t victim) {
  Host& host = cluster_.host(victim);
  const bool power_cut = random_.Percent(60);
  if (host.up()) scheduler_.Count(power_cut ? "power cut" : "kill");
  power_cut ? host.CutPower() : host.Kill();
  RestartLater(victim);
}

void Chaos::CrashAll(std::size_t /*victim*/) {
  for (const std::size_t host : HostsInService(cluster_)) Crash(host);
}

void Chaos::Terminate(std::size_t victim) {
  if (cluster_.host(victim).up()) scheduler_.Count("SIGTERM");
  cluster_.host(victim).Terminate();
  scheduler_.After(2s, [this, victim] { Restart(victim); });
}

void Chaos::Pause(std::size_t victim) {
  if (!cluster_.host(victim).up()) return;
  scheduler_.Trace(fmt::format("m{} is paused", victim));
  scheduler_.Count("pause");
  cluster_.host(victim).Pause(random_.Between(10ms, 2s));
}

void Chaos::JumpClock(std::size_t victim) {
  scheduler_.Trace(fmt::format("m{}'s clock jumps", victim));
  if (cluster_.host(victim).up()) scheduler_.Count("clock jump");
  const Duration forward = random_.Between(10ms, random_.Percent(50) ? 1s : 3600s);
  cluster_.invariants.clock_jumps.push_back({scheduler_.now(), forward});
  cluster_.host(victim).JumpClock(forward);
}

void Chaos::Partition(std::size_t victim) {
  const std::uint64_t shape = random_.Below(5);
  scheduler_.Trace(fmt::format("partition of shape {} around m{}", shape, victim));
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

void Chaos::Isolate(const std::vector<std::size_t>& hosts) {
  scheduler_.Trace(fmt::format("{} hosts are cut off, m{} among them", hosts.size(), hosts[0]));
  for (std::size_t from = 0; from < cluster_.size(); ++from) {
    for (std::size_t to = 0; to < cluster_.size(); ++to) {
      cluster_.network.path(from, to).cut =
          std::ranges::count(hosts, from) != std::ranges::count(hosts, to);
    }
  }
}

void Chaos::DegradeLinks(std::size_t victim) {
  scheduler_.Trace("links degrade");
  const auto degrade = [&](Path& path) {
    path.loss = random_.Below(25);
    path.repeat = random_.Below(15);
    path.reorder = random_.Below(25);
  };
  random_.Percent(50) ? cluster_.network.Everywhere(degrade)
                      : cluster_.network.Around(victim, degrade);
}

void Chaos::Heal(std::size_t /*victim*/) {
  if (abandoned_) return;
  scheduler_.Trace("all is healed");
  cluster_.network.Heal();
  for (std::size_t i = 0; i < cluster_.size(); ++i) {
    Host& host = cluster_.host(i);
    host.disk_stuck = host.disk.full = host.disk.syncs_fail = false;
    host.most_sync = 2ms;
    Restart(i);
  }
}

void Chaos::HealFor(Duration time) {
  Heal(0);
  next_fault_ = scheduler_.now() + time;
}

void Chaos::BreakDisk(std::size_t victim) {
  Host& host = cluster_.host(victim);
  if (!host.view()) return;
  const std::uint64_t how = random_.Below(4);
  const char* fault = std::array{"stuck disk", "full disk", "slow disk", "failing disk"}.at(how);
  scheduler_.Trace(fmt::format("m{} has a {}", victim, fault));
  scheduler_.Count(fault);
  host.disk_stuck = how == 0;
  host.disk.full = how == 1;
  if (how == 2) host.most_sync = random_.Between(10ms, 800ms);
  host.disk.syncs_fail = how == 3;
  if (how == 3) RestartLater(victim);
}

// The leader still hears its followers, so it stays the leader, for longer than a lease lasts.
void Chaos::StallCommits(std::size_t /*victim*/) {
  const std::optional<std::size_t> leader = cluster_.leader();
  if (!leader || cluster_.invariants.membership().voters() < 2) return;
  const Duration time = random_.Between(1s, 3800ms);
  HealFor(time);
  scheduler_.Trace("the followers' disks are full");
  scheduler_.Count("stalled commits");
  for (std::size_t i = 0; i < cluster_.size(); ++i)
    cluster_.host(i).disk.full = i != *leader && cluster_.host(i).view();
  scheduler_.After(time, [this] { Heal(0); });
}

// Only while all voters are whole and agree, as it takes a majority to outvote a wrong state.
void Chaos::CorruptMemory(std::size_t victim) {
  const Membership& membership = cluster_.invariants.membership();
  if (scheduler_.now() < corruption_found_by_ || !cluster_.Settled() || cluster_.Divided() ||
      !budget_.Unspent() || !cluster_.Votes(victim))
    return;
  std::size_t voters_up = 0;
  for (std::size_t i = 0; i < cluster_.size(); ++i) voters_up += cluster_.Votes(i) ? 1 : 0;
  if (voters_up < 3 || voters_up != membership.members.size()) return;
  // A wrong key is served until it is found, as documented, and has scenarios of its own. Here it
  // is a table that the workload does not read, or a flipped bit, which is never served.
  const Sabotage kind = std::array{Sabotage::kLease, Sabotage::kUser, Sabotage::kTenant,
                                   Sabotage::kSession, Sabotage::kFlippedBit}
                            .at(random_.Below(5));
  scheduler_.Trace(fmt::format("m{}'s state goes wrong in way {}", victim, static_cast<int>(kind)));
  scheduler_.Count("corrupt memory");
  cluster_.invariants.compare_digests = false;
  corruption_found_by_ = scheduler_.now() + 6s;
  Spoil(cluster_.host(victim), kind, "k0");
}

void Chaos::CountDataLoss(std::string_view kind) {
  scheduler_.Count(kind);
  if (!cluster_.leader() || !AllRunning()) scheduler_.Count("data lost while unsettled");
}

void Chaos::Rot(std::size_t victim) {
  Host& host = cluster_.host(victim);
  if (!host.view() || cluster_.InOtherCluster(host) || cluster_.Divided()) return;
  const std::vector<std::string> names = *host.disk.List();
  const std::string& name = names[random_.Below(names.size())];
  if (name == "identity" && MayFound(host) && !second_clusters_) return;
  const std::string bytes = host.disk.Contents(name);
  // Rot in the last batch of a WAL reads as a torn write, which is a documented limit.
  const std::size_t exposed =
      name.starts_with("log-") ? host.disk.LastSyncedWrite(name) : bytes.find_last_not_of('\0') + 1;
  if (exposed == 0) return;
  const std::size_t offset = random_.Below(exposed);
  const auto found = [&host, name, offset, rotten = static_cast<char>(bytes[offset] ^ 0x10)] {
    return !HasByte(host.disk, name, offset, rotten);
  };
  if (!budget_.TryDamage(victim, found)) return;
  CountDataLoss("rot");
  if (name == "identity" || name.starts_with("log-")) rot_gone_[victim] = found;
  scheduler_.Trace(fmt::format("{} rots on m{}, at byte {}", name, victim, offset));
  host.disk.FlipBit(name, offset);
  if (random_.Percent(60)) host.CutPower();  // Otherwise it must find the rot while it runs.
  RestartLater(victim);
}

void Chaos::Wipe(std::size_t victim) {
  Host& host = cluster_.host(victim);
  if (host.exit && host.exit->code == ExitCode::kRemoved) return;
  const bool founds_alone = MayFound(host) && host.options.initial_cluster.size() <= 1;
  if ((founds_alone && !second_clusters_) || cluster_.Divided() || !budget_.TryLose({victim}))
    return;
  CountDataLoss("wipe");
  host.Wipe();
  RestartLater(victim);
}

// In a cluster that has grown they are a minority, and come back with the flags that founded it.
void Chaos::WipeFounders(std::size_t /*victim*/) {
  std::vector<std::size_t> founders = HostsInService(cluster_);
  std::erase_if(founders, [&](std::size_t host) { return !MayFound(cluster_.host(host)); });
  if (founders.empty() || cluster_.Divided() || !budget_.TryLose(founders)) return;
  CountDataLoss("founders wiped");
  const std::uint64_t how = random_.Below(3);
  if (how > 0) HealFor(3500ms);
  if (how > 1) Isolate(founders);
  for (const std::size_t host : founders) cluster_.host(host).Wipe();
  for (const std::size_t host : founders) {
    cluster_.host(host).exit.reset();
    Restart(host);
  }
}

bool Chaos::AllRunning() const {
  return std::ranges::all_of(cluster_.invariants.membership().members,
                             [&](const MemberInfo& member) {
                               const Host* host = cluster_.HostOf(member.id);
                               return host != nullptr && !host->paused() && !host->terminating();
                             });
}

// The first time it copies a member's directory, and the next time it puts the copy back. A member
// can be told of that only by a peer that knows better, so all get time to hear how far it has
// come. Then the leader goes too, with writes that only these two have.
void Chaos::RollBackDirectory(std::size_t /*victim*/) {
  const std::optional<std::size_t> leader = cluster_.leader();
  if (!leader || cluster_.Divided()) return;
  std::erase_if(copies_, [&](const auto& item) {
    const std::optional<Host::View> member = cluster_.host(item.first).view();
    return member && member->id != item.second.id;
  });
  if (copies_.empty()) {
    const std::size_t host = (*leader + 1) % cluster_.size();
    const auto member = cluster_.host(host).view();
    // The copy of an only voter needs no peer to lead, so nobody could stop it in time.
    if (!member || !budget_.Unspent() || member->raft.applied_membership().voters() < 2 ||
        member->raft.membership().voters() < 2)
      return;
    copies_[host] = {cluster_.host(host).disk.Copy(), member->id, member->raft.log().last_index()};
    return;
  }
  const std::size_t victim = copies_.begin()->first;
  const std::optional<Host::View> member = cluster_.host(victim).view();
  const auto done = std::make_shared<bool>(false);
  if (!member || victim == *leader || !AllRunning() ||
      std::min(member->applied, member->raft.synced()) <= copies_[victim].last ||
      !budget_.TryDamage(victim, [done] { return *done; }))
    return;
  HealFor(2500ms);
  scheduler_.After(700ms, [this, victim, leader] {
    if (!stopped_) Isolate({victim, *leader});
  });
  scheduler_.After(850ms, [this, victim, leader, done, copy = copies_[victim].disk] {
    if (stopped_) return;
    scheduler_.Trace(fmt::format("m{} is put back to an old copy of its directory", victim));
    scheduler_.Count("old copy of a directory");
    cluster_.host(*leader).Kill();
    cluster_.host(victim).Kill();
    cluster_.host(victim).disk = copy;
    *done = true;
    cluster_.network.Heal();
    Restart(victim);
    RestartLater(*leader);
  });
  copies_.clear();
}

// On one stale member, while the others work. The flag is then left on.
void Chaos::ForceNewCluster(std::size_t victim) {
  Host& host = cluster_.host(victim);
  if (!host.view() || host.options.force_new_cluster || !cluster_.leader() || !AllRunning() ||
      cluster_.Divided() || !budget_.Unspent() || !budget_.TryLose({victim}))
    return;
  const bool cut_off = random_.Percent(40);
  HealFor(cut_off ? 7s : 4s);
  host.Kill();
  if (cut_off) Isolate({victim});
  scheduler_.After(1s, [this, victim, &host] {
    if (stopped_) return;
    scheduler_.Trace(fmt::format("m{} is started with --force-new-cluster", victim));
    scheduler_.Count("--force-new-cluster on a stale member");
    host.Kill();
    host.options.force_new_cluster = true;
    Restart(victim);
  });
  if (cut_off) scheduler_.After(5s, [this] { Heal(0); });
}

// Nobody pings its address, so it must find the cluster by itself.
void Chaos::ForceRemovedMember(std::size_t /*victim*/) {
  for (const std::size_t index : HostsInService(cluster_)) {
    Host& host = cluster_.host(index);
    if (host.up() || !host.exit || host.exit->code != ExitCode::kRemoved ||
        host.options.force_new_cluster || Lists(cluster_.invariants.membership(), host))
      continue;
    FakeDisk copy = host.disk.Copy();
    const Result<StateSummary> held = ExamineDirectory(copy);
    if (!held.ok() || held->members.size() < 2) continue;
    scheduler_.Trace(fmt::format("the removed m{} is started with --force-new-cluster", index));
    scheduler_.Count("--force-new-cluster on a removed member");
    host.options.force_new_cluster = true;
    host.exit.reset();
    return Restart(index);
  }
}

void Chaos::ChangeMembers(std::size_t victim) {
  const std::optional<Host::View> member = cluster_.host(victim).view();
  if (!member || cluster_.InOtherCluster(cluster_.host(victim)) || cluster_.Divided()) return;
  const MemberInfo* listed = member->raft.log().membership().Find(member->id);
  if (listed != nullptr && listed->learner) {
    operator_.Promote(member->id);
  } else if (HostsInService(cluster_).size() < kMostHostsInService &&
             cluster_.size() < FakeNetwork::kMaxHosts && random_.Percent(55)) {
    operator_.AddMember(/*learner=*/random_.Percent(30));
    RestartLater(cluster_.size() - 1);
  } else {
    operator_.RemoveMember(member->id);
  }
}

void Chaos::MoveLeader(std::size_t victim) { operator_.MoveLeader((victim + 1) % cluster_.size()); }

void Chaos::Upgrade(std::size_t /*victim*/) {
  for (const std::size_t index : HostsInService(cluster_)) {
    std::uint32_t& level = cluster_.host(index).options.max_feature_level;
    if (level == kFeatureLevel) continue;
    level = kFeatureLevel;
    scheduler_.Trace(fmt::format("m{} is upgraded", index));
    cluster_.host(index).Kill();
    return RestartLater(index);
  }
}

bool Chaos::AtRest() const {
  for (std::size_t i = 0; i < cluster_.size(); ++i) {
    if (cluster_.host(i).terminating() || cluster_.host(i).paused()) return false;
  }
  return scheduler_.now() >= corruption_found_by_ && cluster_.Settled() && !cluster_.Divided();
}

void Chaos::Resume() {
  stopped_ = false;
  InjectNext();
}

void Chaos::CheckBareMajority() {
  stopped_ = true;
  Heal(0);
  std::vector<Host*> down;
  const auto is_majority = [&](const Membership* of) {
    const auto whole = std::ranges::count_if(of->members, [&](const MemberInfo& member) {
      const Host* host = cluster_.HostOf(member.id);
      return !member.learner && host != nullptr && std::ranges::count(down, host) == 0 &&
             !host->view()->raft.has_lost_entries();
    });
    return std::cmp_greater_equal(whole, of->quorum());
  };
  const auto majority_up = [&] {
    return std::ranges::all_of(cluster_.invariants.PossibleMemberships(), is_majority);
  };
  if (!budget_.Unspent() || !cluster_.invariants.compare_digests || !majority_up()) return;
  const std::vector<std::size_t> hosts = HostsInService(cluster_);
  const std::size_t first = Victim();
  for (std::size_t i = 0; i < hosts.size(); ++i) {
    down.push_back(&cluster_.host(hosts[(first + i) % hosts.size()]));
    if (!majority_up()) down.pop_back();
  }
  for (Host* host : down) {
    host->Kill();
    host->retired = true;
  }
  scheduler_.Trace("only a bare majority is up");
  const Instant began = scheduler_.now();
  const auto committing = [&] { return cluster_.invariants.last_commit() > began + 1s; };
  bool lives = false;
  for (int attempt = 0; attempt < 10 && !lives; ++attempt) {
    Heal(0);  // For the members that were on their way out.
    lives = scheduler_.RunUntil(committing, 3s);
  }
  // A change of members that was appended meanwhile may need those that are down.
  if (!lives && majority_up()) scheduler_.Violation("a bare majority commits nothing");
  scheduler_.Count("bare majority");
  for (Host* host : down) host->retired = false;
}

void Chaos::Stop() {
  stopped_ = true;
  Heal(0);
  // Most runs are at rest as soon as the last stray frame has arrived. A few stay on, for whatever
  // takes longer to show.
  scheduler_.RunFor(random_.Percent(10) ? 10s : 2s);
  const auto wait = [&] {
    Heal(0);  // For the members that were on their way out.
    for (const Instant limit = scheduler_.now() + 10s;
         scheduler_.now() < limit && scheduler_.violation().empty() && !AtRest();)
      scheduler_.RunFor(50ms);
  };
  wait();
  if (!AtRest()) wait();
  single_cluster_.CheckDuplicatesHaveStopped();
  while (scheduler_.violation().empty() && operator_.Intervene()) wait();
  Heal(0);
  scheduler_.RunFor(1s);
  // A host that was down until that restart may need the operator too.
  while (scheduler_.violation().empty() && operator_.Intervene()) wait();
}
}  // namespace holdfast::sim
