#pragma once
#include <deque>
#include <functional>

#include "core/api/service.h"
#include "core/api/state_machine.h"
#include "core/replication/proposal_deduper.h"
#include "core/replication/write_window.h"

namespace holdfast {
// This member's proposals, from the call until they are applied. It sends them again whenever the
// leader changes or stays silent; the ProposalDeduper sees to it that they count once.
//
// Those that the WriteWindow has no room for are held here, where urgent ones overtake them, and
// where they can still be refused with certainty.
class ProposalQueue {
 public:
  // Past either, a proposal gets errors::kTooManyRequests. Urgent ones may go to twice as much.
  static constexpr std::size_t kMaxPending = 32768;
  static constexpr std::size_t kMaxPendingBytes = 64 << 20;

  using Done = std::function<void(Result<Outcome>)>;

  ProposalQueue(const raft::Raft& raft, PeerTransport& transport, ProposalDeduper& deduper)
      : raft_(raft), transport_(transport), deduper_(deduper), window_(kHorizon) {}

  // `done` runs once, perhaps before this returns. `call` may be null; once it is done, a proposal
  // that has not left is dropped.
  void Add(EntryKind kind, std::string data, CallPtr call, bool urgent, Done done);
  void Flush();

  [[nodiscard]] bool Awaits(Origin origin) const;
  // For an origin that it awaits.
  void Resolve(Origin origin, Result<Outcome> outcome);
  void OnRejection(const peer::ConfChangeRejection& rejection);
  // A snapshot has skipped the entries that would have told what became of those already sent.
  void GiveUpSent();
  // Gives `unsent` to those that never left, and a time-out to the others.
  void GiveUpAll(const Error& unsent);

  [[nodiscard]] std::size_t size() const { return pending_.size() + held_.size(); }
  [[nodiscard]] bool holding() const { return !held_.empty(); }
  // Those that were refused for want of room, or waited for in vain.
  [[nodiscard]] std::uint64_t failed() const { return failed_; }

 private:
  // The WriteWindow's horizon. It is fixed: the election timeout grows with the time of a sync,
  // which grows with the window, so tying the two would let both grow without bound.
  static constexpr Duration kHorizon = 250ms;

  struct Pending {
    EntryKind kind{};
    SharedBytes data;
    CallPtr call;
    Done done;  // Empty once it has ended.
    Instant added;
    Instant admitted;  // To the window.
    Instant sent = kNever;
    Duration held_since{};  // By the window's clock.
  };
  [[nodiscard]] std::uint64_t end() const { return first_ + pending_.size(); }
  void End(std::uint64_t number, Result<Outcome> outcome);
  void Expire();
  [[nodiscard]] bool HasRoom() const;
  Pending TakeHeld();
  void Admit();
  void Refuse(const Done& done, const Error& error);
  // Sends from `number` on, up to `bytes`, and returns where it stopped.
  std::uint64_t Send(std::uint64_t number, std::size_t bytes);

  const raft::Raft& raft_;
  PeerTransport& transport_;
  ProposalDeduper& deduper_;
  std::deque<Pending> pending_;  // In order of number. The first has not ended.
  std::size_t ended_ = 0;        // Of pending_, those that have ended behind one that has not.
  std::uint64_t first_ = 1;
  std::uint64_t next_to_send_ = 1;
  std::size_t bytes_ = 0;  // With the held ones'.
  WriteWindow window_;
  std::deque<Pending> held_;
  std::size_t held_bytes_ = 0;
  Instant shedding_until_;
  Term sent_term_;
  MemberId sent_to_{};
  std::uint64_t failed_ = 0;
};
}  // namespace holdfast
