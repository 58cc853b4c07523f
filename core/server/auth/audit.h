#pragma once
#include <string_view>

#include "core/api/service.h"
#include "core/base/logger.h"

namespace holdfast {
struct AuditEntry {
  std::string_view event;  // "login", "denied", "change", "proxied" or "enrol".
  std::string_view user;
  const Credentials& credentials;  // Only addresses and proxies' names are written.
  std::string_view action{};       // The method's name.
  std::string_view request{};      // In words, and without secrets.
  const Error* error = nullptr;
};

// Writes one line of JSON.
void Audit(Logger& log, const AuditEntry& entry);
// Writes a denial, if that is what `error` is.
void AuditRefusal(Logger& log, const CallInfo& call, std::string_view user, const Error& error);
}  // namespace holdfast
