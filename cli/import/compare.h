#pragma once
#include <functional>
#include <string>
#include <vector>

#include "cli/import/cluster_client.h"

// The check at the end of an import. It reads the target as a client would.
namespace holdfast::cli::importing {
// Counts every difference, and keeps the first few lines. No line may hold a key's value.
class Differences {
 public:
  void Add(std::string line);
  // Fails, listing them, if there are any.
  [[nodiscard]] Status Check() const;

 private:
  std::int64_t count_ = 0;
  std::string lines_;
};

// Compares the source at `revision` with the target as it is. With `keeps_revisions`, revisions,
// versions and leases count as well as values. `progress` hears how many of how many keys are done.
// Returns the number of the source's keys.
Result<std::int64_t> CompareKeys(ClusterClient& source, std::int64_t revision,
                                 ClusterClient& target, bool keeps_revisions,
                                 Differences& differences,
                                 const std::function<void(std::int64_t, std::int64_t)>& progress);

// Each lease must have its TTL, its keys, and no less time than it has left at the source.
void CompareLeases(const std::vector<LeaseInfo>& source, const std::vector<LeaseInfo>& target,
                   Differences& differences);
}  // namespace holdfast::cli::importing
