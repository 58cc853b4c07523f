#include "gateway/v1/routes.h"

#include "core/base/logger.h"
#include "core/base/text.h"
#include "gateway/v1/call.h"
#include "gateway/v1/hosts.h"

namespace holdfast::gateway {
namespace {
using enum Parameter::Kind;

constexpr Parameter kPrefix{"prefix", kFlag, "Every key that starts with the given one."};
constexpr Parameter kStale{"stale", kFlag,
                           "Answer from this node's own copy, even with no majority in reach."};

constexpr Parameter kExport{"export", kFlag, "The definition alone, without usage and tokens."};
constexpr Parameter kPeerUrls{"peer_urls", kText, "Where the other members find it. Required."};

void GetOpenApi(V1Call& call) {
  static const std::string document = OpenApiDocument();
  call.Reply(document);
}

// Returns the path's variable parts, if it matches the pattern.
std::optional<std::vector<std::string_view>> Match(std::string_view pattern,
                                                   std::string_view path) {
  std::vector<std::string_view> segments;
  for (std::size_t open = 0; (open = pattern.find('{')) != std::string_view::npos;) {
    if (!path.starts_with(pattern.substr(0, open))) return std::nullopt;
    path.remove_prefix(open);
    pattern.remove_prefix(open);
    const bool rest = pattern == "{key}" || pattern == "{lock}";
    segments.push_back(rest ? path : path.substr(0, path.find('/')));
    if (segments.back().empty() && pattern != "{key}") return std::nullopt;
    path.remove_prefix(segments.back().size());
    pattern.remove_prefix(pattern.find('}') + 1);
  }
  return pattern == path ? std::optional(segments) : std::nullopt;
}

std::unique_ptr<Responder> Serve(const Backend& backend, LockElectionService& locks,
                                 Exchange& exchange, const Route& route,
                                 const std::vector<std::string_view>& segments) {
  const RequestHead& request = exchange.request();
  Result<Arguments> arguments = Arguments::Parse(route, segments, request.query());
  if (!arguments.ok()) return Rejected(exchange, arguments.error());
  if (request.Has(Field::kContentEncoding) &&
      !EqualsIgnoringCase(request[Field::kContentEncoding], "identity")) {
    return Rejected(exchange,
                    {415, "a body is taken byte for byte, so it may have no Content-Encoding"});
  }
  // Ignoring a condition would make a write that its sender did not mean.
  const bool conditional = request.Has(Field::kIfMatch) || request.Has(Field::kIfNoneMatch);
  if (conditional && route.method != "GET" && route.pattern != "/v1/kv/{key}") {
    return Rejected(exchange,
                    {400, "If-Match and If-None-Match work only on a key, under /v1/kv/"});
  }
  if (route.body == kExportSchema) return ServeLoad(backend, exchange, *arguments);
  if (route.run == nullptr) return ServeWatch(backend, exchange, *arguments);
  return std::make_unique<V1Call>(backend, locks, exchange, route, std::move(*arguments));
}
}  // namespace

const std::vector<Route>& AllRoutes() {
  // clang-format off
  static const std::vector<Route> routes{
      {"GET", "/v1/kv/{key}", "Read a key, or list the keys under a prefix",
       {{"raw", kFlag, "The value alone, as it was stored."},
        kPrefix,
        {"keys", kFlag, "List without values. It implies prefix."},
        {"separator", kText, "List one level, with the keys below it as folders. It implies prefix."},
        {"count", kFlag, "Only count the keys. It implies prefix."},
        {"after", kMomentOrZero, "First wait for a change after this revision, time or time ago."},
        {"wait", kDuration, "With after: answer 304 if nothing changes in this time."},
        {"limit", kNumber, "List at most this many, with a cursor for the rest."},
        {"cursor", kText, "Go on with a listing, in the same snapshot."},
        {"start_after", kText, "Begin a listing after this key or folder."},
        {"revision", kMoment, "Read as of this revision, time or time ago."},
        {"max_stale", kDuration, "Answer from this node's own copy if it is at most this old."},
        {"min_revision", kNumber, "Answer from this node's own copy if it has come this far."},
        kStale},
       "", "KeyOrList", GetKeys},
      {"PUT", "/v1/kv/{key}", "Store the body as the key's value",
       {{"ttl", kDuration, "Give the key a new lease, which lasts this long."},
        {"renew", kFlag, "With ttl: renew the key's own lease, and write only what has changed."},
        {"lease", kLease, "Attach the key to this lease."}},
       kBytesSchema, "Stored", PutKey},
      {"DELETE", "/v1/kv/{key}", "Delete a key, or the keys under a prefix",
       {kPrefix, {"all", kFlag, "Confirms that an empty prefix, and so every key, is meant."}},
       "", "Deleted", DeleteKeys},
      {"GET", "/v1/watch/{key}", "Follow changes, as lines, Server-Sent Events or a WebSocket",
       {kPrefix,
        {"from", kMoment, "Replay the changes from this revision, time or time ago on."},
        {"initial", kFlag, "Send the present state first, and then a synced marker."},
        {"once", kFlag, "End after the first change."},
        {"wait", kDuration, "With once: end after this long even so, with a progress line."},
        {"prev", kFlag, "Add the key's previous state to each change."},
        {"progress", kDuration, "How often a quiet stream says how far it has come."},
        kStale,
        {"access_token", kText, "A token, for EventSource, which cannot send a header."}},
       "", "Event", nullptr},
      {"POST", "/v1/txn", "Check conditions, and run one of two lists of operations, atomically",
       {}, "Txn", "TxnResult", RunTxn},
      {"GET", "/v1/history/{key}", "List changes, the newest first, with their time and caller",
       {kPrefix,
        {"keys", kFlag, "List without values."},
        {"from", kMoment, "Only from this revision, time or time ago on."},
        {"to", kMoment, "Only up to this revision, time or time ago."},
        {"limit", kNumber, "List at most this many. The default is 100, and the most 1,000."},
        {"cursor", kText, "Go on with older changes."},
        kStale},
       "", "History", GetHistory},
      {"POST", "/v1/revert/{key}", "Put keys back as they were, as one new revision",
       {{"to", kMoment, "The revision, time or time ago to go back to. Required."},
        kPrefix,
        {"all", kFlag, "Confirms that an empty prefix, and so every key, is meant."},
        {"dry_run", kFlag, "Only show what would change."},
        {"if_revision", kNumber, "Fail with 412 if a key has changed after this revision."},
        {"limit", kNumber, "A dry run shows at most this many keys, with a cursor for the rest."},
        {"cursor", kText, "Go on with a dry run."}},
       "", "Reverted", RevertKeys},
      {"GET", "/v1/export/{key}", "Stream the keys under a prefix, without it, a line each",
       {{"revision", kMoment, "As of this revision, time or time ago."}, kStale},
       "", kExportSchema, ExportKeys},
      {"POST", "/v1/load/{key}", "Store the lines of an export under a prefix, as one revision",
       {{"all", kFlag, "Confirms that an empty prefix is meant."}},
       kExportSchema, "Loaded", nullptr},
      {"POST", "/v1/leases", "Grant a lease",
       {{"ttl", kDuration, "How long it lasts without a renewal. Required."}}, "", "Lease", GrantLease},
      {"GET", "/v1/leases", "List leases", {}, "", "LeaseList", ListLeases},
      {"GET", "/v1/leases/{id}", "Show a lease, with its keys", {}, "", "LeaseDetail", GetLease},
      {"DELETE", "/v1/leases/{id}", "Revoke a lease, and delete its keys",
       {}, "", "Revoked", RevokeLease},
      {"POST", "/v1/leases/{id}/renew", "Give a lease its whole time again",
       {}, "", "Lease", RenewLease},
      {"POST", "/v1/locks/{lock}", "Wait for a lock; the body is a note for others to see",
       {{"ttl", kDuration, "Hold it with a new lease, which lasts this long. The default is 60s."},
        {"lease", kLease, "Hold it with this lease."},
        {"wait", kDuration, "Give up after this long, with 409. 0 only tries."}},
       kBytesSchema, "Lock", TakeLock},
      {"GET", "/v1/locks/{lock}", "Show who holds a lock", {}, "", "Lock", GetLock},
      {"DELETE", "/v1/locks/{lock}", "Release a lock",
       {{"lease", kLease, "The lease that holds it. Required."}}, "", "Deleted", ReleaseLock},
      {"POST", "/v1/login", "Log in with a password, for a token", {}, "Password", "Login", LogIn},
      {"DELETE", "/v1/login", "Log out, which ends the token that the request carries",
       {}, "", "LoggedOut", LogOut},
      {"GET", "/v1/tenants", "List tenants", {kExport}, "", "TenantListResponse", ListTenants},
      {"PUT", "/v1/tenants", "Make a document of tenants true, all or nothing",
       {{"dry_run", kFlag, "Only say what would change."},
        {"prune", kFlag, "Remove the tenants that it leaves out. Their keys stay."}},
       "TenantExportResponse", "TenantApplyResponse", ApplyTenants},
      {"GET", "/v1/tenants/{name}", "Show a tenant, with its grants and its use",
       {kExport}, "", "Tenant", GetTenant},
      {"PUT", "/v1/tenants/{name}", "Add a tenant, or replace its definition; it is safe to repeat",
       {{"ttl", kDuration, "How long its first token lasts. The default is for ever."}},
       "NewTenant", "TenantAddResponse", PutTenant},
      {"PATCH", "/v1/tenants/{name}", "Change the settings that are given",
       {}, "TenantSettings", "Tenant", ChangeTenant},
      {"DELETE", "/v1/tenants/{name}", "Remove a tenant, with its tokens and leases",
       {{"purge", kFlag, "Delete its keys too."}}, "", "TenantRemoveResponse", RemoveTenant},
      {"GET", "/v1/tenants/{name}/tokens", "List tokens, without their secrets",
       {}, "", "TokenListResponse", ListTokens},
      {"DELETE", "/v1/tenants/{name}/tokens", "Revoke all tokens, and end all logins",
       {{"all", kFlag, "Confirms that all are meant. Required."}},
       "", "TokenRevokeResponse", RevokeAllTokens},
      {"POST", "/v1/tenants/{name}/tokens", "Make a token",
       {{"ttl", kDuration, "How long it lasts. The default is for ever."},
        {"label", kText, "What it is for."},
        {"read_only", kFlag, "It may change nothing."},
        {"rotate", kDuration, "End the tokens that it replaces after this long."}},
       "", "TokenResponse", CreateToken},
      {"DELETE", "/v1/tenants/{name}/tokens/{id}", "Revoke a token",
       {}, "", "TokenRevokeResponse", RevokeToken},
      {"GET", "/v1/users", "List all users, whether they are tenants or not",
       {}, "", "AuthUserListResponse", ListUsers},
      {"PUT", "/v1/users/{name}/password", "Set a user's password, and end its logins",
       {}, "NewPassword", "Empty", SetPassword},
      {"GET", "/v1/users/{name}/explain", "Say which grant lets a user read or write a key",
       {{"key", kText, "The key, as the user names it. Required."},
        {"write", kFlag, "Ask about writing it, not reading it."}},
       "", "ExplainResponse", ExplainAccess},
      {"GET", "/v1/alarms", "List the alarms", {}, "", "AlarmList", ListAlarms},
      {"DELETE", "/v1/alarms", "Clear every alarm", {}, "", "AlarmList", ClearAlarms},
      {"POST", "/v1/compact", "Drop old history: all keys' for root, and its own for a tenant",
       {{"revision", kNumber, "Drop what came before this revision."},
        {"all", kFlag, "Drop what came before the newest revision."}},
       "", "Compacted", CompactHistory},
      {"POST", "/v1/verify", "Compare all replicas", {}, "", "VerifyResponse", VerifyReplicas},
      {"GET", "/v1/members", "List the members", {}, "", "MemberList", ListMembers},
      {"POST", "/v1/members", "Add a member",
       {kPeerUrls, {"learner", kFlag, "Give it no vote until it is promoted."}},
       "", "Member", AddMember},
      {"PATCH", "/v1/members/{id}", "Change a member's peer URLs",
       {kPeerUrls}, "", "MemberList", UpdateMember},
      {"DELETE", "/v1/members/{id}", "Remove a member", {}, "", "MemberList", RemoveMember},
      {"POST", "/v1/members/{id}/promote", "Give a learner that has caught up its vote",
       {}, "", "MemberList", PromoteMember},
      {"POST", "/v1/members/{id}/resync", "Have a member reload its state from a peer",
       {}, "", "Empty", ResyncMember},
      {"GET", "/v1/hosts", "List the enrolled hosts with their expiry, and the revoked names",
       {}, "", "HostListResponse", ListHosts},
      {"PUT", "/v1/hosts/{name}/revocation", "Refuse this name's certificates everywhere",
       {}, "", "HostRevokeResponse", RevokeHost},
      {"DELETE", "/v1/hosts/{name}/revocation", "Undo that",
       {}, "", "HostRevokeResponse", UndoRevocation},
      {"GET", "/v1/enrol-tokens", "List enrolment tokens",
       {}, "", "EnrolTokenListResponse", ListEnrolTokens},
      {"POST", "/v1/enrol-tokens", "Make an enrolment token",
       {{"role", kText, "member, proxy or client. Required."},
        {"name", kText, "The one name that it gives. Required for a client."},
        {"ttl", kDuration, "How long it lasts. The default is 24h."},
        {"uses", kNumber, "How many hosts it enrols. The default is any number."},
        {"valid_for", kDuration, "The lifetime of their certificates."},
        {"hosts", kText, "Further names and addresses for those, separated by commas."}},
       "", "EnrolTokenResponse", CreateEnrolToken},
      {"DELETE", "/v1/enrol-tokens/{id}", "Revoke an enrolment token; its hosts stay enrolled",
       {}, "", "EnrolTokenResponse", RevokeEnrolToken},
      {"GET", "/v1/status", "Describe the cluster", {}, "", "Status", GetStatus},
      {"GET", "/v1/events", "List what the cluster did and why, the oldest first",
       {{"limit", kNumber, "Only the newest this many."},
        {"since", kDuration, "Only those no older than this."},
        {"kind", kText, "Only those of this kind, such as election."}},
       "", "EventsResponse", GetEvents},
      {"GET", "/v1/top", "Show recent use of the whole cluster, by tenant, caller and prefix",
       {{"since", kDuration, "How far to look back. The default, and the most, is 1m."},
        {"limit", kNumber, "The most rows in each list. The default is 20, and the most 1000."},
        {"sort", kText, "load, which is the default, calls, bytes, time, watches or refusals."},
        {"tenant", kText, "Only this tenant or user. Any caller but root sees only itself."}},
       "", "TopResponse", GetTop},
      {"GET", "/v1/metrics", "Each tenant's use and quotas, for Prometheus",
       {{"tenant", kText, "Only this one, which may ask about itself."}},
       "", kTextSchema, GetTenantMetrics},
      {"GET", "/v1/openapi.json", "This description", {}, "", "OpenApi", GetOpenApi},
  };
  // clang-format on
  return routes;
}

std::unique_ptr<Responder> RouteV1(const Backend& backend, LockElectionService& locks,
                                   Exchange& exchange) {
  ++backend.counters.v1_requests;
  exchange.AddHeader("cache-control", "private, no-cache");
  exchange.AddHeader("x-content-type-options", "nosniff");
  const RequestHead& request = exchange.request();
  std::string allowed;
  for (const Route& route : AllRoutes()) {
    const auto segments = Match(route.pattern, request.path());
    if (!segments) continue;
    const bool has_head = route.method == "GET" && route.run != nullptr;
    if (request.method() == route.method || (has_head && request.method() == "HEAD")) {
      return Serve(backend, locks, exchange, route, *segments);
    }
    allowed.append(allowed.empty() ? "" : ", ").append(has_head ? "GET, HEAD" : route.method);
  }
  if (allowed.empty()) return Rejected(exchange, NothingAt(request.path()));
  exchange.AddHeader("allow", allowed);
  return Rejected(exchange, {405, "this path takes " + allowed + " (curl's -X), not " +
                                      Quoted(request.method())});
}

Problem NothingAt(std::string_view path) {
  return {404, "there is nothing at " + Quoted(path) +
                   ": keys are under /v1/kv/, and /v1/openapi.json lists the rest"};
}
}  // namespace holdfast::gateway
