#include "gateway/common/field_scanner.h"

#include <algorithm>
#include <optional>
#include <utility>

namespace holdfast::gateway {
namespace {
constexpr std::size_t kMaxFieldHeadBytes = 20;  // Two varints.

// What comes before a field's bytes, or all of a field that is a number.
struct FieldHead {
  static std::optional<FieldHead> Parse(std::string_view bytes) {
    ByteReader reader(bytes);
    const std::uint64_t tag = reader.Varint();
    const std::uint64_t type = tag & 7;
    FieldHead head{static_cast<std::uint32_t>(tag >> 3), type == 2, 0, 0};
    if (head.sized) {
      head.body_size = reader.Varint();
    } else if (type == 0) {
      reader.Varint();
    } else if (type == 1 || type == 5) {
      reader.Take(type == 1 ? 8 : 4);
    } else {
      reader.Fail();
    }
    head.size = bytes.size() - reader.rest().size();
    return reader.ok() && tag <= UINT32_MAX ? std::optional(head) : std::nullopt;
  }

  std::uint32_t number;
  bool sized;
  std::size_t size;
  std::uint64_t body_size;
};

// Adds to the first `size` bytes of `bytes` the fields like it that follow, and returns the size.
std::size_t ExtendRun(std::string_view bytes, std::size_t size, std::uint32_t number,
                      const FieldVisitor& visitor) {
  while (size < bytes.size()) {
    const std::optional<FieldHead> next = FieldHead::Parse(bytes.substr(size));
    if (!next || next->number != number || next->body_size > bytes.size() - size - next->size ||
        (next->sized && visitor.Enters(number, next->body_size))) {
      break;
    }
    size += next->size + next->body_size;
  }
  return size;
}
}  // namespace

void FieldScanner::AddPart(SharedBytes part) {
  held_ += part.size();
  if (part.size() > 0) parts_.push_back(std::move(part));
}

FieldScanner::Step FieldScanner::Next(FieldVisitor& visitor) {
  const auto outcome = [](bool ok) { return ok ? Step::kVisited : Step::kMalformed; };
  if (ends_.empty()) {
    if (sizes_.empty() || (parts_.empty() && sizes_.front() > 0)) return Step::kNeedsInput;
    ends_.push_back(position_ + sizes_.front());
    sizes_.pop_front();
    return Step::kMessageBegin;
  }
  const std::size_t left = ends_.back() - position_;
  if (left == 0) {
    ends_.pop_back();
    if (ends_.empty()) return Step::kMessageEnd;
    visitor.Leave();
    return Step::kVisited;
  }
  if (parts_.empty()) return Step::kNeedsInput;
  const SharedBytes part = parts_.front();  // Skip may release it.
  std::string joined;
  std::optional<FieldHead> head = FieldHead::Parse(part.view().substr(0, left));
  if (!head) {
    const std::size_t enough = std::min(left, kMaxFieldHeadBytes);
    Peek(enough, joined);
    head = FieldHead::Parse(joined);
    if (!head) return joined.size() < enough ? Step::kNeedsInput : Step::kMalformed;
  }
  if (head->body_size > left - head->size) return Step::kMalformed;
  if (head->sized && visitor.Enters(head->number, head->body_size)) {
    Skip(head->size);
    ends_.push_back(position_ + head->body_size);
    return outcome(visitor.Enter(head->number));
  }
  std::size_t size = head->size + head->body_size;
  if (size > held_) return Step::kNeedsInput;
  std::string_view fields = part.view();
  if (size <= fields.size()) {
    size = ExtendRun(fields.substr(0, std::min(left, kRunBytes)), size, head->number, visitor);
  } else {
    joined.clear();
    Peek(size, joined);
    fields = joined;
  }
  Skip(size);
  return outcome(visitor.OnFields(head->number, fields.substr(0, size)));
}

void FieldScanner::Peek(std::size_t size, std::string& out) const {
  out.reserve(size);
  for (auto part = parts_.begin(); part != parts_.end() && out.size() < size; ++part) {
    out.append(part->view().substr(0, size - out.size()));
  }
}

void FieldScanner::Skip(std::size_t size) {
  position_ += size;
  held_ -= size;
  for (; size > 0 && size >= parts_.front().size(); parts_.pop_front()) {
    size -= parts_.front().size();
  }
  if (size > 0) parts_.front() = parts_.front().Slice(parts_.front().view().substr(size));
}

bool ScanMessage(std::string message, FieldVisitor& visitor) {
  FieldScanner scanner;
  scanner.AddMessage(message.size());
  scanner.AddPart(SharedBytes(std::move(message)));
  scanner.Next(visitor);  // The message's beginning.
  FieldScanner::Step step = FieldScanner::Step::kVisited;
  while (step == FieldScanner::Step::kVisited) step = scanner.Next(visitor);
  return step == FieldScanner::Step::kMessageEnd;
}
}  // namespace holdfast::gateway
