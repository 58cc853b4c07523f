#include "core/health/local_health.h"

#include <algorithm>
#include <tuple>

#include "core/base/version.h"

namespace holdfast {
namespace {
constexpr Duration kSteadyAfter = 5s;  // Since the process started.
constexpr Duration kMaxLag = 250ms;
}  // namespace

// One pause says nothing about the next. Only delays that keep coming count as the machine's.
void LocalHealth::NoteLag(Duration lag) {
  lag_ = std::max(lag_, std::min({lag, last_spike_, kMaxLag}));
  last_spike_ = std::max(last_spike_, std::min(lag, kMaxLag));
}

void LocalHealth::OnPing(MemberId from, const peer::Ping& ping) {
  if (from != context_.raft.leader() || ping.election() <= 0) return;
  timeouts_.Adopt(context_.now, Duration(ping.election()), Duration(ping.heartbeat()),
                  ping.timing_reason());
}

void LocalHealth::JudgeLinks() {
  const Membership& membership = context_.membership();
  // Peers whose processes are down are no fault of this member's links.
  std::size_t excused = 0;
  for (const auto& [id, link] : links_.all()) {
    if (!link.up && link.refused && membership.IsVoter(id)) ++excused;
  }
  if (links_.reach() >= membership.quorum()) {
    had_majority_ = true;
  } else if (had_majority_ && links_.reach() + excused < membership.quorum()) {
    Penalise();
  }
}

void LocalHealth::JudgeDisk() {
  const Duration stalled = log_.stalled_for();
  std::size_t healthy = 0;
  for (const auto& [id, link] : links_.all()) {
    if (link.up && context_.membership().IsVoter(id) &&
        Duration(link.condition.sync()) < stalled / 4) {
      ++healthy;
    }
  }
  // If every disk is slow, taking this one away would not help.
  const bool stuck =
      stalled > kStuckAfter && (disk_stuck_ || healthy >= context_.membership().quorum() ||
                                (healthy > 0 && healthy + 1 >= links_.reach()));
  if (stuck != std::exchange(disk_stuck_, stuck)) {
    context_.Announce(event::kFence, LogLevel::kWarn,
                      stuck ? "the disk is stuck: ending streams and failing health checks"
                            : "the disk has come back");
  }
  if (!stuck) return;
  Penalise();
  if (stalled > context_.options.disk_stall_limit) {
    context_.exit = {ExitCode::kDiskStuck,
                     "a write to the log has not finished in " + Milliseconds(stalled)};
  }
}

// Members take turns, best placed first, so that the first campaign usually wins.
Duration LocalHealth::CampaignDelay() const {
  const Duration election = timeouts_.election();
  if (condition().unable()) return 4 * election;
  const auto place = [](const peer::Condition& condition, const MemberInfo& member) {
    return std::tuple(condition.penalised(), -std::int64_t{member.profile.leader_priority},
                      member.id);
  };
  const MemberInfo* self = context_.membership().Find(context_.self());
  if (self == nullptr) return election;
  int ahead = 0;
  bool any_unpenalised = false;
  for (const MemberInfo& member : context_.membership().members) {
    // At the start, each peer gets a moment to say that this cluster has been given up.
    const auto known = links_.all().find(member.id);
    if (known != links_.all().end() && !member.learner && known->second.their_clock == 0 &&
        !known->second.refused && context_.now - started_ < election) {
      return election;
    }
    const FailureDetector::Link* link = links_.Up(member.id);
    if (link == nullptr || member.learner || member.id == last_leader_ ||
        link->condition.unable()) {
      continue;
    }
    if (place(link->condition, member) < place(condition(), *self)) ++ahead;
    any_unpenalised |= !link->condition.penalised();
  }
  const Duration turn = std::max<Duration>(election / 10, 2 * links_.span());
  return ahead * turn + (any_unpenalised ? penalty_.strikes(context_.now) * election / 4 : 0s);
}

void LocalHealth::Review(bool unable) {
  const Instant now = context_.now;
  const MemberId leader = context_.raft.leader();
  if (leader != kNoMember) last_leader_ = leader;
  lag_ -= lag_ / 64;
  last_spike_ -= last_spike_ / 8;
  links_.Review();
  JudgeLinks();
  JudgeDisk();

  using Link = FailureDetector::Link;
  peer::Ping& ping = *ping_.mutable_ping();
  peer::Condition& condition = *ping.mutable_condition();
  condition.set_reach(static_cast<std::uint32_t>(links_.reach()));
  condition.set_best_quorum(
      links_.OfMajority({}, [](const Link& link) { return link.trips.best(); }).count());
  // A link that has gone quiet gives no samples, so its silence counts as one.
  condition.set_recent_quorum(links_
                                  .OfMajority({},
                                              [&](const Link& link) {
                                                return std::max(link.trips.recent(),
                                                                now - link.answered -
                                                                    2 * timeouts_.heartbeat());
                                              })
                                  .count());
  condition.set_sync(log_.sync_time().count());
  condition.set_lag(lag_.count());
  condition.set_penalised(penalty_.strikes(now) > 0);
  condition.set_steady(!condition.penalised() && now - started_ >= kSteadyAfter);
  condition.set_trouble(
      unable             ? "it is stopping"
      : context_.corrupt ? "it is reloading its state from a peer"
      : disk_stuck_      ? "its disk is stuck"
      : log_.full()      ? "its disk is full"
      : context_.raft.abstaining()
          ? "its data directory is an old copy, so it waits for the leader or for every other voter"
      : context_.raft.owes_entries() ? "it is repairing its log from peers"
                                     : "");
  condition.set_unable(!condition.trouble().empty());
  condition.set_wall_time(context_.wall_time().count());
  condition.set_answers_questions(true);
  condition.set_applied(Raw(context_.applied));
  condition.set_version(std::string(kVersion));
  condition.set_feature_level(context_.options.max_feature_level);
  condition.set_repairs(context_.repairs);
  condition.set_last_repair(context_.last_repair);
  condition.set_backup_problem(context_.backup_problem);
  condition.clear_silent();
  for (const auto& [id, link] : links_.all()) {
    if (!link.up) condition.add_silent(Raw(id));
  }

  if (leader == kNoMember || leader == context_.self()) {
    timeouts_.Measure(
        now,
        {links_.span(), links_.OfMajority({}, [](const Link& link) { return link.trips.jitter(); }),
         links_.OfMajority(log_.sync_time(), [](const Link& l) { return l.condition.sync(); }),
         links_.OfMajority(lag_, [](const Link& link) { return link.condition.lag(); })});
  }
  const bool leads = leader == context_.self();
  ping.set_election(leads ? timeouts_.election().count() : 0);
  ping.set_heartbeat(leads ? timeouts_.heartbeat().count() : 0);
  ping.set_timing_reason(leads ? timeouts_.reason() : "");
  campaign_delay_ = CampaignDelay();
  links_.SendPings(ping_);
}

raft::Timing LocalHealth::timing() const {
  return {timeouts_.heartbeat(), timeouts_.election(), campaign_delay_,
          condition().unable() || penalty_.strikes(context_.now) > 1, links_.span()};
}
}  // namespace holdfast
