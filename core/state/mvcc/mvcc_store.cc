#include "core/state/mvcc/mvcc_store.h"

#include <algorithm>

#include "core/api/errors.h"
#include "core/base/bytes.h"
#include "core/base/checksum.h"
#include "core/base/logger.h"

namespace holdfast {
namespace {
constexpr std::uint64_t kChainFactor = 0x9e3779b97f4a7c15;

const Record* IfLive(const Record* record) {
  return record != nullptr && !record->deleted() ? record : nullptr;
}

// Every pin holds a reference, so the last reference is that of the store that replaced it.
bool Unpinned(const std::shared_ptr<MvccStore>& mvcc) { return mvcc.use_count() == 1; }
}  // namespace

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
  log_.insert(log_.end(), {next_position_++, change.record, change.previous});
}

Change MvccStore::Write(std::string_view key, absl::FunctionRef<RecordPtr(const Record*)> make) {
  latest_ = summary_.revision + 1;
  const Change change = Index(key, make);
  Append(change);
  summary_.chain = summary_.chain * kChainFactor + change.record->checksum();
  return {change.record, IfLive(change.previous)};
}

Change MvccStore::Put(std::string_view key, std::string_view value, LeaseId lease) {
  return Write(key, [&](const Record* old) {
    Record::Fields fields = old != nullptr ? old->fields() : Record::Fields{};
    if (old == nullptr) fields.create_revision = latest_;
    return Record::Make({key, value, fields.create_revision, latest_, fields.version + 1, lease});
  });
}

void MvccStore::Delete(std::string_view key) {
  const Change change =
      Write(key, [&](const Record* /*old*/) { return Record::MakeDeletion(key, latest_); });
  if (change.previous == nullptr) ReportMissing(key);
}

bool MvccStore::VerifyChecksum(const Record& record, RecordPart part) const {
  if (part == RecordPart::kWhole ? record.intact() : record.metadata_intact()) return true;
  if (!damage_) damage_ = "the record of key " + Quoted(record.key()) + " fails its checksum";
  return false;
}

void MvccStore::VerifyAbsence(std::string_view key) const {
  for (const Record* near : tree_.Around(key)) {
    if (near != nullptr) VerifyChecksum(*near, RecordPart::kMetadata);
  }
}

void MvccStore::ReportMissing(std::string_view key) {
  if (!damage_) damage_ = "key " + Quoted(key) + " is missing from the index";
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
  const Change change = Index(record->key(), [&](const Record* /*old*/) { return record; });
  const Revision compact_revision = compact_revisions().At(record->key());
  if (made < compact_revision)
    return change.previous == nullptr ? std::optional(change) : std::nullopt;
  if (!log_.empty() && made < log_.rbegin()->record->mod_revision()) return std::nullopt;
  Append(change);
  return Change{change.record, IfLive(change.previous)};
}

void MvccStore::TakeReplaced(std::shared_ptr<MvccStore> old) {
  replaced_stores_ = std::exchange(old->replaced_stores_, {});
  replaced_stores_.push_back(std::move(old));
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
  return {};
}

bool MvccStore::has_garbage() const {
  return (!damage_ && (pass_ || pass_due_)) || std::ranges::any_of(replaced_stores_, Unpinned);
}

bool MvccStore::garbage_collected(const KeyRange& range) const {
  if (pass_ || pass_due_) return false;
  return !uncollected_from_ || std::ranges::none_of(pins_, [&](const auto& pin) {
    return (range.Contains(pin.first.begin) || pin.first.Contains(range.begin)) &&
           BlocksCollection(pin);
  });
}

void MvccStore::BeginPass() {
  pass_due_ = false;
  Pass pass{
      compact_revisions(), std::exchange(uncollected_from_, std::nullopt).value_or(Revision()), {}};
  // A later pin is at or above its range's compaction revision, so this pass cannot affect it.
  for (const auto& pin : pins_) {
    if (!BlocksCollection(pin)) continue;
    pass.compact_revisions.Lower(pin.first, pin.second);
    uncollected_from_ = std::min(uncollected_from_.value_or(pin.second), pin.second);
  }
  pass.last = pass.compact_revisions.Highest({});
  pass_ = std::move(pass);
}

void MvccStore::CollectGarbage(std::size_t budget) {
  if (const auto old = std::ranges::find_if(replaced_stores_, Unpinned);
      old != replaced_stores_.end()) {
    if ((*old)->FreeSome(budget)) replaced_stores_.erase(old);
  }
  if (damage_ || !(pass_ || pass_due_)) return;
  if (!pass_) BeginPass();
  auto change = Seek(pass_->from, pass_->resume);
  for (; change != log_.end() && change->record->mod_revision() <= pass_->last; --budget) {
    if (budget == 0) {
      pass_->resume = change->position;
      return;
    }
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
    if (record.deleted()) tree_.DropIfOnly(record);
    change = log_.erase(change);
  }
  pass_.reset();
}

MvccStore::Log::const_iterator MvccStore::Seek(Revision from, std::uint64_t resume) const {
  return resume != 0 ? log_.lower_bound(resume) : log_.lower_bound(from);
}

Revision MvccStore::Read(Revision from, std::size_t enough, std::vector<Change>& out) const {
  std::size_t added = 0;
  Revision current;
  for (auto change = log_.lower_bound(from); change != log_.end(); ++change, ++added) {
    const Revision made = change->record->mod_revision();
    if (made != current && added >= enough) return made;
    current = made;
    out.push_back({change->record.get(), made > compacted_ ? IfLive(change->replaced) : nullptr});
  }
  return std::max(from, revision() + 1);
}

std::uint64_t MvccStore::ScanChanges(Revision from, std::uint64_t resume,
                                     absl::FunctionRef<bool(const Change&)> visit) const {
  for (auto change = Seek(from, resume); change != log_.end(); ++change) {
    if (!visit({change->record.get(), change->replaced})) return change->position;
  }
  return 0;
}

Status MvccStore::CheckReadable(const KeyRange& range, Revision revision) const {
  if (revision == Revision()) return {};
  if (revision > summary_.revision) return errors::kFutureRevision;
  if (revision < compact_revisions().Highest(range)) return errors::kCompacted;
  return {};
}

const Record* MvccStore::Get(std::string_view key, RecordPart part) const {
  const KeyVersions* versions = tree_.Find(key);
  if (versions == nullptr) VerifyAbsence(key);
  return versions != nullptr && VerifyChecksum(versions->newest(), part)
             ? IfLive(&versions->newest())
             : nullptr;
}

bool MvccStore::Scan(const KeyRange& range, Revision revision,
                     absl::FunctionRef<bool(const Record&)> visit, RecordPart part) const {
  bool met = false;
  const bool ended = tree_.Scan(range, revision, [&](const KeyVersions& versions) {
    met = true;
    const Record* record = versions.At(revision);
    return record == nullptr || !VerifyChecksum(*record, part) || visit(*record);
  });
  if (!met && range.single()) VerifyAbsence(range.begin);
  return ended;
}

std::uint64_t MvccStore::digest() const {
  std::string sums;
  AppendFixed(sums, summary_.chain);
  AppendFixed(sums, live_sum_);
  return Checksum(sums, RevisionsHash());
}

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
