#include "core/api/key_range.h"

namespace holdfast {
KeyRange KeyRange::FromWire(std::string_view key, std::string_view range_end) {
  if (range_end.empty()) return {std::string(key), std::string(key) + '\0'};
  if (range_end == std::string_view("\0", 1)) return {std::string(key), {}};
  return {std::string(key), std::string(range_end)};
}

KeyRange KeyRange::WithPrefix(std::string_view prefix) {
  std::string end(prefix);
  while (!end.empty() && end.back() == '\xff') end.pop_back();
  if (!end.empty()) end.back() = static_cast<char>(static_cast<unsigned char>(end.back()) + 1);
  return {std::string(prefix), end};
}
}  // namespace holdfast
