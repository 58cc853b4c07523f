#pragma once
#include <functional>

#include "core/server/auth/authorizer.h"
#include "core/server/fair_queue.h"
#include "core/server/serving.h"

namespace holdfast {
// Turns requests into commands in the log.
class Writes {
 public:
  Writes(Serving& serving, Authorizer& door, FairQueue& lanes)
      : serving_(serving), door_(door), lanes_(lanes) {}

  // Proposes the request as it is, and answers with the outcome.
  void Propose(Request request);
  // The same for one that may take space, which must be within the caller's rate and the quota.
  void ProposeGrowth(Request request);
  // Proposes `bytes` in its place, and leaves the answer to `done`.
  void Propose(const Request& request, std::string_view bytes, std::string_view extra,
               std::function<void(Result<Outcome>)> done);

 private:
  [[nodiscard]] bool Full(std::size_t more) const;
  Status CheckChurn(const Identity& who) const;
  void RaiseNoSpace(CallPtr call);

  Serving& serving_;
  Authorizer& door_;
  FairQueue& lanes_;
};

// Proposes one of the member's own commands, which may pass a full queue.
void ProposeChore(Consensus& consensus, Op op, std::string_view request, std::string_view extra,
                  std::function<void(Result<Outcome>)> done);

void ProposeAlarm(Consensus& consensus, Alarm alarm, MemberId member, bool raised,
                  std::function<void()> done);

// How much history a tenant may keep before the leader compacts it.
std::int64_t HistoryBudget(const Serving& serving, const Quotas& quotas);
}  // namespace holdfast
