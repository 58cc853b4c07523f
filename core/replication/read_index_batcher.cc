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

void ReadIndexBatcher::Flush() {
  raft::Raft& raft = context_.raft;
  const bool fresh = !gathering_.empty();
  if (fresh) groups_.push_back({++last_id_, context_.now, {}, std::exchange(gathering_, {})});
  if (groups_.empty() || groups_.back().index) return;
  if (fresh || raft.term() != asked_term_ || raft.leader() != asked_leader_ ||
      context_.now - asked_at_ > context_.timing.election / 2) {
    asked_term_ = raft.term();
    asked_leader_ = raft.leader();
    asked_at_ = context_.now;
    raft.RequestRead(last_id_);  // Its answer will do for the earlier groups too.
  }
}

void ReadIndexBatcher::Release() {
  for (const raft::ReadIndexResponse& reply : context_.raft.TakeReads()) {
    if (reply.id > last_id_) continue;
    for (Group& group : groups_) {
      if (group.id > reply.id) break;
      if (!group.index) group.index = reply.index;
    }
  }
  while (!groups_.empty()) {
    const Group& group = groups_.front();
    if (group.index && *group.index <= context_.applied) {
      EndFirst({});
    } else if (context_.now - group.added < context_.patience()) {
      return;
    } else if (context_.raft.leader() == kNoMember) {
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
