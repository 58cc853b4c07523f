#pragma once
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "core/api/service.h"
#include "core/api/wire.h"
#include "core/state/mvcc/reads/range_answer.h"
#include "proxy/cache/record_set.h"

namespace holdfast::proxy {
// Answers one Range from a snapshot of the mirror, a slice at a time. An answer of over 1 MiB is
// read twice, first to learn its size, rather than held whole.
class MirrorRead {
 public:
  enum class State : std::uint8_t { kReading, kDone, kDamaged };

  // `hidden` is the length of a jail's prefix.
  MirrorRead(CallPtr call, RangeQuery query, RecordSet::Snapshot records, std::size_t hidden,
             const wire::Header& header);
  MirrorRead(const MirrorRead&) = delete;
  MirrorRead& operator=(const MirrorRead&) = delete;

  // Does work worth about 256 KiB. After kDamaged, the call is left to the caller.
  State Step();

  [[nodiscard]] const CallPtr& call() const { return call_; }
  [[nodiscard]] RecordSet::Snapshot& records() { return records_; }
  // Whether the answer has begun to go to the client.
  [[nodiscard]] bool sending() const { return mode_ == Mode::kSendingParts; }
  // Whether its next step would find no room at the client.
  [[nodiscard]] bool blocked() const { return sending() && !call_->done() && !call_->HasRoom(); }

 private:
  enum class Mode : std::uint8_t { kGathering, kMeasuring, kSendingParts };

  void Rewind();
  // Moves on from the position, which follows a record of the folder, to the first record outside.
  void SkipFolder(std::string_view folder);
  // Returns kDone once `out_` has the end of the answer.
  State Read();

  CallPtr call_;
  RangeQuery query_;
  RecordSet::Snapshot records_;
  std::size_t hidden_;
  wire::Header header_;
  std::optional<RangeAnswer> answer_;
  std::size_t block_ = 0;
  std::size_t index_ = 0;  // In that block.
  Mode mode_ = Mode::kGathering;
  std::size_t measured_ = 0;
  std::string out_;
};
}  // namespace holdfast::proxy
