#include "core/state/mvcc/mvcc_store.h"

#include <absl/cleanup/cleanup.h>

#include <algorithm>
#include <boost/container/static_vector.hpp>
#include <limits>
#include <shared_mutex>

#include "core/api/errors.h"
#include "core/base/bytes.h"
#include "core/base/checksum.h"
#include "core/base/logger.h"
#include "core/state/mvcc/keys_digest.h"
#include "core/state/mvcc/work_counter.h"

namespace holdfast {
namespace {
constexpr std::uint64_t kChainFactor = 0x9e3779b97f4a7c15;
// A thread that is further behind than this many sliced deletions sends all its watchers to catch
// up.
constexpr std::size_t kFinishedDeletionsKept = 16;
// The positions that a rewrite takes, however many keys it has. The chain depends on this number.
constexpr std::size_t kRewritePositions = 1 << 24;

const Record* IfLive(const Record* record) {
  return record != nullptr && !record->deleted() ? record : nullptr;
}

// `fields` lacks the create revision and the version, which follow from what the key held.
RecordPtr NextVersion(const Record* old, Record::Fields fields) {
  const Record::Fields before = old != nullptr ? old->fields() : Record::Fields{};
  fields.create_revision = old != nullptr ? before.create_revision : fields.mod_revision;
  fields.version = before.version + 1;
  return Record::Make(fields);
}

// What `changes` later changes multiply the chain by.
std::uint64_t ChainFactor(std::uint64_t changes) {
  std::uint64_t product = 1;
  for (std::uint64_t factor = kChainFactor; changes > 0; changes /= 2, factor *= factor) {
    if (changes % 2 == 1) product *= factor;
  }
  return product;
}
}  // namespace

MvccStore::Pin::Pin(std::shared_ptr<const MvccStore> mvcc, Pinned pinned) : mvcc_(std::move(mvcc)) {
  const std::lock_guard lock(mvcc_->pins_mutex_);
  place_ = mvcc_->pins_.insert(mvcc_->pins_.end(), std::move(pinned));
}

MvccStore::Pin::~Pin() {
  const std::lock_guard lock(mvcc_->pins_mutex_);
  if (place_->blocks) mvcc_->pass_due_ = true;
  mvcc_->pins_.erase(place_);
}

MvccStore::MvccStore(Summary summary)
    : summary_(std::move(summary)),
      latest_(summary_.revision),
      compacted_(summary_.compact_revisions.Lowest({})) {}

Change MvccStore::Index(std::string_view key, absl::FunctionRef<RecordPtr(const Record*)> make) {
  Change change;
  tree_.Add(key, [&](const Record* newest) {
    if (newest != nullptr && !VerifyChecksum(*newest)) newest = nullptr;
    RecordPtr record = make(IfLive(newest));
    change = {record.get(), newest};
    return record;
  });
  if (!change.record->deleted()) live_sum_ += change.record->checksum();
  if (IfLive(change.previous) != nullptr) live_sum_ -= change.previous->checksum();
  return change;
}

void MvccStore::Append(const Change& change) {
  change.record->set_position(next_position_++);
  log_.insert(log_.end(), {change.record, change.previous});
}

Change MvccStore::Write(std::string_view key, absl::FunctionRef<RecordPtr(const Record*)> make) {
  const std::lock_guard lock(mutex_);
  latest_ = summary_.revision + 1;
  const Change change = Index(key, make);
  Append(change);
  summary_.chain = summary_.chain * kChainFactor + change.record->checksum();
  return {change.record, IfLive(change.previous)};
}

Change MvccStore::Put(std::string_view key, std::string_view value, LeaseId lease) {
  return Write(key, [&](const Record* old) {
    return NextVersion(old, {key, value, {}, latest_, 0, lease});
  });
}

void MvccStore::Delete(std::string_view key) {
  const Change change =
      Write(key, [&](const Record* /*old*/) { return Record::MakeDeletion(key, latest_); });
  if (change.previous == nullptr) ReportMissing(key);
}

std::int64_t MvccStore::BeginDeletion(const KeyRange& range) {
  const std::int64_t keys = tree_.Sum(range).keys;
  if (keys > 0) Begin({{}, range}, static_cast<std::size_t>(keys));
  return keys;
}

void MvccStore::BeginDeletion(KeyNames keys) {
  if (keys.empty()) return;
  const std::size_t count = keys.size();
  SlicedDeletion deletion{{}, {*keys.begin(), *keys.rbegin() + '\0'}};
  deletion.keys = std::move(keys);
  Begin(std::move(deletion), count);
}

void MvccStore::TakePositions(SlicedDeletion& deletion, std::size_t count) {
  deletion.revision = latest_ = summary_.revision + 1;
  deletion.first = deletion.next = next_position_;
  deletion.end = next_position_ += count;
  summary_.chain *= ChainFactor(count);
}

void MvccStore::Begin(SlicedDeletion deletion, std::size_t keys) {
  const std::lock_guard lock(mutex_);
  TakePositions(deletion, keys);
  deletions_.push_back(std::move(deletion));
  ++unfinished_;
}

bool MvccStore::Deleting(const KeyRange& range, Revision revision) const {
  const std::shared_lock lock(mutex_);
  return unfinished_ > 0 && std::ranges::any_of(deletions_, [&](const SlicedDeletion& deletion) {
           return deletion.revision <= revision && deletion.Meets(range);
         });
}

bool MvccStore::DeletingWholeRange(const KeyRange& range) const {
  return deleting() && std::ranges::any_of(deletions_, [&](const SlicedDeletion& deletion) {
           return !deletion.keys && deletion.Meets(range);
         });
}

Change MvccStore::WriteTombstone(std::string_view key, const SlicedDeletion& deletion,
                                 OnWritten written) {
  const Change change = Index(
      key, [&](const Record* /*old*/) { return Record::MakeDeletion(key, deletion.revision); });
  IfLive(change.previous) != nullptr ? written(change) : ReportMissing(key);
  return change;
}

void MvccStore::DeleteEarly(std::string_view key, OnWritten written) {
  if (!deleting()) return;
  for (SlicedDeletion& deletion : deletions_) {
    if (deletion.finished() || !deletion.rest.Contains(key) || deletion.early.contains(key))
      continue;
    if (deletion.rewrite) {
      Rewrite& rewrite = *deletion.rewrite;
      const std::optional<KeyEdit> edit = rewrite.EditOf(*this, key, deletion.revision - 1);
      if (!edit || rewrite.Skips(*edit)) continue;
      const std::lock_guard lock(mutex_);
      deletion.early.emplace(key, WriteEdit(*edit, deletion.revision, rewrite, written));
    } else if (const KeyVersions* versions = tree_.Find(key);
               versions != nullptr && deletion.Deletes(versions->newest())) {
      const std::lock_guard lock(mutex_);
      deletion.early.emplace(key, WriteTombstone(key, deletion, written));
    }
  }
}

std::vector<std::string_view> MvccStore::NextKeys(const SlicedDeletion& deletion,
                                                  std::size_t budget,
                                                  std::optional<std::string>& next) const {
  std::vector<std::string_view> keys;
  if (deletion.keys) {
    for (auto key = deletion.keys->begin(); key != deletion.keys->end() && !next; ++key) {
      keys.size() < budget ? keys.push_back(*key) : void(next = *key);
    }
    return keys;
  }
  std::size_t visited = 0;
  tree_.Scan(deletion.rest, deletion.revision - 1, [&](const KeyVersions& versions) {
    if (visited++ == budget) {
      next = versions.key();
    } else if (deletion.Deletes(versions.newest()) || deletion.early.contains(versions.key())) {
      keys.push_back(versions.key());
    }
    return !next;
  });
  return keys;
}

MvccStore::Log::iterator MvccStore::Place(SlicedDeletion& deletion, const Change& change,
                                          Log::iterator place) {
  change.record->set_position(deletion.next++);
  deletion.chain = deletion.chain * kChainFactor + change.record->checksum();
  return std::next(log_.insert(place, {change.record, change.previous}));
}

std::optional<std::string> MvccStore::DeleteSlice(SlicedDeletion& deletion, std::size_t budget,
                                                  OnWritten written) {
  std::optional<std::string> next;
  const std::vector<std::string_view> keys = NextKeys(deletion, budget, next);
  const std::uint64_t limit = WorkCounter::count() + 2 * budget;  // Large values count for more.
  auto place = log_.lower_bound(deletion.next);
  for (const std::string_view key : keys) {
    if (WorkCounter::count() > limit) {
      next = key;
      break;
    }
    if (deletion.finished()) {
      ReportDamage("the index has more keys than its totals say");
      break;
    }
    const auto early = deletion.early.find(key);
    const bool owed = early == deletion.early.end();
    place = Place(deletion, owed ? WriteTombstone(key, deletion, written) : early->second, place);
  }
  if (deletion.keys) {
    deletion.keys->erase(deletion.keys->begin(),
                         next ? deletion.keys->lower_bound(*next) : deletion.keys->end());
  }
  if (deletion.finished()) return std::nullopt;
  if (!next) ReportDamage("the index has fewer keys than its totals say");
  return next;
}

Change MvccStore::WriteEdit(const KeyEdit& edit, Revision revision, Rewrite& rewrite,
                            OnWritten written) {
  WorkCounter::Add(1);
  rewrite.growth = rewrite.growth - edit.growth();
  const Change change = Index(edit.key(), [&](const Record* old) {
    if (edit.to == nullptr) return Record::MakeDeletion(edit.key(), revision);
    const Record::Fields to = edit.to->fields();
    return NextVersion(old, {to.key, to.value, {}, revision, 0, to.lease});
  });
  written({change.record, IfLive(change.previous)});
  return change;
}

std::optional<std::string> MvccStore::RewriteSlice(SlicedDeletion& deletion, Rewrite& rewrite,
                                                   std::size_t budget, OnWritten written) {
  std::vector<KeyEdit> edits;
  std::optional<std::string> next =
      rewrite.Scan(*this, deletion.rest, deletion.revision - 1, budget, [&](const KeyEdit& edit) {
        if (!rewrite.Skips(edit)) edits.push_back(edit);
      });
  if (edits.size() >= deletion.end - deletion.next) {
    ReportDamage("a rewrite has more keys than its plan says");
  }
  if (damage()) return next;
  auto place = log_.lower_bound(deletion.next);
  for (const KeyEdit& edit : edits) {
    const auto early = deletion.early.find(edit.key());
    const bool owed = early == deletion.early.end();
    place =
        Place(deletion, owed ? WriteEdit(edit, deletion.revision, rewrite, written) : early->second,
              place);
  }
  return next;
}

void MvccStore::Finish(SlicedDeletion& deletion) {
  summary_.chain += deletion.chain * ChainFactor(next_position_ - deletion.end);
  deletion.next = deletion.end;
  deletion.early.clear();
  if (deletion.rewrite && deletion.rewrite->loaded) Discard(std::move(deletion.rewrite->loaded));
  deletion.rewrite.reset();
}

void MvccStore::ContinueDeletion(std::size_t budget, OnWritten written) {
  if (!deleting() || damage()) return;
  const std::lock_guard lock(mutex_);
  SlicedDeletion& deletion = deletions_[deletions_.size() - unfinished_];
  std::optional<std::string> next = deletion.rewrite
                                        ? RewriteSlice(deletion, *deletion.rewrite, budget, written)
                                        : DeleteSlice(deletion, budget, written);
  if (damage()) return;
  if (next) {
    deletion.rest.begin = std::move(*next);
    return;
  }
  if (deletion.rewrite) --rewrites_;
  Finish(deletion);
  ++deletions_finished_;
  if (deletions_.size() - --unfinished_ > kFinishedDeletionsKept) deletions_.pop_front();
}

void MvccStore::BeginRewrite(const KeyRange& range, Rewrite rewrite, bool at_once,
                             OnWritten written) {
  SlicedDeletion whole{{}, range};
  Rewrite& held = whole.rewrite.emplace(std::move(rewrite));
  if (!at_once) {
    ++rewrites_;
    return Begin(std::move(whole), kRewritePositions);
  }
  const std::lock_guard lock(mutex_);
  TakePositions(whole, kRewritePositions);
  RewriteSlice(whole, held, std::numeric_limits<std::size_t>::max(), written);
  Finish(whole);
}

bool MvccStore::AnyRewrite(
    absl::FunctionRef<bool(const SlicedDeletion&, const Rewrite&)> test) const {
  return rewrites_ > 0 && std::ranges::any_of(deletions_, [&](const SlicedDeletion& each) {
           return each.rewrite && test(each, *each.rewrite);
         });
}

bool MvccStore::Rewriting(const KeyRange& range, Revision revision) const {
  if (rewrites_ == 0) return false;
  const std::shared_lock lock(mutex_);
  return AnyRewrite([&](const SlicedDeletion& slices, const Rewrite& /*rewrite*/) {
    return slices.revision <= revision && slices.Meets(range);
  });
}

Totals MvccStore::PendingGrowth(const KeyRange& range) const {
  Totals all;
  AnyRewrite([&](const SlicedDeletion& slices, const Rewrite& rewrite) {
    if (slices.Meets(range)) all += rewrite.growth;
    return false;
  });
  return all;
}

void MvccStore::Stamp(Revision before, Duration time, std::string_view author) {
  for (Revision revision = before + 1; revision <= summary_.revision; ++revision) {
    summary_.time = std::max(summary_.time, time);
    summary_.chain += stamps_.Add({revision, summary_.time, author});
    marks_.Add({revision, summary_.time, {}});
  }
}

void MvccStore::ForgetStamps() {
  stamps_ = {};
  marks_ = {};
  summary_.time = {};
}

bool MvccStore::RestoreStamp(const RevisionStamp& stamp) {
  const bool fits = stamp.revision > Revision() && stamp.revision <= revision() &&
                    stamp.time > Duration() && stamp.time <= summary_.time &&
                    stamps_.Follows(stamp);
  if (fits) stamps_.Add(stamp);
  return fits;
}

const Record* MvccStore::LiveAt(const KeyVersions& versions, Revision revision) const {
  const Record* record = versions.At(revision);
  if (record == nullptr || unfinished_ == 0) return record;
  const bool deleted = std::ranges::any_of(deletions_, [&](const SlicedDeletion& deletion) {
    return deletion.revision <= revision && deletion.Deletes(*record);
  });
  return deleted ? nullptr : record;
}

bool MvccStore::VerifyChecksum(const Record& record, RecordPart part) const {
  const bool whole = part == RecordPart::kWhole;
  WorkCounter::Add(0, whole ? record.encoded().size() : record.key().size());
  if (whole ? record.intact() : record.metadata_intact()) return true;
  ReportDamage("the record of key " + Quoted(record.key()) + " fails its checksum");
  return false;
}

void MvccStore::VerifyAbsence(std::string_view key) const {
  for (const Record* near : tree_.Around(key)) {
    if (near != nullptr) VerifyChecksum(*near, RecordPart::kMetadata);
  }
}

void MvccStore::ReportDamage(std::string what) const {
  std::call_once(first_damage_, [&] {
    damage_ = std::move(what);
    damaged_.store(true, std::memory_order_release);
  });
}

void MvccStore::ReportMissing(std::string_view key) const {
  ReportDamage("key " + Quoted(key) + " is missing from the index");
}

void MvccStore::Rebase(std::int64_t jump, const KeyRange& range) {
  latest_ = summary_.revision + jump;
  Commit();
  // Compact fails only if the range is compacted that far already.
  static_cast<void>(Compact(range, latest_));
}

std::optional<Change> MvccStore::Restore(const RecordPtr& record) {
  const Revision made = record->mod_revision();
  if (record->key().empty() || made > revision() || made < Revision(1)) return std::nullopt;
  const std::lock_guard lock(mutex_);
  const Change change = Index(record->key(), [&](const Record* /*old*/) { return record; });
  const Revision compact_revision = compact_revisions().At(record->key());
  if (made < compact_revision)
    return change.previous == nullptr ? std::optional(change) : std::nullopt;
  if (!log_.empty() && made < log_.rbegin()->record->mod_revision()) return std::nullopt;
  Append(change);
  return Change{change.record, IfLive(change.previous)};
}

void MvccStore::TakeReplaced(std::shared_ptr<MvccStore> old) {
  for (auto& each : std::exchange(old->replaced_stores_, {})) Discard(std::move(each));
  Discard(std::move(old));
}

bool MvccStore::FreeSome(std::size_t budget) {
  if (log_.empty()) return tree_.FreeSome(budget);
  for (; budget > 0 && !log_.empty(); --budget) log_.erase(std::prev(log_.end()));
  return false;
}

Status MvccStore::Compact(const KeyRange& range, Revision revision) {
  const Revision compact_revision = compact_revisions().Lowest(range);
  if (revision < compact_revision ||
      (revision == compact_revision && compact_revision != Revision()))
    return errors::kCompacted;
  if (revision > summary_.revision) return errors::kFutureRevision;
  summary_.compact_revisions.Raise(range, revision);
  compacted_ = compact_revisions().Lowest({});
  uncollected_from_ = std::min(uncollected_from_.value_or(compact_revision), compact_revision);
  pass_due_ = true;
  ++compactions_;
  return {};
}

bool MvccStore::Unpinned() const {
  const std::lock_guard lock(pins_mutex_);
  return pins_.empty();
}

// The versions of a key are freed in the order of the history, so that must have no holes.
bool MvccStore::has_garbage() const {
  return (!damage() && !deleting() && (pass_ || pass_due_)) ||
         std::ranges::any_of(replaced_stores_, &MvccStore::Unpinned);
}

bool MvccStore::collection_put_off() const {
  const std::lock_guard lock(pins_mutex_);
  return (!damage() && (pass_ || pass_due_)) ||
         std::ranges::any_of(pins_, [](const Pinned& pin) { return pin.all && pin.blocks; });
}

bool MvccStore::garbage_collected(const KeyRange& range) const {
  const std::lock_guard lock(pins_mutex_);
  return !pass_ && !pass_due_ && std::ranges::none_of(pins_, [&](const Pinned& pin) {
    return pin.blocks && range.Overlaps(pin.range);
  });
}

// A later pin is within what an earlier one keeps, or is not compacted, so the pass spares it too.
void MvccStore::BeginPass() {
  const std::lock_guard lock(pins_mutex_);
  pass_due_ = false;
  Pass pass{
      compact_revisions(), std::exchange(uncollected_from_, std::nullopt).value_or(Revision()), {}};
  const auto oldest = std::ranges::find_if(pins_, [](const Pinned& pin) { return bool(pin.all); });
  if (oldest != pins_.end() && oldest->all->steps() != compact_revisions().steps()) {
    pass.compact_revisions = *oldest->all;
    uncollected_from_ = pass.from;
    oldest->blocks = true;
  }
  for (Pinned& pin : pins_) {
    if (pin.all || pin.revision >= compact_revisions().Highest(pin.range)) continue;
    pass.compact_revisions.Lower(pin.range, pin.revision);
    uncollected_from_ = std::min(uncollected_from_.value_or(pin.revision), pin.revision);
    pin.blocks = true;
  }
  pass.last = pass.compact_revisions.Highest({});
  pass_ = std::move(pass);
}

void MvccStore::CollectGarbage(std::size_t budget) {
  if (const auto old = std::ranges::find_if(replaced_stores_, &MvccStore::Unpinned);
      old != replaced_stores_.end()) {
    if ((*old)->FreeSome(budget)) replaced_stores_.erase(old);
  }
  if (damage() || deleting() || !(pass_ || pass_due_)) return;
  if (!pass_) BeginPass();
  std::vector<Revision> emptied;
  const absl::Cleanup erase_stamps = [&] { stamps_.Erase(emptied); };
  const std::lock_guard lock(mutex_);
  auto change = Seek(pass_->from, pass_->resume);
  for (; change != log_.end() && change->record->mod_revision() <= pass_->last; --budget) {
    if (budget == 0) {
      pass_->resume = change->position();
      return;
    }
    WorkCounter::Add(1);
    const Record& record = *change->record;
    const Revision compact_revision = pass_->compact_revisions.At(record.key());
    if (record.mod_revision() <= compact_revision && change->replaced != nullptr) {
      if (!VerifyChecksum(record, RecordPart::kMetadata)) return;
      change->replaced = nullptr;
      if (!tree_.DropOldest(record.key())) return ReportMissing(record.key());
    }
    // A change at the compaction revision itself can still be watched.
    if (record.mod_revision() >= compact_revision) {
      ++change;
      continue;
    }
    const Revision revision = record.mod_revision();
    if (record.deleted()) tree_.DropIfOnly(record);
    change = log_.erase(change);
    if ((change == log_.end() || change->record->mod_revision() != revision) &&
        (change == log_.begin() || std::prev(change)->record->mod_revision() != revision)) {
      emptied.push_back(revision);
    }
  }
  pass_.reset();
}

MvccStore::Log::const_iterator MvccStore::Seek(Revision from, std::uint64_t resume) const {
  return resume != 0 ? log_.lower_bound(resume) : log_.lower_bound(from);
}

std::uint64_t MvccStore::ScanChanges(Revision from, std::uint64_t resume,
                                     absl::FunctionRef<bool(const Change&)> visit) const {
  for (auto change = Seek(from, resume); change != log_.end(); ++change) {
    WorkCounter::Add(1);
    if (!visit({change->record.get(), change->replaced})) return change->position();
  }
  return 0;
}

bool MvccStore::ScanChangesBack(Revision from, std::uint64_t before,
                                absl::FunctionRef<bool(const Record&)> visit) const {
  auto after = before != 0 ? log_.lower_bound(before) : log_.upper_bound(from);
  for (; after != log_.begin(); --after) {
    WorkCounter::Add(1);
    if (!visit(*std::prev(after)->record)) return false;
  }
  return true;
}

Status CheckReadable(const CompactRevisions& compacted, Revision newest, const KeyRange& range,
                     Revision revision) {
  if (revision == Revision()) return {};
  if (revision > newest) return errors::kFutureRevision;
  if (revision < compacted.Highest(range)) return errors::kCompacted;
  return {};
}

const Record* MvccStore::Get(std::string_view key, RecordPart part) const {
  const KeyVersions* versions = tree_.Find(key);
  if (versions == nullptr) VerifyAbsence(key);
  return versions != nullptr && VerifyChecksum(versions->newest(), part)
             ? LiveAt(*versions, latest_)
             : nullptr;
}

bool MvccStore::Scan(const KeyRange& range, Revision revision,
                     absl::FunctionRef<bool(const Record&)> visit, RecordPart part) const {
  return !ScanSome(
      range, revision, std::numeric_limits<std::size_t>::max(),
      [&](const Record& record) { return !VerifyChecksum(record, part) || visit(record); });
}

std::optional<std::string> MvccStore::ScanSome(const KeyRange& range, Revision revision,
                                               std::size_t budget,
                                               absl::FunctionRef<bool(const Record&)> visit) const {
  constexpr std::size_t kMaxBatch = 256;
  boost::container::static_vector<const Record*, kMaxBatch> records;
  KeyRange rest;
  // The batches begin small, as many readers want only the first few records.
  for (std::size_t batch = 8;; batch = std::min(2 * batch, kMaxBatch)) {
    std::optional<std::string> next;
    std::size_t visited = 0;
    records.clear();
    {
      const std::shared_lock lock(mutex_);
      tree_.Scan(rest.begin.empty() ? range : rest, revision, [&](const KeyVersions& versions) {
        if (visited++ == batch) {
          next = versions.key();
        } else if (const Record* record = LiveAt(versions, revision)) {
          records.push_back(record);
        }
        return !next;
      });
      if (visited == 0 && range.single()) VerifyAbsence(range.begin);
    }
    for (const Record* record : records) {
      if (!visit(*record)) return std::string(record->key());
    }
    if (!next || budget <= batch) return next;
    budget -= batch;
    rest = {std::move(*next), range.end};
  }
}

std::optional<std::string> MvccStore::CountSome(const KeyRange& range, Revision revision,
                                                std::size_t budget, std::int64_t& count) const {
  if (Deleting(range, revision)) {
    return ScanSome(range, revision, budget, [&](const Record& /*record*/) { return ++count > 0; });
  }
  const std::shared_lock lock(mutex_);
  const KeyTree::Counted counted = tree_.CountSome(range, revision, budget);
  count += counted.keys;
  return counted.next ? std::optional<std::string>(*counted.next) : std::nullopt;
}

KeyTree::Oldest MvccStore::FindOldest(const KeyRange& range, Revision revision,
                                      std::size_t budget) const {
  if (Deleting(range, revision)) return {};
  const std::shared_lock lock(mutex_);
  return tree_.FindOldest(range, revision, budget, [this](const Record& record) {
    return VerifyChecksum(record, RecordPart::kMetadata);
  });
}

Totals MvccStore::Sum(const KeyRange& range) const {
  const std::shared_lock lock(mutex_);
  return tree_.Sum(range);
}

std::uint64_t KeysDigest(const MvccStore& keys, std::uint64_t live_sum) {
  std::string sums;
  AppendFixed(sums, keys.summary().chain);
  AppendFixed(sums, live_sum);
  return Checksum(sums, keys.RevisionsHash());
}

std::uint64_t MvccStore::digest() const { return KeysDigest(*this, live_sum_); }

std::uint64_t MvccStore::RevisionsHash() const {
  std::string all;
  AppendFixed(all, Raw(summary_.revision));
  for (const auto& [key, compact_revision] : compact_revisions().steps()) {
    AppendSized(all, key);
    AppendFixed(all, Raw(compact_revision));
  }
  return Checksum(all);
}
}  // namespace holdfast
