#include "core/state/mvcc/reads/range_read.h"

#include <limits>

namespace holdfast {
namespace {
// Looking at a key takes about as long as copying this many bytes.
constexpr std::size_t kVisitCost = 128;
constexpr std::size_t kSeekCost = 16 * kVisitCost;
// Verifying a record's checksum is this many times quicker than copying it.
constexpr std::size_t kCheckSpeed = 4;
}  // namespace

void RangeRead::Scan(std::size_t size, std::string& out) {
  const std::size_t start = out.size();
  std::size_t work = 0;
  const RecordPart part = query_.reads_values() ? RecordPart::kWhole : RecordPart::kMetadata;
  GoOnFrom(mvcc_.ScanSome(
      rest_ ? *rest_ : query_.range, revision_, size / kVisitCost + 1, [&](const Record& record) {
        if (!answer_.wants_more() || out.size() - start + work > size) return false;
        ++count_;
        const std::size_t value_size = part == RecordPart::kWhole ? record.value_size() : 0;
        work += kVisitCost + (record.key().size() + value_size) / kCheckSpeed;
        if (mvcc_.VerifyChecksum(record, part)) answer_.Add(record, out);
        return true;
      }));
}

void RangeRead::ScanLevel(std::size_t size, std::string& out) {
  const std::size_t start = out.size();
  std::size_t work = 0;
  const auto has_room = [&] { return answer_.wants_more() && out.size() - start + work <= size; };
  std::string_view folder;
  const auto visit = [&](const Record& record) {
    if (!has_room()) return false;
    folder = answer_.Folder(record);
    const bool whole = folder.empty() && query_.reads_values();
    work += kVisitCost + (record.key().size() + (whole ? record.value_size() : 0)) / kCheckSpeed;
    if (mvcc_.VerifyChecksum(record, whole ? RecordPart::kWhole : RecordPart::kMetadata)) {
      answer_.Add(record, out);
    } else {
      folder = {};  // A damaged key could send the seek backwards.
    }
    return folder.empty();
  };
  while (!scanned_ && has_room()) {
    folder = {};
    const std::size_t budget = (size - work) / kVisitCost + 1;
    GoOnFrom(mvcc_.ScanSome(rest_ ? *rest_ : query_.range, revision_, budget, visit));
    if (folder.empty()) break;
    work += kSeekCost;
    rest_->begin = KeyRange::WithPrefix(folder).end;
    scanned_ = rest_->begin.empty() || rest_->empty();
  }
  scanned_ = scanned_ || !answer_.wants_more();
}

void RangeRead::Count(std::size_t size) {
  GoOnFrom(mvcc_.CountSome(*rest_, revision_, size / kVisitCost + 1, count_));
}

void RangeRead::GoOnFrom(std::optional<std::string> next) {
  scanned_ = !next;
  if (next) rest_ = KeyRange{std::move(*next), query_.range.end};
}

// A search that cannot get any further gives way to a scan.
void RangeRead::SeekOldest(std::size_t size, std::string& out) {
  const KeyTree::Oldest oldest = mvcc_.FindOldest(query_.range, revision_, size / kVisitCost + 1);
  seeking_oldest_ = !oldest.complete && oldest.progressed;
  if (!oldest.complete) return;
  found_oldest_ = true;
  rest_ = query_.range;
  const RecordPart part = query_.reads_values() ? RecordPart::kWhole : RecordPart::kMetadata;
  if (oldest.record != nullptr && mvcc_.VerifyChecksum(*oldest.record, part)) {
    answer_.Add(*oldest.record, out);
  }
}

void RangeRead::Advance(std::size_t size, std::string& out) {
  if (!query_.separator.empty()) return ScanLevel(size, out);
  if (seeking_oldest_) SeekOldest(size, out);
  if (seeking_oldest_ || scanned_) return;
  if (!found_oldest_ && (!rest_ || answer_.wants_more())) Scan(size, out);
  if (!scanned_ && (found_oldest_ || !answer_.wants_more())) Count(size);
  if (found_oldest_ && count_ > 1) answer_.NoteMore();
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
