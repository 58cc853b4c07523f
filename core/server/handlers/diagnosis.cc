#include "core/server/handlers/diagnosis.h"

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <string>

#include "core/api/node.pb.h"
#include "core/api/reports/failure_tolerance.h"
#include "core/api/reports/findings.h"
#include "core/api/reports/tls_view.h"
#include "core/base/instant.h"
#include "core/base/logger.h"

namespace holdfast {
namespace {
namespace hf = holdfastpb;
using enum Severity;

constexpr Duration kSlowSync = 100ms;
constexpr Duration kClockTolerance = 2s;
constexpr Duration kLearnerLagLimit = 5s;
constexpr std::uint32_t kManyElections = 5;
constexpr std::uint64_t kManyRepairs = 3;
constexpr std::int64_t kProxyLagLimit = 10'000;
constexpr double kNearlyFull = 0.8;
// The most findings of one code. The last of them says how many more there are.
constexpr int kMaxOfAKind = 10;

std::string NameOf(const hf::MemberView& member) {
  return member.name().empty() ? fmt::format("{:x}", member.id()) : Quoted(member.name());
}

class Diagnosis {
 public:
  explicit Diagnosis(hf::DescribeResponse& view) : view_(view) {}

  void Quorum();
  void Store(std::int64_t kept_bytes);
  void Member(const hf::MemberView& member);
  void Links();
  void Digests();
  void Certificates();
  void MembersTrust(const char* whom, const hf::TrustView& (hf::TlsView::*of)() const);
  void ProxiesTrust();
  void Layout();
  void Clients(std::span<const QuotaUse> quotas);
  void Finish();

 private:
  void Find(Severity severity, const char* code, std::string problem, std::string remedy) {
    if (++counts_[code] <= kMaxOfAKind)
      *view_.add_findings() = MakeFinding(severity, code, std::move(problem), std::move(remedy));
  }
  // Counts a finding that would not be shown, which spares wording thousands of them.
  bool CountIfHidden(const char* code) {
    int& count = counts_[code];
    if (count < kMaxOfAKind) return false;
    ++count;
    return true;
  }

  void FindInTls(const std::string& who, const hf::TlsView& tls) {
    for (const hf::Finding& finding : FindTlsProblems(who, tls))
      Find(SeverityOf(finding), finding.code().c_str(), finding.problem(), finding.remedy());
  }

