#include "cli/import/passwords.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include "cli/import/mirror.h"
#include "core/api/errors.h"
#include "core/api/etcd/auth.pb.h"
#include "core/api/etcd/maintenance.pb.h"
#include "core/auth/secrets.h"
#include "core/member/restore.h"
#include "core/runtime/files/backup_file.h"

namespace holdfast::cli::importing {
namespace {
Result<std::unique_ptr<storage::File>> FetchSnapshot(ClusterClient& source) {
  HOLDFAST_ASSIGN(auto file, CreateTemporaryFile());
  Session& session = source.session();
  std::optional<Status> outcome;
  const auto end = [&](const Status& status) {
    if (!outcome) outcome = status;
    session.loop.Stop();
  };
  Timer silence(session.loop,
                [&] { end(errors::kTimedOut.Because("its snapshot does not come")); });
  silence.Set(Now() + session.options.timeout);
  std::uint64_t size = 0;
  const auto on_message = [&](std::string_view message) {
    pb::SnapshotResponse part;
    Status status = ParseMessage(message, part);
    if (status.ok()) status = file->Write(size, part.blob());
    if (!status.ok()) return end(status);
    size += part.blob().size();
    silence.Set(Now() + session.options.timeout);
  };
  const auto call = session.client.Start(Method::kSnapshot, "", 24h, {on_message, end});
  while (!outcome) session.loop.Run();
  if (!outcome->ok()) return source.Annotate(outcome->error());
  return file;
}

void SayNotCopied(std::string_view why, const Accounts& accounts) {
  const auto name = [](std::string* out, const auto& user) { *out += user.first; };
  Progress::Say(fmt::format(
      "Passwords are not copied, as {}. Set them at the target with `holdfast user passwd`: {}",
      why, absl::StrJoin(accounts.users, ", ", name)));
}
}  // namespace

Status CopyPasswords(const Accounts& wanted, ClusterClient& source, ClusterClient& target) {
  if (wanted.users.empty()) return {};
  // etcd 3.4 lacks this call. It would pass over a hash, and set the empty password.
  const Status takes_hashes = target.Send(Method::kAuthStatus, pb::AuthStatusRequest());
  if (!takes_hashes.ok() && takes_hashes.error().code == Code::kUnimplemented) {
    SayNotCopied("the target is older than etcd 3.5", wanted);
    return {};
  }
  HOLDFAST_TRY(takes_hashes);
  auto snapshot = FetchSnapshot(source);
  if (!snapshot.ok() && snapshot.error().code == Code::kUnimplemented) {
    SayNotCopied("the source gives no snapshot", wanted);
    return {};
  }
  HOLDFAST_TRY(snapshot);
  HOLDFAST_ASSIGN(const AccessTables tables,
                  ReadAccessOfBackup({std::move(snapshot).value(), "the source's snapshot"}));
  // A new password would end the import's own login. A login token does not say whose it is.
  const client::ClientOptions& own = target.session().options;
  const std::string own_user =
      own.token.empty() || PrintOf(own.token) ? own.user : std::string(kRoot);
  std::size_t copied = 0;
  for (const auto& [name, user] : tables.users) {
    const bool has_password = !user.password_hash.empty();
    if (!wanted.users.contains(name) || (!has_password && name == kRoot)) continue;
    if (name == own_user) {
      Progress::Say(fmt::format(
          "User {} keeps the password with which the import logs in to the target.", Quoted(name)));
      continue;
    }
    pb::AuthUserChangePasswordRequest request;
    request.set_name(name);
    if (has_password) {
      request.set_hashedpassword(absl::Base64Escape(user.password_hash));
    } else {
      request.set_password(UnknownPassword());  // An earlier copy may have given it one.
    }
    HOLDFAST_TRY(target.Send(Method::kUserChangePassword, request));
    copied += has_password ? 1 : 0;
  }
  Progress::Say(fmt::format("Copied the passwords of {} users.", copied));
  return {};
}
}  // namespace holdfast::cli::importing
