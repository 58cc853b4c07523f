#include "proxy/upstream/upstream_selector.h"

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
constexpr Duration kUrgentRetry = 200ms;
constexpr Duration kSlowestRetry = 2s;
// How long the first to answer waits for the others, and for one in the proxy's zone.
constexpr Duration kWindow = 30ms;
constexpr Duration kZoneWindow = 200ms;
// How long the cluster must stay away before another, at its endpoints, is taken for its successor.
constexpr Duration kSuccessorDelay = 3s;
// Round trips that differ by less than this, or than a half, count as the same.
constexpr Duration kNoise = 5ms;

bool InZone(const UpstreamStatus& server, std::string_view zone) {
  return !zone.empty() && server.zone == zone;
}
}  // namespace

Status ReadEtcdStatus(const UnaryCall& status, UpstreamStatus& server) {
  server.etcd = true;
  server.problem.clear();
  if (!status.status().ok()) {
    // Later releases of etcd want a login even for this. A refusal shows that it is up.
    const Error& error = status.status().error();
    if (error == errors::kUserEmpty || error.code == Code::kPermissionDenied) return {};
    return error;
  }
  etcdserverpb::StatusResponse answer;
  HOLDFAST_TRY(ParseMessage(status.answer(), answer));
  if (answer.islearner()) return errors::kNotForLearner;
  server.cluster = ClusterId{answer.header().cluster_id()};
  server.node = answer.header().member_id();
  server.revision = Revision(answer.header().revision());
  if (answer.leader() == 0) server.problem = "it has no leader";
  return {};
}

void ReadEtcdMembers(const UnaryCall& list, UpstreamStatus& server) {
  etcdserverpb::MemberListResponse answer;
  if (!list.status().ok() || !answer.ParseFromString(list.answer())) return;
  server.members = static_cast<std::size_t>(answer.members_size());
  server.member_urls.clear();
  for (const etcdserverpb::Member& member : answer.members()) {
    server.member_urls.insert(server.member_urls.end(), member.clienturls().begin(),
                              member.clienturls().end());
  }
}

const UpstreamStatus& Choose(const std::vector<UpstreamStatus>& servers, std::string_view zone,
                             Random& random) {
  const auto rank = [&](const UpstreamStatus& server) {
    return std::tuple(!server.problem.empty(), !InZone(server, zone), server.round_trip);
  };
  const UpstreamStatus& nearest = *std::ranges::min_element(servers, {}, rank);
  const UpstreamStatus* best = &nearest;
  std::uint64_t lightest = UINT64_MAX;
  for (const UpstreamStatus& server : servers) {
    if (server.problem.empty() != nearest.problem.empty() ||
        InZone(server, zone) != InZone(nearest, zone) ||
        server.round_trip > nearest.round_trip * 3 / 2 + kNoise) {
      continue;
    }
    // The noise keeps proxies that all see the same counts from all making the same choice.
    const std::uint64_t load = server.feeds * 1024 + random.Below(server.feeds * 256) +
                               (server.inviting ? 0 : 1 + random.Below(1023));
    if (load < lightest) {
      lightest = load;
      best = &server;
    }
  }
  return *best;
}

bool MuchFarther(Duration round_trip, Duration other) { return round_trip > 2 * (other + kNoise); }

bool WorthMoving(const UpstreamStatus& current, const UpstreamStatus& best, std::string_view zone,
                 Random& random) {
  if (best.node == current.node) return false;
  if (InZone(best, zone) != InZone(current, zone)) return InZone(best, zone);
  if (MuchFarther(current.round_trip, best.round_trip)) return true;
  if (current.feeds < best.feeds + 2 + current.feeds / 10) return false;
  return random.Below(3 * current.feeds) < current.feeds - best.feeds;
}

UpstreamSelector::UpstreamSelector(const Env& env)
    : env_(env),
      learned_(env.options.remembered.urls),
      binding_(env.options.endpoints, env.options.remembered.cluster) {}

