#pragma once
#include <absl/container/flat_hash_map.h>

#include <memory>
#include <string>

#include "core/api/service.h"
#include "core/auth/identity.h"
#include "core/usage/usage_ledger.h"

namespace holdfast {
struct RequestKeys;

// Counts a watch as open for as long as it lives, and takes the bytes that the watch is sent.
class MeteredWatch {
 public:
  MeteredWatch() = default;
  explicit MeteredWatch(std::shared_ptr<UsageCounts> counts) : counts_(std::move(counts)) {
    ++counts_->watches;
  }
  MeteredWatch(MeteredWatch&&) = default;
  MeteredWatch& operator=(MeteredWatch&& other) noexcept {
    counts_.swap(other.counts_);
    return *this;
  }
  ~MeteredWatch() {
    if (counts_) --counts_->watches;
  }

  void CountSent(std::size_t bytes) {
    if (counts_) counts_->sent_bytes += bytes;
  }

 private:
  std::shared_ptr<UsageCounts> counts_;
};

// Counts one thread's calls and watches by caller and prefix, and reports the slow calls. It adds
// its counts to the ledger a few times a second, so a call takes no lock, and allocates only for a
// caller or a prefix that is new since then.
//
// Times are those of turns. The clock is read again for the first call to arrive or end, then for
// one in kCallsPerReading, and around work that may be long.
class UsageMeter {
 public:
  static constexpr Duration kFlushPeriod = 250ms;
  static constexpr unsigned kCallsPerReading = 17;
  // Further callers count under their user alone, and further prefixes only under their caller.
  static constexpr std::size_t kMaxCallers = 4096;
  static constexpr std::size_t kMaxPrefixes = 4096;
  static constexpr std::size_t kMaxPrefixesOfCaller = 128;
  // A call that reaches either is large.
  static constexpr std::uint64_t kLargeBytes = 4 << 20;
  static constexpr std::uint32_t kLargeSlices = 64;

  explicit UsageMeter(std::shared_ptr<UsageLedger> ledger);
  // Calls and watches may outlive it, and are then not counted.
  ~UsageMeter();
  UsageMeter(const UsageMeter&) = delete;
  UsageMeter& operator=(const UsageMeter&) = delete;

  void BeginTurn(Instant now);
  // Returns when it wants another turn.
  Instant EndTurn();

  // The call is counted when it ends, under no user unless it has been attributed by then.
  void Begin(Call& call);
  // Does nothing for a call that has not begun here.
  void Attribute(Call& call, const Identity& who);
  void Enter(Call& call, CallStage stage) {
    if (in_slice_) ReadTime();
    CallUsage& usage = call.usage();
    usage.spent[static_cast<std::size_t>(usage.stage)] += now_ - usage.stage_began;
    usage.stage = stage;
    usage.stage_began = now_;
  }
  // Runs one slice of the call's work, and times it exactly. Nothing else counts as reading, so
  // that a call which waits behind another's work is never taken for a cause of load.
  template <typename Work>
  void TimeSlice(Call& call, const Work& work) {
    BeginSlice(call);
    work();
    EndSlice(call);
  }
  // Counts one answered message of a stream as a call.
  void CountMessage(Call& call, std::size_t sent_bytes, Duration time);

  // `stored` is in the store's own keys.
  [[nodiscard]] MeteredWatch CountWatch(const Credentials& credentials, const Identity& who,
                                        const KeyRange& stored);
  void CountRefusedWatch(const Credentials& credentials, std::string_view user);

  [[nodiscard]] const std::shared_ptr<UsageLedger>& ledger() const { return ledger_; }
  [[nodiscard]] Instant now() const { return now_; }

 private:
  class Account;
  struct KnownCredentials {
    std::shared_ptr<const Credentials> held;  // So that no others get their address.
    std::shared_ptr<Account> account;
  };

  void ReadTime();
  void BeginSlice(Call& call);
  void EndSlice(Call& call);
  const std::shared_ptr<Account>& AccountOf(const Credentials& credentials, std::string_view user);
  const std::shared_ptr<Account>& AccountOf(const Credentials& credentials, const Identity& who);
  // `room` is how many prefixes the account may have, if this one is new.
  UsageCounts& CountsOf(Account& account, const RequestKeys& keys, std::size_t room);
  void OnEnd(Account& account, Call& call, const Status* status);
  void Flush();

  const std::shared_ptr<UsageLedger> ledger_;
  const std::shared_ptr<Account> unattributed_;  // It counts nothing itself.
  absl::flat_hash_map<std::string, std::shared_ptr<Account>> accounts_;
  // A quicker way to the accounts, for up to kMaxCallers. Each flush empties it.
  absl::flat_hash_map<const Credentials*, KnownCredentials> by_credentials_;
  std::string key_;  // Reused.
  std::size_t prefixes_ = 0;
  Instant now_;
  Instant next_flush_;
  // Since the turn began or ended.
  unsigned arrivals_ = 0;
  unsigned ends_ = 0;
  bool in_turn_ = false;
  bool in_slice_ = false;
};
}  // namespace holdfast
