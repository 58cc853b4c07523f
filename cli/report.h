#pragma once
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "conf/values.h"
#include "core/base/result.h"

namespace google::protobuf {
class Message;
}  // namespace google::protobuf

// Answers in the three forms that --output chooses between.
namespace holdfast::cli {
enum class Format : std::uint8_t { kTable, kPlain, kJson };

Format FormatOf(const conf::Values& values);

using Row = std::vector<std::string>;

struct Grid {
  Row heading;  // Shown only in a table; may be empty.
  std::vector<Row> rows;
};

// Columns that line up for Format::kTable, and otherwise cells between tabs. Cells are escaped, so
// a row is always one line.
std::string Render(const Grid& grid, Format format);

// A message as the HTTP API under /v1 writes it.
std::string Json(const google::protobuf::Message& message);

// An id as people and the HTTP API write it, and back.
std::string Hex(std::uint64_t id);
std::string LeaseText(std::int64_t lease);
Result<std::uint64_t> ParseHex(std::string_view text);
}  // namespace holdfast::cli
