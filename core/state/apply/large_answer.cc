#include "core/state/apply/large_answer.h"

#include "core/api/wire.h"

namespace holdfast {
void LargeAnswer::AddBytes(std::string bytes) {
  if (!bytes.empty()) pieces_.push_back({Piece::Kind::kBytes, std::move(bytes)});
}

void LargeAnswer::AddRange(const std::shared_ptr<const MvccStore>& keys, RangeQuery query,
                           std::size_t prefix_size, std::optional<std::uint32_t> records_field) {
  query.records_field = records_field.value_or(query.records_field);
  pieces_.push_back(
      {Piece::Kind::kRange,
       {},
       std::unique_ptr<Range>(new Range{
           {keys, query.range, query.revision}, query, prefix_size, records_field.has_value()})});
}

void LargeAnswer::AddMessage(std::uint32_t field, LargeAnswer message) {
  pieces_.push_back({.kind = Piece::Kind::kBegin, .field = field});
  pieces_.splice(pieces_.end(), message.pieces_);
  pieces_.push_back({Piece::Kind::kEnd});
}

bool LargeAnswer::Step(Range& range, std::size_t size, std::string& out) {
  if (!range.read) range.read.emplace(*range.keys, range.query, range.prefix_size);
  const bool last = range.read->Step(size, out);
  if (last && !range.records_only) range.read->Finish(out);
  if (last) range.read.reset();
  damaged_ = damaged_ || range.keys->damage();
  return last;
}

bool LargeAnswer::Measure(std::size_t size) {
  for (bool read = false; !pieces_.empty() && !read;) {
    Piece& piece = pieces_.front();
    if (piece.kind == Piece::Kind::kRange) {
      std::string out;
      const bool last = Step(*piece.range, size, out);
      size_ += out.size();
      if (!last) return false;
      read = true;
    } else if (piece.kind == Piece::Kind::kBegin) {
      piece.start = size_;
      open_.push_back(&piece);
    } else if (piece.kind == Piece::Kind::kEnd) {
      Piece& begin = *open_.back();
      open_.pop_back();
      wire::AppendTag(begin.bytes, begin.field, size_ - begin.start);
      size_ += begin.bytes.size();
    } else {
      size_ += piece.bytes.size();
    }
    measured_.splice(measured_.end(), pieces_, pieces_.begin());
  }
  return pieces_.empty();
}

bool LargeAnswer::Read(std::size_t size, std::string& out) {
  for (bool read = false; !measured_.empty() && !read && out.size() < size; measured_.pop_front()) {
    Piece& piece = measured_.front();
    out += piece.bytes;
    read = piece.range != nullptr;
    if (read && !Step(*piece.range, size, out)) return false;
  }
  return measured_.empty();
}
}  // namespace holdfast
