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
// The source's keys at one revision, as they arrive in order. They are kept apart from the store's
// keys until all have come, because readers must not see a part and pins need a past that does not
// change.
class ImportedKeys {
 public:
  using Records = std::deque<RecordPtr>;

  explicit ImportedKeys(Revision base);

  // Whether the record is a key that could exist at the base revision, and sorts after `previous`.
  [[nodiscard]] bool Fits(const Record& record, std::string_view previous) const;
  // The record must fit after last_key().
  void Add(RecordPtr record);

  [[nodiscard]] std::string_view last_key() const;
  // The keys at the base revision, compacted up to it.
  [[nodiscard]] const std::shared_ptr<MvccStore>& keys() const { return keys_; }
  // The list only grows, so a reader that remembers its size sees it as it was.
  [[nodiscard]] std::shared_ptr<const Records> records() const { return records_; }
  // The records that are attached to a lease.
  [[nodiscard]] const std::vector<const Record*>& leased() const { return leased_; }

 private:
  std::shared_ptr<MvccStore> keys_;
  std::shared_ptr<Records> records_ = std::make_shared<Records>();
  std::vector<const Record*> leased_;
};

// The parts so far of a step that is too large for one request.
class PartialStep {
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
  std::uint64_t run = 0;     // Identifies the one importer whose steps are accepted.
  std::uint64_t source = 0;  // The id of the source cluster.
  bool follows = false;      // Some run has had --follow.
  Revision base;             // The revision of the latest copy. Later changes are replayed.
  // Every user and role that the source has been seen to have, as against the cluster's own.
  std::set<std::string> users;
  std::set<std::string> roles;
  std::optional<ImportedKeys> copy;  // Until it is complete, and has become the store's keys.
  PartialStep partial_step;

  // Encodes everything but the copied records and the partial step.
  [[nodiscard]] std::string Encode() const;
  static std::optional<Import> Decode(std::string_view encoded);
  [[nodiscard]] std::uint64_t digest() const;
  [[nodiscard]] std::int64_t bytes() const;
};

// Iterates, in slices, over the records that an import's copy had at construction.
class ImportedKeysIterator {
 public:
  // A damaged record is reported to `keys`, the store's own, so that the whole state is reloaded.
  ImportedKeysIterator(const std::optional<Import>& importing,
                       std::shared_ptr<const MvccStore> keys);
  // Visits about `size` bytes. Returns false, having visited nothing, at the end or after damage.
  bool Step(std::size_t size, absl::FunctionRef<void(const Record&)> visit);

 private:
  std::shared_ptr<const MvccStore> keys_;
  std::shared_ptr<const ImportedKeys::Records> records_;
  std::size_t next_ = 0;
  std::size_t end_ = 0;
};
}  // namespace holdfast
