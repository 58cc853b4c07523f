#pragma once
#include <absl/container/flat_hash_map.h>

#include <map>

#include "core/server/reads/reader_link.h"

namespace holdfast {
// The member as a Reader sees it: the latest version that it has taken in, and questions for all
// else. Each `done` runs in a turn of the Reader.
class ReaderView final : public ServingView, public CallerSource {
 public:
  // More reads than this that wait for a ReadIndex are refused.
  static constexpr std::size_t kMaxWaitingReads = 1 << 17;

  ReaderView(ReaderLink& link, StateVersion first, std::function<void()> wake)
      : ServingView(first.facts->options, *first.facts->audit, first.facts->usage),
        version(std::move(first)),
        link_(link),
        wake_(std::move(wake)) {}

  [[nodiscard]] const MemberStatus& status() const override { return version.facts->status; }
  [[nodiscard]] const MvccStore& keys() const override { return version.keys.store(); }
  // The reads of one turn share one question, which FlushReads asks.
  void ReadIndex(std::function<void(const Status&)> done) override;
  void Wake() const override { wake_(); }

  [[nodiscard]] CallerPtr Known(const CredentialsPtr& credentials) override;
  void Identify(CredentialsPtr credentials, CallPtr call, Done done) override;
  void CatchUp(std::function<void(const Status&)> then) override;
  [[nodiscard]] Result<IdentityPtr> RightsOf(const Caller& caller) const override {
    return *caller.current;
  }
  [[nodiscard]] std::uint64_t generation() const override { return generation_; }

  void FlushReads();
  // Whether the version may answer a read with no ReadIndex. It also has the member expect more.
  bool Meets(const Freshness& freshness);
  // Call it after taking in the versions, with what the link said before they were received.
  void OnCurrentAt(BootTime time) { current_at_ = time; }
  // A store that has been reloaded may be behind the one that a ReadIndex found current.
  void OnKeysReplaced();
  void OnAnswer(ReaderAnswer answer);
  // Returns whether the rights of any of its callers have changed.
  bool OnAccessChanged(const std::vector<StateVersion::NewRights>& changes);

  [[nodiscard]] wire::Header Header() const { return HeaderAt(version.keys.revision()); }
  // The best guess at the replicated clock now.
  [[nodiscard]] ClusterTime clock() const {
    return version.clock + std::max(now - version.taken, Duration());
  }

  StateVersion version;

 private:
  static constexpr std::size_t kMaxCacheBytes = 4 << 20;  // Beyond it, the cache is cleared.

  void Ask(ReaderQuestion::Kind kind, CredentialsPtr credentials, Done done);

  ReaderLink& link_;
  const std::function<void()> wake_;
  std::map<std::uint64_t, Done> asked_;
  std::uint64_t last_id_ = 0;
  std::vector<std::function<void(const Status&)>> gathering_;
  std::size_t waiting_reads_ = 0;
  // By the address of the credentials, which holding them keeps from being reused, or else null for
  // none at all.
  absl::flat_hash_map<const Credentials*, std::pair<CredentialsPtr, CallerPtr>> cache_;
  std::size_t cache_bytes_ = 0;
  std::uint64_t generation_ = 0;
  BootTime current_at_ = BootTime::min();
  BootTime replaced_at_ = BootTime::min();
  // The member has been told of a read with this bound, and needs no news of looser ones until
  // then.
  Duration reported_bound_{};
  Instant next_report_;
};
}  // namespace holdfast
