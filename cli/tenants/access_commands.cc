#include <absl/strings/str_join.h>
#include <absl/time/time.h>
#include <fmt/core.h>

#include "cli/client/invocation.h"
#include "cli/common/console.h"
#include "cli/tenants/changes.h"
#include "cli/tenants/document_file.h"
#include "conf/units.h"
#include "core/api/errors.h"
#include "core/api/etcd/auth.pb.h"
#include "core/api/tenant.pb.h"
#include "core/base/text.h"
#include "gateway/tenants/requests.h"

namespace holdfast::cli {
namespace {
// Standard output has the token alone, so that `token=$(holdfast ...)` works.
template <typename Response>
Outcome ShowToken(Session& session, const Result<Response>& answer, std::string_view whose) {
  HOLDFAST_TRY(answer);
  if (session.format == Format::kTable) {
    PrintToStderr(fmt::format("The token of {}, shown only this once:\n", Printable(whose)));
  }
  return session.Say(answer->token(), MessageJson(*answer));
}

// The cluster keeps only a token's hash, and by the time that `holdfast ... > FILE` runs a second
// time the shell has emptied FILE. Only a new token leaves that file working. The earlier tokens
// stay valid, as others may hold them.
Result<hf::TokenResponse> CreateFurtherToken(Session& session, const std::string& user,
                                             std::int64_t ttl, const std::string& reason) {
  hf::TokenCreateRequest request;
  request.set_user(user);
  request.set_ttl(ttl);
  auto answer = session.Ask<hf::TokenResponse>(Method::kTokenCreate, request);
  if (answer.ok()) Complain(reason + "; this is a further token, and the earlier ones still work");
  return answer;
}

Outcome AuthInit(Session& session) {
  hf::AuthInitRequest request;
  if (session.values.Given("password-file")) {
    HOLDFAST_ASSIGN(const auto password, ReadSecret(session.values.Text("password-file")));
    request.set_password(password);
  }
  auto answer = session.Ask<hf::TokenResponse>(Method::kAuthInit, request);
  if (!answer.ok() && answer.error() == errors::kAuthAlreadyOn) {
    answer =
        CreateFurtherToken(session, "root", 0, "auth is already on, and root keeps its password");
  }
  return ShowToken(session, answer, "root");
}

Outcome Explain(Session& session) {
  const std::string& right = session.words[1];
  if (right != "read" && right != "write")
    return UsageError(Quoted(right) + " is not read or write");
  hf::ExplainRequest request;
  request.set_user(session.words[0]);
  request.set_write(right == "write");
  request.set_key(session.words[2]);
  HOLDFAST_ASSIGN(const auto answer, session.Ask<hf::ExplainResponse>(Method::kExplain, request));
  HOLDFAST_TRY(session.Say(answer.explanation(), MessageJson(answer)));
  return answer.allowed() ? Exit::kOk : Exit::kConditionFailed;
}

template <Method kMethod>
Outcome ProxyGrants(Session& session) {
  hf::ProxyGrantRequest request;
  if (!session.words.empty()) {
    request.set_proxy(session.words[0]);
    request.set_user(session.words[1]);
  }
  HOLDFAST_ASSIGN(const auto answer, session.Ask<hf::ProxyGrantsResponse>(kMethod, request));
  Grid grid{{"PROXY", "SPEAKS FOR"}, {}};
  for (const auto& grant : answer.grants()) grid.rows.push_back({grant.proxy(), grant.user()});
  return session.Show(grid, MessageJson(answer));
}

Status ReadSettings(const conf::Values& values, hf::TenantSettings& settings) {
  if (values.Given("jail")) settings.set_jail(values.Switch("jail"));
  if (values.Given("max-bytes")) settings.set_max_bytes(values.Number("max-bytes"));
  if (values.Given("max-keys")) settings.set_max_keys(values.Number("max-keys"));
  if (values.Given("max-watches")) settings.set_max_watches(values.Number("max-watches"));
  if (values.Given("max-leases")) settings.set_max_leases(values.Number("max-leases"));
  if (values.Given("rate")) settings.set_rate(values.Number("rate"));
  for (const std::string& prefix : values.List("read")) settings.add_grant_read(prefix);
  for (const std::string& prefix : values.List("revoke-read")) settings.add_revoke_read(prefix);
  for (const std::string& prefix : values.List("write")) settings.add_grant_write(prefix);
  for (const std::string& prefix : values.List("revoke-write")) settings.add_revoke_write(prefix);
  if (values.Switch("no-password")) settings.set_password("");
  if (!values.Given("password-file")) return {};
  if (settings.has_password()) return UsageError("give --password-file or --no-password, not both");
  HOLDFAST_ASSIGN(const auto password, ReadSecret(values.Text("password-file")));
  settings.set_password(password);
  return {};
}

std::string OutOf(std::int64_t used, std::int64_t limit) {
  return limit == 0 ? std::to_string(used) : fmt::format("{} of {}", used, limit);
}

std::string BytesOf(const hf::Tenant& tenant) {
  return conf::FormatBytes(tenant.used_bytes()) +
         (tenant.max_bytes() == 0 ? "" : " of " + conf::FormatBytes(tenant.max_bytes()));
}

std::string Expiry(const hf::Token& token) {
  return token.ttl() == 0 ? "never" : "in " + conf::FormatDuration(token.ttl() * 1s);
}

std::string Creation(const hf::Token& token) {
  if (token.created() == 0) return "unknown";
  return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", absl::FromUnixSeconds(token.created()),
                          absl::UTCTimeZone());
}

std::string TokenText(const hf::Token& token) {
  std::string text = fmt::format("{}, expires {}", token.id(), Expiry(token));
  if (token.created() != 0) text += ", created " + Creation(token);
  if (token.read_only()) text += ", read-only";
  return token.label().empty() ? text : text + ", label " + token.label();
}

Outcome ShowTenant(Session& session, const Result<hf::TenantResponse>& answer) {
  HOLDFAST_TRY(answer);
  const hf::Tenant& tenant = answer->tenant();
  const auto limit = [](std::int64_t most) {
    return most == 0 ? "no limit" : std::to_string(most);
  };
  Grid grid{{},
            {{"name", tenant.name()},
             {"prefix", tenant.prefix()},
             {"jail", tenant.jail() ? "yes" : "no"},
             {"bytes", BytesOf(tenant)},
             {"keys", OutOf(tenant.used_keys(), tenant.max_keys())},
             {"leases", OutOf(tenant.used_leases(), tenant.max_leases())},
             {"history", conf::FormatBytes(tenant.history_bytes())},
             {"max-watches", limit(tenant.max_watches())},
             {"rate", limit(tenant.rate())},
             {"password", tenant.has_password() ? "yes" : "no"}}};
  for (const std::string& prefix : tenant.write_prefixes()) grid.rows.push_back({"writes", prefix});
  for (const std::string& prefix : tenant.read_prefixes()) grid.rows.push_back({"reads", prefix});
  for (const std::string& role : tenant.roles()) grid.rows.push_back({"role", role});
  for (const hf::HeldGrant& grant : tenant.all_grants()) {
    grid.rows.push_back({"grant", fmt::format("{}, by role {}", GrantText(grant), grant.role())});
  }
  for (const hf::Token& token : tenant.tokens()) grid.rows.push_back({"token", TokenText(token)});
  return session.Show(grid, MessageJson(tenant));
}

Outcome TenantAdd(Session& session) {
  hf::TenantAddRequest request;
  request.set_name(session.words[0]);
  request.set_prefix(session.values.Text("prefix"));
  if (request.prefix().empty()) return UsageError("--prefix must name the keys that it owns");
  request.set_token_ttl(Seconds(session.values.Time("token-ttl")));
  HOLDFAST_TRY(ReadSettings(session.values, *request.mutable_settings()));
  auto answer = session.Ask<hf::TenantAddResponse>(Method::kTenantAdd, request);
  if (answer.ok())
    HOLDFAST_TRY(gateway::CheckWritePrefixesTaken(request.settings(), answer->tenant()));
  if (answer.ok() && !answer->created()) {
    const auto further = CreateFurtherToken(session, request.name(), request.token_ttl(),
                                            Quoted(request.name()) + " already exists");
    HOLDFAST_TRY(further);
    answer->set_token(further->token());
    answer->set_token_id(further->token_id());
  }
  return ShowToken(session, answer, request.name());
}

Outcome TenantSet(Session& session) {
  hf::TenantSetRequest request;
  request.set_name(session.words[0]);
  HOLDFAST_TRY(ReadSettings(session.values, *request.mutable_settings()));
  const auto answer = session.Ask<hf::TenantResponse>(Method::kTenantSet, request);
  if (answer.ok())
    HOLDFAST_TRY(gateway::CheckWritePrefixesTaken(request.settings(), answer->tenant()));
  return ShowTenant(session, answer);
}

Outcome TenantShow(Session& session) {
  hf::TenantGetRequest request;
  request.set_name(session.words[0]);
  return ShowTenant(session, session.Ask<hf::TenantResponse>(Method::kTenantGet, request));
}

Outcome TenantList(Session& session) {
  HOLDFAST_ASSIGN(const auto list, session.Ask<hf::TenantListResponse>(Method::kTenantList));
  Grid grid{{"TENANT", "PREFIX", "JAIL", "KEYS", "BYTES", "LEASES"}, {}};
  for (const hf::Tenant& tenant : list.tenants()) {
    std::string prefixes = tenant.prefix();
    for (const std::string& further : tenant.write_prefixes()) prefixes += "," + further;
    grid.rows.push_back({tenant.name(), prefixes, tenant.jail() ? "yes" : "no",
                         OutOf(tenant.used_keys(), tenant.max_keys()), BytesOf(tenant),
                         OutOf(tenant.used_leases(), tenant.max_leases())});
  }
  return session.Show(grid, MessageJson(list));
}

Outcome TenantExport(Session& session) {
  hf::TenantGetRequest request;
  if (!session.words.empty()) request.set_name(session.words[0]);
  HOLDFAST_ASSIGN(auto all, session.Ask<hf::TenantExportResponse>(Method::kTenantExport, request));
  all.clear_header();
  return Print(session.format == Format::kJson ? MessageJson(all) + '\n' : TenantsYaml(all));
}

Outcome TenantApply(Session& session) {
  const std::vector<std::string> files = session.values.List("file");
  if (files.empty()) return UsageError("-f must name the document; - is standard input");
  hf::TenantApplyRequest request;
  for (const std::string& file : files) HOLDFAST_TRY(ReadTenantFile(file, request));
  request.set_prune(session.values.Switch("prune"));
  const bool dry_run = session.values.Switch("dry-run");
  const Method method = dry_run ? Method::kTenantPlan : Method::kTenantApply;
  HOLDFAST_ASSIGN(const auto report, session.Ask<hf::TenantApplyResponse>(method, request));
  return Print(session.format == Format::kJson ? MessageJson(report) + '\n'
                                               : ChangesText(report, dry_run));
}

Outcome TenantRemove(Session& session) {
  hf::TenantRemoveRequest request;
  request.set_name(session.words[0]);
  request.set_purge(session.values.Switch("purge"));
  const auto answer = session.Ask<hf::TenantRemoveResponse>(Method::kTenantRemove, request);
  HOLDFAST_TRY(answer);
  return session.Say(fmt::format("Removed, with {} of its keys.", answer->deleted()),
                     MessageJson(*answer));
}

template <bool kRotate>
Outcome TokenCreate(Session& session) {
  hf::TokenCreateRequest request;
  request.set_user(session.words[0]);
  request.set_ttl(Seconds(session.values.Time("ttl")));
  request.set_rotate(kRotate);
  if (kRotate) request.set_overlap(Seconds(session.values.Time("overlap")));
  request.set_label(session.values.Text("label"));
  request.set_read_only(session.values.Switch("read-only"));
  if (!IsUtf8(request.label())) return UsageError("--label must be UTF-8");
  const auto answer = session.Ask<hf::TokenResponse>(gateway::MethodFor(request), request);
  HOLDFAST_TRY(answer);
  const hf::Token& made = answer->details();
  // A minute covers the time between the creation and the answer.
  if (made.ttl() != 0 && (request.ttl() == 0 || made.ttl() + 60 < request.ttl())) {
    Complain(fmt::format("it expires {}, with the token that created it", Expiry(made)));
  }
  return ShowToken(session, answer, request.user());
}

Outcome TokenList(Session& session) {
  hf::TokenListRequest request;
  if (!session.words.empty()) request.set_user(session.words[0]);
  HOLDFAST_ASSIGN(const auto list, session.Ask<hf::TokenListResponse>(Method::kTokenList, request));
  Grid grid{{"USER", "ID", "EXPIRES", "CREATED", "KIND", "LABEL"}, {}};
  for (const hf::Token& token : list.tokens()) {
    grid.rows.push_back({token.user(), token.id(), Expiry(token), Creation(token),
                         token.read_only() ? "read-only" : "full", token.label()});
  }
  return session.Show(grid, MessageJson(list));
}

Outcome TokenRevoke(Session& session) {
  hf::TokenRevokeRequest request;
  request.set_user(session.words[0]);
  request.set_all(session.values.Switch("all"));
  if (request.all() == (session.words.size() == 2)) return UsageError("give a token's id or --all");
  if (!request.all()) request.set_token_id(session.words[1]);
  const auto answer = session.Ask<hf::TokenRevokeResponse>(Method::kTokenRevoke, request);
  HOLDFAST_TRY(answer);
  return session.Say(fmt::format("{} revoked", answer->revoked()), MessageJson(*answer));
}

Outcome UserList(Session& session) {
  HOLDFAST_ASSIGN(const auto list, session.Ask<pb::AuthUserListResponse>(Method::kUserList));
  Grid grid{{"USER"}, {}};
  for (const std::string& user : list.users()) grid.rows.push_back({user});
  return session.Show(grid, MessageJson(list));
}

Outcome UserPassword(Session& session) {
  if (!session.values.Given("password-file")) {
    return UsageError("--password-file must name the new password; - is standard input");
  }
  pb::AuthUserChangePasswordRequest request;
  request.set_name(session.words[0]);
  HOLDFAST_ASSIGN(*request.mutable_password(), ReadSecret(session.values.Text("password-file")));
  return session.AskAndConfirm<pb::AuthUserChangePasswordResponse>(Method::kUserChangePassword,
                                                                   request);
}

constexpr Setting kLabel{"label", Kind::kText, "", "What it is for.", "TEXT"};
constexpr Setting kReadOnly{"read-only", Kind::kSwitch, "false", "It may change nothing."};
constexpr Setting kPasswordFile{"password-file", Kind::kText, "",
                                "Also give it the password in this file; - is standard input.",
                                "FILE"};
constexpr Setting kTtl{"ttl", Kind::kDuration, "", "How long it lasts. For ever if not given."};

// The first two are for `tenant add` alone.
const std::vector<Setting> kTenantOptions{
    {"prefix", Kind::kText, "", "The keys that it owns.", "PREFIX"},
    {"token-ttl", Kind::kDuration, "", "How long the token lasts. For ever if not given."},
    {"jail", Kind::kSwitch, "false", "Show it its prefix as the whole keyspace."},
    {"max-bytes", Kind::kBytes, "", "The most that its keys and values may take; 0 is no limit."},
    {"max-keys", Kind::kNumber, "", "The most keys."},
    {"max-watches", Kind::kNumber, "", "The most watches, on each member or proxy."},
    {"max-leases", Kind::kNumber, "", "The most leases."},
    {"rate", Kind::kNumber, "", "The most reads and writes a second, on each member or proxy."},
    {"read", Kind::kTexts, "", "Let it read another prefix.", "PREFIX"},
    {"revoke-read", Kind::kTexts, "", "Take that back.", "PREFIX"},
    {"write", Kind::kTexts, "", "Let it own a further prefix.", "PREFIX"},
    {"revoke-write", Kind::kTexts, "", "Take that back. The keys stay.", "PREFIX"},
    kPasswordFile,
    {"no-password", Kind::kSwitch, "false", "Take its password away."},
};
}  // namespace

