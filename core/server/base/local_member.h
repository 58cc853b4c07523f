#pragma once
#include <cstdint>
#include <string>
#include <string_view>

#include "core/server/base/consensus.h"
#include "core/server/base/options.h"
#include "core/server/base/state_view.h"
#include "core/state/store/store.h"

namespace holdfast {
constexpr std::string_view kStateDamaged = "this member's state is damaged, and is being reloaded";

// A call whose caller has been authenticated and has the permission for it.
struct Request {
  CallPtr call;
  CallerPtr caller;
  std::uint64_t generation = 0;  // Of the access tables by which it was checked.

  [[nodiscard]] Method method() const { return call->info().method; }
  [[nodiscard]] std::string_view bytes() const { return call->request(); }
  [[nodiscard]] const Identity& who() const { return *caller->identity; }
};

// The member as the code that answers calls sees it: its store, its log and its clock.
struct LocalMember {
  LocalMember(const ServerOptions& settings, Store& state, Consensus& log, ServerEnv environment)
      : options(settings), consensus(log), env(std::move(environment)), store(state) {}

  [[nodiscard]] wire::Header Header(Revision revision) const;
  [[nodiscard]] wire::Header Header() const { return Header(store.keys->revision()); }
  // `body` is the response without its header.
  void Reply(Call& call, Revision revision, std::string_view body) const;
  void Reply(Call& call, std::string_view body) const { Reply(call, store.keys->revision(), body); }
  // Ends a call because this member cannot serve it, so that the client tries another.
  void Redirect(Call& call, const std::string& reason) const;
  // Whether the store is wrong, so that nothing may be answered from it until it is reloaded.
  [[nodiscard]] bool damaged() const {
    return store.keys->damage().has_value() || consensus.status().corrupt;
  }
  // MemberStatus::state, but damage that was found in this turn already counts.
  [[nodiscard]] MemberState state() const;
  // Why the state is not kServing.
  [[nodiscard]] std::string problem() const;
  // If the state does not allow the call, sends the caller to another member and returns true. Ask
  // after each wait, and between reading the store and answering.
  bool RedirectIfUnable(Call& call) const;

  const ServerOptions options;
  Consensus& consensus;
  const ServerEnv env;
  Store& store;
  Instant now;               // As of the latest turn.
  std::string spare_answer;  // Reused for answers of one key, to stay in the processor's cache.
};
}  // namespace holdfast

// In a function that answers `call`: ends it with the error of a Status or a Result, and returns.
#define HOLDFAST_TRY_OR_FINISH(call, expression)         \
  do {                                                   \
    if (const auto& tried = (expression); !tried.ok()) { \
      return (call)->Finish(tried.error());              \
    }                                                    \
  } while (false)
