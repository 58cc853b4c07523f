#pragma once
#include <optional>

#include "cli/import/mirror.h"

// The course of an import: copy, follow, cut over. docs/guides/migration.md tells it for operators.
namespace holdfast::cli::importing {
struct Options {
  bool follow = false;    // Track the source until another run takes over.
  bool cut_over = false;  // May end an import that has been following.
  bool allow_open_target = false;
  bool allow_lower_revisions = false;
  Duration settle{};  // For so long before the cut-over, nobody may have written to the source.
};

struct Summary {
  std::int64_t revision = 0;  // The target's.
  std::int64_t keys = 0;      // That were compared.
  std::size_t leases = 0;
  std::size_t users = 0;
  std::size_t roles = 0;
};

// The import is still open, and can be cut over once the writers have stopped.
inline constexpr ErrorKind kSourceInUse{Code::kAborted, "the source is still being written to"};

// Fails if the target would show keys to callers whom the source turns away, whether the source
// does that by auth or by demanding a client certificate.
Status CheckTargetIsGuarded(ClusterClient& source, ClusterClient& target);

// Returns nothing if it was following, and another run took over. It rides out outages: for ever
// while following, and otherwise until nothing has moved for a minute.
Result<std::optional<Summary>> RunImport(ClusterClient& source, ClusterClient& target,
                                         TargetWriter& writer, const Options& options);
}  // namespace holdfast::cli::importing
