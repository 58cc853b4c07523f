#pragma once
#include <cstdint>
#include <optional>
#include <string>

#include "core/base/bytes.h"
#include "core/base/ids.h"
#include "core/base/instant.h"
#include "core/base/output_queue.h"

namespace holdfast {
// The numbers are stored.
enum class EntryKind : std::uint8_t {
  kNoOp = 0,        // Changes no state: opens a term, moves the clock, or orders a scrub.
  kCommand = 1,     // `data` is for the store.
  kMembership = 2,  // `data` is the whole new membership.
};

// Tells the member that proposed an entry which of its callers waits for it.
struct Origin {
  std::uint64_t incarnation = 0;  // Random for each run of a member; 0 when nobody waits.
  std::uint64_t number = 0;

  bool operator==(const Origin&) const = default;
};

struct LogEntry {
  Term term;
  LogIndex index;
  EntryKind kind = EntryKind::kNoOp;
  ClusterTime clock;  // The leader's reading when it took the entry.
  Origin origin;
  SharedBytes data;
};

// The same bytes serve the log and the peer links. The index is left to the container.
void EncodeEntry(OutputQueue& out, const LogEntry& entry);
// `reader` must be over part of `whole`, which the entry's data will share.
std::optional<LogEntry> DecodeEntry(ByteReader& reader, const SharedBytes& whole, LogIndex index);
}  // namespace holdfast
