#pragma once
#include <absl/container/btree_set.h>

#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "core/api/history.h"
#include "core/base/result.h"
#include "core/state/mvcc/compact_revisions.h"
#include "core/state/mvcc/key_tree.h"

namespace holdfast {
// The part of a record that a reader uses, and whose checksum must therefore be verified.
enum class RecordPart : std::uint8_t { kWhole, kMetadata };

// The multi-version key-value store: every key at every revision since its compaction. It has an
// index by key and a list of changes by revision, which share their records.
//
// Compact only raises a compaction revision, which is all that answers depend on. CollectGarbage
// then frees the memory in slices. Its pace differs between members, and it waits for pins.
//
// Checksums are verified as records are read. A record that fails is skipped and sets damage(). No
// result can be trusted after that, so a caller must check damage() before it answers.
class MvccStore final : public History {
  using Pins = std::list<std::pair<KeyRange, Revision>>;

 public:
  // Keeps a range's records from `revision` on in memory. Other keys are still garbage-collected. A
  // pin also keeps the MvccStore alive, so a reader can go on after a snapshot has replaced it.
  class Pin {
   public:
    Pin(std::shared_ptr<const MvccStore> mvcc, const KeyRange& range, Revision revision)
        : mvcc_(std::move(mvcc)),
          place_(mvcc_->pins_.emplace(mvcc_->pins_.end(), range, revision)) {}
    ~Pin() {
      mvcc_->pass_due_ |= mvcc_->uncollected_from_ && mvcc_->BlocksCollection(*place_);
      mvcc_->pins_.erase(place_);
    }
    Pin(const Pin&) = delete;
    Pin& operator=(const Pin&) = delete;

    const MvccStore* operator->() const { return mvcc_.get(); }
    const MvccStore& operator*() const { return *mvcc_; }

   private:
    std::shared_ptr<const MvccStore> mvcc_;
    Pins::iterator place_;
  };

  // What a snapshot holds besides the records.
  struct Summary {
    Revision revision{1};
    CompactRevisions compact_revisions;
    std::uint64_t chain = 0;  // A hash of every change ever made, in order.
  };

  MvccStore() = default;

  // Writing. The changes up to the next Commit share one revision.

  // `change.previous` is what the key held, or null.
  Change Put(std::string_view key, std::string_view value, LeaseId lease);
  // The key must exist.
  void Delete(std::string_view key);
  void Commit() { summary_.revision = latest_; }
  // Fails with etcd's errors if `revision` is in the future, or would compact nothing.
  Status Compact(const KeyRange& range, Revision revision);
  // Adds `jump` to the revision and compacts `range` up to the new one, which drops its deletions
  // too.
  void Rebase(std::int64_t jump, const KeyRange& range = {});
  // Visits up to `budget` changes, and frees the records that compaction has made unreachable.
  void CollectGarbage(std::size_t budget);
  // Whether CollectGarbage has work that no pin blocks.
  [[nodiscard]] bool has_garbage() const;
  // Whether everything that has been compacted in `range` has also been freed.
  [[nodiscard]] bool garbage_collected(const KeyRange& range) const;

  // Reading.

  [[nodiscard]] Revision revision() const override { return summary_.revision; }
  // Like revision(), but it includes changes that are not yet committed.
  [[nodiscard]] Revision latest() const { return latest_; }
  [[nodiscard]] Revision compacted() const override { return compacted_; }
  Revision Read(Revision from, std::size_t enough, std::vector<Change>& out) const override;
  // Visits changes in order, from the first of `from`, or if `resume` is not 0 from that position,
  // until `visit` returns false. Returns the position of the change that it refused, or else 0.
  // A change has the version that it replaced for as long as that is in memory.
  std::uint64_t ScanChanges(Revision from, std::uint64_t resume,
                            absl::FunctionRef<bool(const Change&)> visit) const;

