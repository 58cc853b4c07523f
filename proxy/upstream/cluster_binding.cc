#include "proxy/upstream/cluster_binding.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <utility>

namespace holdfast::proxy {
namespace {
constexpr std::size_t kMaxAncestors = 256;

template <typename T>
bool Contains(const std::vector<T>& all, const T& one) {
  return std::ranges::find(all, one) != all.end();
}

template <typename T>
bool Overlap(const std::vector<T>& left, const std::vector<T>& right) {
  return std::ranges::find_first_of(left, right) != left.end();
}

template <typename Predicate>
std::vector<UpstreamStatus> Filter(const std::vector<UpstreamStatus>& all, const Predicate& keep) {
  std::vector<UpstreamStatus> kept;
  std::ranges::copy_if(all, std::back_inserter(kept), keep);
  return kept;
}

bool SameId(const UpstreamStatus& left, const UpstreamStatus& right) {
  return left.etcd == right.etcd && (left.cluster == right.cluster || left.cluster == ClusterId{} ||
                                     right.cluster == ClusterId{});
}

// etcd derives its ids from its flags, so unrelated clusters can have the same ones.
bool SameCluster(const UpstreamStatus& left, const UpstreamStatus& right) {
  return SameId(left, right) &&
         (!left.etcd || left.member_urls.empty() || right.member_urls.empty() ||
          Overlap(left.member_urls, right.member_urls));
}

Error NotAMember(std::string why) { return {Code::kFailedPrecondition, std::move(why)}; }
}  // namespace

std::vector<UpstreamStatus> ClusterBinding::Admissible(const Search& search) const {
  const std::vector<UpstreamStatus>& answers = search.answers;
  const auto in_fenced_cluster = [&](const UpstreamStatus& server) {
    return std::ranges::any_of(answers, [&](const UpstreamStatus& other) {
      return other.fenced && SameId(other, server);
    });
  };
  const auto at_endpoint = [&](const UpstreamStatus& server) { return IsEndpoint(server.url); };
  if (!last_ && search.complete && std::ranges::none_of(answers, at_endpoint)) {
    return Filter(answers, [&](const UpstreamStatus& server) {
      return !server.etcd && server.cluster == remembered_ && !in_fenced_cluster(server);
    });
  }
  // A fenced cluster was founded in error, so a proxy that served it chooses as a new one does.
  if (!last_ || in_fenced_cluster(*last_)) {
    return Agreed(Filter(answers, std::not_fn(in_fenced_cluster)), search.complete);
  }
  std::vector<UpstreamStatus> members = Filter(answers, [&](const UpstreamStatus& server) {
    return CheckMember(server, search.shown).ok();
  });
  if (!members.empty() || !search.may_succeed) return members;
  return Agreed(Filter(answers, [&](const UpstreamStatus& server) { return IsSuccessor(server); }),
                search.complete);
}

std::vector<UpstreamStatus> ClusterBinding::Agreed(std::vector<UpstreamStatus> answers,
                                                   bool complete) const {
  std::erase_if(answers, [&](const UpstreamStatus& server) { return !IsEndpoint(server.url); });
  // What is left of a cluster that has been recovered does not dispute its successor.
  const std::vector<UpstreamStatus> current = Filter(answers, [&](const UpstreamStatus& server) {
    return server.problem.empty() ||
           std::ranges::none_of(answers, [&](const UpstreamStatus& other) {
             return other.problem.empty() && Contains(other.ancestors, server.cluster);
           });
  });
  for (const UpstreamStatus& server : current) {
    std::vector<UpstreamStatus> alike =
        Filter(current, [&](const UpstreamStatus& other) { return SameCluster(server, other); });
    if (2 * alike.size() > endpoints_.size() || (complete && alike.size() == current.size())) {
      return alike;
    }
  }
  return {};
}

Status ClusterBinding::CheckMember(const UpstreamStatus& server, Revision shown) const {
  if (server.fenced) return NotAMember("its cluster was founded in error, and is fenced");
  if (!last_) return NotAMember("the endpoints do not agree on one cluster");
  if (!SameId(server, *last_)) {
    return NotAMember("it belongs to another cluster; to serve that one, restart the proxy");
  }
  return server.etcd ? CheckEtcdMember(server, shown) : Status();
}

Status ClusterBinding::CheckEtcdMember(const UpstreamStatus& server, Revision shown) const {
  if (server.cluster != ClusterId{} && server.revision < shown) {
    return NotAMember(
        "it is behind what the proxy has seen; if it was replaced, restart the proxy");
  }
  if (server.url == last_->url) return {};
  // Any two etcds that run alone with default peer URLs have the same cluster and member ids.
  if ((server.members == 1 && server.node == last_->node) ||
      (IsEndpoint(server.url) && !SameCluster(server, *last_))) {
    return NotAMember("it may be another etcd with the same ids");
  }
  // A member list that leads back to an address which is known to be right holds for this host.
  const auto leads_back = [&](const std::string& text) {
    const Result<Url> url = ParseUrl(text);
    return url.ok() && (IsEndpoint(*url) || *url == last_->url);
  };
  if (IsEndpoint(server.url) || std::ranges::any_of(server.member_urls, leads_back)) return {};
  return NotAMember("it is an etcd that advertises none of the endpoints");
}

bool ClusterBinding::IsSuccessor(const UpstreamStatus& server) const {
  if (server.etcd || server.fenced || !server.problem.empty()) return false;
  if (last_->etcd) {
    return server.imported_from != ClusterId{} &&
           (server.imported_from == last_->cluster || last_->cluster == ClusterId{});
  }
  if (Contains(server.ancestors, last_->cluster)) return true;
  return Overlap(server.ancestors, ancestors_) && !Contains(ancestors_, server.cluster);
}

bool ClusterBinding::Bind(const UpstreamStatus& server) {
  const std::optional<UpstreamStatus> before = std::exchange(last_, server);
  const bool changed = before && !SameId(*before, server);
  if (changed) ancestors_.clear();
  if (changed && !before->etcd) AddAncestor(before->cluster);
  for (const ClusterId ancestor : server.ancestors) AddAncestor(ancestor);
  if (server.cluster == ClusterId{} && before && !changed) last_->cluster = before->cluster;
  return changed;
}

void ClusterBinding::AddAncestor(ClusterId ancestor) {
  if (ancestors_.size() < kMaxAncestors && !Contains(ancestors_, ancestor)) {
    ancestors_.push_back(ancestor);
  }
}

bool ClusterBinding::IsEndpoint(const Url& url) const { return Contains(endpoints_, url); }
}  // namespace holdfast::proxy
