#pragma once
#include <compare>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/api/etcd/key_value.pb.h"
#include "gateway/rpc/service_client.h"

namespace holdfast::gateway {
// A key in a lock's queue. The oldest sorts first.
struct QueuedKey {
  static QueuedKey Of(const mvccpb::KeyValue& kv) { return {kv.create_revision(), kv.key()}; }
  auto operator<=>(const QueuedKey&) const = default;

  std::int64_t created = 0;
  std::string key;
};

// A copy of the keys of one lock, kept current by one watch, from which all of this thread's
// waiters for that lock learn their turn. The store finds only the oldest key quickly, so a waiter
// that asked it for the key ahead of its own would have it scan the whole queue.
//
// A key that is made later is never older. So once the copy has a key and none older, that is true
// for as long as the key exists, however far the copy lags.
class LockQueue : public std::enable_shared_from_this<LockQueue> {
 public:
  // In two tenants' jails one name is two locks. So a copy is found by a key that is known to be in
  // it, with the revision that made it, which a caller can learn only by reading that key.
  struct IndexKey {
    auto operator<=>(const IndexKey&) const = default;

    QueuedKey member;
    std::size_t name_size;  // The keys of the lock "a/b" are in the queue of "a" too.
    bool lock_keys_only;
    bool require_leader;
  };
  using Index = std::multimap<IndexKey, LockQueue*>;

  enum class Outcome : std::uint8_t { kOldest, kDeleted };
  using Done = std::function<void(const Result<Outcome>&)>;

  // One waiter's interest in a queue, which lasts until it is destroyed.
  class Place {
   public:
    ~Place();
    // A key that was ahead of this one when the copy last saw it.
    [[nodiscard]] std::optional<QueuedKey> Older() const;

   private:
    friend class LockQueue;

    std::shared_ptr<LockQueue> queue_;
    CallInfo caller_;
    QueuedKey own_;
    Done done_;
    std::vector<Index::iterator> indexed_;
    std::optional<std::multimap<QueuedKey, std::weak_ptr<Place>>::iterator> waiting_;
  };

  // Calls `done` once, from the loop. The caller has read `own` and `others` in the queue. The copy
  // is read with the credentials of any one waiter, which alone fails if they are refused. `index`
  // must outlive the result.
  static std::shared_ptr<Place> Join(const Backend& backend, Index& index, const CallInfo& caller,
                                     const std::string& name, bool lock_keys_only,
                                     const QueuedKey& own, std::vector<QueuedKey> others,
                                     Done done);

  LockQueue(const Backend& backend, Index& index, std::string name, bool lock_keys_only,
            bool require_leader);
  ~LockQueue() { Clear(); }

 private:
  using Waiters = std::multimap<QueuedKey, std::weak_ptr<Place>>;

  [[nodiscard]] IndexKey KeyOf(const QueuedKey& member) const;
  void Load();
  void Watch();
  bool OnEvents(std::string_view events);
  void OnError(const Error& error);
  void Add(const mvccpb::KeyValue& kv);
  void Remove(const std::string& key);
  void Clear();
  // Tells the waiter its outcome, if the copy shows one.
  void Review(Waiters::iterator waiter);
  void ReviewOldest();
  void Tell(Waiters::iterator waiter, Result<Outcome> outcome);

  const Backend& backend_;
  Index& index_;
  const std::string name_;
  const bool lock_keys_only_;  // As in LockSpec.
  const bool require_leader_;
  std::optional<ServiceClient> service_;  // Unset while nobody waits after a failure.
  std::weak_ptr<Place> reader_;           // Whose credentials it has.
  std::map<std::string, std::int64_t> created_;
  std::map<QueuedKey, Index::iterator> by_age_;
  Waiters waiters_;
  // The copy has every change through this revision, and maybe later ones. 0 until it is loaded.
  std::int64_t revision_ = 0;
};
}  // namespace holdfast::gateway
