#pragma once
#include <cstdint>
#include <deque>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "core/state/mvcc/mvcc_store.h"

// The replicated state of an import from another cluster, from its first step to its cut-over.
namespace holdfast {
// The source's keys at one revision, as they arrive in order. They are kept beside the store's keys
// until all have come: readers must not see a part, and pins rely on a past that does not change.
class KeyCopy {
 public:
  using Records = std::deque<RecordPtr>;

  explicit KeyCopy(Revision base);

  // Whether the record is a key that could exist at the base revision, and sorts after `previous`.
  [[nodiscard]] bool Fits(const Record& record, std::string_view previous) const;
  // It must fit after last_key().
  void Add(RecordPtr record);

  [[nodiscard]] std::string_view last_key() const;
  // At the base revision, and compacted up to it.
  [[nodiscard]] const std::shared_ptr<MvccStore>& keys() const { return keys_; }
  // It only grows, so a reader that remembers its size sees it as it was.
  [[nodiscard]] std::shared_ptr<const Records> records() const { return records_; }
  // Those of them that are on a lease.
  [[nodiscard]] const std::vector<const Record*>& leased() const { return leased_; }

 private:
  std::shared_ptr<MvccStore> keys_;
  std::shared_ptr<Records> records_ = std::make_shared<Records>();
  std::vector<const Record*> leased_;
};

// The parts so far of a step that is too large for one request.
class Spool {
 public:
  static constexpr std::size_t kMaxBytes = 1 << 30;

  void Add(std::string_view part);

  [[nodiscard]] const std::vector<std::string>& parts() const { return parts_; }
  [[nodiscard]] std::size_t bytes() const { return bytes_; }
  [[nodiscard]] std::uint64_t digest() const { return digest_; }

 private:
  std::vector<std::string> parts_;
  std::size_t bytes_ = 0;
  std::uint64_t digest_ = 0;
};

struct Import {
  std::uint64_t run = 0;     // Of the one importer whose steps count.
  std::uint64_t source = 0;  // That cluster's id.
  bool follows = false;      // Some run has had --follow.
  Revision base;             // At which the latest copy was taken. Changes after it are replayed.
  // Every user and role that the source has been seen to have, as against the cluster's own.
  std::set<std::string> users;
  std::set<std::string> roles;
  std::optional<KeyCopy> copy;  // Until it is complete, and has become the store's keys.
  Spool spool;

  // All but the copy's records and the spool.
  [[nodiscard]] std::string Encode() const;
  static std::optional<Import> Decode(std::string_view encoded);
  [[nodiscard]] std::uint64_t digest() const;
  [[nodiscard]] std::int64_t bytes() const;
};

// The records that an import's copy had when this was made, in slices, however it moves on.
class CopyWalk {
 public:
  // A damaged record is reported to `keys`, the store's own, whose damage has the state reloaded.
  CopyWalk(const std::optional<Import>& importing, std::shared_ptr<const MvccStore> keys);
  // Visits about `size` bytes. Returns false, having visited nothing, at the end or after damage.
  bool Step(std::size_t size, absl::FunctionRef<void(const Record&)> visit);

 private:
  std::shared_ptr<const MvccStore> keys_;
  std::shared_ptr<const KeyCopy::Records> records_;
  std::size_t next_ = 0;
  std::size_t end_ = 0;
};
}  // namespace holdfast
