#include "cli/enrol/commands.h"

#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <filesystem>

#include "cli/common/console.h"
#include "cli/enrol/renewer.h"
#include "conf/units.h"
#include "core/api/hosts/hosts.pb.h"

namespace holdfast::cli {
namespace {
std::string OrDash(const std::string& text) { return text.empty() ? "-" : text; }

Outcome EnrolHere(const conf::Values& values) {
  std::filesystem::path stem = TlsFilesAt(values.Text("tls")).key_file;
  if (stem.empty()) return UsageError("--tls DIR/NAME must say where the files go");
  RenewerOptions options{{stem.replace_extension(), values.Text("role")}};
  HOLDFAST_ASSIGN(options.token, ReadToken(values, "enrol-token"));
  options.endpoints = [urls = values.Urls("endpoints", /*tls=*/true)] { return urls; };
  ConsoleLogger log(true);
  Loop loop;
  HOLDFAST_ASSIGN(const auto renewer, Renewer::Open(loop, log, options));
  HOLDFAST_TRY(renewer->RenewNow());
  return Print(fmt::format("Wrote {}.crt, which lasts until {}. This command renews it.\n",
                           options.host.stem, TimeText(renewer->held().expires_at)));
}

std::string StateOf(const hf::Host& host, const hf::HostListResponse& list) {
  if (host.revoked()) return "revoked";
  const std::int64_t left = host.expires_at() - list.now();
  if (left <= 0) return "expired";
  if (!list.authorities().empty() && host.authority() != *list.authorities().rbegin())
    return "old-ca";
  return left < host.valid_for() / 4 ? "expiring" : "ok";
}

Outcome ListCertificates(Session& session) {
  HOLDFAST_ASSIGN(const auto list, session.Ask<hf::HostListResponse>(Method::kHostList));
  Grid grid{{"NAME", "ROLE", "EXPIRES", "STATE", "ADDRESS", "TOKEN"}, {}};
  for (const hf::Host& host : list.hosts()) {
    grid.rows.push_back({host.name(), OrDash(host.role()),
                         host.expires_at() == 0 ? "-" : TimeText(host.expires_at()),
                         StateOf(host, list), OrDash(host.address()), OrDash(host.token_id())});
  }
  return session.Show(grid, MessageJson(list));
}

Status CheckAllHaveMoved(Session& session) {
  HOLDFAST_ASSIGN(const auto list, session.Ask<hf::HostListResponse>(Method::kHostList));
  std::vector<std::string> names;
  for (const hf::Host& host : list.hosts()) {
    if (StateOf(host, list) == "old-ca") names.push_back(host.name());
  }
  if (names.empty()) return {};
  const std::size_t count = names.size();
  names.resize(std::min<std::size_t>(count, 10));
  return Error(
      Code::kFailedPrecondition,
      fmt::format("{} still on the old CA: {}{}; wait, renew or revoke them, or add --force",
                  count == 1 ? "1 host is" : fmt::format("{} hosts are", count),
                  absl::StrJoin(names, ", "), count > names.size() ? " and more" : ""));
}

Outcome ReplaceCa(Session& session) {
  hf::AuthorityReplaceRequest request;
  request.set_finish(session.values.Switch("finish"));
  const bool force = session.values.Switch("force");
  if (force && !request.finish()) return UsageError("--force goes with --finish");
  if (request.finish() && !force) HOLDFAST_TRY(CheckAllHaveMoved(session));
  HOLDFAST_ASSIGN(const auto answer,
                  session.Ask<hf::AuthorityReplaceResponse>(Method::kAuthorityReplace, request));
  return session.Say(request.finish()
                         ? "Only the newest CA is trusted now."
                         : "Members and proxies are moving to the new CA. Renew your clients' "
                           "certificates, and then run this with --finish.",
                     MessageJson(answer));
}

Outcome CreateEnrolToken(Session& session) {
  const conf::Values& values = session.values;
  if (!values.Given("role")) return UsageError("--role must say what its hosts may be");
  hf::EnrolTokenCreateRequest request;
  request.set_role(values.Text("role"));
  request.set_name(values.Text("name"));
  request.set_ttl(Seconds(values.Time("ttl")));
  if (values.Given("uses")) request.set_max_uses(values.Number("uses"));
  if (values.Given("valid-for")) request.set_valid_for(Seconds(values.Time("valid-for")));
  if (request.ttl() == 0 || (values.Given("valid-for") && request.valid_for() == 0))
    return UsageError("--ttl and --valid-for must be longer than 0");
  for (const std::string& host : values.List("host")) request.add_hosts(host);
  HOLDFAST_ASSIGN(const auto answer,
                  session.Ask<hf::EnrolTokenResponse>(Method::kEnrolTokenCreate, request));
  return session.Say(answer.token(), MessageJson(answer));
}

Outcome ListEnrolTokens(Session& session) {
  HOLDFAST_ASSIGN(const auto list,
                  session.Ask<hf::EnrolTokenListResponse>(Method::kEnrolTokenList));
  Grid grid{{"ID", "ROLE", "NAME", "EXPIRES", "USES", "STATE"}, {}};
  for (const hf::EnrolToken& token : list.tokens()) {
    const bool limited = token.max_uses() != 0;
    grid.rows.push_back(
        {token.id(), token.role(), OrDash(token.name()), TimeText(token.expires_at()),
         std::to_string(token.uses()) + (limited ? "/" + std::to_string(token.max_uses()) : ""),
         token.revoked()                               ? "revoked"
         : token.expires_at() <= list.now()            ? "expired"
         : limited && token.uses() >= token.max_uses() ? "spent"
                                                       : "ok"});
  }
  return session.Show(grid, MessageJson(list));
}

Outcome RevokeEnrolToken(Session& session) {
  hf::EnrolTokenRevokeRequest request;
  request.set_id(session.words[0]);
  return session.AskAndConfirm<hf::EnrolTokenResponse>(Method::kEnrolTokenRevoke, request);
}
}  // namespace

Outcome RevokeInCluster(Session& session) {
  hf::HostRevokeRequest request;
  request.set_name(session.words[0]);
  request.set_undo(session.values.Switch("undo"));
  HOLDFAST_ASSIGN(const auto answer,
                  session.Ask<hf::HostRevokeResponse>(Method::kHostRevoke, request));
  const hf::Host& host = answer.host();
  if (request.undo()) return session.Say("OK", MessageJson(answer));
  if (host.key().empty())
    Complain("no host has enrolled as " + Quoted(host.name()) + "; --undo takes this back");
  if (answer.token_usable())
    Complain("its token still enrols hosts; to end that: holdfast enrol-token revoke " +
             host.token_id());
  if (host.role() == kMemberRole)
    Complain("a member holds the CA's key; if it was stolen, run `holdfast cert replace-ca`");
  return session.Say("Revoked on every member and proxy.", MessageJson(answer));
}

// clang-format off
std::vector<Command> EnrolmentCommands() { return {
  {"cert enrol", "--tls DIR/NAME", 0, 0, "Get a client's certificate from the cluster, or renew it.",
   "holdfast cert enrol --tls certs/root --endpoints m1:2379 --enrol-token-file token\n"
   "holdfast cert enrol --tls certs/root --endpoints m1:2379",
   EnrolHere,
   {{"enrol-token", Kind::kSecret, "", "Needed only the first time.", "TOKEN"},
    {"enrol-token-file", Kind::kText, "", "A file that holds it.", "FILE"},
    {"role", Kind::kChoice, "client", "As in the token.", "client|proxy"}}},
  {"cert list", "", 0, 0, "List the enrolled hosts with their expiry, and the revoked names.",
   "holdfast cert list", InSession<ListCertificates>},
  {"cert replace-ca", "", 0, 0, "Move the enrolled hosts to a new CA.",
   "holdfast cert replace-ca\n"
   "holdfast cert replace-ca --finish",
   InSession<ReplaceCa>,
   {{"finish", Kind::kSwitch, "false", "Stop trusting the old CA, if every host has left it."},
    {"force", Kind::kSwitch, "false", "Even if some have not. They renew when they are back."}}},
  {"enrol-token create", "--role ROLE", 0, 0, "Print a token with which hosts get certificates.",
   "holdfast enrol-token create --role proxy --ttl 30d\n"
   "holdfast enrol-token create --role member --uses 2 --ttl 1h\n"
   "holdfast enrol-token create --role client --name root --uses 1",
   InSession<CreateEnrolToken>,
   {{"role", Kind::kChoice, "", "What its hosts may be.", "member|proxy|client"},
    {"name", Kind::kText, "", "The one name that it gives. A client's token needs it.", "NAME"},
    {"ttl", Kind::kDuration, "24h", "How long it enrols hosts. They renew without it."},
    {"uses", Kind::kNumber, "", "How many hosts it enrols. Any number if not given.", "", "", 1},
    {"valid-for", Kind::kDuration, "",
     "The lifetime of their certificates. If not given, 24h, or 90d for a client."},
    conf::Repeatable({"host", Kind::kList, "",
                      "A further name or address that those are valid for.", "HOST"})}},
  {"enrol-token list", "", 0, 0, "List the enrolment tokens.", "holdfast enrol-token list",
   InSession<ListEnrolTokens>},
  {"enrol-token revoke", "ID", 1, 1, "Revoke an enrolment token. Its hosts stay enrolled.",
   "holdfast enrol-token revoke 5f0c2a9d41e7b368", InSession<RevokeEnrolToken>},
}; }
// clang-format on
}  // namespace holdfast::cli