void UpstreamSelector::Start(Revision shown) {
  Stop();
  shown_ = shown;
  started_ = env_.now();
  first_found_ = kNever;
  for (const Url& url : env_.options.endpoints) Add(url);
  AddAdvertised(learned_);
}

void UpstreamSelector::AddAdvertised(const std::vector<std::string>& urls) {
  // Clients' secrets cross this link, so what a member advertises never takes TLS away.
  const bool tls = std::ranges::any_of(env_.options.endpoints, &Url::tls);
  for (const std::string& text : urls) {
    const Result<Url> url = ParseUrl(text);
    if (url.ok() && url->tls == tls && !url->unix_socket) Add(*url);
  }
}

void UpstreamSelector::Add(const Url& url) {
  if (candidates_.size() >= kMaxCandidates) return;
  if (std::ranges::find(candidates_, url, &Candidate::url) != candidates_.end()) return;
  candidates_.emplace_back().url = url;
}

std::vector<UpstreamStatus> UpstreamSelector::Turn(bool only_healthy, bool urgent) {
  for (Candidate& candidate : candidates_) Advance(candidate, urgent);
  std::vector<UpstreamStatus> found = Eligible(only_healthy);
  if (!found.empty() && !binding_.bound()) {
    // Once the endpoints have settled the cluster, its other members are candidates too.
    binding_.Bind(found.front());
    learned_ = found.front().member_urls;
    AddAdvertised(learned_);
    env_.wake();
    found = Eligible(only_healthy);
  }
  if (found.empty()) {
    first_found_ = kNever;
    return found;
  }
  first_found_ = std::min(first_found_, env_.now());
  const std::string& zone = env_.options.zone;
  const bool in_zone =
      zone.empty() || std::ranges::any_of(found, [&](const UpstreamStatus& server) {
        return InZone(server, zone);
      });
  const Duration nearest = std::ranges::min(found, {}, &UpstreamStatus::round_trip).round_trip;
  const bool all_heard =
      std::ranges::all_of(candidates_, [](const Candidate& one) { return one.tries > 0; });
  if (!all_heard && !env_.clock.Reached(first_found_ + (in_zone ? kWindow : kZoneWindow) +
                                        std::min(nearest / 2, kZoneWindow))) {
    found.clear();
  }
  return found;
}

std::vector<UpstreamStatus> UpstreamSelector::Eligible(bool only_healthy) const {
  ClusterBinding::Search search;
  search.complete = true;
  search.may_succeed = !only_healthy && env_.now() >= started_ + kSuccessorDelay;
  search.shown = shown_;
  const std::vector<Url>& endpoints = env_.options.endpoints;
  for (const Candidate& candidate : candidates_) {
    if (candidate.server) search.answers.push_back(*candidate.server);
    if (candidate.tries == 0 && std::ranges::count(endpoints, candidate.url) > 0) {
      search.complete = false;
    }
  }
  std::vector<UpstreamStatus> eligible;
  for (UpstreamStatus& server : binding_.Admissible(search)) {
    const bool again =
        server.node != 0 && std::ranges::count(eligible, server.node, &UpstreamStatus::node) > 0;
    if (!again && (server.problem.empty() || !only_healthy)) eligible.push_back(std::move(server));
  }
  return eligible;
}

void UpstreamSelector::Advance(Candidate& candidate, bool urgent) {
  if (candidate.query && candidate.query->done()) {
    OnAnswer(candidate, *std::exchange(candidate.query, nullptr));
  }
  if (candidate.query) {
    if (!env_.clock.Reached(candidate.asked + kAnswerLimit)) return;
    std::exchange(candidate.query, nullptr)->Cancel();
    Note(candidate, Error(Code::kUnavailable, "no answer"));
  }
  if (!env_.clock.Reached(urgent ? std::min(candidate.next, candidate.asked + kUrgentRetry)
                                 : candidate.next)) {
    return;
  }
  candidate.asked = env_.now();
  // A name that led to another cluster is looked up again, as it may have moved since.
  const bool stranger = candidate.server && !binding_.CheckMember(*candidate.server, shown_).ok();
  if (!candidate.service || stranger) candidate.service = env_.dial(candidate.url);
  if (!candidate.service)
    return Note(candidate, Error(Code::kUnavailable, "it needs TLS settings"));
  Ask(candidate, Method::kSurvey);
  env_.clock.Reached(candidate.asked + kAnswerLimit);
}

