#pragma once
#include <functional>

#include "core/server/admission/deletion_waiters.h"
#include "core/server/admission/fair_queue.h"
#include "core/server/admission/space_admission.h"
#include "core/server/auth/authorizer.h"
#include "core/server/base/internal_commands.h"
#include "core/server/base/local_member.h"
#include "core/state/apply/request_cost.h"

namespace holdfast {
// Turns requests into commands in the log.
class WriteProposer {
 public:
  // Sees a write's outcome first, and returns true if it has taken over answering the call.
  using Intercept = std::function<bool(const Request&, const Result<Outcome>&)>;

  WriteProposer(LocalMember& member, Authorizer& authorizer, FairQueue& fair_queue,
                DeletionWaiters& deletions)
      : member_(member), authorizer_(authorizer), fair_queue_(fair_queue), deletions_(deletions) {}

  // Proposes a request that takes no space, and answers with the outcome.
  void Propose(Request request) { Propose(std::move(request), RequestCost(), nullptr); }
  // The same for one that takes about its own size, such as a lease or a step of an import. On
  // success it leaves the answer to `answer`, if there is one.
  void ProposeGrowth(Request request,
                     std::function<void(const Request&, const Outcome&)> answer = nullptr);
  // The same for one whose cost has been estimated. It waits for its room in the store. If it would
  // cost much more by the time that it is applied, it fails with errors::kCostChanged. `extra` is
  // as in Command.
  void Propose(Request request, const RequestCost& cost, Intercept intercept,
               std::string_view extra = {});
  // Proposes `bytes` in the request's place, and writes `description` and the outcome to the audit
  // log. `finish`, if there is one, may add to the body of the answer. `intercept` is as above, and
  // runs before it.
  void ProposeAudited(const Request& request, std::string_view bytes, std::string_view extra,
                      std::string description, std::function<Status(std::string&)> finish,
                      Intercept intercept = nullptr);

  void Turn() { space_.Turn(); }

 private:
  [[nodiscard]] std::string Encode(const Request& request, std::string_view bytes,
                                   std::string_view extra, const RequestCost& cost) const;
  Status CheckShare(const Request& request, std::int64_t stored) const;
  // The write has been counted in `queue`, and its space has been reserved.
  void Send(Request request, const RequestCost& cost, FairQueue::UserQueue* queue,
            Intercept intercept, std::string_view extra);

  LocalMember& member_;
  Authorizer& authorizer_;
  FairQueue& fair_queue_;
  DeletionWaiters& deletions_;
  SpaceAdmission space_{member_};
};
}  // namespace holdfast
