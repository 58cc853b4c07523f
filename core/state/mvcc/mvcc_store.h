#pragma once
#include <absl/container/btree_set.h>

#include <atomic>
#include <deque>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "core/api/history.h"
#include "core/base/result.h"
#include "core/state/mvcc/compact_revisions.h"
#include "core/state/mvcc/key_tree.h"
#include "core/state/mvcc/revision_stamps.h"
#include "core/state/mvcc/shared_mutex.h"
#include "core/state/mvcc/sliced_deletion.h"

namespace holdfast {
// The part of a record that a reader uses, and whose checksum must therefore be verified.
enum class RecordPart : std::uint8_t { kWhole, kMetadata };

// Fails with etcd's errors unless all of `range` can be read at `revision`; 0 is the newest.
Status CheckReadable(const CompactRevisions& compacted, Revision newest, const KeyRange& range,
                     Revision revision);

// The multi-version key-value store: every key at every revision since its compaction. It has an
// index by key and a list of changes by revision, which share their records.
//
// Compact only raises a compaction revision, which is all that answers depend on. CollectGarbage
// then frees the memory in slices. Its pace differs between members, and it waits for pins.
//
// Checksums are verified as records are read. A record that fails is skipped and sets damage(). No
// result can be trusted after that, so a caller must check damage() before it answers.
//
// One thread owns it. Others read it through an MvccView, at a revision that no longer changes, and
// may call the methods marked "any thread". A lock guards the index and the list of changes, and is
// held only to collect pointers. The records are immutable, and pins keep them alive.
class MvccStore {
  struct Pinned {
    KeyRange range;
    Revision revision;
    std::shared_ptr<const CompactRevisions> all;  // In place of those two, for an MvccView.
    bool blocks = false;                          // It has kept a pass from freeing something.
  };

 public:
  // Keeps records in memory. A pin also keeps the MvccStore alive, so a reader can go on after a
  // snapshot has replaced it. Any thread may destroy one.
  class Pin {
   public:
    // Keeps a range's records from `revision` on. Other keys are still garbage-collected. For the
    // owner, or for a thread whose MvccView can read them.
    Pin(std::shared_ptr<const MvccStore> mvcc, const KeyRange& range, Revision revision)
        : Pin(std::move(mvcc), Pinned{range, revision, nullptr}) {}
    // Keeps all that is not compacted now. For the owner.
    explicit Pin(const std::shared_ptr<const MvccStore>& mvcc)
        : Pin(mvcc, Pinned{{}, {}, mvcc->CopyCompactRevisions()}) {}
    ~Pin();
    Pin(const Pin&) = delete;
    Pin& operator=(const Pin&) = delete;

    const MvccStore* operator->() const { return mvcc_.get(); }
    const MvccStore& operator*() const { return *mvcc_; }
    [[nodiscard]] const std::shared_ptr<const MvccStore>& store() const { return mvcc_; }
    // As they were, for the second kind.
    [[nodiscard]] const CompactRevisions& compact_revisions() const { return *place_->all; }

   private:
    Pin(std::shared_ptr<const MvccStore> mvcc, Pinned pinned);

    std::shared_ptr<const MvccStore> mvcc_;
    std::list<Pinned>::iterator place_;
  };

  // What a snapshot holds besides the records.
  struct Summary {
    Revision revision{1};
    CompactRevisions compact_revisions;
    std::uint64_t chain = 0;  // A hash of every change ever made, in order.
    Duration time{};          // Of the latest stamp, or 0 if there has been none.
  };

  MvccStore() = default;

  // Writing. The changes up to the next Commit share one revision.

