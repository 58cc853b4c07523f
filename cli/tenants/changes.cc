#include "cli/tenants/changes.h"

#include <fmt/core.h>

#include <set>
#include <vector>

#include "cli/common/console.h"
#include "cli/tenants/document_file.h"

namespace holdfast::cli {
namespace {
// One for each thing that it sets.
std::vector<std::string> LinesOf(const holdfastpb::TenantDefinition& tenant) {
  std::vector<std::string> lines;
  const auto add = [&](std::string_view field, const std::string& value) {
    lines.push_back(fmt::format("{}: {}", field, Printable(value)));
  };
  if (!tenant.prefix().empty()) add("prefix", tenant.prefix());
  for (const std::string& prefix : tenant.write_prefixes()) add("write_prefixes", prefix);
  for (const std::string& prefix : tenant.read_prefixes()) add("read_prefixes", prefix);
  for (const holdfastpb::KeyGrant& grant : tenant.grants()) add("grants", GrantText(grant));
  for (const std::string& role : tenant.roles()) add("roles", role);
  if (tenant.jail()) add("jail", "true");
  if (tenant.max_bytes() != 0) add("max_bytes", ExactSize(tenant.max_bytes()));
  for (const auto& [field, limit] : {std::pair{"max_keys", tenant.max_keys()},
                                     {"max_watches", tenant.max_watches()},
                                     {"max_leases", tenant.max_leases()},
                                     {"rate", tenant.rate()}}) {
    if (limit != 0) add(field, std::to_string(limit));
  }
  return lines;
}

void AppendMissing(std::string& out, char sign, const std::vector<std::string>& lines,
                   const std::vector<std::string>& others) {
  const std::set<std::string_view> known(others.begin(), others.end());
  for (const std::string& line : lines) {
    if (!known.contains(line)) out += fmt::format("  {} {}\n", sign, line);
  }
}
}  // namespace

std::string ChangesText(const holdfastpb::TenantApplyResponse& report, bool dry_run) {
  std::string out;
  for (const holdfastpb::TenantChange& change : report.changes()) {
    out += Printable(change.action() + " " + change.name()) + '\n';
    const std::vector<std::string> before = LinesOf(change.before());
    const std::vector<std::string> after = LinesOf(change.after());
    AppendMissing(out, '-', before, after);
    AppendMissing(out, '+', after, before);
    if (change.restores_own_grants()) out += "  + its own role, with its prefixes\n";
  }
  out += fmt::format("{} {}, {} unchanged", report.changes_size(),
                     dry_run ? "would change" : "changed", report.unchanged());
  if (report.unlisted() > 0) out += fmt::format(", {} not in the document", report.unlisted());
  return out + '\n';
}
}  // namespace holdfast::cli
