#include "cli/common/output.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

#include "cli/common/command.h"
#include "cli/common/console.h"
#include "core/base/logger.h"
#include "core/base/text.h"
#include "gateway/v1/bodies/json.h"

namespace holdfast::cli {
namespace {
// One long cell should not push the others' neighbours off the screen.
constexpr std::size_t kWidestColumn = 60;

std::size_t Characters(const std::string& text) {
  return static_cast<std::size_t>(
      std::count_if(text.begin(), text.end(), [](char c) { return (c & 0xc0) != 0x80; }));
}
}  // namespace

Format FormatOf(const conf::Values& values) {
  const std::string output = values.Text("output");
  if (output == "json") return Format::kJson;
  const bool aligned = output == "table" || (output == "auto" && isatty(STDOUT_FILENO) == 1);
  return aligned ? Format::kTable : Format::kPlain;
}

std::string Render(const Grid& grid, Format format) {
  const bool aligned = format == Format::kTable;
  std::vector<Row> rows = grid.rows;
  if (aligned && !grid.heading.empty()) rows.insert(rows.begin(), grid.heading);
  std::vector<std::size_t> widths;
  for (Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t i = 0; i < row.size(); ++i) {
      row[i] = Printable(row[i]);
      widths[i] = std::max(widths[i], std::min(Characters(row[i]), kWidestColumn));
    }
  }
  std::string text;
  for (const Row& row : rows) {
    std::string gap;
    for (std::size_t i = 0; i < row.size(); ++i) {
      if (!aligned || !row[i].empty()) text += std::exchange(gap, "") + row[i];
      gap += aligned ? std::string(2 + widths[i] - std::min(widths[i], Characters(row[i])), ' ')
                     : "\t";
    }
    text += '\n';
  }
  return text;
}

std::string JsonString(std::string_view text) {
  std::string json;
  AppendJsonString(json, text);
  return json;
}

std::string Hex(std::uint64_t id) { return fmt::format("{:x}", id); }

std::string LeaseText(std::int64_t lease) {
  return lease == 0 ? "" : gateway::LeaseText(LeaseId{lease});
}

Result<std::int64_t> ParseLease(std::string_view text) {
  const auto id = gateway::ParseLease(text);
  if (!id) return UsageError(Quoted(text) + " is not a lease's id, of up to 16 hex digits");
  return Raw(*id);
}
}  // namespace holdfast::cli
