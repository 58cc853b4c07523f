#include <absl/strings/escaping.h>
#include <google/protobuf/message.h>

#include "core/api/errors.h"
#include "core/api/etcd/auth.pb.h"
#include "core/api/parse.h"
#include "core/api/tenant.pb.h"
#include "core/base/feature_level.h"
#include "core/server/auth/audit.h"
#include "core/server/auth/login_extender.h"
#include "core/server/handlers/calls.h"
#include "core/server/handlers/sliced_answer.h"
#include "core/state/store/access_queries.h"

namespace holdfast {
namespace {
namespace pb = etcdserverpb;
using google::protobuf::Message;

// A change to access on its way to the log.
struct AccessChange {
  Request request;
  std::unique_ptr<Message> message;     // Without any password.
  std::optional<std::string> password;  // The password that is still to be hashed.
  Secrets secrets;
  std::string token;
};

// UserAdd and UserChangePassword take either a password or, in base64, its bcrypt hash.
template <typename UserRequest>
Status TakeUserPassword(UserRequest& request, AccessChange& change) {
  std::string password = std::exchange(*request.mutable_password(), {});
  const std::string hashed = std::exchange(*request.mutable_hashedpassword(), {});
  if (!password.empty() || hashed.empty()) {
    change.password = std::move(password);
    return {};
  }
  std::string& hash = change.secrets.password_hash;
  if (absl::Base64Unescape(hashed, &hash) && IsPasswordHash(hash)) return {};
  return errors::kBadArgument.Because("hashedPassword must be a bcrypt hash, in base64");
}

// An empty password stays in the request, where it means that the password is to be removed.
void TakeTenantPassword(holdfastpb::TenantSettings& settings, AccessChange& change) {
  if (!settings.password().empty()) {
    change.password = std::exchange(*settings.mutable_password(), {});
  }
}

Status TakePassword(AccessChange& change) {
  Message* message = change.message.get();
  if (auto* add = dynamic_cast<pb::AuthUserAddRequest*>(message)) {
    if (!add->options().no_password()) return TakeUserPassword(*add, change);
    add->clear_password();
    add->clear_hashedpassword();
  } else if (auto* reset = dynamic_cast<pb::AuthUserChangePasswordRequest*>(message)) {
    return TakeUserPassword(*reset, change);
  } else if (auto* init = dynamic_cast<holdfastpb::AuthInitRequest*>(message)) {
    if (!init->password().empty()) change.password = std::exchange(*init->mutable_password(), {});
  } else if (auto* tenant = dynamic_cast<holdfastpb::TenantAddRequest*>(message)) {
    TakeTenantPassword(*tenant->mutable_settings(), change);
  } else if (auto* set = dynamic_cast<holdfastpb::TenantSetRequest*>(message)) {
    TakeTenantPassword(*set->mutable_settings(), change);
  }
  return {};
}

// What the change asks for that older members would ignore or refuse. Empty for nothing.
std::string_view NewerFeatureOf(const AccessChange& change) {
  const Message* message = change.message.get();
  const holdfastpb::TenantSettings* settings = nullptr;
  if (const auto* add = dynamic_cast<const holdfastpb::TenantAddRequest*>(message)) {
    settings = &add->settings();
  } else if (const auto* set = dynamic_cast<const holdfastpb::TenantSetRequest*>(message)) {
    settings = &set->settings();
  } else if (const auto* token = dynamic_cast<const holdfastpb::TokenCreateRequest*>(message)) {
    if (token->read_only() || !token->label().empty()) return "a label or a read-only token";
  }
  if (settings != nullptr && settings->grant_write_size() + settings->revoke_write_size() > 0) {
    return "a further writable prefix";
  }
  return change.request.who().root ? "" : "a tenant's management of its own tokens";
}

Status AddTime(const LocalMember& member, AccessChange& change) {
  const std::uint32_t level = member.consensus.status().feature_level;
  if (level >= kTenantApplyLevel) {
    change.secrets.time = std::chrono::floor<std::chrono::seconds>(member.env.wall_time()).count();
    return {};
  }
  const std::string_view feature = NewerFeatureOf(change);
  return feature.empty() ? Status() : NeedsFeatureLevel(feature, kTenantApplyLevel, level);
}

void MakeSecrets(const ServerEnv& env, AccessChange& change) {
  const Method method = change.request.method();
  if (method == Method::kAuthEnable || method == Method::kAuthInit) {
    change.secrets.signing_key = env.random_bytes(kSigningKeyBytes);
  }
  if (method == Method::kAuthInit || method == Method::kTenantAdd || method == Method::kTenantPut ||
      method == Method::kTokenCreate || method == Method::kTokenIssue) {
    change.token = MakeToken(env.random_bytes(kTokenRandomBytes));
    change.secrets.token = PrintOf(change.token).value_or(TokenPrint());
  }
}

// The log knows only the token's hash, so the token itself joins the answer here.
Status RevealToken(const AccessChange& change, std::string& body) {
  // TenantAddResponse begins with the same fields.
  holdfastpb::TokenResponse issued;
  if (change.token.empty() || !issued.ParseFromString(body) || issued.token_id().empty()) {
    return {};
  }
  if (issued.token_id() != TokenIdText(change.secrets.token.id)) {
    return errors::kTimedOut.Because(
        "the change was made, but its token was lost in a failover; create another");
  }
  wire::AppendBytes(body, holdfastpb::TokenResponse::kTokenFieldNumber, change.token);
  return {};
}

template <typename Response>
void DescribeTenantIn(const LocalMember& member, std::string& body) {
  Response response;
  if (!response.ParseFromString(body)) return;
  const std::string name = response.tenant().name();
  if (!member.store.access.tables().tenants.contains(name)) return;
  *response.mutable_tenant() = DescribeTenant(member.store, name, member.consensus.clock());
  body = response.SerializeAsString();
}

// A command's own answer never changes between releases, so the rest is added from the state.
void AddDescription(const LocalMember& member, const AccessChange& change, std::string& body) {
  const Method method = change.request.method();
  const std::uint64_t id = change.secrets.token.id;
  if (method == Method::kTenantAdd || method == Method::kTenantPut) {
    DescribeTenantIn<holdfastpb::TenantAddResponse>(member, body);
  } else if (method == Method::kTenantSet) {
    DescribeTenantIn<holdfastpb::TenantResponse>(member, body);
  } else if (const Token* token = FindIn(member.store.access.tables().tokens, id);
             token != nullptr && !change.token.empty()) {
    wire::AppendBytes(body, holdfastpb::TokenResponse::kDetailsFieldNumber,
                      DescribeToken(id, *token, member.consensus.clock()).SerializeAsString());
  }
}

// A tenant's leases may take several commands to revoke. `deleted` counts the keys that went with
// them, and is unset before the first.
void ProposeRemoval(HandlerContext& context, const std::shared_ptr<const AccessChange>& change,
                    std::optional<std::int64_t> deleted) {
  const auto with_earlier = [deleted](const std::string& body) {
    holdfastpb::TenantRemoveResponse response;
    static_cast<void>(response.ParseFromString(body));
    response.set_deleted(response.deleted() + deleted.value_or(0));
    return response;
  };
  const auto finish = [with_earlier](std::string& body) {
    body = with_earlier(body).SerializeAsString();
    return Status();
  };
  const auto intercept = [=, &context](const Request& request, const Result<Outcome>& outcome) {
    if (outcome.ok() && outcome->partial) {
      context.deletions.Resume(request, [&context, change, all = with_earlier(outcome->body)] {
        ProposeRemoval(context, change, all.deleted());
      });
      return true;
    }
    if (outcome.ok() || !deleted) return false;
    request.call->Finish(errors::kTimedOut.Because(
        "some of the tenant's leases were revoked, and then: " + outcome.error().ToString()));
    return true;
  };
  context.writes.ProposeAudited(change->request, change->message->SerializeAsString(),
                                EncodeSecrets(change->secrets), change->message->ShortDebugString(),
                                finish, intercept);
}

void Propose(HandlerContext& context, const std::shared_ptr<const AccessChange>& change) {
  if (change->request.method() == Method::kTenantRemove) {
    return ProposeRemoval(context, change, std::nullopt);
  }
  context.writes.ProposeAudited(change->request, change->message->SerializeAsString(),
                                EncodeSecrets(change->secrets), change->message->ShortDebugString(),
                                [&member = context.member, change](std::string& body) {
                                  AddDescription(member, *change, body);
                                  return RevealToken(*change, body);
                                });
}

void IssueLogin(LocalMember& member, Call& call, const std::string& user,
                const Result<Principal>& principal) {
  Audit(member.env.audit, {.event = "login",
                           .user = user,
                           .credentials = *call.info().credentials,
                           .action = ActionName(Method::kAuthenticate),
                           .error = principal.ok() ? nullptr : &principal.error()});
  HOLDFAST_TRY_OR_FINISH(&call, principal);
  const ClusterTime now = member.consensus.clock();
  const Duration ttl = member.options.token_ttl;
  const Login login =
      member.options.extend_logins
          ? Login{user, principal->serial, LoginExtender::DeadlineFrom(now, ttl), ttl}
          : Login{user, principal->serial, now + ttl};
  pb::AuthenticateResponse response;
  response.set_token(SignLogin(member.store.access.tables().signing_key, login,
                               member.env.random_bytes(kLoginNonceBytes)));
  member.Reply(call, response.SerializeAsString());
}
}  // namespace

void ServeAuthenticate(HandlerContext& context, const CallPtr& call) {
  pb::AuthenticateRequest login;
  HOLDFAST_TRY_OR_FINISH(call, ParseMessage(call->request(), login));
  // The ReadIndex makes sure that a password which has just been changed is not accepted.
  context.member.consensus.ReadIndex(
      [&context, call, login = std::move(login)](const Status& status) {
        HOLDFAST_TRY_OR_FINISH(call, status);
        if (!context.member.store.access.tables().enabled)
          return call->Finish(errors::kAuthNotEnabled);
        context.passwords.Verify(
            login.name(), login.password(), call,
            [&context, call, user = login.name()](const Result<Principal>& principal) {
              if (!call->done()) IssueLogin(context.member, *call, user, principal);
            });
      });
}

void ServeLogOut(HandlerContext& context, const Request& request) {
  const AccessTables& tables = context.member.store.access.tables();
  if (!tables.enabled) return request.call->Finish(errors::kAuthNotEnabled);
  const std::optional<Login> login =
      VerifyLogin(tables.signing_key, request.call->info().credentials->token);
  if (!login) {
    return request.call->Finish(errors::kBadArgument.Because(
        "only a token from logging in can be logged out; revoke a long-lived one"));
  }
  // The margin covers an extension that some member has yet to get into the log.
  std::string expires;
  AppendTime(expires,
             std::max(login->expires, context.member.consensus.clock() + 2 * login->idle_ttl));
  context.writes.ProposeAudited(request, {}, expires, {}, nullptr);
}

void ServeAccessQuery(HandlerContext& context, Request request) {
  context.authorizer.AfterReadIndex(std::move(request), [&context](const Request& ready) {
    AnswerInSlices(context, ready,
                   [&member = context.member, query = AccessQuery(ready.method(), ready.bytes())](
                       const Identity& /*who*/, AnswerParts& parts) mutable -> Result<bool> {
                     Result<std::string> part = query.Step(member.store, member.consensus.clock());
                     HOLDFAST_TRY(part);
                     parts.push_back(std::move(part).value());
                     return query.done();
                   });
  });
}

void ServeAccessChange(HandlerContext& context, Request request) {
  const CallPtr call = request.call;
  const auto change = std::make_shared<AccessChange>();
  change->message.reset(google::protobuf::MessageFactory::generated_factory()
                            ->GetPrototype(InfoOf(request.method()).request())
                            ->New());
  change->request = std::move(request);
  HOLDFAST_TRY_OR_FINISH(call, ParseMessage(call->request(), *change->message));
  // A later client's field could be a secret, which must reach neither log.
  change->message->DiscardUnknownFields();
  HOLDFAST_TRY_OR_FINISH(call, TakePassword(*change));
  HOLDFAST_TRY_OR_FINISH(call, AddTime(context.member, *change));
  MakeSecrets(context.member.env, *change);
  const std::optional<std::string> password = std::exchange(change->password, std::nullopt);
  if (!password) return Propose(context, change);
  context.passwords.Hash(*password, [&context, change](Result<std::string> hash) {
    HOLDFAST_TRY_OR_FINISH(change->request.call, hash);
    change->secrets.password_hash = std::move(hash).value();
    Propose(context, change);
  });
}
}  // namespace holdfast
