#pragma once
#include <deque>
#include <functional>
#include <vector>

#include "core/base/result.h"
#include "core/raft/raft.h"

namespace holdfast {
// Reads that wait for a ReadIndex (thesis, 6.4), and then for this member to apply up to it. Those
// of one turn share a request. A read never joins a request that has left, as that could be
// answered from before a write which the reader has already seen acknowledged.
class ReadIndexBatcher {
 public:
  // Past it, a read gets errors::kTooManyRequests.
  static constexpr std::size_t kMaxWaiting = 1 << 17;

  using Done = std::function<void(const Status&)>;

  // Ids begin at random, so that an answer meant for an earlier run matches none.
  explicit ReadIndexBatcher(const raft::Raft& raft)
      : raft_(raft), last_id_(raft.incarnation() >> 1) {}

  void Add(Done done);
  // Returns the id of a ReadIndex request that Raft should make now, if any.
  std::optional<std::uint64_t> Flush();
  void OnResponse(const raft::ReadIndexResponse& response);
  // Lets through those whose index has been applied.
  void Release();
  void GiveUpAll(const Error& error);

  [[nodiscard]] std::size_t size() const { return waiting_; }

 private:
  struct Group {
    std::uint64_t id = 0;
    Instant added;
    std::optional<LogIndex> index;
    std::vector<Done> readers;
  };
  void EndFirst(const Status& status);

  const raft::Raft& raft_;
  std::vector<Done> gathering_;
  std::deque<Group> groups_;
  std::uint64_t last_id_;
  std::size_t waiting_ = 0;
  Term asked_term_;
  MemberId asked_leader_{};
  Instant asked_at_;
};
}  // namespace holdfast
