#include "core/api/wire_scan.h"

namespace holdfast::wire {
std::string_view FindField(std::string_view message, std::uint32_t field) {
  std::string_view found;
  ForEachField(message, [&](std::uint64_t number, std::string_view bytes, std::uint64_t) {
    if (number == field) found = bytes;
    return number != field;
  });
  return found;
}

std::uint64_t FindNumber(std::string_view message, std::uint32_t field) {
  std::uint64_t found = 0;
  ForEachField(message, [&](std::uint64_t number, std::string_view, std::uint64_t value) {
    if (number == field) found = value;
    return number != field;
  });
  return found;
}

Header HeaderOf(std::string_view answer) {
  Header header;
  ForEachField(FindField(answer, 1), [&](std::uint64_t field, std::string_view, std::uint64_t n) {
    if (field == 1) header.cluster = ClusterId{n};
    if (field == 2) header.member = MemberId{n};
    if (field == 3) header.revision = Revision(static_cast<std::int64_t>(n));
    if (field == 4) header.term = Term(n);
    return true;
  });
  return header;
}
}  // namespace holdfast::wire
