#pragma once
#include <list>
#include <memory>

#include "core/runtime/peer_link.h"

namespace holdfast {
// Every address behind a --join name: those of HOST:PORT, or, for a name with no port, of each
// target of its SRV records. It blocks. At most kMaxJoinAddresses.
constexpr std::size_t kMaxJoinAddresses = 32;
Result<std::vector<Url>> ResolveJoinName(const std::string& name, bool tls);

// The targets and ports in a DNS answer.
std::vector<Url> ReadSrvAnswer(std::string_view answer);

// Sends one frame to whoever is behind a --join name. Each time it resolves the name and dials
// afresh, so that a load balancer that led nowhere, or back here, gets another chance.
class JoinDialer {
 public:
  // Past it, the oldest attempt is dropped.
  static constexpr std::size_t kMaxAttempts = 128;

  JoinDialer(LinkEnv& env, bool tls);
  ~JoinDialer();

  // Dropped while the name is still being resolved for the last one.
  void Send(const std::string& name, std::string_view frame);

 private:
  class Attempt;

  LinkEnv& env_;
  bool tls_;
  bool resolving_ = false;
  std::list<Attempt> attempts_;
  std::unique_ptr<Worker> resolver_;
};
}  // namespace holdfast
