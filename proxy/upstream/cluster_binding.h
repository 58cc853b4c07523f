#pragma once
#include <optional>
#include <vector>

#include "core/base/result.h"
#include "proxy/upstream/upstream_status.h"

namespace holdfast::proxy {
// Decides which cluster a proxy serves, and which of the servers that answer belong to it.
//
// The cluster is the one that --endpoints name. An advertised URL never decides it, because from
// the proxy's host that URL may lead anywhere. The proxy changes only to a successor: a cluster at
// one of the endpoints that was restored, recovered or imported from its own, or that has an
// ancestor in common with it. If no endpoint answers when it starts, it takes the cluster that it
// remembers them to have named.
class ClusterBinding {
 public:
  explicit ClusterBinding(std::vector<Url> endpoints, ClusterId remembered = {})
      : endpoints_(std::move(endpoints)), remembered_(remembered) {}

  struct Search {
    std::vector<UpstreamStatus> answers;
    bool complete = false;     // Every endpoint has answered or failed.
    bool may_succeed = false;  // The cluster has been away long enough for a successor to count.
    Revision shown;            // The newest revision that the proxy has seen.
  };
  // The answers that the proxy may take for its upstream. They are all of one cluster.
  [[nodiscard]] std::vector<UpstreamStatus> Admissible(const Search& search) const;
  // Fails, with the reason, unless `server` belongs to the cluster that the proxy serves.
  [[nodiscard]] Status CheckMember(const UpstreamStatus& server, Revision shown) const;

  // Takes an admissible server. Returns whether the proxy served another cluster until then.
  bool Bind(const UpstreamStatus& server);
  void AddAncestor(ClusterId ancestor);

  [[nodiscard]] bool bound() const { return last_.has_value(); }
  // With the cluster that this proxy served before, so that the proxies below it follow.
  [[nodiscard]] const std::vector<ClusterId>& ancestors() const { return ancestors_; }

 private:
  [[nodiscard]] bool IsEndpoint(const Url& url) const;
  [[nodiscard]] bool IsSuccessor(const UpstreamStatus& server) const;
  [[nodiscard]] Status CheckEtcdMember(const UpstreamStatus& server, Revision shown) const;
  // Those of `answers` whose cluster the endpoints agree on.
  [[nodiscard]] std::vector<UpstreamStatus> Agreed(std::vector<UpstreamStatus> answers,
                                                   bool complete) const;

  std::vector<Url> endpoints_;
  ClusterId remembered_;
  std::optional<UpstreamStatus> last_;  // The server that was last bound.
  std::vector<ClusterId> ancestors_;
};
}  // namespace holdfast::proxy
