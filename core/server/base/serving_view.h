#pragma once
#include <string>
#include <string_view>

#include "core/api/wire.h"
#include "core/server/base/caller.h"
#include "core/server/base/consensus.h"
#include "core/server/base/options.h"
#include "core/server/base/shared_usage.h"
#include "core/state/mvcc/mvcc_store.h"
#include "core/usage/usage_meter.h"

namespace holdfast {
constexpr std::string_view kStateDamaged = "this member's state is damaged, and is being reloaded";

// The member as one thread that answers calls sees it. It says whether a call may be answered.
class ServingView {
 public:
  ServingView(const ServerOptions& settings, Logger& audit_log, std::shared_ptr<SharedUsage> shared)
      : options(settings), audit(audit_log), usage(std::move(shared)) {}
  virtual ~ServingView() = default;

  [[nodiscard]] virtual const MemberStatus& status() const = 0;
  [[nodiscard]] virtual const MvccStore& keys() const = 0;
  // As in Consensus, for this thread.
  virtual void ReadIndex(std::function<void(const Status&)> done) = 0;
  virtual void Wake() const = 0;

  [[nodiscard]] wire::Header HeaderAt(Revision revision) const;
  // Ends a call because this member cannot serve it, so that the client tries another.
  void Redirect(Call& call, const std::string& reason) const;
  // Whether the store is wrong, so that nothing may be answered from it until it is reloaded.
  [[nodiscard]] bool damaged() const { return keys().damage().has_value() || status().corrupt; }
  // MemberStatus::state, but damage that was found in this turn already counts.
  [[nodiscard]] MemberState state() const;
  // Why the state is not kServing.
  [[nodiscard]] std::string problem() const;
  // If the state does not allow the call, sends the caller to another member and returns true. Ask
  // after each wait, and between reading the store and answering.
  bool RedirectIfUnable(Call& call) const;
  // A learner refuses most calls, as etcd's does, but serves all that a proxy forwards. That keeps
  // the proxies of its zone from fetching each change from another.
  [[nodiscard]] bool IsLearnerTo(const CallInfo& call) const {
    return status().learner && !call.credentials->via;
  }
  // What else can be refused without knowing the caller.
  Status CheckCall(const Call& call) const;

  void NoteCaller() { last_caller_ = now; }
  // The pause between the slices of long work that began at that time, which is zero unless there
  // are other callers. A request takes several turns on several members, and would otherwise wait
  // for a slice in each of them.
  [[nodiscard]] Duration RestFor(Instant began) const {
    return last_caller_ > began && now < last_caller_ + 100ms ? 1ms : Duration();
  }

  const ServerOptions options;
  Logger& audit;
  const std::shared_ptr<SharedUsage> usage;
  UsageMeter meter{usage->ledger};
  Instant now;  // As of the latest turn.

 private:
  Instant last_caller_;
};
}  // namespace holdfast

// In a function that answers `call`: ends it with the error of a Status or a Result, and returns.
#define HOLDFAST_TRY_OR_FINISH(call, expression)         \
  do {                                                   \
    if (const auto& tried = (expression); !tried.ok()) { \
      return (call)->Finish(tried.error());              \
    }                                                    \
  } while (false)