  // `change.previous` is what the key held, or null. See DeleteEarly.
  Change Put(std::string_view key, std::string_view value, LeaseId lease);
  // The key must exist.
  void Delete(std::string_view key);
  // These begin a SlicedDeletion: of a range in which no other is under way, or of keys that exist.
  // The first returns how many keys it deletes.
  std::int64_t BeginDeletion(const KeyRange& range);
  void BeginDeletion(KeyNames keys);
  void Commit() { summary_.revision = latest_; }
  // Stamps the committed revisions after `before`. Their time is never before an earlier stamp's.
  void Stamp(Revision before, Duration time, std::string_view author);
  // For a restore, after which the stamps begin anew.
  void ForgetStamps();
  // Fails with etcd's errors if `revision` is in the future, or would compact nothing.
  Status Compact(const KeyRange& range, Revision revision);
  // Adds `jump` to the revision and compacts `range` up to the new one, which drops its deletions
  // too.
  void Rebase(std::int64_t jump, const KeyRange& range = {});
  // Visits up to `budget` changes, and frees the records that compaction has made unreachable.
  void CollectGarbage(std::size_t budget);
  // Whether CollectGarbage has work that no pin blocks.
  [[nodiscard]] bool has_garbage() const;
  // Whether it will have more soon, after a sliced deletion or once each MvccView has moved on.
  [[nodiscard]] bool collection_put_off() const;
  // Whether everything that has been compacted in `range` has also been freed.
  [[nodiscard]] bool garbage_collected(const KeyRange& range) const;

  // Sliced deletions and rewrites. `written` sees each change as it enters the index.
  using OnWritten = absl::FunctionRef<void(const Change&)>;

  // Begins one in a range in which no other is under way. With `at_once` it finishes it too.
  void BeginRewrite(const KeyRange& range, Rewrite rewrite, bool at_once, OnWritten written);
  // Any thread. Whether a rewrite of `revision` or before may have keys left in `range`, which then
  // cannot be read yet.
  [[nodiscard]] bool Rewriting(const KeyRange& range, Revision revision) const;
  // Visits the unfinished rewrites, until `test` is true of one.
  bool AnyRewrite(absl::FunctionRef<bool(const SlicedDeletion&, const Rewrite&)> test) const;
  // At most what the unfinished rewrites have yet to add in `range`.
  [[nodiscard]] Totals PendingGrowth(const KeyRange& range) const;

  [[nodiscard]] bool deleting() const { return unfinished_ > 0; }
  // Any thread. Whether one of `revision` or before may have keys left in `range`. If so, tree()
  // still counts them.
  [[nodiscard]] bool Deleting(const KeyRange& range, Revision revision = Revision(INT64_MAX)) const;
  // The same, leaving out the deletions of leases.
  [[nodiscard]] bool DeletingWholeRange(const KeyRange& range) const;
  // How many have been begun, and finished. They finish in order.
  [[nodiscard]] std::uint64_t deletions_begun() const { return deletions_finished_ + unfinished_; }
  [[nodiscard]] std::uint64_t deletions_finished() const { return deletions_finished_; }
  // Goes on with the oldest, for about `budget` keys.
  void ContinueDeletion(std::size_t budget, OnWritten written);
  // Writes the change that is owed to `key`, if any. It must come before a Put of that key.
  void DeleteEarly(std::string_view key, OnWritten written);

  // Reading.

  [[nodiscard]] Revision revision() const { return summary_.revision; }
  // Like revision(), but it includes changes that are not yet committed.
  [[nodiscard]] Revision latest() const { return latest_; }
  [[nodiscard]] Revision compacted() const { return compacted_; }
  // Visits changes in order, from the first of `from`, or if `resume` is not 0 from that position,
  // until `visit` returns false. Returns the position of the change that it refused, or else 0.
  // A change has the version that it replaced for as long as that is in memory.
  std::uint64_t ScanChanges(Revision from, std::uint64_t resume,
                            absl::FunctionRef<bool(const Change&)> visit) const;
  // The same backwards, from the last of `from`, or if `before` is not 0 from below that position.
  // Returns whether it reached the first change.
  bool ScanChangesBack(Revision from, std::uint64_t before,
                       absl::FunctionRef<bool(const Record&)> visit) const;
  // A stamp is freed with the last change of its revision, so pins keep it too.
  [[nodiscard]] const RevisionStamps& stamps() const { return stamps_; }
  [[nodiscard]] const MinuteMarks& marks() const { return marks_; }

