#pragma once
#include <map>
#include <memory>
#include <set>
#include <string>

#include "core/auth/rate_limit.h"
#include "core/server/handlers/hosts/signing.h"

namespace holdfast {
// Answers Enrol. It examines the caller's certificate, decides by its own state, has the log decide
// again, and only then signs.
class Enrolment {
 public:
  // One for each connection. Further callers get errors::kTooManyRequests.
  static constexpr std::size_t kMaxUnderWay = 1024;
  static constexpr std::size_t kMaxRequestBytes = 32 << 10;
  // Refusals a second, beyond which they are neither confirmed with the leader nor explained.
  static constexpr std::int64_t kRefusalsOfAddress = 10;
  static constexpr std::int64_t kRefusalsInAll = 100;

  Enrolment(LocalMember& member, Signing& signing) : member_(member), signing_(signing) {}

  void Serve(const CallPtr& call);

 private:
  struct Attempt;
  using AttemptPtr = std::shared_ptr<Attempt>;
  static constexpr std::size_t kMaxAddresses = 4096;  // Beyond it, all are forgotten.

  Status Read(Attempt& attempt) const;
  void Examine(const AttemptPtr& attempt);
  // `current` says that the state has just been confirmed, so that a refusal stands.
  void Decide(const AttemptPtr& attempt, bool current);
  void Sign(const AttemptPtr& attempt, const holdfastpb::Host& host);
  // Ends the call if its address, or all callers together, have been refused too often.
  bool Throttle(const Attempt& attempt);
  void End(const Attempt& attempt, const Error& error);
  void WriteAudit(const Attempt& attempt, const Error* error);

  LocalMember& member_;
  Signing& signing_;
  // The connections that have an attempt, by address and port. Attempts may outlive this object.
  std::shared_ptr<std::set<std::string>> under_way_ = std::make_shared<std::set<std::string>>();
  std::map<std::string, RateLimit> refusals_by_address_;
  RateLimit refusals_;
  std::size_t throttled_ = 0;  // Since the last line about that in the audit log.
  Instant next_throttle_line_;
};
}  // namespace holdfast
