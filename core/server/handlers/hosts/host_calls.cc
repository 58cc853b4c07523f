#include "core/server/handlers/hosts/host_calls.h"

#include <fmt/core.h>

#include "core/api/errors.h"
#include "core/api/node.pb.h"
#include "core/api/parse.h"
#include "core/base/enrolment/token.h"
#include "core/server/auth/audit.h"
#include "core/server/handlers/hosts/signing.h"
#include "core/server/handlers/sliced_answer.h"

namespace holdfast {
namespace {
namespace hf = holdfastpb;

constexpr int kRowsOfSlice = 512;

std::int64_t WallSeconds(const LocalMember& member) { return member.env.wall_time() / 1s; }

void ListHostRows(HandlerContext& context, const Request& request) {
  const bool tokens = request.method() == Method::kEnrolTokenList;
  AnswerInSlices(context, request,
                 [&member = context.member, tokens, last = std::string()](
                     const Identity& /*who*/, AnswerParts& parts) mutable -> Result<bool> {
                   const HostTable& table = member.store.hosts;
                   const HostTable::Rows& rows = tokens ? table.tokens() : table.hosts();
                   hf::HostListResponse hosts;
                   hf::EnrolTokenListResponse list;
                   auto next = rows.upper_bound(last);
                   for (int count = 0; count < kRowsOfSlice && next != rows.end();
                        ++count, ++next) {
                     const hf::HostRow row = HostTable::Decode(next->second);
                     if (tokens) *list.add_tokens() = row.token().token();
                     if (!tokens) *hosts.add_hosts() = row.host().host();
                     last = next->first;
                   }
                   if (next == rows.end()) {
                     const hf::StoredAuthorities all = table.authorities();
                     for (const auto& authority : all.list())
                       hosts.add_authorities(authority.fingerprint());
                     hosts.set_now(WallSeconds(member));
                     list.set_now(hosts.now());
                   }
                   parts.push_back(tokens ? list.SerializeAsString() : hosts.SerializeAsString());
                   return next == rows.end();
                 });
}

void ProposeHostChange(HandlerContext& context, const Request& request,
                       google::protobuf::Message& message, hf::HostChangeExtra extra,
                       std::function<Status(std::string&)> finish = nullptr) {
  // A later client's field could be a secret, which must reach neither log.
  message.DiscardUnknownFields();
  extra.set_now(WallSeconds(context.member));
  std::string description = message.ShortDebugString();
  if (!extra.token_id().empty()) description += " id: " + extra.token_id();
  context.writes.ProposeAudited(request, message.SerializeAsString(), extra.SerializeAsString(),
                                std::move(description), std::move(finish));
}

// Without a majority, the revocation could never be undone.
Status CheckClusterSurvives(const LocalMember& member, const std::string& name) {
  hf::DescribeResponse cluster;
  member.consensus.Describe(cluster);
  int voters = 0;
  int left = 0;
  bool own_name = false;
  for (const hf::MemberView& view : cluster.members()) {
    own_name = own_name || (MemberId{view.id()} == member.status().self && view.name() == name);
    if (view.role() != "leader" && view.role() != "follower") continue;
    const auto host = member.store.hosts.FindHost(view.name());
    ++voters;
    if (view.name() != name && view.reachable() && !(host && host->host().revoked())) ++left;
  }
  const bool of_member = std::ranges::any_of(
      cluster.members(), [&](const hf::MemberView& view) { return view.name() == name; });
  const auto refusal = [&](std::string_view why) {
    return Error(Code::kFailedPrecondition, "holdfast: cannot revoke " + Quoted(name),
                 std::string(why));
  };
  if (of_member && 2 * left <= voters)
    return refusal("the cluster would lose its majority; remove that member first");
  const CertificateEnv* env = member.env.certificates;
  if (!own_name && env != nullptr && env->shows_name(name))
    return refusal("the member that was asked has a certificate of that name, as others may");
  return {};
}

// The caller may have no other way in, as every further certificate of its name is refused too.
Status CheckCallerKeepsAccess(const LocalMember& member, const Credentials& shown,
                              const std::string& name) {
  if (!member.store.access.tables().enabled || !shown.token.empty() || !shown.user.empty() ||
      shown.certificate_name != name)
    return {};
  return Error(Code::kFailedPrecondition, "holdfast: cannot revoke " + Quoted(name),
               "that would lock you out; call with a token, and a certificate of another name");
}

void RevokeHost(HandlerContext& context, const Request& request) {
  const CallPtr& call = request.call;
  hf::HostRevokeRequest revoke;
  HOLDFAST_TRY_OR_FINISH(call, ParseMessage(request.bytes(), revoke));
  if (!revoke.undo()) {
    HOLDFAST_TRY_OR_FINISH(call, CheckClusterSurvives(context.member, revoke.name()));
    HOLDFAST_TRY_OR_FINISH(
        call, CheckCallerKeepsAccess(context.member, *call->info().credentials, revoke.name()));
  }
  ProposeHostChange(context, request, revoke, {});
}

// With auth off, every proxy could otherwise give itself a member's token.
Status CheckMayCreateTokens(const LocalMember& member, const Credentials& credentials) {
  if (member.store.access.tables().enabled ||
      (credentials.via == nullptr && credentials.certificate_name == kRoot))
    return {};
  return errors::kPermissionDenied.Because(
      "while auth is off, only a certificate named root may create enrolment tokens, at a member");
}

void CreateEnrolToken(HandlerContext& context, const Request& request) {
  const CallPtr& call = request.call;
  LocalMember& member = context.member;
  if (const Status may = CheckMayCreateTokens(member, *call->info().credentials); !may.ok())
    return context.authorizer.Refuse(*call, request.who().user, may.error());
  hf::EnrolTokenCreateRequest create;
  HOLDFAST_TRY_OR_FINISH(call, ParseMessage(request.bytes(), create));
  HOLDFAST_TRY_OR_FINISH(call, context.signing.signer().CheckNames(
                                   create.name(), {create.hosts().begin(), create.hosts().end()}));
  const hf::StoredAuthorities all = member.store.hosts.authorities();
  if (all.list().empty()) return call->Finish(kCannotSign);
  const EnrolTokenText text{all.list().rbegin()->fingerprint(),
                            MakeToken(member.env.random_bytes(kTokenRandomBytes))};
  const TokenPrint print = PrintOf(text.secret).value_or(TokenPrint());
  hf::HostChangeExtra extra;
  extra.set_token_id(TokenIdText(print.id));
  extra.set_token_hash(print.hash);
  // The log knows only the token's hash, so the token itself joins the answer here.
  const auto reveal = [text, id = extra.token_id()](std::string& body) -> Status {
    hf::EnrolTokenResponse response;
    if (!response.ParseFromString(body) || response.info().id() != id) {
      return errors::kTimedOut.Because(
          "the token was created, but was lost in a failover; create another");
    }
    response.set_token(text.ToString());
    body = response.SerializeAsString();
    return {};
  };
  ProposeHostChange(context, request, create, extra, reveal);
}

void RevokeEnrolToken(HandlerContext& context, const Request& request) {
  hf::EnrolTokenRevokeRequest revoke;
  HOLDFAST_TRY_OR_FINISH(request.call, ParseMessage(request.bytes(), revoke));
  // A whole token, given by mistake, must not reach a log.
  if (revoke.id().size() != TokenIdText(0).size()) {
    return request.call->Finish(
        errors::kTokenNotFound.Because("an id has 16 digits, as in `holdfast enrol-token list`"));
  }
  ProposeHostChange(context, request, revoke, {});
}

// Beginning again adds no CA, unless the newest one's key has not come here and so may be lost.
void ReplaceAuthority(HandlerContext& context, const Request& request) {
  hf::AuthorityReplaceRequest replace;
  HOLDFAST_TRY_OR_FINISH(request.call, ParseMessage(request.bytes(), replace));
  const Result<Authority> held = context.signing.NewestHeld();
  HOLDFAST_TRY_OR_FINISH(request.call, held);
  const hf::StoredAuthorities all = context.member.store.hosts.authorities();
  const bool newest = held->fingerprint == all.list().rbegin()->fingerprint();
  if (replace.finish() && !newest)
    return request.call->Finish(kCannotSign.Because("it has not received the newest CA's key"));
  const auto propose = [&context, request, replace](const Result<Authority>& authority) {
    HOLDFAST_TRY_OR_FINISH(request.call, authority);
    hf::HostChangeExtra extra;
    *extra.mutable_authority() = ToStored(*authority);
    hf::AuthorityReplaceRequest message = replace;
    ProposeHostChange(context, request, message, extra);
  };
  if (replace.finish() || (newest && all.list_size() > 1)) return propose(held);
  context.signing.Run([old = *held, now = WallSeconds(context.member)](
                          Signer& signer) { return signer.MakeSuccessor(old, now); },
                      propose);
}

// For the calls that need to know the cluster's newest CA.
void WithAuthorities(HandlerContext& context, Request request,
                     void (*serve)(HandlerContext&, const Request&)) {
  HOLDFAST_TRY_OR_FINISH(request.call, context.signing.Check());
  context.signing.AfterRecording([&context, request = std::move(request), serve](const Status& ok) {
    HOLDFAST_TRY_OR_FINISH(request.call, ok);
    context.authorizer.AfterReadIndex(
        request, [&context, serve](const Request& ready) { serve(context, ready); });
  });
}
}  // namespace

void ServeHostCall(HandlerContext& context, Request request) {
  using enum Method;
  switch (request.method()) {
    case kHostList:
    case kEnrolTokenList:
      return context.authorizer.AfterReadIndex(
          std::move(request), [&context](const Request& ready) { ListHostRows(context, ready); });
    case kHostRevoke:
      return context.authorizer.AfterReadIndex(
          std::move(request), [&context](const Request& ready) { RevokeHost(context, ready); });
    case kEnrolTokenCreate:
      return WithAuthorities(context, std::move(request), CreateEnrolToken);
    case kEnrolTokenRevoke:
      return RevokeEnrolToken(context, request);
    case kAuthorityReplace:
      return WithAuthorities(context, std::move(request), ReplaceAuthority);
    default:
      return request.call->Finish(kNotServedByMember);
  }
}
}  // namespace holdfast
