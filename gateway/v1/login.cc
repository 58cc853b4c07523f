// /v1/login.
#include "core/api/etcd/auth.pb.h"
#include "core/api/tenant.pb.h"
#include "gateway/json/document.h"
#include "gateway/v1/bodies/json.h"
#include "gateway/v1/call.h"

namespace holdfast::gateway {
namespace {
Result<pb::AuthenticateRequest> ReadPassword(const std::string& body) {
  JsonDocument document;
  pb::AuthenticateRequest request;
  if (document.Parse(body).ok() && document.RefuseRepeatedNames(body).ok()) {
    const Result<std::string> wire = ObjectToWire(*request.GetDescriptor(), document.root());
    if (wire.ok() && request.ParseFromString(*wire) && !request.name().empty()) return request;
  }
  // The parser's own error could quote the password.
  return Invalid(R"(the body must be {"name": "USER", "password": "PASSWORD"})");
}
}  // namespace

void LogIn(V1Call& call) {
  const Result<pb::AuthenticateRequest> request = ReadPassword(call.TakeBody());
  if (!request.ok()) return call.Refuse(request.error());
  call.Ask<pb::AuthenticateResponse>(Method::kAuthenticate, *request, [&call](auto& answer) {
    answer.clear_header();
    call.Reply(MessageJson(answer));
  });
}

void LogOut(V1Call& call) {
  call.Ask<holdfastpb::LogOutResponse>(
      Method::kLogOut, holdfastpb::LogOutRequest(),
      [&call](const auto& /*answer*/) { call.Reply(R"({"logged_out":true})"); });
}
}  // namespace holdfast::gateway
