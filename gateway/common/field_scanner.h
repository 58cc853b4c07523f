#pragma once
#include <cstddef>
#include <cstdint>
#include <list>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/bytes.h"

namespace holdfast::gateway {
// Takes the fields of an encoded message, in their order. Returning false says that it is
// malformed.
class FieldVisitor {
 public:
  virtual ~FieldVisitor() = default;
  // Whether to be shown the fields of this nested message, between Enter and Leave.
  [[nodiscard]] virtual bool Enters(std::uint32_t /*number*/, std::size_t /*size*/) const {
    return false;
  }
  virtual bool Enter(std::uint32_t /*number*/) { return true; }
  virtual void Leave() {}
  // Adjacent fields with one number, which are themselves a valid message. There is more than one
  // only within FieldScanner::kRunBytes.
  virtual bool OnFields(std::uint32_t number, std::string_view fields) = 0;
};

// Walks through encoded messages a few fields at a time. They may arrive in parts that are cut
// anywhere, and only a field that lies in several parts is copied.
class FieldScanner {
 public:
  static constexpr std::size_t kRunBytes = std::size_t{16} * 1024;
  enum class Step : std::uint8_t { kMessageBegin, kVisited, kMessageEnd, kNeedsInput, kMalformed };

  // The next `size` bytes to be added are one message.
  void AddMessage(std::size_t size) { sizes_.push_back(size); }
  void AddPart(SharedBytes part);
  // Calls the visitor at most once. It must not be called again after kMalformed.
  Step Next(FieldVisitor& visitor);

  // The bytes that have been scanned, and those that have not.
  [[nodiscard]] std::uint64_t position() const { return position_; }
  [[nodiscard]] std::size_t held() const { return held_; }
  // Whether every message has been scanned to its end.
  [[nodiscard]] bool idle() const { return sizes_.empty() && ends_.empty(); }

 private:
  // Appends the next `size` bytes, or as many as there are.
  void Peek(std::size_t size, std::string& out) const;
  void Skip(std::size_t size);

  std::list<SharedBytes> parts_;     // None is empty.
  std::list<std::size_t> sizes_;     // Of the messages that it has not begun.
  std::vector<std::uint64_t> ends_;  // Where each open message ends, the outermost first.
  std::uint64_t position_ = 0;
  std::size_t held_ = 0;
};

// Scans a whole message at once. Returns false if it is malformed.
bool ScanMessage(std::string message, FieldVisitor& visitor);
}  // namespace holdfast::gateway
