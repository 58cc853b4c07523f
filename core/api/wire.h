#pragma once
#include <cstdint>
#include <string>
#include <string_view>

#include "core/base/bytes.h"
#include "core/base/ids.h"

// Protobuf's wire format by hand, for the paths where an answer is a header and stored records laid
// end to end. Elsewhere, use the generated messages.
namespace holdfast::wire {
// Leaves out a zero, as proto3 does.
template <typename Integer>
void AppendNumber(std::string& out, std::uint32_t field, Integer number) {
  if (number == Integer{}) return;
  AppendVarint(out, field << 3);
  AppendVarint(out, static_cast<std::uint64_t>(number));
}

// Opens a field of bytes or a message, whose `size` bytes the caller appends next.
inline void AppendTag(std::string& out, std::uint32_t field, std::size_t size) {
  AppendVarint(out, field << 3 | 2);
  AppendVarint(out, size);
}

inline void AppendBytes(std::string& out, std::uint32_t field, std::string_view bytes) {
  AppendTag(out, field, bytes.size());
  out.append(bytes);
}

// What AppendBytes adds, for a field below 16.
inline std::size_t FieldSize(std::string_view bytes) {
  return 1 + VarintSize(bytes.size()) + bytes.size();
}

struct Header {
  ClusterId cluster{};
  MemberId member{};
  Revision revision;
  Term term;
};

// Field 1 of every answer. It must appear once: not every client merges a repeated message.
inline void AppendHeader(std::string& out, const Header& header) {
  AppendTag(out, 1, 0);  // Four numbers take under 128 bytes, so the size stays one byte long.
  const std::size_t start = out.size();
  AppendNumber(out, 1, Raw(header.cluster));
  AppendNumber(out, 2, Raw(header.member));
  AppendNumber(out, 3, Raw(header.revision));
  AppendNumber(out, 4, Raw(header.term));
  out[start - 1] = static_cast<char>(out.size() - start);
}
}  // namespace holdfast::wire
