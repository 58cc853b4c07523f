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
  static constexpr int kEventsPerMessage = 32;
  // To one peer. At the limit it waits for a confirmation.
  static constexpr std::uint64_t kMaxUnconfirmed = 128;

  EventGossip(const raft::Raft& raft, const FailureDetector& peers, PeerTransport& transport,
              EventLog& events)
      : raft_(raft), peers_(peers), transport_(transport), events_(events) {}

  void OnEvents(MemberId from, const peer::EventBatch& batch);
  // At the end of each turn, so that a member's last events leave before it exits.
  void Flush();

 private:
  struct Peer {
    std::uint64_t incarnation = 0;  // Zero until it has spoken.
    std::uint64_t heard = 0;        // We have its arrivals through this one.
    std::uint64_t confirmed = 0;
    std::uint64_t sent = 0;
    bool owed_answer = false;
    Instant repeat_at;
  };
  void SendTo(MemberId id, Peer& peer);

  const raft::Raft& raft_;
  const FailureDetector& peers_;
  PeerTransport& transport_;
  EventLog& events_;
  std::map<MemberId, Peer> progress_;
  std::uint64_t flushed_ = 0;
  Instant next_flush_;
};
}  // namespace holdfast
