// /v1/users: what an operator asks about any user, whether it is a tenant or not.
#include "core/api/etcd/auth.pb.h"
#include "core/api/tenant.pb.h"
#include "gateway/json/document.h"
#include "gateway/v1/call.h"

namespace holdfast::gateway {
namespace {
Result<std::string> ReadNewPassword(const std::string& body) {
  JsonDocument document;
  if (document.Parse(body).ok() && document.RefuseRepeatedNames(body).ok() &&
      document.root().size() == 1) {
    const boost::json::value* password = document.root().if_contains("password");
    if (password != nullptr && password->is_string() && !password->get_string().empty()) {
      return std::string(password->get_string());
    }
  }
  // The parser's own error could quote the password.
  return Invalid(R"(the body must be {"password": "PASSWORD"})");
}
}  // namespace

void ListUsers(V1Call& call) {
  AskAndReply<pb::AuthUserListResponse>(call, Method::kUserList, pb::AuthUserListRequest());
}

void SetPassword(V1Call& call) {
  Result<std::string> password = ReadNewPassword(call.TakeBody());
  if (!password.ok()) return call.Refuse(password.error());
  pb::AuthUserChangePasswordRequest request;
  request.set_name(call.arguments().segment());
  request.set_password(std::move(*password));
  AskAndReply<pb::AuthUserChangePasswordResponse>(call, Method::kUserChangePassword, request);
}

void ExplainAccess(V1Call& call) {
  holdfastpb::ExplainRequest request;
  request.set_user(call.arguments().segment());
  request.set_key(call.arguments().Text("key").value_or(""));
  request.set_write(call.arguments().Flag("write"));
  AskAndReply<holdfastpb::ExplainResponse>(call, Method::kExplain, request);
}
}  // namespace holdfast::gateway
