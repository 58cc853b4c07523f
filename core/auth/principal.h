#pragma once
#include <cstdint>
#include <string>
#include <vector>

#include "core/base/bytes.h"

namespace holdfast {
// The numbers are stored.
enum class Proof : std::uint8_t {
  kNone = 0,
  kPassword = 1,  // Or a token from logging in.
  kToken = 2,     // A long-lived one.
  kCertificate = 3,
  kMember = 4,  // The cluster's own chores. No credentials lead here.
};

// Who a caller proved to be. It holds no secret, and goes into the log, so that applying a command
// can ask again whether the proof still stands and what the user may do.
struct Principal {
  Proof proof = Proof::kNone;
  std::string user;
  std::uint64_t serial = 0;          // Which of the user's passwords, or which token.
  std::vector<std::string> proxies;  // On whose word a certificate's name is taken.
  std::uint64_t login = 0;           // The id of the login whose token was shown, if one was.

  bool operator==(const Principal&) const = default;
};

// Without what members at that feature level cannot read.
Principal AtFeatureLevel(Principal principal, std::uint32_t level);
void AppendPrincipal(std::string& out, const Principal& principal);
// Fails the reader if it is malformed.
Principal ReadPrincipal(ByteReader& reader);
}  // namespace holdfast
