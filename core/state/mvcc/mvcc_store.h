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
// How much of a record a reader uses, and so has checked.
enum class RecordPart : std::uint8_t { kWhole, kMetadata };

// The keys at every revision since their compaction: an index by key, and a list of changes by
// revision, over the same records.
//
// Compacting only moves a floor, which is all that answers depend on. Sweep then frees the memory
// in slices, at a pace that differs between members, and waits for pins.
//
// Records are checked as they are read. One that fails is passed over and sets damage(), after
// which nothing that was read or written here may be believed, so look at it before answering.
class MvccStore final : public History {
  using Pins = std::list<std::pair<KeyRange, Revision>>;

 public:
  // Keeps a range's records from `revision` on in memory, and holds up the sweeping of no other
  // keys. It keeps the key space alive too, so a reader outlasts the loading of a snapshot.
  class Pin {
   public:
    Pin(std::shared_ptr<const MvccStore> space, const KeyRange& range, Revision revision)
        : space_(std::move(space)),
          place_(space_->pins_.emplace(space_->pins_.end(), range, revision)) {}
    ~Pin() {
      space_->pass_due_ |= space_->unswept_ && space_->HoldsUp(*place_);
      space_->pins_.erase(place_);
    }
    Pin(const Pin&) = delete;
    Pin& operator=(const Pin&) = delete;

    const MvccStore* operator->() const { return space_.get(); }
    const MvccStore& operator*() const { return *space_; }

   private:
    std::shared_ptr<const MvccStore> space_;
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
  // Moves the revision on, and compacts all that came before in `range`, deletions included.
  void Rebase(std::int64_t jump, const KeyRange& range = {});
  // Looks at up to `budget` changes, and frees what compaction has made unreachable.
  void Sweep(std::size_t budget);
  // Whether Sweep has work that no pin holds up.
  [[nodiscard]] bool sweepable() const;
  // Whether all of `range` that has been compacted is also freed.
  [[nodiscard]] bool swept(const KeyRange& range) const;

  // Reading.

  [[nodiscard]] Revision revision() const override { return summary_.revision; }
  // Like revision(), but it counts changes that await their Commit.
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
  // Null if it does not exist now.
  [[nodiscard]] const Record* Get(std::string_view key, RecordPart part = RecordPart::kWhole) const;
  // Visits the records that exist at `revision`, until `visit` returns false.
  bool Scan(const KeyRange& range, Revision revision, absl::FunctionRef<bool(const Record&)> visit,
            RecordPart part = RecordPart::kWhole) const;
  // For records from the tree or the history, which are not checked. Returns whether it is intact.
  bool VerifyChecksum(const Record& record, RecordPart part = RecordPart::kWhole) const;
  // After a search for one key has found nothing.
  void VouchForAbsence(std::string_view key) const;
  [[nodiscard]] const std::optional<std::string>& damage() const { return damage_; }
  [[nodiscard]] const KeyTree& tree() const { return tree_; }
  [[nodiscard]] const CompactRevisions& compact_revisions() const {
    return summary_.compact_revisions;
  }
  [[nodiscard]] const Summary& summary() const { return summary_; }
  [[nodiscard]] std::uint64_t digest() const;
  // Of the newest revision and the floors.
  [[nodiscard]] std::uint64_t RevisionsHash() const;

  // Loading: make it from a summary, and restore the records in the order of a KeyWalk.

  explicit MvccStore(Summary summary);
  // Returns nothing for a record that is out of order or from the future.
  std::optional<Change> Restore(const RecordPtr& record);
  // Takes the key space that this replaces, for Sweep to free in slices once nobody reads it.
  void Succeed(std::shared_ptr<MvccStore> old);

 private:
  struct Logged {
    std::uint64_t position;
    RecordPtr record;
    mutable const Record* replaced;  // The key's version before, while the tree has it.
  };
  // Positions and revisions rise together, so either finds a change.
  struct InOrder {
    using is_transparent = void;
    bool operator()(const Logged& a, const Logged& b) const { return a.position < b.position; }
    bool operator()(const Logged& a, std::uint64_t b) const { return a.position < b; }
    bool operator()(const Logged& a, Revision b) const { return a.record->mod_revision() < b; }
    bool operator()(std::uint64_t a, const Logged& b) const { return a < b.position; }
    bool operator()(Revision a, const Logged& b) const { return a < b.record->mod_revision(); }
  };
  using Log = absl::btree_set<Logged, InOrder>;
  // One walk over the changes. It keeps to the floors that it began with, as each key's versions
  // must go oldest first.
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
  [[nodiscard]] bool HoldsUp(const Pins::value_type& pin) const {
    return pin.second < compact_revisions().Highest(pin.first);
  }
  void BeginPass();
  // Frees about `budget` records, and returns whether none is left.
  bool Dismantle(std::size_t budget);
  void Lost(std::string_view key);

  Summary summary_;
  Revision latest_{1};
  Revision compacted_;  // The lowest floor.
  KeyTree tree_;
  Log log_;
  std::uint64_t next_position_ = 1;
  std::uint64_t live_sum_ = 0;  // Of the hashes of the records that exist now.
  mutable std::optional<std::string> damage_;

  std::optional<Pass> pass_;
  std::optional<Revision> unswept_;  // Where the next pass must begin.
  mutable bool pass_due_ = false;
  mutable Pins pins_;
  std::vector<std::shared_ptr<MvccStore>> forebears_;
};
}  // namespace holdfast
