// `holdfast doctor` asks each endpoint separately. To the cluster's own findings it adds those that
// no cluster can report: that it does not answer, or that the endpoints disagree.
#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "cli/commands/commands.h"
#include "cli/commands/status.h"
#include "cli/common/console.h"
#include "core/api/findings.h"
#include "core/base/logger.h"

namespace holdfast::cli {
namespace {
namespace hf = holdfastpb;
using enum Severity;

// What one endpoint said.
struct Visit {
  std::string url;
  Result<hf::DescribeResponse> view;
  // Nothing if it was not asked, or is etcd.
  std::optional<Result<hf::HealthResponse>> health;

  [[nodiscard]] bool denied() const { return !view.ok() && ExitFor(view.error()) == Exit::kDenied; }
  [[nodiscard]] bool has_leader() const { return view.ok() && view->leader() != 0; }
  [[nodiscard]] bool serves() const {
    return health ? health->ok() && (*health)->problem().empty() : has_leader();
  }
};

template <typename Ask>
auto AskAlone(const Session& session, const client::ClientOptions& options, Ask ask) {
  client::Client client(session.loop, options);
  Session alone{session.values, session.words, session.format, session.loop, options, client};
  return ask(alone);
}

Visit PayVisit(const Session& session, const Url& url) {
  client::ClientOptions options = session.options;
  options.endpoints = {url};
  Visit visit{url.ToString(), AskAlone(session, options, Describe), {}};
  if (!visit.view.ok() && visit.view.error() == client::kNotSent) return visit;
  // Health needs no credentials, so it is answered even when nobody can log in.
  options.token = options.user = "";
  visit.health = AskAlone(session, options, [](Session& alone) {
    return alone.Ask<hf::HealthResponse>(Method::kHealth, hf::HealthRequest());
  });
  if (!visit.health->ok() && visit.health->error().code == Code::kUnimplemented)
    visit.health.reset();
  return visit;
}

// What is wrong with this endpoint itself. It is less grave while another serves.
std::optional<hf::Finding> Complaint(const Visit& visit, Severity severity) {
  if (visit.serves()) return std::nullopt;
  if (!visit.view.ok() && visit.view.error() == client::kNotSent) {
    return MakeFinding(severity, "unreachable", "cannot connect to " + visit.view.error().detail,
                       "Start the member or proxy there. If it runs, check --endpoints, the "
                       "firewall, and the TLS flags.");
  }
  if (visit.health && !visit.health->ok()) {
    return MakeFinding(
        severity, "no-answer",
        visit.url + " takes connections, but does not answer: " + visit.health->error().ToString(),
        "See whether its process is paused, swapping or short of CPU, and restart "
        "it if it is stuck.");
  }
  const std::string cause = visit.health ? (*visit.health)->problem() : "it has no leader";
  return MakeFinding(
      severity, "not-serving", visit.url + " cannot serve reads: " + cause,
      severity == kCritical
          ? "See that a majority of the voters runs and can reach each other. To learn "
            "which are missing, ask the members themselves, with a token or a certificate: a login "
            "needs a quorum."
          : "The cluster works without it. Check its links to the members, and its "
            "log.");
}

// The account to go by: from an endpoint that has a leader, if there is one.
const Visit* BestWitness(const std::vector<Visit>& visits) {
  auto best = std::ranges::find_if(visits, &Visit::has_leader);
  if (best == visits.end())
    best = std::ranges::find_if(visits, [](const Visit& visit) { return visit.view.ok(); });
  return best == visits.end() ? nullptr : &*best;
}

hf::DescribeResponse Conclude(const std::vector<Visit>& visits) {
  const Visit* witness = BestWitness(visits);
  hf::DescribeResponse report = witness != nullptr ? *witness->view : hf::DescribeResponse();
  const auto add = [&](hf::Finding finding) { *report.add_findings() = std::move(finding); };
  if (report.voters() == 0) {
    // It is etcd, or an older version, and has nothing but warnings to give.
    for (const auto* texts : {&report.alarms(), &report.warnings()}) {
      for (const std::string& text : *texts)
        add(MakeFinding(kWarning, "reported", text, "See the log of " + witness->url + "."));
    }
  }
  const bool served = std::ranges::any_of(visits, &Visit::serves);
  for (const Visit& visit : visits) {
    // The cluster's own word that it has no leader says more than this could.
    const bool explained = report.voters() > 0 && report.leader() == 0 && visit.view.ok();
    const auto complaint = Complaint(visit, served ? kWarning : kCritical);
    if (complaint && !explained) add(*complaint);
    if (visit.view.ok() && visit.view->header().cluster_id() != report.header().cluster_id()) {
      add(MakeFinding(
          kCritical, "two-clusters",
          fmt::format("{} belongs to cluster {}, and {} to cluster {}", visit.url,
                      Hex(visit.view->header().cluster_id()), witness->url,
                      Hex(report.header().cluster_id())),
          "Correct --endpoints. If they were meant to be one cluster, keep clients away "
          "from one of them, empty its members, and have them join the other."));
    }
  }
  const auto denied = std::ranges::find_if(visits, &Visit::denied);
  const auto serving = std::ranges::find_if(visits, &Visit::serves);
  if (witness == nullptr && denied != visits.end()) {
    add(MakeFinding(kWarning, "denied",
                    "the cluster was not examined: " + denied->view.error().ToString(),
                    "Give a token with --token-file or HOLDFAST_TOKEN. Root's also shows proxies "
                    "and tenants."));
  } else if (witness == nullptr && serving != visits.end()) {
    add(MakeFinding(kWarning, "not-examined",
                    "the cluster was not examined: " + serving->view.error().ToString(),
                    "Try again, with a longer --command-timeout."));
  }
  SortFindings(report);
  return report;
}

std::string Text(const hf::DescribeResponse& report, bool well) {
  std::string text;
  for (const hf::Finding& finding : report.findings()) {
    const Severity severity = SeverityOf(finding);
    const char* label = severity == kCritical ? "CRITICAL" : severity == kNote ? "note" : "WARNING";
    text += fmt::format("{:10}{}\n{:10}{}\n", label, Printable(finding.problem()), "",
                        Printable(finding.remedy()));
  }
  if (!well) return text;
  if (report.voters() == 0) return text + "No problems.\n";
  return text + fmt::format("No problems. {} of {} voters are sound, and {} may fail.\n",
                            report.sound_voters(), report.voters(), report.failures_tolerated());
}

std::string Json(const hf::DescribeResponse& report, bool well) {
  std::string json = fmt::format(R"({{"healthy":{},"findings":[)", well);
  for (const hf::Finding& finding : report.findings())
    json.append(json.back() == '[' ? "" : ",").append(MessageJson(finding));
  return json + "]}\n";
}
}  // namespace

Outcome Doctor(Session& session) {
  std::vector<Visit> visits;
  visits.reserve(session.options.endpoints.size());
  for (const Url& url : session.options.endpoints) visits.push_back(PayVisit(session, url));
  const hf::DescribeResponse report = Conclude(visits);
  const bool well = std::ranges::all_of(
      report.findings(), [](const hf::Finding& finding) { return SeverityOf(finding) == kNote; });
  if (!well || !session.values.Switch("quiet"))
    HOLDFAST_TRY(Print(session.format == Format::kJson ? Json(report, well) : Text(report, well)));
  if (well) return Exit::kOk;
  if (std::ranges::none_of(visits, &Visit::serves)) return Exit::kUnavailable;
  const bool denied = BestWitness(visits) == nullptr && std::ranges::any_of(visits, &Visit::denied);
  return denied ? Exit::kDenied : Exit::kFailed;
}
}  // namespace holdfast::cli
