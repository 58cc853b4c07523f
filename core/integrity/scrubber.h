#pragma once
#include <memory>
#include <optional>
#include <set>

#include "core/integrity/corruption_checker.h"

namespace holdfast {
// The data of an empty log entry that has every member scrub its state as of that entry.
struct ScrubOrder {
  // For `holdfast verify`: who wants the details, under which id. Zero for a routine scrub.
  MemberId requester{};
  std::uint64_t verification = 0;

  [[nodiscard]] std::string Encode() const;
  static std::optional<ScrubOrder> Decode(std::string_view data);
};

// Hashes the whole state afresh, in slices, to find what the running digests cannot: bits that
// flipped after they were counted.
class Scrubber {
 public:
  static constexpr std::size_t kBuckets = 4096;
  static constexpr std::size_t kMaxListedBytes = 8 << 20;

  Scrubber(Context& context, Inspectable& state, CorruptionChecker& auditor)
      : context_(context), state_(state), auditor_(auditor) {}

  void Begin(LogIndex index, const ScrubOrder& order);
  void OnRowsWanted(const peer::RowsWanted& wanted);
  // The scrub under way is of a state that has been disowned, and says nothing about the next.
  void Disown() { disowned_ = true; }
  // Does a slice, and returns when the next is due.
  Instant Flush();

  [[nodiscard]] bool busy() const { return hashing_ != nullptr; }

 private:
  void Hash();
  void List();

  Context& context_;
  Inspectable& state_;
  CorruptionChecker& auditor_;
  LogIndex index_;
  ScrubOrder order_;
  bool disowned_ = false;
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
