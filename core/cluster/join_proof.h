#pragma once
#include <string>

#include "core/auth/secrets.h"
#include "core/peer/peer_transport.h"

// Shows knowledge of the --join-token without sending it.
namespace holdfast {
// For this request only. Empty without a token.
inline std::string JoinProof(const std::string& token, const peer::JoinRequest& request) {
  if (token.empty()) return {};
  std::string subject;
  AppendFixed(subject, request.directory());
  for (const std::string& url : request.peer_urls()) AppendSized(subject, url);
  return Hmac(token, subject);
}

// For `holdfast cluster init`.
inline std::string ClusterInitProof(const std::string& token) {
  return Hmac(token, "cluster init");
}
}  // namespace holdfast
