#include <fmt/core.h>

#include "cli/common/command.h"
#include "cli/common/console.h"
#include "tls/authority.h"

namespace holdfast::cli {
namespace {
Result<std::string> Folder(const conf::Values& values) {
  std::string folder = values.Text("dir");
  if (folder.empty()) return UsageError("--dir must name the authority's folder");
  while (folder.size() > 1 && folder.ends_with('/')) folder.pop_back();
  return folder;
}

Result<Duration> Lifetime(const conf::Values& values) {
  const Duration lifetime = values.Time("valid-for");
  if (lifetime < 1s) return UsageError("--valid-for must be at least 1s");
  return lifetime;
}

Outcome Init(const conf::Values& values) {
  HOLDFAST_ASSIGN(const auto folder, Folder(values));
  HOLDFAST_ASSIGN(const auto lifetime, Lifetime(values));
  HOLDFAST_TRY(tls::CreateAuthority(folder, lifetime));
  return Print(fmt::format(
      "Made an authority. Every host needs {0}/ca.crt; none needs {0}/ca.key, so keep it apart.\n",
      folder));
}

Outcome Issue(const conf::Values& values) {
  HOLDFAST_ASSIGN(const auto folder, Folder(values));
  HOLDFAST_ASSIGN(const auto lifetime, Lifetime(values));
  tls::Holder holder{values.words()[0], tls::Role::kClient, values.List("host"), lifetime};
  std::string role = values.Text("role");
  if (role.empty()) role = holder.hosts.empty() ? "client" : "member";
  if (role != "client") holder.role = role == "member" ? tls::Role::kMember : tls::Role::kProxy;
  if (role == "proxy" && holder.hosts.empty()) holder.hosts = {"localhost", "127.0.0.1", "::1"};
  HOLDFAST_TRY(tls::Issue(folder, holder));
  HOLDFAST_TRY(
      Print(fmt::format("Wrote {0}/{1}.crt and {0}/{1}.key, for a {2}. Use --tls {0}/{1}\n", folder,
                        holder.name, role)));
  if (role == "member" && !values.Given("role")) {
    PrintToStderr("A member's certificate passes as a peer. For a proxy, add --role proxy.\n");
  }
  return Exit::kOk;
}

Outcome RevokeCertificate(const conf::Values& values) {
  HOLDFAST_ASSIGN(const auto folder, Folder(values));
  HOLDFAST_TRY(tls::Revoke(folder, values.words()[0]));
  return Print(fmt::format("Revoked. Copy {}/ca.crl to every member and proxy.\n", folder));
}

constexpr Setting kDir{"dir", Kind::kText, "", "The authority's folder.", "DIR"};
}  // namespace

// clang-format off
std::vector<Command> CertCommands() { return {
  {"cert init", "--dir DIR", 0, 0, "Make a certificate authority.",
   "holdfast cert init --dir certs", Init,
   {kDir, {"valid-for", Kind::kDuration, "3650d", "Its lifetime."}}, Family::kLocal},
  {"cert issue", "--dir DIR NAME", 1, 1, "Issue or renew DIR/NAME.crt and DIR/NAME.key.",
   "holdfast cert issue --dir certs m1 --host m1.example.com --host 127.0.0.1\n"
   "holdfast cert issue --dir certs proxy --role proxy\n"
   "holdfast cert issue --dir certs app",
   Issue,
   {kDir,
    conf::Repeatable(
        {"host", Kind::kList, "", "A name or an address at which it is dialled.", "HOST"}),
    {"role", Kind::kChoice, "",
     "Only a member passes as a peer. If not given: a member with --host, a client without.",
     "member|proxy|client"},
    {"valid-for", Kind::kDuration, conf::Default(tls::Holder().lifetime), "Its lifetime."}},
   Family::kLocal},
  {"cert revoke", "--dir DIR NAME", 1, 1, "Add a name's certificates to DIR/ca.crl.",
   "holdfast cert revoke --dir certs app", RevokeCertificate, {kDir}, Family::kLocal},
}; }
// clang-format on
}  // namespace holdfast::cli
