#pragma once
#include <functional>
#include <string_view>

#include "core/server/base/consensus.h"
#include "core/state/store/store.h"

// The commands that a member proposes on its own behalf. They may pass a full queue.
namespace holdfast {
// `time` is for a command that makes revisions, as in Command.
void ProposeInternal(Consensus& consensus, Op op, std::string_view request, std::string_view extra,
                     std::function<void(Result<Outcome>)> done, Duration time = {});

void ProposeAlarm(Consensus& consensus, Alarm alarm, MemberId member, bool raised,
                  std::function<void()> done);

// `op` is Op::kCompact, for the keys with `prefix`, or Op::kCompactUnowned.
void ProposeCompaction(Consensus& consensus, Op op, std::string_view prefix, Revision revision,
                       std::function<void(Result<Outcome>)> done);
}  // namespace holdfast
