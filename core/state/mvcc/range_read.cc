#include "core/state/mvcc/range_read.h"

#include <limits>

namespace holdfast {
namespace {
// Looking at a key takes about as long as copying this many bytes.
constexpr std::size_t kLookCost = 128;
// And checking a record is this many times quicker than copying it.
constexpr std::size_t kCheckSpeed = 4;
}  // namespace

void RangeRead::Scan(std::size_t size, std::string& out) {
  const std::size_t start = out.size();
  std::size_t looked = 0;
  std::string_view next;
  const RecordPart part = query_.reads_values() ? RecordPart::kWhole : RecordPart::kMetadata;
  scanned_ = space_.tree().Scan(
      rest_ ? *rest_ : query_.range, revision_, [&](const KeyVersions& versions) {
        if (!answer_.wants_more() || out.size() - start + looked > size) {
          next = versions.key();
          return false;
        }
        looked += kLookCost;
        if (const Record* record = versions.At(revision_)) {
          ++count_;
          const std::size_t value_size = part == RecordPart::kWhole ? record->value_size() : 0;
          looked += (record->key().size() + value_size) / kCheckSpeed;
          if (space_.VerifyChecksum(*record, part)) answer_.Add(*record, out);
        }
        return true;
      });
  if (looked == 0 && query_.range.single()) space_.VouchForAbsence(query_.range.begin);
  if (!scanned_) rest_ = KeyRange{std::string(next), query_.range.end};
}

void RangeRead::Count(std::size_t size) {
  const auto counted = space_.tree().CountSome(*rest_, revision_, size / kLookCost + 1);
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