  hf::DescribeResponse& view_;
  std::map<std::string, int> counts_;
};

void Diagnosis::Quorum() {
  const std::uint32_t needed = view_.voters() / 2 + 1;
  if (view_.leader() == 0) {
    const auto reached = std::ranges::count_if(
        view_.members(), [](const auto& member) { return Votes(member) && member.reachable(); });
    Find(kCritical, "no-leader",
         fmt::format("there is no leader: {} reaches {} of {} voters, and {} are needed",
                     Quoted(view_.name()), reached, view_.voters(), needed),
         reached >= needed
             ? "An election should end within seconds. If not, see which voters are unsound."
             : "Start the missing voters, or mend the network between them. If they are gone for "
               "good, use `holdfast recover`.");
  } else if (view_.failures_tolerated() == 0 && view_.voters() > 2) {
    const bool by_links = view_.sound_voters() > needed;
    Find(kWarning, "no-margin",
         by_links
             ? "links between voters are down, so one more failure can stop the cluster"
             : fmt::format("only {} of {} voters are sound, so one more failure stops the cluster",
                           view_.sound_voters(), view_.voters()),
         "Restart or upgrade nothing until that is mended.");
  }
  if (view_.recent_elections() >= kManyElections) {
    Find(kWarning, "many-elections",
         fmt::format("the leader has changed {} times in ten minutes", view_.recent_elections()),
         "`holdfast events` gives the cause of each. Look for a link, disk or host that comes and "
         "goes.");
  }
}

void Diagnosis::Store(std::int64_t kept_bytes) {
  constexpr const char* kMakeRoom =
      "Delete keys, or raise --quota-backend-bytes. With --compact-when-full=false, also run "
      "`holdfast compact --all`.";
  const bool full = std::ranges::count(view_.alarms(), "NOSPACE") > 0;
  const double used = static_cast<double>(kept_bytes) /
                      static_cast<double>(std::max<std::int64_t>(view_.quota_bytes(), 1));
  if (full) {
    Find(kCritical, "no-space", "the NOSPACE alarm is raised, so writes are refused",
         fmt::format("{} The alarm then ends by itself. If an operator raised it, run `holdfast "
                     "alarm disarm`.",
                     kMakeRoom));
  } else if (view_.quota_bytes() > 0 && used >= kNearlyFull) {
    Find(kWarning, "nearly-full", fmt::format("the store is at {:.0f}% of its quota", 100 * used),
         kMakeRoom);
  }
  if (std::ranges::count(view_.alarms(), "CORRUPT") > 0) {
    Find(kCritical, "corrupt",
         "the CORRUPT alarm is raised: replicas differ, no majority says which is right, and "
         "writes are refused",
         "Start any absent voter. Otherwise run `holdfast verify`, and `holdfast member resync` "
         "the wrong ones.");
  }
}

void Diagnosis::Member(const hf::MemberView& member) {
  const std::string name = NameOf(member);
  if (member.name().empty() && !member.reachable()) {
    return Find(kWarning, "member-unstarted",
                "member " + name + " was added, and has never started",
                fmt::format("Start it, or run `holdfast member remove {:x}`.", member.id()));
  }
  const bool learner_behind =
      member.role() == "learner" && Duration(member.lag_us()) >= kLearnerLagLimit;
  if (learner_behind) {
    Find(kWarning, "learner-behind",
         fmt::format("learner {} may lack the writes of the last {} s", name,
                     Duration(member.lag_us()) / 1s),
         "A recovery from it would lose them. If it has just started, wait. Otherwise check its "
         "link to the voters, and its disk.");
  }
  if (!member.reachable()) {
    std::string remedy =
        "Start it, or check the network to " + absl::StrJoin(member.peer_urls(), ", ") + ".";
    // Removing a member takes a majority.
    if (view_.leader() != 0) {
      remedy +=
          fmt::format(" If it is gone for good, run `holdfast member remove {:x}` and add another.",
                      member.id());
    }
    return Find(kWarning, "member-down", name + " is out of touch", remedy);
  }
  if (!member.trouble().empty()) {
    Find(kWarning, "member-unsound", name + " cannot serve: " + member.trouble(),
         member.trouble().starts_with("its disk")
             ? "Free some space on its disk, or replace the disk. It then catches up by itself."
             : "This should pass by itself. If it lasts, read that member's log.");
  } else if (!member.sound() && view_.leader() != 0 && !learner_behind) {
    Find(kWarning, "member-behind", fmt::format("{} is {} log entries behind", name, member.lag()),
         "If it has just started, wait. Otherwise check its CPU, its disk and its link.");
  } else if (Duration(member.sync_us()) > kSlowSync) {
    Find(kWarning, "slow-disk",
         fmt::format("{} takes {} ms to sync its log", name, member.sync_us() / 1000),
         "Give its data directory a quicker disk, or one that nothing else uses.");
  }
  if (member.repairs() > 0) {
    Find(member.repairs() >= kManyRepairs ? kWarning : kNote, "repaired",
         fmt::format(
             "{} has had {} since it started; the latest: {}", name,
             member.repairs() == 1 ? "a repair" : fmt::format("{} repairs", member.repairs()),
             member.last_repair()),
         "It is sound again. If this recurs, suspect its memory or disk, and replace the machine.");
  }
  if (const Duration offset(member.clock_offset_us()); std::chrono::abs(offset) > kClockTolerance) {
    Find(kWarning, "clock",
         fmt::format("the clock of {} is {} s {} that of {}", name, std::chrono::abs(offset) / 1s,
                     offset > 0s ? "ahead of" : "behind", Quoted(view_.name())),
         "Run NTP on both. Data is safe, but events are out of order and certificates may fail.");
  }
}

// Links to a member that is down are not reported, as that member is.
void Diagnosis::Links() {
  std::map<std::uint64_t, const hf::MemberView*> alive;
  for (const hf::MemberView& member : view_.members()) {
    if (member.reachable()) alive[member.id()] = &member;
  }
  std::set<std::pair<std::uint64_t, std::uint64_t>> broken;
  for (const auto& [id, member] : alive) {
    for (const hf::LinkView& link : member->links()) {
      const std::uint64_t peer = link.peer_id();
      if (!link.up() && alive.contains(peer))
        broken.emplace(std::min(id, peer), std::max(id, peer));
    }
  }
  for (const auto& [one, other] : broken) {
    Find(kWarning, "link-down",
         fmt::format("{} and {} are both up, but cannot reach each other", NameOf(*alive[one]),
                     NameOf(*alive[other])),
         "Check routes, firewalls and peer certificates between the two, in both directions.");
  }
}

void Diagnosis::Digests() {
  std::set<std::string> digests;
  for (const hf::MemberView& member : view_.members()) {
    if (!member.digest().empty()) digests.insert(member.digest());
  }
  if (digests.size() <= 1) return;
  Find(kCritical, "digests-differ",
       fmt::format("the replicas differ at log index {}", view_.digest_index()),
       "A majority mends the odd one out by itself. If this lasts, run `holdfast verify`.");
}

void Diagnosis::Certificates() {
  for (const hf::MemberView& member : view_.members()) FindInTls(NameOf(member), member.tls());
  for (const hf::ProxyView& proxy : view_.proxies())
    FindInTls("proxy " + Quoted(proxy.name()), proxy.tls());
  MembersTrust("clients", &hf::TlsView::clients);
  MembersTrust("peers", &hf::TlsView::peers);
  ProxiesTrust();
}

// Whoever is refused by only some members goes to the others.
void Diagnosis::MembersTrust(const char* whom, const hf::TrustView& (hf::TlsView::*of)() const) {
  std::map<std::string, std::vector<std::string>> by_authorities;
  std::map<std::pair<std::uint32_t, std::string>, std::vector<std::string>> by_revocations;
  for (const hf::MemberView& member : view_.members()) {
    const hf::TrustView& trust = (member.tls().*of)();
    if (trust.authorities().empty()) continue;
    by_authorities[trust.authorities()].push_back(NameOf(member));
    by_revocations[{trust.revoked(), trust.revocations()}].push_back(NameOf(member));
  }
  std::vector<std::string> groups;
  if (by_revocations.size() > 1) {
    for (const auto& [list, names] : by_revocations)
      groups.push_back(fmt::format("{} at {}", list.first, absl::StrJoin(names, ", ")));
    Find(kWarning, "revocations-differ",
         fmt::format("the members' revocation lists for {} differ. Revoked certificates: {}", whom,
                     absl::StrJoin(groups, "; ")),
         "Copy the newest list to every member and proxy. Until then, the others still let a "
         "revoked certificate in.");
  }
  if (by_authorities.size() <= 1) return;
  groups.clear();
  for (const auto& [digest, names] : by_authorities) groups.push_back(absl::StrJoin(names, ", "));
  Find(kWarning, "authorities-differ",
       fmt::format("the members trust different CAs for {}: one bundle is at {}", whom,
                   absl::StrJoin(groups, "; another at ")),
       "Copy the same CA bundle to every member.");
}

// A proxy with other CAs than the members' has other callers, and so a list of its own.
void Diagnosis::ProxiesTrust() {
  std::map<std::string, std::set<std::string>> lists;  // By the CAs that they go with.
  for (const hf::MemberView& member : view_.members()) {
    const hf::TrustView& trust = member.tls().clients();
    if (!trust.authorities().empty()) lists[trust.authorities()].insert(trust.revocations());
  }
  for (const hf::ProxyView& proxy : view_.proxies()) {
    const hf::TrustView& trust = proxy.tls().clients();
    const auto known = lists.find(trust.authorities());
    if (known == lists.end() || known->second.contains(trust.revocations()) ||
        CountIfHidden("proxy-revocations-differ"))
      continue;
    Find(kWarning, "proxy-revocations-differ",
         fmt::format("proxy {} at {} has another revocation list than the members. Revoked "
                     "certificates there: {}",
                     Quoted(proxy.name()), proxy.address(), trust.revoked()),
         "Copy the newest list to every member and proxy.");
  }
}

void Diagnosis::Layout() {
  std::set<std::string> versions;
  std::map<std::string, std::uint32_t> voters_in;
  for (const hf::MemberView& member : view_.members()) {
    if (member.reachable()) versions.insert(member.version());
    if (Votes(member) && !member.zone().empty()) ++voters_in[member.zone()];
  }
  for (const auto& [zone, count] : voters_in) {
    if (view_.voters() <= 2 || view_.voters() - count > view_.voters() / 2) continue;
    // With all in one zone, nobody can have meant to survive its loss.
    Find(voters_in.size() > 1 ? kWarning : kNote, "zone-majority",
         fmt::format("zone {} has {} of {} voters, so losing it stops the cluster", Quoted(zone),
                     count, view_.voters()),
         "Spread the voters over three zones.");
  }
  if (view_.voters() <= 2) {
    Find(kNote, "few-voters", "with fewer than three voters, any failure stops the cluster",
         "Run three or five members, unless this is a trial.");
  } else if (view_.voters() % 2 == 0) {
    Find(kNote, "even-voters",
         fmt::format("{} voters survive no more failures than {}", view_.voters(),
                     view_.voters() - 1),
         "Add a voter, or remove one.");
  }
  if (versions.size() > 1) {
    Find(kNote, "mixed-versions", "members run the versions " + absl::StrJoin(versions, ", "),
         "Finish the upgrade: replicas of different versions do not repair each other.");
  }
  if (!view_.auth_enabled()) {
    Find(kNote, "auth-off", "auth is off, so whoever can connect may read and change everything",
         "Run `holdfast auth init`.");
  }
}

void Diagnosis::Clients(std::span<const QuotaUse> quotas) {
  for (const hf::ProxyView& proxy : view_.proxies()) {
    if (proxy.lag() < kProxyLagLimit || CountIfHidden("proxy-behind")) continue;
    Find(kWarning, "proxy-behind",
         fmt::format("proxy {} at {} is {} revisions behind", Quoted(proxy.name()), proxy.address(),
                     proxy.lag()),
         "Check its host's CPU, and its link to the cluster.");
  }
  for (const QuotaUse& use : quotas) {
    if (!use.nearly_full() || CountIfHidden("tenant-nearly-full")) continue;
    Find(kWarning, "tenant-nearly-full",
         fmt::format("tenant {} uses {} of its {} {}", Quoted(use.tenant), use.used, use.limit,
                     use.resource),
         fmt::format("Have it use less, or raise --max-{} with `holdfast tenant set`.",
                     use.resource));
  }
}

void Diagnosis::Finish() {
  auto& findings = *view_.mutable_findings();
  for (auto it = findings.rbegin(); it != findings.rend(); ++it) {
    const auto count = counts_.find(it->code());
    if (count == counts_.end()) continue;
    if (const int more = std::exchange(count->second, 0) - kMaxOfAKind; more > 0)
      it->set_problem(fmt::format("{} (and {} more like it)", it->problem(), more));
  }
  SortFindings(view_);
}
}  // namespace

void Diagnose(std::int64_t kept_bytes, std::span<const QuotaUse> quotas,
              hf::DescribeResponse& view) {
  Diagnosis diagnosis(view);
  diagnosis.Quorum();
  diagnosis.Store(kept_bytes);
  for (const hf::MemberView& member : view.members()) diagnosis.Member(member);
  diagnosis.Links();
  diagnosis.Digests();
  diagnosis.Certificates();
  diagnosis.Layout();
  diagnosis.Clients(quotas);
  diagnosis.Finish();
}
}  // namespace holdfast
