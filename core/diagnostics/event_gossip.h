#pragma once
#include <cstdint>
#include <map>

#include "core/health/failure_detector.h"

namespace holdfast {
// Passes on every event that this member has, its own and others', until each peer has confirmed
// it. So the record outlives the member concerned, and one that restarts gets all of it back. It
// goes beside the log, since the events that matter most happen when nothing can be committed.
class EventGossip {
 public:
  static constexpr int kEventsPerNote = 32;
  // To one peer. At the limit it waits for a confirmation.
  static constexpr std::uint64_t kMaxUnconfirmed = 128;

  EventGossip(Context& context, const FailureDetector& links) : context_(context), links_(links) {}

  void OnNews(MemberId from, const peer::News& news);
  // At the end of each turn, so that a member's last words leave before it does.
  void Flush();

 private:
  struct Peer {
    std::uint64_t process = 0;  // Zero until it has spoken, which an older version never does.
    std::uint64_t heard = 0;    // We have its arrivals through this one.
    std::uint64_t confirmed = 0;
    std::uint64_t sent = 0;
    bool owed_answer = false;
    Instant repeat_at;
  };
  void Tell(MemberId id, Peer& peer);

  Context& context_;
  const FailureDetector& links_;
  std::map<MemberId, Peer> peers_;
  std::uint64_t flushed_ = 0;
  Instant next_flush_;
};
}  // namespace holdfast
