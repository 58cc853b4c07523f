#pragma once
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "gateway/http/problem.h"
#include "gateway/http/response_body.h"
#include "gateway/rpc/service_client.h"
#include "gateway/v1/bodies/json.h"
#include "gateway/v1/routes.h"

namespace holdfast::gateway {
// Serves a request under /v1 that has one answer. It buffers the body, and then runs its route's
// handler. The handler's callbacks may refer to it, as they never run after it is destroyed.
class V1Call final : public Responder {
 public:
  V1Call(const Backend& backend, LockElectionService& locks, Exchange& exchange, const Route& route,
         Arguments arguments);

  void OnBody(std::string_view bytes) override;
  void OnBodyEnd() override;
  void OnRoom() override { service_.NotifyRoom(); }
  void OnTimeout() override;
  void OnDrain() override;

  [[nodiscard]] const Arguments& arguments() const { return arguments_; }
  [[nodiscard]] const Backend& backend() const { return backend_; }
  [[nodiscard]] Exchange& exchange() { return exchange_; }
  [[nodiscard]] std::string TakeBody() { return body_.TakeAndKeepCounting(); }
  // Stops counting the body against the memory limit, so that the waiters for a lock do not keep
  // all large requests out.
  [[nodiscard]] std::string TakeBodyUncounted() { return body_.Take(); }
  [[nodiscard]] ServiceClient& service() { return service_; }
  [[nodiscard]] LockElectionService& locks() { return locks_; }
  // Keeps what the client waits for, such as a place in a lock's queue. A drain ends the wait.
  void Hold(std::shared_ptr<void> waiter) { waiter_ = std::move(waiter); }

  // Calls the Service, and answers the client itself if that fails.
  template <typename Response, typename Message, typename Then>
  void Ask(Method method, const Message& request, Then then, Duration limit = kHttpTimeout) {
    const auto done = [this, then = std::move(then)](Result<Response>& answer) {
      answer.ok() ? then(*answer) : Refuse(answer.error());
    };
    service_.Ask<Response>(method, request, done, limit);
  }

  // For an answer that may be large. `writer` appends to json() as the fields arrive, and `close`
  // after the last of them. The client is sent the text meanwhile.
  void Stream(Method method, const google::protobuf::MessageLite& request,
              std::shared_ptr<FieldVisitor> writer, std::function<void()> close);
  void Stream(Method method, const google::protobuf::MessageLite& request,
              ServiceClient::FieldsHandler writer, std::function<void()> close);
  [[nodiscard]] std::string& json() { return answer_.text(); }

  void Reply(std::string json);
  void Refuse(const Problem& problem) { RespondWithProblem(exchange_, problem); }

 private:
  class Streamer;
  bool CheckSize(std::uint64_t size);
  // Turns the times among the arguments into revisions, and then runs the handler.
  void Run();

  const Backend& backend_;
  LockElectionService& locks_;
  Exchange& exchange_;
  const Route& route_;
  Arguments arguments_;
  RequestBuffer body_;
  ResponseBody answer_;
  ServiceClient service_;
  std::shared_ptr<void> waiter_;
  bool draining_ = false;
};

// Answers with the response in JSON, without its header.
template <typename Response, typename Message>
void AskAndReply(V1Call& call, Method method, const Message& request,
                 Duration limit = kHttpTimeout) {
  const auto reply = [&call](Response& answer) {
    answer.clear_header();
    call.Reply(MessageJson(answer));
  };
  call.Ask<Response>(method, request, reply, limit);
}

// keys.cc
void GetKeys(V1Call& call);
void PutKey(V1Call& call);
void DeleteKeys(V1Call& call);
void RunTxn(V1Call& call);

// await_change.cc
// Runs `answer` at once, or with ?after when the keys that `read` names have changed.
void AwaitChange(V1Call& call, const pb::RangeRequest& read, std::function<void()> answer);

// history.cc
void GetHistory(V1Call& call);
void RevertKeys(V1Call& call);
void ExportKeys(V1Call& call);

// leases.cc
void GrantLease(V1Call& call);
void ListLeases(V1Call& call);
void GetLease(V1Call& call);
void RenewLease(V1Call& call);
void RevokeLease(V1Call& call);
void TakeLock(V1Call& call);
void GetLock(V1Call& call);
void ReleaseLock(V1Call& call);

// login.cc
void LogIn(V1Call& call);
void LogOut(V1Call& call);

// tenants.cc
void ListTenants(V1Call& call);
void GetTenant(V1Call& call);
void ApplyTenants(V1Call& call);
void PutTenant(V1Call& call);
void ChangeTenant(V1Call& call);
void RemoveTenant(V1Call& call);
void ListTokens(V1Call& call);
void CreateToken(V1Call& call);
void RevokeToken(V1Call& call);
void RevokeAllTokens(V1Call& call);

// users.cc
void ListUsers(V1Call& call);
void SetPassword(V1Call& call);
void ExplainAccess(V1Call& call);

// maintenance.cc
void ListAlarms(V1Call& call);
void ClearAlarms(V1Call& call);
void CompactHistory(V1Call& call);
void VerifyReplicas(V1Call& call);
void ListMembers(V1Call& call);
void AddMember(V1Call& call);
void UpdateMember(V1Call& call);
void PromoteMember(V1Call& call);
void ResyncMember(V1Call& call);
void RemoveMember(V1Call& call);

// admin.cc
void GetStatus(V1Call& call);
void GetEvents(V1Call& call);

// usage.cc
void GetTop(V1Call& call);
void GetTenantMetrics(V1Call& call);
}  // namespace holdfast::gateway
