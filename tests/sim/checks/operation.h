#pragma once
#include <cstdint>
#include <optional>

#include "core/api/etcd/kv.pb.h"
#include "core/base/instant.h"
#include "core/base/result.h"
#include "tests/sim/checks/kv_model.h"

namespace holdfast::sim {
// One KV request, and what its client learned. No two requests put the same value.
struct Operation {
  enum class End : std::uint8_t { kUnknown, kDone, kRefused };

  // A Range, a Put or a DeleteRange is kept as the transaction that holds it alone.
  etcdserverpb::TxnRequest request;
  bool read_only = false;
  Instant began;
  // The oldest state that it may see. If it is linearizable, that is the newest when it began.
  std::int64_t least_revision = 0;
  std::int64_t compacted = 0;  // By a compaction that it must see.

  End end = End::kUnknown;
  Instant ended = kNever;
  std::optional<Error> error;
  std::int64_t revision = 0;
  KvAnswer answer;
};
}  // namespace holdfast::sim
