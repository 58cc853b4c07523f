#pragma once
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "conf/values.h"
#include "core/base/result.h"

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

std::string JsonString(std::string_view text);

// Ids as people and the HTTP API write them, and back.
std::string Hex(std::uint64_t id);
std::string LeaseText(std::int64_t lease);
Result<std::int64_t> ParseLease(std::string_view text);
}  // namespace holdfast::cli
