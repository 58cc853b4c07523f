#pragma once
#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <string>

#include "core/state/mvcc/mvcc_iterator.h"

namespace holdfast {
// The keys of a load that have arrived so far. They are kept apart until all have come.
struct StagedLoad {
  // The key must be new. The caller commits `keys`.
  void Add(std::string_view key, std::string_view value);
  [[nodiscard]] const Totals& totals() const { return keys->tree().totals(); }

  std::string owner;
  std::string prefix;  // As it is stored.
  ClusterTime deadline;
  std::shared_ptr<MvccStore> keys = std::make_shared<MvccStore>();
  KeyRange span{};  // From the first key to the last, once there are any.
};

// The loads that are under way, by the log index that began them.
class LoadTable {
 public:
  static constexpr std::size_t kMaxLoads = 256;
  static constexpr std::size_t kMaxLoadsOfUser = 8;
  // A load is dropped once it has had no new keys for this long.
  static constexpr Duration kIdleLife = 2min;

  // Reads the loads as they were at construction, in slices, for a snapshot.
  class Reader {
   public:
    explicit Reader(const LoadTable& table);
    // Visits about `size` bytes: the row of each load, and then its records, which the caller must
    // verify. Returns false if there was nothing left.
    bool Step(std::size_t size, absl::FunctionRef<void(std::string_view)> on_load,
              absl::FunctionRef<void(const Record&)> on_record);

   private:
    std::list<std::pair<std::string, MvccIterator>> left_;
  };

  Status CheckRoomFor(std::string_view user) const;
  StagedLoad& Add(std::uint64_t id, StagedLoad load) { return loads_[id] = std::move(load); }
  [[nodiscard]] StagedLoad* Find(std::uint64_t id);
  [[nodiscard]] const StagedLoad* Find(std::uint64_t id) const;
  // Returns its keys. They may be many, so MvccStore::Discard should free them.
  std::shared_ptr<MvccStore> Remove(std::uint64_t id);
  // `keys` takes over freeing what was staged.
  void Expire(ClusterTime time, MvccStore& keys);

  [[nodiscard]] bool AnyDue(ClusterTime time) const;
  [[nodiscard]] bool empty() const { return loads_.empty(); }
  [[nodiscard]] std::int64_t bytes() const;
  [[nodiscard]] std::int64_t BytesOf(std::string_view user) const;
  [[nodiscard]] std::uint64_t digest() const;

  // These take what a Reader gave, in its order, and return false if it is malformed.
  bool RestoreLoad(std::string_view row);
  bool RestoreRecord(std::string_view encoded);

 private:
  std::map<std::uint64_t, StagedLoad> loads_;
};
}  // namespace holdfast
