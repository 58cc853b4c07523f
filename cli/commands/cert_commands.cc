#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include "cli/common/command.h"
#include "cli/common/console.h"
#include "cli/enrol/commands.h"
#include "core/base/text.h"
#include "tls/authority.h"

namespace holdfast::cli {
namespace {
constexpr const char* kRoles = "member|proxy|client";  // In the order of tls::Role.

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
  tls::Holder holder{
      values.words()[0], {}, values.List("host"), lifetime, values.Switch("new-key")};
  if (!values.Text("role").empty())
    holder.role = static_cast<tls::Role>(values.ChoiceIndex("role"));
  HOLDFAST_ASSIGN(const tls::Issued issued, tls::Issue(folder, holder));
  std::string whom(SplitList(kRoles, '|').at(static_cast<std::size_t>(issued.role)));
  if (!issued.hosts.empty()) whom += " at " + absl::StrJoin(issued.hosts, ", ");
  const std::string stem = folder + "/" + holder.name;
  HOLDFAST_TRY(Print(
      issued.new_key
          ? fmt::format("Wrote {0}.crt and {0}.key, for a {1}. Use --tls {0}\n", stem, whom)
          : fmt::format("Renewed {}.crt, for a {}. Its key is the same; --new-key makes another.\n",
                        stem, whom)));
  if (issued.role == tls::Role::kMember && !holder.role && !issued.renewed) {
    PrintToStderr("A member's certificate passes as a peer. For a proxy, add --role proxy.\n");
  }
  return Exit::kOk;
}

Outcome RevokeCertificate(const conf::Values& values) {
  if (!values.Given("dir")) return Session::Run(values, RevokeInCluster);
  if (values.Switch("undo")) return UsageError("--undo works only in a cluster, without --dir");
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
  {"cert issue", "--dir DIR NAME", 1, 1, "Issue DIR/NAME.crt and DIR/NAME.key, or renew the first.",
   "holdfast cert issue --dir certs m1 --host m1.example.com --host 127.0.0.1\n"
   "holdfast cert issue --dir certs proxy --role proxy\n"
   "holdfast cert issue --dir certs app",
   Issue,
   {kDir,
    conf::Repeatable(
        {"host", Kind::kList, "", "A name or an address at which it is dialled. A renewal keeps "
         "the old ones, unless any is given.", "HOST"}),
    {"role", Kind::kChoice, "",
     "Only a member passes as a peer. If not given, a renewal keeps its role; a new name is a "
     "member with --host, and a client without.", kRoles},
    {"new-key", Kind::kSwitch, "false", "Replace the key, which a renewal otherwise keeps."},
    {"valid-for", Kind::kDuration, conf::Default(tls::Holder().lifetime), "Its lifetime."}},
   Family::kLocal},
  {"cert revoke", "NAME", 1, 1, "Have every member and proxy refuse a name's certificates.",
   "holdfast cert revoke web7\n"
   "holdfast cert revoke --dir certs app",
   RevokeCertificate,
   {{"undo", Kind::kSwitch, "false", "Accept them again."},
    {"dir", Kind::kText, "", "Ask no cluster, and add them to DIR/ca.crl.", "DIR"}}},
}; }
// clang-format on
}  // namespace holdfast::cli
