#pragma once
#include <memory>
#include <optional>

#include "cli/import/cluster_client.h"
#include "core/api/import.pb.h"

namespace holdfast::cli::importing {
using Step = holdfastpb::ImportRequest;
using State = holdfastpb::ImportState;

// The cluster that an import writes to. It also remembers how far the import has come, so the
// importer itself keeps nothing.
class Target {
 public:
  virtual ~Target() = default;

  // Empty if no import is under way.
  virtual Result<std::optional<State>> Look() = 0;
  // After a failure the step may have been taken in whole or in part, so Look again.
  virtual Status Take(const Step& step) = 0;
  // Whether keys keep their revisions, and leases can wait without expiring. If not, leases are
  // to be sent once, at the end, with their keys.
  [[nodiscard]] virtual bool exact() const = 0;
};

std::unique_ptr<Target> HoldfastTarget(Side& side);

// It has only etcd's API, so it keeps its place in this key until the end.
constexpr std::string_view kBookmarkKey{"\0holdfast-import", 16};
std::unique_ptr<Target> EtcdTarget(Side& side);
}  // namespace holdfast::cli::importing
