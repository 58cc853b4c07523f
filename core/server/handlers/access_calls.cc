#include <absl/strings/escaping.h>
#include <google/protobuf/message.h>

#include "core/api/errors.h"
#include "core/api/etcd/auth.pb.h"
#include "core/api/parse.h"
#include "core/api/tenant.pb.h"
#include "core/server/auth/audit.h"
#include "core/server/handlers/calls.h"
#include "core/state/store/access_queries.h"

namespace holdfast {
namespace {
namespace pb = etcdserverpb;
using google::protobuf::Message;

// A change to access on its way to the log.
struct Amendment {
  Request request;
  std::unique_ptr<Message> message;     // Without any password.
  std::optional<std::string> password;  // To be hashed.
  Secrets secrets;
  std::string token;
};

// UserAdd and UserChangePassword take either a password or, in base64, its bcrypt hash.
template <typename UserRequest>
Status TakeUserPassword(UserRequest& request, Amendment& amendment) {
  std::string password = std::exchange(*request.mutable_password(), {});
  const std::string hashed = std::exchange(*request.mutable_hashedpassword(), {});
  if (!password.empty() || hashed.empty()) {
    amendment.password = std::move(password);
    return {};
  }
  std::string& hash = amendment.secrets.password_hash;
  if (absl::Base64Unescape(hashed, &hash) && IsPasswordHash(hash)) return {};
  return errors::kBadArgument.Because("hashedPassword must be a bcrypt hash, in base64");
}

// An empty one stays in place, as the sign that the password is to be set.
void TakeTenantPassword(holdfastpb::TenantSettings& settings, Amendment& amendment) {
  if (!settings.password().empty()) {
    amendment.password = std::exchange(*settings.mutable_password(), {});
  }
}

Status TakePassword(Amendment& amendment) {
  Message* message = amendment.message.get();
  if (auto* add = dynamic_cast<pb::AuthUserAddRequest*>(message)) {
    if (!add->options().no_password()) return TakeUserPassword(*add, amendment);
    add->clear_password();
    add->clear_hashedpassword();
  } else if (auto* change = dynamic_cast<pb::AuthUserChangePasswordRequest*>(message)) {
    return TakeUserPassword(*change, amendment);
  } else if (auto* init = dynamic_cast<holdfastpb::AuthInitRequest*>(message)) {
    if (!init->password().empty())
      amendment.password = std::exchange(*init->mutable_password(), {});
  } else if (auto* tenant = dynamic_cast<holdfastpb::TenantAddRequest*>(message)) {
    TakeTenantPassword(*tenant->mutable_settings(), amendment);
  } else if (auto* set = dynamic_cast<holdfastpb::TenantSetRequest*>(message)) {
    TakeTenantPassword(*set->mutable_settings(), amendment);
  }
  return {};
}

void MakeSecrets(const ServerEnv& world, Amendment& amendment) {
  const Method method = amendment.request.method();
  if (method == Method::kAuthEnable || method == Method::kAuthInit) {
    amendment.secrets.signing_key = world.random_bytes(kSigningKeyBytes);
  }
  if (method == Method::kAuthInit || method == Method::kTenantAdd ||
      method == Method::kTokenCreate) {
    amendment.token = MakeToken(world.random_bytes(kTokenRandomBytes));
    amendment.secrets.token = PrintOf(amendment.token).value_or(TokenPrint());
  }
}

// The log knows only the token's hash, so the token itself joins the answer here.
Status RevealToken(const Amendment& amendment, std::string& body) {
  // TenantAddResponse begins with the same fields.
  holdfastpb::TokenResponse issued;
  if (amendment.token.empty() || !issued.ParseFromString(body) || issued.token_id().empty()) {
    return {};
  }
  if (issued.token_id() != TokenIdText(amendment.secrets.token.id)) {
    return errors::kTimedOut.Because(
        "the change was made, but its token was lost in a failover; create another");
  }
  wire::AppendBytes(body, holdfastpb::TokenResponse::kTokenFieldNumber, amendment.token);
  return {};
}

void Propose(Desk& desk, const std::shared_ptr<const Amendment>& amendment) {
  desk.writes.ProposeAudited(
      amendment->request, amendment->message->SerializeAsString(),
      EncodeSecrets(amendment->secrets), amendment->message->ShortDebugString(),
      [amendment](std::string& body) { return RevealToken(*amendment, body); });
}

void IssueLogin(Serving& serving, Call& call, const std::string& user,
                const Result<Principal>& principal) {
  Audit(serving.world.audit, {.event = "login",
                              .user = user,
                              .credentials = *call.info().credentials,
                              .action = ActionName(Method::kAuthenticate),
                              .error = principal.ok() ? nullptr : &principal.error()});
  HOLDFAST_TRY_OR_FINISH(&call, principal);
  const Login login{user, principal->serial, serving.consensus.clock() + serving.options.token_ttl};
  pb::AuthenticateResponse response;
  response.set_token(SignLogin(serving.store.access.tables().signing_key, login));
  serving.Reply(call, response.SerializeAsString());
}
}  // namespace

void ServeAuthenticate(Desk& desk, const CallPtr& call) {
  pb::AuthenticateRequest login;
  HOLDFAST_TRY_OR_FINISH(call, ParseMessage(call->request(), login));
  // After a barrier, so that a password that has just been changed is not taken.
  desk.serving.consensus.ReadIndex([&desk, call, login = std::move(login)](const Status& status) {
    HOLDFAST_TRY_OR_FINISH(call, status);
    if (!desk.serving.store.access.tables().enabled) return call->Finish(errors::kAuthNotEnabled);
    desk.passwords.Verify(login.name(), login.password(), call,
                          [&desk, call, user = login.name()](const Result<Principal>& principal) {
                            if (!call->done()) IssueLogin(desk.serving, *call, user, principal);
                          });
  });
}

void ServeAccessQuery(Desk& desk, Request request) {
  desk.door.AfterReadIndex(std::move(request), [&desk](const Request& ready) {
    const Result<std::string> body = QueryAccess(desk.serving.store, ready.method(), ready.bytes(),
                                                 desk.serving.consensus.clock());
    HOLDFAST_TRY_OR_FINISH(ready.call, body);
    desk.serving.Reply(*ready.call, *body);
  });
}

void ServeAccessChange(Desk& desk, Request request) {
  const CallPtr call = request.call;
  const auto amendment = std::make_shared<Amendment>();
  amendment->message.reset(google::protobuf::MessageFactory::generated_factory()
                               ->GetPrototype(InfoOf(request.method()).request())
                               ->New());
  amendment->request = std::move(request);
  HOLDFAST_TRY_OR_FINISH(call, ParseMessage(call->request(), *amendment->message));
  // A later client's field could be a secret, which must reach neither log.
  amendment->message->DiscardUnknownFields();
  HOLDFAST_TRY_OR_FINISH(call, TakePassword(*amendment));
  MakeSecrets(desk.serving.world, *amendment);
  const std::optional<std::string> password = std::exchange(amendment->password, std::nullopt);
  if (!password) return Propose(desk, amendment);
  desk.passwords.Hash(*password, [&desk, amendment](Result<std::string> hash) {
    HOLDFAST_TRY_OR_FINISH(amendment->request.call, hash);
    amendment->secrets.password_hash = std::move(hash).value();
    Propose(desk, amendment);
  });
}
}  // namespace holdfast
