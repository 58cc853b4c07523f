#include "proxy/scout.h"

#include <algorithm>

#include "core/api/errors.h"
#include "core/api/etcd/maintenance.pb.h"
#include "core/api/parse.h"
#include "core/feed/protocol.h"

namespace holdfast::proxy {
namespace {
constexpr std::size_t kMaxCandidates = 64;
constexpr Duration kAnswerLimit = 3s;
constexpr Duration kFirstRetry = 40ms;
constexpr Duration kHurriedRetry = 200ms;
constexpr Duration kSlowestRetry = 2s;
// How long the first to answer waits for the others, and for one in the proxy's zone.
constexpr Duration kWindow = 30ms;
constexpr Duration kZoneWindow = 200ms;
// How long the cluster must stay away before another, at its endpoints, is taken for its successor.
constexpr Duration kSuccession = 3s;
// Round trips that differ by less than this, or than a half, count as the same.
constexpr Duration kNoise = 5ms;

bool InZone(const Finding& finding, std::string_view zone) {
  return !zone.empty() && finding.zone == zone;
}

bool Has(const std::vector<Url>& urls, const Url& url) {
  return std::ranges::find(urls, url) != urls.end();
}
}  // namespace

Status ReadEtcdStatus(const feed::Query& status, Finding& finding) {
  finding.etcd = true;
  finding.problem.clear();
  if (!status.status().ok()) {
    // Later releases of etcd want a login even for this. To refuse, it must at least be up.
    const Error& error = status.status().error();
    if (error == errors::kUserEmpty || error.code == Code::kPermissionDenied) return {};
    return error;
  }
  etcdserverpb::StatusResponse answer;
  HOLDFAST_TRY(ParseMessage(status.answer(), answer));
  if (answer.islearner()) return errors::kNotForLearner;
  finding.cluster = ClusterId{answer.header().cluster_id()};
  finding.node = answer.header().member_id();
  if (answer.leader() == 0) finding.problem = "it has no leader";
  return {};
}

const Finding& Choose(const std::vector<Finding>& findings, std::string_view zone, Random& random) {
  const auto rank = [&](const Finding& finding) {
    return std::tuple(!finding.problem.empty(), !InZone(finding, zone), finding.round_trip);
  };
  const Finding& nearest = *std::ranges::min_element(findings, {}, rank);
  const Finding* best = &nearest;
  std::uint64_t lightest = UINT64_MAX;
  for (const Finding& finding : findings) {
    if (finding.problem.empty() != nearest.problem.empty() ||
        InZone(finding, zone) != InZone(nearest, zone) ||
        finding.round_trip > nearest.round_trip * 3 / 2 + kNoise) {
      continue;
    }
    // The noise keeps proxies that all see the same counts from all making the same choice.
    const std::uint64_t load = finding.feeds * 1024 + random.Below(finding.feeds * 256) +
                               (finding.inviting ? 0 : 1 + random.Below(1023));
    if (load < lightest) {
      lightest = load;
      best = &finding;
    }
  }
  return *best;
}

bool WorthMoving(const Finding& current, const Finding& best, std::string_view zone,
                 Random& random) {
  if (best.node == current.node) return false;
  if (InZone(best, zone) != InZone(current, zone)) return InZone(best, zone);
  if (current.round_trip > 2 * (best.round_trip + kNoise)) return true;
  if (current.feeds < best.feeds + 2 + current.feeds / 10) return false;
  return random.Below(3 * current.feeds) < current.feeds - best.feeds;
}

Scout::Scout(Context& context) : context_(context) {}

Scout::~Scout() { Stop(); }

void Scout::Start(ClusterId cluster) {
  Stop();
  if (std::exchange(cluster_, cluster) != cluster && cluster == ClusterId{}) proven_.clear();
  started_ = context_.now;
  first_found_ = kNever;
  for (const Url& url : context_.options.endpoints) Add(url);
  AddLearned();
}

void Scout::AddLearned() {
  // Clients' secrets cross this link, so what a member advertises never takes TLS away.
  const bool tls = std::ranges::any_of(context_.options.endpoints, &Url::tls);
  for (const std::string& text : learned_) {
    const Result<Url> url = ParseUrl(text);
    if (url.ok() && url->tls == tls && !url->unix_socket) Add(*url);
  }
}

void Scout::Add(const Url& url) {
  if (candidates_.size() >= kMaxCandidates) return;
  if (std::ranges::find(candidates_, url, &Candidate::url) != candidates_.end()) return;
  candidates_.emplace_back().url = url;
}

void Scout::Stop() {
  for (const Candidate& candidate : candidates_) {
    if (candidate.query) candidate.query->Cancel();
  }
  candidates_.clear();
}

std::vector<Finding> Scout::Turn(bool only_healthy, bool hurry) {
  const bool ignorant = learned_.empty();
  for (Candidate& candidate : candidates_) Advance(candidate, hurry);
  if (ignorant && !learned_.empty()) {
    AddLearned();
    context_.world.wake();
  }
  std::vector<Finding> found = Eligible(only_healthy);
  if (found.empty()) {
    first_found_ = kNever;
    return found;
  }
  first_found_ = std::min(first_found_, context_.now);
  const std::string& zone = context_.options.zone;
  const bool at_home = zone.empty() || std::ranges::any_of(found, [&](const Finding& finding) {
                         return InZone(finding, zone);
                       });
  const Duration nearest = std::ranges::min(found, {}, &Finding::round_trip).round_trip;
  const bool all_heard =
      std::ranges::all_of(candidates_, [](const Candidate& one) { return one.tries > 0; });
  if (!all_heard && !context_.Reached(first_found_ + (at_home ? kWindow : kZoneWindow) +
                                      std::min(nearest / 2, kZoneWindow))) {
    found.clear();
  }
  return found;
}

std::vector<Finding> Scout::Eligible(bool only_healthy) const {
  std::vector<Finding> ours;
  std::vector<Finding> successors;
  bool alive = false;
  for (const Candidate& candidate : candidates_) {
    if (!candidate.finding) continue;
    const Finding& finding = *candidate.finding;
    if (cluster_ != ClusterId{} && finding.cluster != ClusterId{} && finding.cluster != cluster_) {
      if (finding.problem.empty() && Has(proven_, finding.url)) successors.push_back(finding);
      continue;
    }
    alive = true;
    const bool again =
        finding.node != 0 && std::ranges::find(ours, finding.node, &Finding::node) != ours.end();
    if (!again && (finding.problem.empty() || !only_healthy)) ours.push_back(finding);
  }
  return alive || only_healthy || context_.now < started_ + kSuccession ? ours : successors;
}

void Scout::Advance(Candidate& candidate, bool hurry) {
  if (candidate.query && candidate.query->done()) {
    const auto query = std::move(candidate.query);
    const bool unknown =
        !query->status().ok() && query->status().error().code == Code::kUnimplemented;
    if (unknown && query->info().method == Method::kSurvey) {
      Ask(candidate, Method::kStatus);
    } else {
      Note(candidate, Read(candidate, *query));
    }
  }
  if (candidate.query) {
    if (!context_.Reached(candidate.asked + kAnswerLimit)) return;
    std::exchange(candidate.query, nullptr)->Cancel();
    Note(candidate, Error(Code::kUnavailable, "no answer"));
  }
  if (!context_.Reached(hurry ? std::min(candidate.next, candidate.asked + kHurriedRetry)
                              : candidate.next)) {
    return;
  }
  candidate.asked = context_.now;
  if (!candidate.service) candidate.service = context_.world.dial(candidate.url);
  if (!candidate.service)
    return Note(candidate, Error(Code::kUnavailable, "it needs TLS settings"));
  Ask(candidate, Method::kSurvey);
  context_.Reached(candidate.asked + kAnswerLimit);
}

void Scout::Ask(Candidate& candidate, Method method) {
  candidate.query = std::make_shared<feed::Query>(feed::InfoFor(method, context_.anonymous), "",
                                                  context_.Waker());
  candidate.service->Serve(candidate.query);
}

Result<Finding> Scout::Read(const Candidate& candidate, const feed::Query& query) {
  Finding finding;
  finding.url = candidate.url;
  // Asking again over the same connection would leave out the handshakes.
  finding.round_trip =
      candidate.finding ? candidate.finding->round_trip : context_.now - candidate.asked;
  if (query.info().method == Method::kStatus) {
    HOLDFAST_TRY(ReadEtcdStatus(query, finding));
    return finding;
  }
  HOLDFAST_TRY(query.status());
  holdfastpb::SurveyResponse survey;
  HOLDFAST_TRY(ParseMessage(query.answer(), survey));
  finding.path.assign(survey.path().begin(), survey.path().end());
  if (std::ranges::count(finding.path, context_.id) > 0 || survey.path_size() >= feed::kMaxChain) {
    return Error(Code::kUnavailable, "it leads back to this proxy, or through too many others");
  }
  finding.cluster = ClusterId{survey.header().cluster_id()};
  if (finding.cluster == ClusterId{}) return Error(Code::kUnavailable, "it has no cluster yet");
  finding.node = finding.path.empty() ? survey.header().member_id() : finding.path.front();
  finding.zone = survey.zone();
  finding.problem = survey.problem();
  finding.feeds = survey.feeds();
  finding.inviting = survey.inviting();
  if (learned_.empty() && (cluster_ == ClusterId{} || cluster_ == finding.cluster)) {
    learned_.assign(survey.member_urls().begin(), survey.member_urls().end());
  }
  return finding;
}

void Scout::Note(Candidate& candidate, Result<Finding> finding) {
  candidate.next = context_.Jittered(Doubled(kFirstRetry, candidate.tries++, kSlowestRetry));
  context_.Reached(candidate.next);
  if (!finding.ok()) {
    candidate.trouble = finding.error().ToString();
    candidate.finding.reset();
    candidate.service.reset();  // The next try looks the name up again.
    return;
  }
  const bool foreign = cluster_ != ClusterId{} && finding->cluster != cluster_;
  candidate.trouble = foreign ? "it belongs to another cluster" : finding->problem;
  candidate.finding = std::move(*finding);
}

std::unique_ptr<Service> Scout::Take(const Url& url) {
  Candidate& chosen = *std::ranges::find(candidates_, url, &Candidate::url);
  if (chosen.finding->cluster != cluster_) proven_.clear();
  for (const Candidate& candidate : candidates_) {
    if (candidate.finding && candidate.finding->cluster == chosen.finding->cluster &&
        Has(context_.options.endpoints, candidate.url) && !Has(proven_, candidate.url)) {
      proven_.push_back(candidate.url);
    }
  }
  return std::move(chosen.service);
}

std::string Scout::Trouble() const {
  std::string all;
  for (const Candidate& candidate : candidates_) {
    const std::string url = candidate.url.ToString();
    const std::string why = candidate.tries == 0 ? "no answer yet" : candidate.trouble;
    if (why.empty()) continue;
    if (!all.empty()) all += "; ";
    if (why.find(url) == std::string::npos) all += url + ": ";
    all += why;
  }
  return all;
}
}  // namespace holdfast::proxy
