#include "tests/sim/invariants.h"

#include <fmt/core.h>

#include "core/base/checksum.h"
#include "core/replication/context.h"
#include "core/server/rpc_server.h"

namespace holdfast::sim {
void Invariants::CheckLeader(const Host& host, const Context& context) {
  const raft::Raft& raft = context.raft;
  const auto [known, fresh] = leaders_.try_emplace(raft.term(), &host);
  if (known->second != &host) {
    scheduler_.Violation(fmt::format("term {} has two leaders", Raw(raft.term())));
  }
  if (!fresh) return;
  for (auto it = committed_.upper_bound(raft.log().base()); it != committed_.end(); ++it) {
    if (it->second.seen_in < raft.term() && !raft.log().Holds({it->second.term, it->first})) {
      scheduler_.Violation(fmt::format("a committed entry is lost: {} leads without entry {}",
                                       host.options.name, Raw(it->first)));
    }
  }
}

void Invariants::CheckCommitted(const Host& host, const Context& context) {
  const RaftLog& log = context.raft.log();
  Checked& checked = checked_[&host];
  if (checked.process != context.process) checked = {context.process, {}};
  for (checked.index = std::max(checked.index, log.base());
       checked.index < context.raft.committed();) {
    const LogEntry& entry = log.At(++checked.index);
    const Committed ours{entry.term, Checksum(entry.data.view()), context.raft.term()};
    const Committed first = committed_.try_emplace(committed_.end(), entry.index, ours)->second;
    if (first.term != ours.term || first.checksum != ours.checksum) {
      scheduler_.Violation(fmt::format("a committed entry is lost: {} commits another entry {}",
                                       host.options.name, Raw(entry.index)));
    }
    if (entry.index > log.base() && entry.clock < log.ClockAt(entry.index - 1)) {
      scheduler_.Violation("the replicated clock went back");
    }
  }
}

void Invariants::Check(Host& host) {
  const Context* context = host.context();
  if (context == nullptr) return;
  if (context->raft.leading() != nullptr) CheckLeader(host, *context);
  CheckCommitted(host, *context);
  if (!compare_digests) return;
  const std::uint64_t digest = host.member().frontend()->digest();
  if (digests_.try_emplace(Raw(context->applied), digest).first->second != digest) {
    scheduler_.Violation(fmt::format("{} has a different state at index {}", host.options.name,
                                     Raw(context->applied)));
  }
}
}  // namespace holdfast::sim
