#pragma once
#include <list>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "proxy/forward/buffered_call.h"
#include "proxy/upstream/upstream_connection.h"

namespace holdfast::proxy {
// Passes calls on to etcd, each with its own caller's credentials. When the member is lost, reads
// and calls that never left go to the next one. A write that may have been applied is never sent
// again, and a stream ends, so that its client resumes it. A large answer is passed on while it
// arrives, and fails if the member is lost midway. Beyond 16,384 calls under way, not
// counting streams that have been passed on, they are refused. A serializable read is asked again
// until etcd has reached what the proxy has shown.
class EtcdForwarder {
 public:
  EtcdForwarder(const Env& env, UpstreamConnection& upstream) : env_(env), upstream_(upstream) {}

  void Forward(BufferedCall buffered);
  void Turn();
  [[nodiscard]] bool waiting() const { return !waiting_.empty(); }

 private:
  // etcd has no HTTP Basic, so the proxy logs in for such callers.
  struct Login {
    std::shared_ptr<UnaryCall> query;
    Instant asked;
  };
  struct Job {
    BufferedCall buffered;
    Instant arrived;
    Instant not_before{};
    std::shared_ptr<Login> login{};
    bool logged_in_again = false;
    bool answered = false;
    // Of a message that comes in parts: its size until the first, and the bytes still to come.
    std::size_t announced = 0;
    std::size_t bytes_to_come = 0;
    bool behind = false;  // Its last answer would have gone back in time, and was dropped.
    std::shared_ptr<const void> place{};  // A share of `places_`, for as long as it counts.
  };
  using JobPtr = std::shared_ptr<Job>;

  // Returns whether it is no longer waiting.
  bool TrySend(const JobPtr& job);
  // Whether to pass on a message or part of `size` bytes. Not if its answer is from before `least`.
  bool Admit(Job& job, std::string_view start, std::size_t size, Revision least);
  // Null means not yet.
  Result<std::shared_ptr<const Credentials>> CredentialsFor(Job& job, Service& etcd);
  void OnError(const JobPtr& job, Error error, bool masked);
  void ForgetLogin(Job& job);

  const Env& env_;
  UpstreamConnection& upstream_;
  std::list<JobPtr> waiting_;
  std::shared_ptr<const void> places_ = std::make_shared<char>();
  std::map<std::pair<std::string, std::string>, std::shared_ptr<Login>> logins_;
  // Calls to etcd end when the connection does, which may be after this is gone.
  std::shared_ptr<const void> alive_ = std::make_shared<char>();
};
}  // namespace holdfast::proxy
