#pragma once
#include <string>
#include <string_view>

#include "core/server/base/serving_view.h"
#include "core/state/store/store.h"

namespace holdfast {
// The member as the code that answers calls on its own thread sees it: its store and its log.
struct LocalMember final : ServingView {
  LocalMember(const ServerOptions& settings, Store& state, Consensus& log, ServerEnv environment)
      : ServingView(settings, environment.audit,
                    std::make_shared<SharedUsage>(std::make_shared<UsageLedger>(
                        environment.log, settings.slow_request, environment.read_clock))),
        consensus(log),
        env(std::move(environment)),
        store(state) {}

  [[nodiscard]] const MemberStatus& status() const override { return consensus.status(); }
  [[nodiscard]] const MvccStore& keys() const override { return *store.keys; }
  void ReadIndex(std::function<void(const Status&)> done) override {
    consensus.ReadIndex(std::move(done));
  }
  void Wake() const override { consensus.Wake(); }

  [[nodiscard]] wire::Header Header() const { return HeaderAt(store.keys->revision()); }
  // `body` is the response without its header.
  void Reply(Call& call, Revision revision, std::string_view body) const {
    constexpr std::size_t kMaxHeaderBytes = 48;
    std::string message;
    message.reserve(kMaxHeaderBytes + body.size());
    wire::AppendHeader(message, HeaderAt(revision));
    call.Reply(message.append(body));
  }
  void Reply(Call& call, std::string_view body) const { Reply(call, store.keys->revision(), body); }

  Consensus& consensus;
  const ServerEnv env;
  Store& store;
};
}  // namespace holdfast
