// `holdfast import`: its flags, and its clients of the source and the target.
#include <fmt/core.h>

#include "cli/common/console.h"
#include "cli/common/dial_config.h"
#include "cli/import/importer.h"
#include "cli/import/v2_check.h"
#include "core/api/tenant.pb.h"

namespace holdfast::cli {
namespace importing {
namespace {
// clang-format off
const std::vector<Setting> kFlags{
  conf::Repeatable({"from", Kind::kAddresses, "",
   "The source: the client addresses of an etcd, or of a Holdfast."}),
  {"follow", Kind::kSwitch, "false", "After the copy, track the source's changes until a cut-over."},
  {"cut-over", Kind::kSwitch, "false",
   "End an import that is following. Stop the source's clients first."},
  {"settle", Kind::kDuration, "2s", "For how long nobody may write to the source before the end."},
  {"abandon", Kind::kSwitch, "false",
   "End an import as it stands, without the source and without comparing."},
  {"into-etcd", Kind::kSwitch, "false", "The target is an etcd. Keys get new revisions there."},
  {"allow-lower-revisions", Kind::kSwitch, "false",
   "With --into-etcd: go on though its revision is below the source's."},
  {"allow-open-target", Kind::kSwitch, "false",
   "Go on though the source demands a login or a certificate, and the target does not."},
  {"skip-v2-keys", Kind::kSwitch, "false", "Go on though the source has v2 keys, which are not copied."},
  {"from-user", Kind::kSecret, "", "Log in to the source as a user with the root role.",
   "NAME[:PASSWORD]"},
  {"from-password-file", Kind::kText, "", "A file that holds that user's password.", "FILE"},
  {"from-token-file", Kind::kText, "", "A file that holds a token for the source.", "FILE"},
  {"from-tls", Kind::kText, "", "As --tls, for the source.", "DIR/NAME"},
  {"from-cacert", Kind::kText, "", "Trust a source from these CAs.", "FILE"},
  {"from-cert", Kind::kText, "", "The certificate to show the source.", "FILE"},
  {"from-key", Kind::kText, "", "Its key.", "FILE"},
  {"from-insecure-skip-tls-verify", Kind::kSwitch, "false",
   "Do not check the source's certificate."},
};
// clang-format on

Status ReadSourceIdentity(const conf::Values& values, client::ClientOptions& options) {
  if (values.Given("from-token-file")) {
    if (values.Given("from-user")) return UsageError("give --from-user or --from-token-file");
    Result<std::string> token = ReadSecret(values.Text("from-token-file"));
    HOLDFAST_TRY(token);
    options.token = std::move(token).value();
  }
  options.user = values.Text("from-user");
  if (values.Given("from-password-file")) {
    if (options.user.empty()) return UsageError("--from-password-file needs --from-user");
    Result<std::string> password = ReadSecret(values.Text("from-password-file"));
    HOLDFAST_TRY(password);
    options.password = std::move(password).value();
  } else if (const std::size_t colon = options.user.find(':'); colon != std::string::npos) {
    options.password = options.user.substr(colon + 1);
    options.user.resize(colon);
  } else if (!options.user.empty()) {
    return UsageError("--from-user needs a password: NAME:PASSWORD, or --from-password-file");
  }
  return {};
}

Outcome Abandon(Session& session, TargetWriter& writer) {
  Step step;
  step.mutable_abandon();
  HOLDFAST_TRY(writer.Take(step));
  return session.Say("The import was ended without comparing, and the target takes writes.",
                     R"({"cut_over":false})");
}

Outcome Report(const Session& session, const Summary& summary) {
  return session.Say(
      fmt::format(
          "Cut over at revision {}. Both sides agree on {} keys, {} leases, {} users and {} "
          "roles.",
          summary.revision, summary.keys, summary.leases, summary.users, summary.roles),
      fmt::format(
          R"({{"cut_over":true,"revision":{},"keys":{},"leases":{},"users":{},"roles":{}}})",
          summary.revision, summary.keys, summary.leases, summary.users, summary.roles));
}

Outcome Import(Session& given) {
  const conf::Values& values = given.values;
  const Options options{values.Switch("follow"), values.Switch("cut-over"),
                        values.Switch("allow-open-target"), values.Switch("allow-lower-revisions"),
                        values.Time("settle")};
  if (options.follow + options.cut_over + values.Switch("abandon") > 1) {
    return UsageError("give only one of --follow, --cut-over and --abandon");
  }
  // A page of keys takes longer than the usual call.
  client::ClientOptions target_options = given.options;
  if (!values.Given("command-timeout")) target_options.timeout = 30s;
  Session session(values, given.loop, target_options);
  ClusterClient target("target", session);
  const auto writer =
      values.Switch("into-etcd") ? MakeEtcdWriter(target) : MakeHoldfastWriter(target);
  if (values.Switch("abandon")) return Abandon(session, *writer);
  if (values.List("from").empty()) return UsageError("--from must name the source");

  ConsoleLogger log(/*enabled=*/true);
  const DialConfig source_config = ReadDialConfig(values, "from", "from-");
  auto source_options = ReadClientOptions(values, source_config, log);
  HOLDFAST_TRY(source_options);
  HOLDFAST_TRY(ReadSourceIdentity(values, *source_options));
  source_options->timeout = target_options.timeout;
  Session source_session(values, given.loop, *source_options);
  ClusterClient source("source", source_session);
  HOLDFAST_TRY(source.ReadHeader());
  // Only a Holdfast answers this, and its v2 keys are v3 keys.
  const auto tenants = source.Ask<holdfastpb::TenantListResponse>(Method::kTenantList,
                                                                  holdfastpb::TenantListRequest());
  if (tenants.ok() && !tenants->tenants().empty()) {
    Complain(
        "the source has tenants; their keys, users and roles are copied, but not their jails, "
        "quotas or tokens");
  }
  const bool from_etcd = !tenants.ok() && tenants.error().code != Code::kPermissionDenied;
  if (from_etcd)
    HOLDFAST_TRY(CheckV2Keys(given.loop, source_config, values.Switch("skip-v2-keys")));

  const Result<std::optional<Summary>> summary = RunImport(source, target, *writer, options);
  if (!summary.ok() && summary.error() == kSourceInUse) {
    Complain(summary.error().ToString() +
             "; the import stays open: stop the source's clients, then run it with --cut-over");
    return Exit::kConditionFailed;
  }
  HOLDFAST_TRY(summary);
  if (*summary) return Report(session, **summary);
  return session.Say("Another run has taken the import over.", R"({"cut_over":false})");
}
}  // namespace
}  // namespace importing

std::vector<Command> ImportCommands() {
  return {{"import", "--from ENDPOINTS", 0, 0,
           "Copy a running etcd into this cluster, which must be empty.",
           "holdfast import --from etcd1:2379 --endpoints m1:2379\n"
           "holdfast import --from etcd1:2379 --endpoints m1:2379 --follow\n"
           "holdfast import --from etcd1:2379 --endpoints m1:2379 --cut-over",
           InSession<importing::Import>, importing::kFlags}};
}
}  // namespace holdfast::cli
