#include "proxy/scout.h"

#include <algorithm>

#include "core/api/errors.h"
#include "core/api/etcd/cluster.pb.h"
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
  finding.revision = Revision(answer.header().revision());
  if (answer.leader() == 0) finding.problem = "it has no leader";
  return {};
}

void ReadEtcdMembers(const feed::Query& list, Finding& finding) {
  etcdserverpb::MemberListResponse answer;
  if (!list.status().ok() || !answer.ParseFromString(list.answer())) return;
  finding.members = static_cast<std::size_t>(answer.members_size());
  finding.member_urls.clear();
  for (const etcdserverpb::Member& member : answer.members()) {
    finding.member_urls.insert(finding.member_urls.end(), member.clienturls().begin(),
                               member.clienturls().end());
  }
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

Scout::Scout(Context& context) : context_(context), binding_(context.options.endpoints) {}

Scout::~Scout() { Stop(); }

void Scout::Start(Revision shown) {
  Stop();
  shown_ = shown;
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
  for (Candidate& candidate : candidates_) Advance(candidate, hurry);
  std::vector<Finding> found = Eligible(only_healthy);
  if (!found.empty() && !binding_.bound()) {
    // Once the endpoints have settled the cluster, its other members are candidates too.
    binding_.Bind(found.front());
    learned_ = found.front().member_urls;
    AddLearned();
    context_.world.wake();
    found = Eligible(only_healthy);
  }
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
  ClusterBinding::Search search;
  search.complete = true;
  search.may_succeed = !only_healthy && context_.now >= started_ + kSuccession;
  search.shown = shown_;
  const std::vector<Url>& endpoints = context_.options.endpoints;
  for (const Candidate& candidate : candidates_) {
    if (candidate.finding) search.answers.push_back(*candidate.finding);
    if (candidate.tries == 0 && std::ranges::count(endpoints, candidate.url) > 0) {
      search.complete = false;
    }
  }
  std::vector<Finding> eligible;
  for (Finding& finding : binding_.Admissible(search)) {
    const bool again =
        finding.node != 0 && std::ranges::count(eligible, finding.node, &Finding::node) > 0;
    if (!again && (finding.problem.empty() || !only_healthy))
      eligible.push_back(std::move(finding));
  }
  return eligible;
}

void Scout::Advance(Candidate& candidate, bool hurry) {
  if (candidate.query && candidate.query->done()) {
    OnAnswer(candidate, *std::exchange(candidate.query, nullptr));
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

// etcd has no Survey, so it is asked for its Status and then its MemberList.
void Scout::OnAnswer(Candidate& candidate, const feed::Query& query) {
  const Method method = query.info().method;
  if (method == Method::kMemberList) {
    ReadEtcdMembers(query, candidate.etcd_status);
    return Note(candidate, std::move(candidate.etcd_status));
  }
  const bool etcd = method == Method::kStatus;
  if (!etcd && !query.status().ok() && query.status().error().code == Code::kUnimplemented) {
    return Ask(candidate, Method::kStatus);
  }
  Finding finding;
  finding.url = candidate.url;
  // Asking again over the same connection would leave out the handshakes.
  finding.round_trip =
      candidate.finding ? candidate.finding->round_trip : context_.now - candidate.asked;
  const Status status = etcd ? ReadEtcdStatus(query, finding) : ReadSurvey(query, finding);
  if (!status.ok()) return Note(candidate, status.error());
  if (!etcd) return Note(candidate, std::move(finding));
  candidate.etcd_status = std::move(finding);
  Ask(candidate, Method::kMemberList);
}

Status Scout::ReadSurvey(const feed::Query& query, Finding& finding) const {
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
  finding.member_urls.assign(survey.member_urls().begin(), survey.member_urls().end());
  for (const std::uint64_t id : survey.ancestors()) finding.ancestors.push_back(ClusterId{id});
  finding.imported_from = ClusterId{survey.imported_from()};
  finding.fenced = survey.fenced();
  return {};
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
  candidate.finding = std::move(*finding);
}

std::unique_ptr<Service> Scout::Take(const Url& url) {
  return std::move(std::ranges::find(candidates_, url, &Candidate::url)->service);
}

std::string Scout::Trouble() const {
  std::string all;
  for (const Candidate& candidate : candidates_) {
    const std::string url = candidate.url.ToString();
    std::string why = candidate.tries == 0 ? "no answer yet" : candidate.trouble;
    if (candidate.finding) {
      const Status member = binding_.CheckMember(*candidate.finding, shown_);
      why = member.ok() ? candidate.finding->problem : member.error().message;
    }
    if (why.empty()) continue;
    if (!all.empty()) all += "; ";
    if (why.find(url) == std::string::npos) all += url + ": ";
    all += why;
  }
  return all;
}
}  // namespace holdfast::proxy
