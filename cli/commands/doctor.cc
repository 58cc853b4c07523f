// `holdfast doctor` asks each endpoint separately. To the cluster's own findings it adds those that
// no cluster can report: that it does not answer, or that the endpoints disagree.
#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <vector>

#include "cli/commands/commands.h"
#include "cli/common/console.h"
#include "cli/common/tls_view.h"
#include "core/api/reports/findings.h"
#include "core/api/reports/tls_view.h"

namespace holdfast::cli {
namespace {
using enum Severity;

// What one endpoint said.
struct EndpointReport {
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

EndpointReport QueryEndpoint(const Session& session, const Url& url) {
  client::ClientOptions options = session.options;
  options.endpoints = {url};
  Session alone(session.values, session.loop, options);
  EndpointReport endpoint{url.ToString(), Describe(alone), {}};
  if (!endpoint.view.ok() && endpoint.view.error() == errors::kNotSent) return endpoint;
  // Health needs no credentials, so it is answered even when nobody can log in.
  options.token = options.user = "";
  endpoint.health = Session(session.values, session.loop, options)
                        .Ask<hf::HealthResponse>(Method::kHealth, hf::HealthRequest());
  if (!endpoint.health->ok() && endpoint.health->error().code == Code::kUnimplemented)
    endpoint.health.reset();
  return endpoint;
}

// Finds what is wrong with this endpoint itself, as opposed to its cluster.
std::optional<hf::Finding> FindEndpointProblem(const EndpointReport& endpoint, Severity severity) {
  if (endpoint.serves()) return std::nullopt;
  if (!endpoint.view.ok() && endpoint.view.error() == errors::kNotSent) {
    return MakeFinding(severity, "unreachable", "cannot connect to " + endpoint.view.error().detail,
                       "Start the member or proxy there. If it runs, check --endpoints, the "
                       "firewall, and the TLS flags.");
  }
  if (endpoint.health && !endpoint.health->ok()) {
    return MakeFinding(severity, "no-answer",
                       endpoint.url + " takes connections, but does not answer: " +
                           endpoint.health->error().ToString(),
                       "See whether its process is paused, swapping or short of CPU, and restart "
                       "it if it is stuck.");
  }
  const std::string cause = endpoint.health ? (*endpoint.health)->problem() : "it has no leader";
  return MakeFinding(
      severity, "not-serving", endpoint.url + " cannot serve reads: " + cause,
      severity == kCritical
          ? "See that a majority of the voters runs and can reach each other. To learn "
            "which are missing, ask the members themselves, with a token or a certificate: a login "
            "needs a quorum."
          : "The cluster works without it. Check its links to the members, and its "
            "log.");
}

// Prefers the report of an endpoint that knows of a leader.
const EndpointReport* BestReport(const std::vector<EndpointReport>& endpoints) {
  auto best = std::ranges::find_if(endpoints, &EndpointReport::has_leader);
  if (best == endpoints.end())
    best = std::ranges::find_if(endpoints,
                                [](const EndpointReport& endpoint) { return endpoint.view.ok(); });
  return best == endpoints.end() ? nullptr : &*best;
}

hf::DescribeResponse CombineReports(const std::vector<EndpointReport>& endpoints) {
  const EndpointReport* best_report = BestReport(endpoints);
  hf::DescribeResponse report =
      best_report != nullptr ? *best_report->view : hf::DescribeResponse();
  const auto add = [&](hf::Finding finding) { *report.add_findings() = std::move(finding); };
  if (report.voters() == 0) {
    // It is etcd, or an older version, and has nothing but warnings to give.
    for (const auto* texts : {&report.alarms(), &report.warnings()}) {
      for (const std::string& text : *texts)
        add(MakeFinding(kWarning, "reported", text, "See the log of " + best_report->url + "."));
    }
  }
  const bool served = std::ranges::any_of(endpoints, &EndpointReport::serves);
  for (const EndpointReport& endpoint : endpoints) {
    // A cluster that reports having no leader has already explained why it cannot serve.
    const bool explained = report.voters() > 0 && report.leader() == 0 && endpoint.view.ok();
    const auto problem = FindEndpointProblem(endpoint, served ? kWarning : kCritical);
    if (problem && !explained) add(*problem);
    if (endpoint.view.ok() &&
        endpoint.view->header().cluster_id() != report.header().cluster_id()) {
      add(MakeFinding(
          kCritical, "two-clusters",
          fmt::format("{} belongs to cluster {}, and {} to cluster {}", endpoint.url,
                      Hex(endpoint.view->header().cluster_id()), best_report->url,
                      Hex(report.header().cluster_id())),
          "Correct --endpoints. If they were meant to be one cluster, keep clients away "
          "from one of them, empty its members, and have them join the other."));
    }
  }
  const auto denied = std::ranges::find_if(endpoints, &EndpointReport::denied);
  const auto serving = std::ranges::find_if(endpoints, &EndpointReport::serves);
  if (best_report == nullptr && denied != endpoints.end()) {
    add(MakeFinding(kWarning, "denied",
                    "the cluster was not examined: " + denied->view.error().ToString(),
                    "Give a token with --token-file or HOLDFAST_TOKEN. Root's also shows proxies "
                    "and tenants."));
  } else if (best_report == nullptr && serving != endpoints.end()) {
    add(MakeFinding(kWarning, "not-examined",
                    "the cluster was not examined: " + serving->view.error().ToString(),
                    "Try again, with a longer --command-timeout."));
  }
  return report;
}

std::string Text(const hf::DescribeResponse& report, bool healthy) {
  std::string text;
  for (const hf::Finding& finding : report.findings()) {
    const Severity severity = SeverityOf(finding);
    const char* label = severity == kCritical ? "CRITICAL" : severity == kNote ? "note" : "WARNING";
    text += fmt::format("{:10}{}\n{:10}{}\n", label, Printable(finding.problem()), "",
                        Printable(finding.remedy()));
  }
  if (!healthy) return text;
  if (report.voters() == 0) return text + "No problems.\n";
  return text + fmt::format("No problems. {} of {} voters are sound, and {} may fail.\n",
                            report.sound_voters(), report.voters(), report.failures_tolerated());
}

std::string Json(const hf::DescribeResponse& report, bool healthy) {
  std::string json = fmt::format(R"({{"healthy":{},"findings":[)", healthy);
  for (const hf::Finding& finding : report.findings())
    json.append(json.back() == '[' ? "" : ",").append(MessageJson(finding));
  return json + "]}\n";
}
}  // namespace

Outcome Doctor(Session& session) {
  std::vector<EndpointReport> endpoints;
  endpoints.reserve(session.options.endpoints.size());
  for (const Url& url : session.options.endpoints) endpoints.push_back(QueryEndpoint(session, url));
  hf::DescribeResponse report = CombineReports(endpoints);
  if (session.options.tls) {
    hf::TlsView own;
    AddToTlsView(tls::Use::kClient, *session.options.tls, own);
    for (hf::Finding& finding : FindTlsProblems("this command", own))
      *report.add_findings() = std::move(finding);
  }
  SortFindings(report);
  const bool healthy = std::ranges::all_of(
      report.findings(), [](const hf::Finding& finding) { return SeverityOf(finding) == kNote; });
  if (!healthy || !session.values.Switch("quiet"))
    HOLDFAST_TRY(
        Print(session.format == Format::kJson ? Json(report, healthy) : Text(report, healthy)));
  if (healthy) return Exit::kOk;
  if (std::ranges::none_of(endpoints, &EndpointReport::serves)) return Exit::kUnavailable;
  const bool denied =
      BestReport(endpoints) == nullptr && std::ranges::any_of(endpoints, &EndpointReport::denied);
  return denied ? Exit::kDenied : Exit::kFailed;
}
}  // namespace holdfast::cli
