#pragma once
#include <memory>
#include <optional>

#include "cli/import/cluster_client.h"
#include "core/api/import.pb.h"

namespace holdfast::cli::importing {
using Step = holdfastpb::ImportRequest;
using State = holdfastpb::ImportState;

// Applies the steps of an import to the target cluster. The target also stores how far the import
// has come, so the importer keeps no state of its own.
class TargetWriter {
 public:
  virtual ~TargetWriter() = default;

  // Empty if no import is under way.
  virtual Result<std::optional<State>> ReadState() = 0;
  // After a failure the step may have been taken in whole or in part, so ReadState again.
  virtual Status Take(const Step& step) = 0;
  // Whether keys keep their revisions, and leases can wait without expiring. If not, leases are
  // to be sent once, at the end, with their keys.
  [[nodiscard]] virtual bool keeps_revisions() const = 0;
};

std::unique_ptr<TargetWriter> MakeHoldfastWriter(ClusterClient& cluster);

// An etcd target has no Import call, so the import's state is kept in this key until the end.
constexpr std::string_view kCheckpointKey{"\0holdfast-import", 16};
std::unique_ptr<TargetWriter> MakeEtcdWriter(ClusterClient& cluster);
}  // namespace holdfast::cli::importing
