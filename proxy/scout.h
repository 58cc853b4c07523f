#pragma once
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/base/ids.h"
#include "core/feed/local_call.h"
#include "proxy/cluster_binding.h"
#include "proxy/context.h"

namespace holdfast::proxy {
// Reads the answer to etcd's Status into `finding`. Fails if that member is of no use.
Status ReadEtcdStatus(const feed::Query& status, Finding& finding);
// The same for its MemberList, which an etcd may refuse an anonymous caller.
void ReadEtcdMembers(const feed::Query& list, Finding& finding);

// The best of `findings`, which is not empty: a healthy one, then one in `zone`, then one that is
// near, then one with few feeds.
const Finding& Choose(const std::vector<Finding>& findings, std::string_view zone, Random& random);
// Whether a proxy that is well served by `current` should still go to `best`. Of many proxies that
// ask at once, about as many are told to as would even out the load.
bool WorthMoving(const Finding& current, const Finding& best, std::string_view zone,
                 Random& random);

// Looks for an upstream among the endpoints and the members that it has heard of. While it
// searches, it asks each again and again, ever more slowly and with jitter. Otherwise it holds no
// connection.
class Scout {
 public:
  explicit Scout(Context& context);
  ~Scout();

  // Replaces the members' URLs from the next search on.
  void Learn(std::vector<std::string> urls) { learned_ = std::move(urls); }
  // `shown` is the newest revision that the proxy has seen.
  void Start(Revision shown);
  void Stop();
  [[nodiscard]] bool searching() const { return !candidates_.empty(); }

  // `hurry` says that clients are waiting. Returns what has been found, once there is something and
  // the others have had a moment to answer as well.
  std::vector<Finding> Turn(bool only_healthy, bool hurry);
  // The connection over which `url` answered.
  std::unique_ptr<Service> Take(const Url& url);
  ClusterBinding& binding() { return binding_; }
  [[nodiscard]] const ClusterBinding& binding() const { return binding_; }
  // Why each has not been of use.
  [[nodiscard]] std::string Trouble() const;

 private:
  struct Candidate {
    Url url;
    std::unique_ptr<Service> service;
    std::shared_ptr<feed::Query> query;
    Instant asked;
    Instant next;
    int tries = 0;
    std::optional<Finding> finding;
    Finding etcd_status;  // While its MemberList is asked for.
    std::string trouble;  // Why there is no finding.
  };

  void Add(const Url& url);
  void AddLearned();
  void Advance(Candidate& candidate, bool hurry);
  void Ask(Candidate& candidate, Method method);
  void OnAnswer(Candidate& candidate, const feed::Query& query);
  Status ReadSurvey(const feed::Query& query, Finding& finding) const;
  void Note(Candidate& candidate, Result<Finding> finding);
  [[nodiscard]] std::vector<Finding> Eligible(bool only_healthy) const;

  Context& context_;
  std::vector<std::string> learned_;
  ClusterBinding binding_;
  Revision shown_;
  std::vector<Candidate> candidates_;
  Instant started_;
  Instant first_found_ = kNever;
};
}  // namespace holdfast::proxy
