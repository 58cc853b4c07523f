#pragma once
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/api/local_call.h"
#include "core/base/ids.h"
#include "proxy/base/env.h"
#include "proxy/upstream/cluster_binding.h"

namespace holdfast::proxy {
// Reads the answer to etcd's Status into `server`. Fails if that member is of no use.
Status ReadEtcdStatus(const UnaryCall& status, UpstreamStatus& server);
// The same for its MemberList, which an etcd may refuse an anonymous caller.
void ReadEtcdMembers(const UnaryCall& list, UpstreamStatus& server);

// The best of `servers`, which is not empty: a healthy one, then one in `zone`, then one that is
// near, then one with few feeds.
const UpstreamStatus& Choose(const std::vector<UpstreamStatus>& servers, std::string_view zone,
                             Random& random);
// Whether the difference alone is worth a move.
bool MuchFarther(Duration round_trip, Duration other);
// Whether a proxy that is well served by `current` should still go to `best`. Of many proxies that
// ask at once, about as many are told to as would even out the load.
bool WorthMoving(const UpstreamStatus& current, const UpstreamStatus& best, std::string_view zone,
                 Random& random);

// Looks for an upstream among the endpoints and the members that it has heard of. While it
// searches, it asks each again and again, ever more slowly and with jitter. Otherwise it holds no
// connection.
class UpstreamSelector {
 public:
  explicit UpstreamSelector(const Env& env);

  // Replaces the members' URLs from the next search on.
  void Learn(std::vector<std::string> urls) { learned_ = std::move(urls); }
  // `shown` is the newest revision that the proxy has seen.
  void Start(Revision shown);
  void Stop() { candidates_.clear(); }
  [[nodiscard]] bool searching() const { return !candidates_.empty(); }

  // `urgent` says that clients are waiting. Returns what has been found, once there is something
  // and the others have had a moment to answer as well.
  std::vector<UpstreamStatus> Turn(bool only_healthy, bool urgent);
  // The connection over which `url` answered.
  std::unique_ptr<Service> Take(const Url& url);
  ClusterBinding& binding() { return binding_; }
  [[nodiscard]] const ClusterBinding& binding() const { return binding_; }
  // Why each has not been of use.
  [[nodiscard]] std::string DescribeProblem() const;

 private:
  struct Candidate {
    Url url;
    std::unique_ptr<Service> service;
    std::shared_ptr<UnaryCall> query;
    Instant asked;
    Instant next;
    int tries = 0;
    std::optional<UpstreamStatus> server;
    UpstreamStatus etcd_status;  // While its MemberList is asked for.
    std::string problem;         // Why there is no status.
  };

  void Add(const Url& url);
  void AddAdvertised(const std::vector<std::string>& urls);
  void Advance(Candidate& candidate, bool urgent);
  void Ask(Candidate& candidate, Method method);
  void OnAnswer(Candidate& candidate, const UnaryCall& query);
  Status ReadSurvey(const UnaryCall& query, UpstreamStatus& server) const;
  void Note(Candidate& candidate, Result<UpstreamStatus> server);
  [[nodiscard]] std::vector<UpstreamStatus> Eligible(bool only_healthy) const;

  const Env& env_;
  std::vector<std::string> learned_;
  ClusterBinding binding_;
  Revision shown_;
  std::vector<Candidate> candidates_;
  Instant started_;
  Instant first_found_ = kNever;
};
}  // namespace holdfast::proxy
