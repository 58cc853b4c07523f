#include "core/server/auth/login_extender.h"

#include <algorithm>

#include "core/base/feature_level.h"
#include "core/server/base/internal_commands.h"

namespace holdfast {
ClusterTime LoginExtender::DeadlineOf(const Login& login) const {
  return std::max(login.expires, member_.store.logins.DeadlineOf(login.id));
}

ClusterTime LoginExtender::NoteUse(const Login& login) {
  const ClusterTime deadline = DeadlineOf(login);
  if (login.idle_ttl == Duration()) return deadline;
  const ClusterTime now = member_.consensus.clock();
  const bool due = deadline < now + login.idle_ttl + login.idle_ttl / 16;
  if (due && member_.status().feature_level >= kIsolationLevel && waiting_.size() < kMaxWaiting) {
    waiting_[login.id] = {login.user, DeadlineFrom(now, login.idle_ttl)};
    member_.Wake();
  }
  return std::min(deadline, now + login.idle_ttl / 32);
}

void LoginExtender::Turn() {
  if (waiting_.empty() || !proposed_.empty() || member_.now < not_before_ ||
      member_.status().leader == kNoMember) {
    return;
  }
  std::string rows;
  while (!waiting_.empty() && rows.size() < kMaxCommandBytes) {
    const auto& [id, row] = *proposed_.insert(waiting_.extract(waiting_.begin())).position;
    rows += LoginTable::Encode(id, row).bytes;
  }
  ProposeInternal(member_.consensus, Op::kExtendLogins, rows, {},
                  [this](const Result<Outcome>& outcome) {
                    if (!outcome.ok()) {
                      waiting_.merge(proposed_);
                      not_before_ = member_.now + kRetryDelay;
                    }
                    proposed_.clear();
                    if (!waiting_.empty()) member_.Wake();
                  });
}
}  // namespace holdfast
