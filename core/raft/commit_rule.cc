// When the leader may call an entry committed (thesis, 3.5 and 3.6.2).
#include <algorithm>

#include "core/raft/quorum.h"
#include "core/raft/raft.h"

namespace holdfast::raft {
void Raft::AdvanceCommitIndex(Leader& leader) {
  // The leader writes its log in parallel with its followers, so it counts itself only as far as it
  // has synced (10.2.1).
  const LogIndex held = MajorityReached(membership(), leader, self_, synced_, &Progress::match);
  // An entry of an earlier term can still be overwritten though a majority holds it (figure 3.7).
  // So only one of this term commits by counting, and it commits all before it.
  if (held >= leader.term_start_index) committed_ = std::max(committed_, held);
}
}  // namespace holdfast::raft