  Status CheckReadable(const KeyRange& range, Revision revision) const {
    return holdfast::CheckReadable(compact_revisions(), summary_.revision, range, revision);
  }
  // Returns null if the key does not exist at the latest revision.
  [[nodiscard]] const Record* Get(std::string_view key, RecordPart part = RecordPart::kWhole) const;
  // Any thread. Visits the records that exist at `revision`, until `visit` returns false.
  bool Scan(const KeyRange& range, Revision revision, absl::FunctionRef<bool(const Record&)> visit,
            RecordPart part = RecordPart::kWhole) const;
  // Any thread. The same without verifying them, and for about `budget` keys, whether they exist or
  // not. Returns the key that `visit` refused, or else the first that it did not reach.
  std::optional<std::string> ScanSome(const KeyRange& range, Revision revision, std::size_t budget,
                                      absl::FunctionRef<bool(const Record&)> visit) const;
  // Any thread. Adds to `count` the keys that exist at `revision`, and returns as ScanSome does.
  std::optional<std::string> CountSome(const KeyRange& range, Revision revision, std::size_t budget,
                                       std::int64_t& count) const;
  // Any thread. As KeyTree's, but it makes no progress while a deletion is unfinished in `range`.
  [[nodiscard]] KeyTree::Oldest FindOldest(const KeyRange& range, Revision revision,
                                           std::size_t budget) const;
  // Any thread. An upper bound of the newest keys' totals.
  [[nodiscard]] Totals Sum(const KeyRange& range) const;
  // Any thread. Returns whether the record is intact. Records from tree() and from the history need
  // this call.
  bool VerifyChecksum(const Record& record, RecordPart part = RecordPart::kWhole) const;
  // Any thread.
  [[nodiscard]] const std::optional<std::string>& damage() const {
    static const std::optional<std::string> none;
    return damaged_.load(std::memory_order_acquire) ? damage_ : none;
  }
  [[nodiscard]] const KeyTree& tree() const { return tree_; }
  [[nodiscard]] const CompactRevisions& compact_revisions() const {
    return summary_.compact_revisions;
  }
  // It rises with each compaction.
  [[nodiscard]] std::uint64_t compactions() const { return compactions_; }
  [[nodiscard]] const Summary& summary() const { return summary_; }
  // Not while deleting().
  [[nodiscard]] std::uint64_t digest() const;
  // A hash of the newest revision and the compaction revisions.
  [[nodiscard]] std::uint64_t RevisionsHash() const;

  // Loading: construct it from a summary, and restore the records in the order of an MvccIterator.

  explicit MvccStore(Summary summary);
  // Returns nothing for a record that is out of order or from the future.
  std::optional<Change> Restore(const RecordPtr& record);
  // Takes the store that this one replaces. CollectGarbage frees it in slices once it has no pins.
  void TakeReplaced(std::shared_ptr<MvccStore> old);
  // Takes any other store, to be freed in the same way.
  void Discard(std::shared_ptr<MvccStore> other) { replaced_stores_.push_back(std::move(other)); }
  // The first comes before any stamp. The second returns false for a stamp that is out of order.
  void RestoreTime(Duration time) { summary_.time = time; }
  bool RestoreStamp(const RevisionStamp& stamp);
  void RestoreMark(const RevisionStamp& mark) { marks_.Add(mark); }

 private:
  friend class MvccView;
  friend struct MvccInspector;  // The simulator's.

  struct LoggedChange {
    [[nodiscard]] std::uint64_t position() const { return record->position(); }

