#pragma once
#include <google/protobuf/io/coded_stream.h>

#include <array>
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
  // It is built apart, as appending the ids' long varints a byte at a time is slow.
  std::array<std::uint8_t, 48> bytes{1 << 3 | 2};
  std::uint8_t* end = &bytes[2];
  const auto add = [&](std::uint8_t field, auto number) {
    if (number == 0) return;
    *end++ = static_cast<std::uint8_t>(field << 3);
    end = google::protobuf::io::CodedOutputStream::WriteVarint64ToArray(
        static_cast<std::uint64_t>(number), end);
  };
  add(1, Raw(header.cluster));
  add(2, Raw(header.member));
  add(3, Raw(header.revision));
  add(4, Raw(header.term));
  const auto size = static_cast<std::size_t>(end - bytes.data());
  bytes[1] = static_cast<std::uint8_t>(size - 2);
  out.append(reinterpret_cast<const char*>(bytes.data()), size);
}
}  // namespace holdfast::wire