  // Fails with etcd's errors unless all of `range` can be read at `revision`; 0 is the newest.
  Status CheckReadable(const KeyRange& range, Revision revision) const;
  // Returns null if the key does not exist at the latest revision.
  [[nodiscard]] const Record* Get(std::string_view key, RecordPart part = RecordPart::kWhole) const;
  // Visits the records that exist at `revision`, until `visit` returns false.
  bool Scan(const KeyRange& range, Revision revision, absl::FunctionRef<bool(const Record&)> visit,
            RecordPart part = RecordPart::kWhole) const;
  // Returns whether the record is intact. Records from tree() and from the history need this call.
  bool VerifyChecksum(const Record& record, RecordPart part = RecordPart::kWhole) const;
  // A damaged key can mislead a search, so one that found nothing verifies the neighbouring keys.
  void VerifyAbsence(std::string_view key) const;
  [[nodiscard]] const std::optional<std::string>& damage() const { return damage_; }
  [[nodiscard]] const KeyTree& tree() const { return tree_; }
  [[nodiscard]] const CompactRevisions& compact_revisions() const {
    return summary_.compact_revisions;
  }
  [[nodiscard]] const Summary& summary() const { return summary_; }
  [[nodiscard]] std::uint64_t digest() const;
  // A hash of the newest revision and the compaction revisions.
  [[nodiscard]] std::uint64_t RevisionsHash() const;

  // Loading: construct it from a summary, and restore the records in the order of an MvccIterator.

  explicit MvccStore(Summary summary);
  // Returns nothing for a record that is out of order or from the future.
  std::optional<Change> Restore(const RecordPtr& record);
  // Takes the store that this one replaces. CollectGarbage frees it in slices once it has no pins.
  void TakeReplaced(std::shared_ptr<MvccStore> old);

 private:
  struct LoggedChange {
    std::uint64_t position;
    RecordPtr record;
    mutable const Record* replaced;  // The key's previous version, while the tree has it.
  };
  // Positions and revisions rise together, so either finds a change.
  struct InOrder {
    using is_transparent = void;
    bool operator()(const LoggedChange& a, const LoggedChange& b) const {
      return a.position < b.position;
    }
    bool operator()(const LoggedChange& a, std::uint64_t b) const { return a.position < b; }
    bool operator()(const LoggedChange& a, Revision b) const {
      return a.record->mod_revision() < b;
    }
    bool operator()(std::uint64_t a, const LoggedChange& b) const { return a < b.position; }
    bool operator()(Revision a, const LoggedChange& b) const {
      return a < b.record->mod_revision();
    }
  };
  using Log = absl::btree_set<LoggedChange, InOrder>;
  // One garbage collection pass over the changes. It keeps the compaction revisions that it began
  // with, because the versions of each key must be freed oldest first.
  struct Pass {
    CompactRevisions compact_revisions;
    Revision from;
    Revision last;
    std::uint64_t resume = 0;
  };

  // Adds a version to the tree and to the sum of live records. Returns the version before it.
  Change Index(std::string_view key, absl::FunctionRef<RecordPtr(const Record*)> make);
  Change Write(std::string_view key, absl::FunctionRef<RecordPtr(const Record*)> make);
  void Append(const Change& change);
  [[nodiscard]] Log::const_iterator Seek(Revision from, std::uint64_t resume) const;
  [[nodiscard]] bool BlocksCollection(const Pins::value_type& pin) const {
    return pin.second < compact_revisions().Highest(pin.first);
  }
  void BeginPass();
  // Frees about `budget` records, and returns whether none is left.
  bool FreeSome(std::size_t budget);
  void ReportMissing(std::string_view key);

  Summary summary_;
  Revision latest_{1};
  Revision compacted_;  // The lowest compaction revision of any key.
  KeyTree tree_;
  Log log_;
  std::uint64_t next_position_ = 1;
  std::uint64_t live_sum_ = 0;  // The sum of the checksums of the live records.
  mutable std::optional<std::string> damage_;

  std::optional<Pass> pass_;
  std::optional<Revision> uncollected_from_;  // Where the next pass must begin.
  mutable bool pass_due_ = false;
  mutable Pins pins_;
  std::vector<std::shared_ptr<MvccStore>> replaced_stores_;
};
}  // namespace holdfast
