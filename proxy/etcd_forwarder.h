#pragma once
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "proxy/arrival.h"
#include "proxy/uplink.h"

namespace holdfast::proxy {
// Passes calls on to etcd, each with its own caller's credentials. When the member is lost, reads
// and calls that never left go to the next one. A write that may have been applied is never sent
// again, and a stream ends, so that its client resumes it. Beyond 16,384 calls under way, not
// counting streams that have been passed on, they are refused.
class EtcdForwarder {
 public:
  EtcdForwarder(Context& context, Uplink& uplink) : context_(context), uplink_(uplink) {}
  ~EtcdForwarder();

  void Forward(Arrival arrival);
  void Turn();
  [[nodiscard]] bool waiting() const { return !waiting_.empty(); }

 private:
  // etcd has no HTTP Basic, so the proxy logs in for such callers.
  struct Login {
    std::shared_ptr<feed::Query> query;
    Instant asked;
  };
  struct Job {
    Arrival arrival;
    Instant arrived;
    Instant not_before{};
    std::shared_ptr<Login> login{};
    bool logged_in_again = false;
    bool answered = false;
    std::shared_ptr<const void> place{};  // A share of `places_`, for as long as it counts.
  };
  using JobPtr = std::shared_ptr<Job>;

  // Returns whether it is no longer waiting.
  bool TrySend(const JobPtr& job);
  // Null means not yet.
  Result<std::shared_ptr<const Credentials>> CredentialsFor(Job& job, Service& etcd);
  void OnError(const JobPtr& job, Error error, bool masked);
  void ForgetLogin(Job& job);

  Context& context_;
  Uplink& uplink_;
  std::list<JobPtr> waiting_;
  std::shared_ptr<const void> places_ = std::make_shared<char>();
  std::map<std::pair<std::string, std::string>, std::shared_ptr<Login>> logins_;
  // Calls to etcd end when the connection does, which may be after this is gone.
  std::shared_ptr<const void> alive_ = std::make_shared<char>();
};
}  // namespace holdfast::proxy
