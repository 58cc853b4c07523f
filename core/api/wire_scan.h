#pragma once
#include <cstdint>
#include <string_view>

#include "core/api/wire.h"

// Looks into an encoded message without decoding it. The bytes may be anything.
namespace holdfast::wire {
// Calls `visit(number, bytes, varint)` for each field until it returns false. Returns whether it
// saw the whole of a well-formed message.
template <typename Visit>
bool ForEachField(std::string_view message, const Visit& visit) {
  ByteReader reader(message);
  while (!reader.empty()) {
    const std::uint64_t tag = reader.Varint();
    std::string_view bytes;
    std::uint64_t number = 0;
    switch (tag & 7) {
      case 0:
        number = reader.Varint();
        break;
      case 1:
        reader.Take(8);
        break;
      case 2:
        bytes = reader.Sized();
        break;
      case 5:
        reader.Take(4);
        break;
      default:
        return false;
    }
    if (!reader.ok() || !visit(tag >> 3, bytes, number)) return false;
  }
  return true;
}

// The first field of bytes with that number in an encoded message; empty if there is none.
std::string_view FindField(std::string_view message, std::uint32_t field);
// The same for a number; zero if there is none.
std::uint64_t FindNumber(std::string_view message, std::uint32_t field);
// The header that an encoded answer begins with; all zero if it has none.
Header HeaderOf(std::string_view answer);
}  // namespace holdfast::wire
