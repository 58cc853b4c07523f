#pragma once
#include <vector>

#include "core/base/ids.h"
#include "core/peer/bootstrap_record.pb.h"

namespace holdfast {
// The clusters that this one was restored or recovered from, the nearest first.
inline std::vector<ClusterId> AncestorsOf(const holdfastpb::peer::BootstrapRecord& record) {
  std::vector<ClusterId> ancestors;
  for (const std::uint64_t id : record.ancestors()) ancestors.push_back(ClusterId{id});
  // The first release recorded only this.
  if (ancestors.empty() && record.predecessor() != 0)
    ancestors.push_back(ClusterId{record.predecessor()});
  return ancestors;
}
}  // namespace holdfast