    RecordPtr record;
    mutable const Record* replaced;  // The key's previous version, while the tree has it.
  };
  // Positions and revisions rise together, so either finds a change.
  struct InOrder {
    using is_transparent = void;
    bool operator()(const LoggedChange& a, const LoggedChange& b) const {
      return a.position() < b.position();
    }
    bool operator()(const LoggedChange& a, std::uint64_t b) const { return a.position() < b; }
    bool operator()(const LoggedChange& a, Revision b) const {
      return a.record->mod_revision() < b;
    }
    bool operator()(std::uint64_t a, const LoggedChange& b) const { return a < b.position(); }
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
  void Begin(SlicedDeletion deletion, std::size_t keys);
  void TakePositions(SlicedDeletion& deletion, std::size_t count);
  // These do a slice, and return the key at which the next begins.
  std::optional<std::string> DeleteSlice(SlicedDeletion& deletion, std::size_t budget,
                                         OnWritten written);
  std::optional<std::string> RewriteSlice(SlicedDeletion& deletion, Rewrite& rewrite,
                                          std::size_t budget, OnWritten written);
  // Adds a change of `deletion` to the history, before `place`. Returns the place of the next.
  Log::iterator Place(SlicedDeletion& deletion, const Change& change, Log::iterator place);
  // After its last slice.
  void Finish(SlicedDeletion& deletion);
  // Writes an edit to the index.
  Change WriteEdit(const KeyEdit& edit, Revision revision, Rewrite& rewrite, OnWritten written);
  // Writes the tombstone of a key to the index.
  Change WriteTombstone(std::string_view key, const SlicedDeletion& deletion, OnWritten written);
  // The next `budget` or so of the keys of `deletion`. `next` is set to the key that follows them.
  std::vector<std::string_view> NextKeys(const SlicedDeletion& deletion, std::size_t budget,
                                         std::optional<std::string>& next) const;
  // The record of `versions` at `revision`, unless a sliced deletion has taken it by then.
  [[nodiscard]] const Record* LiveAt(const KeyVersions& versions, Revision revision) const;
  // A damaged key can mislead a search, so one that found nothing verifies the neighbouring keys.
  void VerifyAbsence(std::string_view key) const;
  [[nodiscard]] Log::const_iterator Seek(Revision from, std::uint64_t resume) const;
  [[nodiscard]] std::shared_ptr<const CompactRevisions> CopyCompactRevisions() const {
    return std::make_shared<const CompactRevisions>(compact_revisions());
  }
  [[nodiscard]] bool Unpinned() const;
  void BeginPass();
  // Frees about `budget` records, and returns whether none is left.
  bool FreeSome(std::size_t budget);
  void ReportDamage(std::string what) const;
  void ReportMissing(std::string_view key) const;

  Summary summary_;
  Revision latest_{1};
  Revision compacted_;  // The lowest compaction revision of any key.
  std::uint64_t compactions_ = 0;
  std::uint64_t next_position_ = 1;
  std::uint64_t live_sum_ = 0;  // The sum of the checksums of the live records.

  // The owner holds it to change these four, and other threads share it to read them.
  mutable SharedMutex mutex_;
  KeyTree tree_;
  Log log_;
  std::deque<SlicedDeletion> deletions_;  // The last `unfinished_`, and a few before them.
  std::size_t unfinished_ = 0;
  std::uint64_t deletions_finished_ = 0;
  std::atomic<std::size_t> rewrites_ = 0;  // Among the unfinished. It spares readers the lock.
  RevisionStamps stamps_;
  MinuteMarks marks_;

  mutable std::once_flag first_damage_;
  mutable std::optional<std::string> damage_;
  mutable std::atomic<bool> damaged_ = false;

  std::optional<Pass> pass_;
  std::optional<Revision> uncollected_from_;  // Where the next pass must begin.
  mutable std::atomic<bool> pass_due_ = false;
  mutable std::mutex pins_mutex_;
  mutable std::list<Pinned> pins_;  // The oldest first.
  std::vector<std::shared_ptr<MvccStore>> replaced_stores_;
};
}  // namespace holdfast
