#pragma once
#include <memory>
#include <string>
#include <string_view>

#include "gateway/errors.h"
#include "gateway/plain/routes.h"
#include "gateway/subcall.h"

namespace holdfast::gateway {
// A request under /v1 that has one answer. It gathers the body, and then runs its route's function,
// whose callbacks may hold it by reference: they never run once it has gone.
class PlainCall final : public Responder {
 public:
  PlainCall(const Backend& backend, Recipes& recipes, Exchange& exchange, const Route& route,
            Arguments arguments);

  void OnBody(std::string_view bytes) override;
  void OnBodyEnd() override;
  void OnAlarm() override;
  void OnDrain() override;

  [[nodiscard]] const Arguments& arguments() const { return arguments_; }
  [[nodiscard]] Exchange& exchange() { return exchange_; }
  [[nodiscard]] std::string TakeBody() { return body_.TakeAndKeepCounting(); }
  // For a call that may wait long: a queue for a lock must not keep all large requests out.
  [[nodiscard]] std::string TakeBodyUncounted() { return body_.Take(); }
  [[nodiscard]] Subcall& step() { return step_; }
  [[nodiscard]] Recipes& recipes() { return recipes_; }
  // Keeps a place in a lock's queue for as long as the client waits.
  void Hold(std::shared_ptr<void> ticket) { ticket_ = std::move(ticket); }

  // Calls the Service, and answers the client itself if that fails.
  template <typename Response, typename Request, typename Then>
  void Ask(Method method, const Request& request, Then then, Duration limit = kHttpTimeout) {
    const auto done = [this, then = std::move(then)](Result<Response>& answer) {
      answer.ok() ? then(*answer) : Refuse(answer.error());
    };
    step_.Ask<Response>(method, request, done, limit);
  }

  void Reply(std::string json);
  void Refuse(const Problem& problem) { RespondWithProblem(exchange_, problem); }

 private:
  bool CheckSize(std::uint64_t size);

  const Backend& backend_;
  Recipes& recipes_;
  Exchange& exchange_;
  const Route& route_;
  Arguments arguments_;
  RequestBuffer body_;
  Subcall step_;
  std::shared_ptr<void> ticket_;
  bool draining_ = false;
};

// keys.cc
void GetKeys(PlainCall& call);
void PutKey(PlainCall& call);
void DeleteKeys(PlainCall& call);
void RunTxn(PlainCall& call);

// leases.cc
void GrantLease(PlainCall& call);
void ListLeases(PlainCall& call);
void GetLease(PlainCall& call);
void RenewLease(PlainCall& call);
void RevokeLease(PlainCall& call);
void TakeLock(PlainCall& call);
void GetLock(PlainCall& call);
void ReleaseLock(PlainCall& call);

// admin.cc
void ListTenants(PlainCall& call);
void GetTenant(PlainCall& call);
void AddTenant(PlainCall& call);
void ChangeTenant(PlainCall& call);
void RemoveTenant(PlainCall& call);
void CreateToken(PlainCall& call);
void RevokeToken(PlainCall& call);
void GetStatus(PlainCall& call);
void GetEvents(PlainCall& call);
void GetTenantMetrics(PlainCall& call);
}  // namespace holdfast::gateway
