#pragma once
#include <memory>
#include <optional>
#include <set>

#include "core/integrity/corruption_checker.h"
#include "core/raft/raft.h"

namespace holdfast {
// The data of an empty log entry that has every member scrub its state as of that entry.
struct ScrubCommand {
  // For `holdfast verify`: who wants the details, under which id. Zero for a routine scrub.
  MemberId requester{};
  std::uint64_t verification = 0;

  [[nodiscard]] std::string Encode() const;
  static std::optional<ScrubCommand> Decode(std::string_view data);
};

// Hashes the whole state afresh, in slices, to find what the running digests cannot: bits that
// flipped after they were counted.
class Scrubber {
 public:
  static constexpr std::size_t kBuckets = 4096;
  static constexpr std::size_t kMaxListedBytes = 8 << 20;

  Scrubber(const Env& env, const raft::Raft& raft, PeerTransport& transport, StateMachine& state,
           CorruptionChecker& checker)
      : env_(env), raft_(raft), transport_(transport), state_(state), checker_(checker) {}

  void Begin(LogIndex index, const ScrubCommand& command);
  void OnRowsRequest(const peer::RowsRequest& wanted);
  // The scrub under way is of a state that has been found wrong or replaced, and says nothing about
  // the next.
  void Invalidate() { invalid_ = true; }
  // Does a slice, and returns when the next is due.
  Instant Flush();

  [[nodiscard]] bool busy() const { return hashing_ != nullptr; }

 private:
  void Hash();
  void List();

  const Env& env_;
  const raft::Raft& raft_;
  PeerTransport& transport_;
  StateMachine& state_;
  CorruptionChecker& checker_;
  LogIndex index_;
  ScrubCommand command_;
  bool invalid_ = false;
  Instant next_slice_;

  std::unique_ptr<StateScan> hashing_;
  Digests digests_{};
  peer::PeerMessage report_;

  // A second scan of the same state, kept for a while in case the rows that differ are asked for.
  std::unique_ptr<StateScan> listing_;
  Instant listing_until_;
  std::set<std::uint32_t> wanted_;
  peer::PeerMessage list_;
  std::size_t listed_bytes_ = 0;
};
}  // namespace holdfast
