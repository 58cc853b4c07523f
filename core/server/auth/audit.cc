#include "core/server/auth/audit.h"

#include <fmt/core.h>

#include "core/api/errors.h"
#include "core/base/text.h"

namespace holdfast {
namespace {
constexpr std::size_t kMaxFieldBytes = 2048;

void AppendField(std::string& out, std::string_view name, std::string_view text) {
  if (text.empty()) return;
  out += fmt::format("{}\"{}\":", out.empty() ? '{' : ',', name);
  AppendJsonString(out, text.substr(0, kMaxFieldBytes));
}
}  // namespace

void Audit(Logger& log, const AuditEntry& entry) {
  std::string line;
  AppendField(line, "event", entry.event);
  AppendField(line, "outcome", entry.error == nullptr ? "ok" : "failed");
  AppendField(line, "user", entry.user);
  AppendField(line, "address", entry.credentials.address);
  // Only the last hop's address and name are ones that this member saw for itself.
  const Credentials* proxy = entry.credentials.via.get();
  std::string below;
  for (; proxy != nullptr && proxy->via != nullptr; proxy = proxy->via.get())
    below += (below.empty() ? "" : ",") + proxy->certificate_name;
  if (proxy != nullptr) {
    AppendField(line, "proxy", proxy->address);
    AppendField(line, "proxy_name", proxy->certificate_name);
    AppendField(line, "lower_proxies", below);
  }
  AppendField(line, "action", entry.action);
  AppendField(line, "request", entry.request);
  if (entry.error != nullptr) AppendField(line, "reason", entry.error->ToString());
  log.Info(line + '}');
}

void AuditRefusal(Logger& log, const CallInfo& call, std::string_view user, const Error& error) {
  if (error != errors::kPermissionDenied && error != errors::kInvalidToken &&
      error != errors::kUserEmpty) {
    return;
  }
  Audit(log, {.event = "denied",
              .user = user,
              .credentials = *call.credentials,
              .action = ActionName(call.method),
              .error = &error});
}
}  // namespace holdfast