void UpstreamSelector::Ask(Candidate& candidate, Method method) {
  candidate.query = env_.NewCall(method, env_.anonymous);
  candidate.service->Serve(candidate.query);
}

// etcd has no Survey, so it is asked for its Status and then its MemberList.
void UpstreamSelector::OnAnswer(Candidate& candidate, const UnaryCall& query) {
  const Method method = query.info().method;
  if (method == Method::kMemberList) {
    ReadEtcdMembers(query, candidate.etcd_status);
    return Note(candidate, std::move(candidate.etcd_status));
  }
  const bool etcd = method == Method::kStatus;
  if (!etcd && !query.status().ok() && query.status().error().code == Code::kUnimplemented) {
    return Ask(candidate, Method::kStatus);
  }
  UpstreamStatus server;
  server.url = candidate.url;
  // Asking again over the same connection would leave out the handshakes.
  server.round_trip =
      candidate.server ? candidate.server->round_trip : env_.now() - candidate.asked;
  const Status status = etcd ? ReadEtcdStatus(query, server) : ReadSurvey(query, server);
  if (!status.ok()) return Note(candidate, status.error());
  if (!etcd) return Note(candidate, std::move(server));
  candidate.etcd_status = std::move(server);
  Ask(candidate, Method::kMemberList);
}

Status UpstreamSelector::ReadSurvey(const UnaryCall& query, UpstreamStatus& server) const {
  HOLDFAST_TRY(query.status());
  holdfastpb::SurveyResponse survey;
  HOLDFAST_TRY(ParseMessage(query.answer(), survey));
  server.path.assign(survey.path().begin(), survey.path().end());
  if (std::ranges::count(server.path, env_.id) > 0 || survey.path_size() >= feed::kMaxChain) {
    return Error(Code::kUnavailable, "it leads back to this proxy, or through too many others");
  }
  server.cluster = ClusterId{survey.header().cluster_id()};
  if (server.cluster == ClusterId{}) return Error(Code::kUnavailable, "it has no cluster yet");
  server.node = server.path.empty() ? survey.header().member_id() : server.path.front();
  server.zone = survey.zone();
  server.problem = survey.problem();
  server.feeds = survey.feeds();
  server.inviting = survey.inviting();
  server.member_urls.assign(survey.member_urls().begin(), survey.member_urls().end());
  for (const std::uint64_t id : survey.ancestors()) server.ancestors.push_back(ClusterId{id});
  server.imported_from = ClusterId{survey.imported_from()};
  server.fenced = survey.fenced();
  return {};
}

void UpstreamSelector::Note(Candidate& candidate, Result<UpstreamStatus> server) {
  candidate.next = env_.Jittered(Doubled(kFirstRetry, candidate.tries++, kSlowestRetry));
  env_.clock.Reached(candidate.next);
  if (!server.ok()) {
    candidate.problem = server.error().ToString();
    candidate.server.reset();
    candidate.service.reset();  // The next try looks the name up again.
    return;
  }
  candidate.server = std::move(*server);
}

std::unique_ptr<Service> UpstreamSelector::Take(const Url& url) {
  return std::move(std::ranges::find(candidates_, url, &Candidate::url)->service);
}

std::string UpstreamSelector::DescribeProblem() const {
  std::string all;
  for (const Candidate& candidate : candidates_) {
    const std::string url = candidate.url.ToString();
    std::string why = candidate.tries == 0 ? "no answer yet" : candidate.problem;
    if (candidate.server) {
      const Status member = binding_.CheckMember(*candidate.server, shown_);
      why = member.ok() ? candidate.server->problem : member.error().message;
    }
    if (why.empty()) continue;
    if (!all.empty()) all += "; ";
    if (why.find(url) == std::string::npos) all += url + ": ";
    all += why;
  }
  return all;
}
}  // namespace holdfast::proxy
