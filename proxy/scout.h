#pragma once
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/base/ids.h"
#include "core/feed/local_call.h"
#include "proxy/context.h"

namespace holdfast::proxy {
// What one possible upstream said of itself.
struct Finding {
  Url url;
  bool etcd = false;
  ClusterId cluster{};     // Zero if it would not say.
  std::uint64_t node = 0;  // Its member id, or its id as a proxy.
  std::string zone;
  std::string problem;
  std::uint64_t feeds = 0;
  bool inviting = false;
  std::vector<std::uint64_t> path;
  Duration round_trip{};  // With the handshakes.
};

// Reads the answer to etcd's Status into `finding`. Fails if that member is of no use.
Status ReadEtcdStatus(const feed::Query& status, Finding& finding);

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
  // Only `cluster` will do, unless it is zero.
  void Start(ClusterId cluster);
  void Stop();
  [[nodiscard]] bool searching() const { return !candidates_.empty(); }

  // `hurry` says that clients are waiting. Returns what has been found, once there is something and
  // the others have had a moment to answer as well.
  std::vector<Finding> Turn(bool only_healthy, bool hurry);
  // The connection over which `url` answered.
  std::unique_ptr<Service> Take(const Url& url);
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
    std::string trouble;
  };

  void Add(const Url& url);
  void AddLearned();
  void Advance(Candidate& candidate, bool hurry);
  void Ask(Candidate& candidate, Method method);
  Result<Finding> Read(const Candidate& candidate, const feed::Query& query);
  void Note(Candidate& candidate, Result<Finding> finding);
  [[nodiscard]] std::vector<Finding> Eligible(bool only_healthy) const;

  Context& context_;
  std::vector<std::string> learned_;
  // The endpoints at which the present cluster has answered. Only they can bring in another.
  std::vector<Url> proven_;
  ClusterId cluster_{};
  std::vector<Candidate> candidates_;
  Instant started_;
  Instant first_found_ = kNever;
};
}  // namespace holdfast::proxy
