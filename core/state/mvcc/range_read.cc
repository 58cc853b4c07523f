#include "core/state/mvcc/range_read.h"

#include <limits>

namespace holdfast {
namespace {
// Looking at a key takes about as long as copying this many bytes.
constexpr std::size_t kVisitCost = 128;
// Verifying a record's checksum is this many times quicker than copying it.
constexpr std::size_t kCheckSpeed = 4;
}  // namespace

void RangeRead::Scan(std::size_t size, std::string& out) {
  const std::size_t start = out.size();
  std::size_t work = 0;
  std::string_view next;
  const RecordPart part = query_.reads_values() ? RecordPart::kWhole : RecordPart::kMetadata;
  scanned_ =
      mvcc_.tree().Scan(rest_ ? *rest_ : query_.range, revision_, [&](const KeyVersions& versions) {
        if (!answer_.wants_more() || out.size() - start + work > size) {
          next = versions.key();
          return false;
        }
        work += kVisitCost;
        if (const Record* record = versions.At(revision_)) {
          ++count_;
          const std::size_t value_size = part == RecordPart::kWhole ? record->value_size() : 0;
          work += (record->key().size() + value_size) / kCheckSpeed;
          if (mvcc_.VerifyChecksum(*record, part)) answer_.Add(*record, out);
        }
        return true;
      });
  if (work == 0 && query_.range.single()) mvcc_.VerifyAbsence(query_.range.begin);
  if (!scanned_) rest_ = KeyRange{std::string(next), query_.range.end};
}

void RangeRead::Count(std::size_t size) {
  const auto counted = mvcc_.tree().CountSome(*rest_, revision_, size / kVisitCost + 1);
  count_ += counted.keys;
  scanned_ = !counted.next;
  if (!scanned_) rest_ = KeyRange{std::string(*counted.next), query_.range.end};
}

void RangeRead::Advance(std::size_t size, std::string& out) {
  if (!scanned_ && (!rest_ || answer_.wants_more())) Scan(size, out);
  if (!scanned_ && !answer_.wants_more()) Count(size);
}

bool RangeRead::Step(std::size_t size, std::string& out) {
  const std::size_t full = out.size() + size;
  Advance(size, out);
  return scanned_ && answer_.Drain(out, full);
}

void RangeRead::Finish(std::string& out) {
  Advance(std::numeric_limits<std::size_t>::max(), out);
  answer_.Finish(count_, out);
}
}  // namespace holdfast
