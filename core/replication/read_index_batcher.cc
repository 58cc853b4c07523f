#include "core/replication/read_index_batcher.h"

#include "core/api/errors.h"

namespace holdfast {
void ReadIndexBatcher::Add(Done done) {
  if (waiting_ >= kMaxWaiting) {
    done(errors::kTooManyRequests.Because("this member's queue of reads is full"));
    return;
  }
  ++waiting_;
  gathering_.push_back(std::move(done));
}

std::optional<std::uint64_t> ReadIndexBatcher::Flush() {
  const bool fresh = !gathering_.empty();
  if (fresh) groups_.push_back({++last_id_, raft_.now(), {}, std::exchange(gathering_, {})});
  if (groups_.empty() || groups_.back().index) return std::nullopt;
  if (!fresh && raft_.term() == asked_term_ && raft_.leader() == asked_leader_ &&
      raft_.now() - asked_at_ <= raft_.timing().election / 2)
    return std::nullopt;
  asked_term_ = raft_.term();
  asked_leader_ = raft_.leader();
  asked_at_ = raft_.now();
  return last_id_;  // Its answer will do for the earlier groups too.
}

void ReadIndexBatcher::OnResponse(const raft::ReadIndexResponse& response) {
  if (response.id > last_id_) return;
  for (Group& group : groups_) {
    if (group.id > response.id) break;
    if (!group.index) group.index = response.index;
  }
}

void ReadIndexBatcher::Release() {
  while (!groups_.empty()) {
    const Group& group = groups_.front();
    if (group.index && *group.index <= raft_.applied()) {
      EndFirst({});
    } else if (raft_.now() - group.added < raft_.timing().request_timeout()) {
      return;
    } else if (raft_.leader() == kNoMember) {
      EndFirst(errors::kNoLeader.Because("this member reaches no majority"));
    } else {
      EndFirst(errors::kTimedOut.Because("this member could not catch up with the leader"));
    }
  }
}

void ReadIndexBatcher::EndFirst(const Status& status) {
  const std::vector<Done> readers = std::move(groups_.front().readers);
  groups_.pop_front();
  waiting_ -= readers.size();
  for (const Done& done : readers) done(status);
}

void ReadIndexBatcher::GiveUpAll(const Error& error) {
  groups_.push_back({0, {}, {}, std::exchange(gathering_, {})});
  while (!groups_.empty()) EndFirst(error);
}
}  // namespace holdfast