// clang-format off
std::vector<Command> AccessCommands() { return {
  {"auth init", "", 0, 0, "Turn auth on unless it is, and print a new root token.",
   "export HOLDFAST_TOKEN=$(holdfast auth init)", InSession<AuthInit>, {kPasswordFile}},
  {"auth explain", "NAME read|write KEY", 3, 3, "Say which grant allows it. Exit 4 if none does.",
   "holdfast auth explain shop write shop/cart", InSession<Explain>},
  {"auth allow-proxy", "PROXY USER", 2, 2, "Let a proxy speak for a certificate's user.",
   "holdfast auth allow-proxy proxy1 shop\nholdfast auth allow-proxy proxy1 '*'",
   InSession<ProxyGrants<Method::kProxyGrant>>},
  {"auth deny-proxy", "PROXY USER", 2, 2, "Take that back.",
   "holdfast auth deny-proxy proxy1 shop", InSession<ProxyGrants<Method::kProxyRevoke>>},
  {"auth proxies", "", 0, 0, "List whom each proxy may speak for.", "holdfast auth proxies",
   InSession<ProxyGrants<Method::kProxyGrants>>},
  {"tenant add", "NAME --prefix PREFIX", 1, 1,
   "Make a tenant unless it exists, and print a new token for it.",
   "holdfast tenant add shop --prefix shop/ --max-bytes 100MiB\n"
   "holdfast tenant add k8s --prefix k8s/ --jail -o json",
   InSession<TenantAdd>, kTenantOptions},
  {"tenant set", "NAME", 1, 1, "Change the settings that are given.",
   "holdfast tenant set shop --max-keys 1000 --read shared/", InSession<TenantSet>,
   {kTenantOptions.begin() + 2, kTenantOptions.end()}},
  {"tenant show", "NAME", 1, 1, "Show a tenant: its grants, its quotas and what it uses.",
   "holdfast tenant show shop", InSession<TenantShow>},
  {"tenant list", "", 0, 0, "List the tenants.", "holdfast tenant list", InSession<TenantList>},
  {"tenant export", "[NAME]", 0, 1, "Print the tenants' definitions, which hold no secrets.",
   "holdfast tenant export > tenants.yaml", InSession<TenantExport>},
  {"tenant apply", "-f FILE", 0, 0, "Make the tenants as a document defines them, all or nothing.",
   "holdfast tenant apply -f tenants.yaml --dry-run\nholdfast tenant apply -f tenants.yaml --prune",
   InSession<TenantApply>,
   {{"file", Kind::kTexts, "", "The document, in YAML or JSON. Several count as one.", "FILE", "f"},
    {"dry-run", Kind::kSwitch, "false", "Only show what would change."},
    {"prune", Kind::kSwitch, "false", "Remove the tenants that it leaves out. Their keys stay."}}},
  {"tenant remove", "NAME", 1, 1, "Remove a tenant, with its tokens and leases.",
   "holdfast tenant remove shop --purge", InSession<TenantRemove>,
   {{"purge", Kind::kSwitch, "false", "Delete all its keys too."}}},
  {"token create", "USER", 1, 1, "Print a further token for a tenant or any user.",
   "holdfast token create shop --ttl 90d\nholdfast token create shop --label dashboard --read-only",
   InSession<TokenCreate<false>>, {kTtl, kLabel, kReadOnly}},
  {"token rotate", "USER", 1, 1, "Print a new token, and end the others after an overlap.",
   "holdfast token rotate shop --overlap 10m", InSession<TokenCreate<true>>,
   {kTtl,
    {"label", Kind::kText, "", "Replace only the tokens with this label.", "TEXT"},
    {"read-only", Kind::kSwitch, "false", "Replace only the read-only tokens."},
    {"overlap", Kind::kDuration, "1h", "How long the replaced tokens still work."}}},
  {"token list", "[USER]", 0, 1, "List tokens by their ids.", "holdfast token list shop",
   InSession<TokenList>},
  {"token revoke", "USER [ID]", 1, 2, "End a token at once.", "holdfast token revoke shop --all",
   InSession<TokenRevoke>,
   {{"all", Kind::kSwitch, "false", "Revoke all of the user's tokens, and end its logins."}}},
  {"user list", "", 0, 0, "List all users, whether they are tenants or not.", "holdfast user list",
   InSession<UserList>},
  {"user passwd", "USER --password-file FILE", 1, 1, "Set a user's password, and end its logins.",
   "holdfast user passwd shop --password-file password.txt", InSession<UserPassword>,
   {{"password-file", Kind::kText, "", "The new password; - is standard input.", "FILE"}}},
}; }
// clang-format on
}  // namespace holdfast::cli
