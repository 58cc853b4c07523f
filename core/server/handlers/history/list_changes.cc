// A page of the history of some keys, the newest change first.
#include <algorithm>

#include "core/api/errors.h"
#include "core/api/parse.h"
#include "core/server/handlers/history/calls.h"
#include "core/state/apply/rewrite_plan.h"
#include "core/state/mvcc/work_counter.h"

namespace holdfast {
namespace {
// A range with more keys and versions than this to look at is read in the history's order.
constexpr std::uint64_t kMaxListedByKey = 4096;
constexpr std::uint64_t kChangesPerListingStep = 2048;
// A page ends early once it has passed over about this many changes to other keys.
constexpr std::size_t kMaxChangesPassed = 2 << 20;

Error BadHistoryCursor() {
  return errors::kBadArgument.Because("the cursor is not one that a history of these keys gave");
}

// A transaction can put a key and delete it too.
std::vector<const Record*> ChangesTo(const MvccStore& keys, std::string_view key,
                                     Revision revision) {
  std::vector<const Record*> changes;
  if (const KeyVersions* versions = keys.tree().Find(key)) {
    versions->VisitFrom(revision, [&](const Record& record, const Record* /*before*/) {
      if (record.mod_revision() == revision) changes.push_back(&record);
      return record.mod_revision() == revision;
    });
  }
  return changes;
}

class ChangeListing final : public IncrementalCall {
 public:
  ChangeListing(LocalMember& member, IdentityPtr who, holdfastpb::ListChangesRequest request)
      : member_(member),
        who_(std::move(who)),
        request_(std::move(request)),
        range_(LocateKeys(*who_, request_.key(), request_.prefix())),
        keys_(member.store.keys, range_, member.keys().compact_revisions().Lowest(range_)),
        header_revision_(keys_->revision()),
        from_(request_.from()),
        to_(request_.to() > 0 ? Revision(request_.to()) : header_revision_) {}

  // No deletion may be unfinished in the range.
  Status Begin() {
    if (!request_.cursor().empty()) HOLDFAST_TRY(Resume());
    if (to_ > header_revision_) return errors::kFutureRevision;
    complete_ = ReadByKey();
    return {};
  }

  void Step(Call& call) override {
    if (!complete_) complete_ = ReadInOrder();
    if (keys_->damage()) return member_.Redirect(call, std::string(kStateDamaged));
    if (!complete_) return;
    response_.set_compact_revision(Raw(keys_->compact_revisions().Highest(range_)));
    member_.Reply(call, header_revision_, response_.SerializeAsString());
  }

 private:
  Status Resume() {
    holdfastpb::PageCursor cursor;
    if (!cursor.ParseFromString(request_.cursor()) || cursor.revision() < 1) {
      return BadHistoryCursor();
    }
    from_ = Revision(cursor.oldest());
    to_ = Revision(cursor.revision());
    if (cursor.key().empty()) return {};
    const std::string key = std::string(who_->jail()) + cursor.key();
    if (!range_.Contains(key)) return BadHistoryCursor();
    if (to_ > header_revision_) return errors::kFutureRevision;
    if (to_ < keys_->compact_revisions().At(key)) return errors::kCompacted;
    const std::vector<const Record*> changes = ChangesTo(*keys_, key, to_);
    if (cursor.earlier() >= changes.size()) return BadHistoryCursor();
    before_ = changes[cursor.earlier()]->position();
    return {};
  }

  [[nodiscard]] bool InHistory(const Record& record) const {
    return record.mod_revision() >= std::max(from_, keys_->compact_revisions().At(record.key()));
  }

  // Lists nothing, and returns false, if the range has too many changes.
  bool ReadByKey() {
    const std::size_t enough = HistoryPageRows(request_.limit()) + 1;
    const std::uint64_t limit = WorkCounter::count() + kMaxListedByKey;
    std::vector<const Record*> found;
    const auto each = [&](const KeyVersions& versions) {
      const std::size_t most = found.size() + enough;
      versions.VisitBack(to_, [&](const Record& record) {
        WorkCounter::Add(1);
        if (!InHistory(record)) return false;
        if (before_ == 0 || record.position() < before_) found.push_back(&record);
        return found.size() < most;
      });
      return WorkCounter::count() <= limit;
    };
    if (!keys_->tree().ScanChanged(range_, Oldest(), each)) return false;
    std::ranges::sort(found, std::greater(), &Record::position);
    for (const Record* record : found) {
      if (!Add(*record)) break;
    }
    return true;
  }

  // Does a slice, and returns whether the page is complete.
  bool ReadInOrder() {
    const Revision oldest = Oldest();
    const std::uint64_t limit = WorkCounter::count() + kChangesPerListingStep;
    bool paused = false;
    keys_->ScanChangesBack(to_, before_, [&](const Record& record) {
      const Revision revision = record.mod_revision();
      if (revision < oldest) return false;
      if (passed_ > kMaxChangesPassed && revision < to_) {
        EndAt(revision, {});
        return false;
      }
      paused = WorkCounter::count() > limit;
      if (paused) return false;
      to_ = revision;
      before_ = record.position();
      if (range_.Contains(record.key()) && InHistory(record)) return Add(record);
      ++passed_;
      return true;
    });
    return !paused;
  }

  [[nodiscard]] Revision Oldest() const {
    return std::max(from_, keys_->compact_revisions().Lowest(range_));
  }

  // Returns false, and ends the page before this change, if it is full.
  bool Add(const Record& record) {
    const auto rows = static_cast<std::size_t>(response_.changes_size());
    if (rows == HistoryPageRows(request_.limit()) || bytes_ >= kHistoryPageBytes) {
      const std::vector<const Record*> same =
          ChangesTo(*keys_, last_->key(), last_->mod_revision());
      holdfastpb::PageCursor cursor;
      cursor.set_key(std::string(last_->key().substr(who_->jail().size())));
      cursor.set_earlier(static_cast<std::uint32_t>(std::ranges::find(same, last_) - same.begin()));
      EndAt(last_->mod_revision(), std::move(cursor));
      return false;
    }
    const bool with_value = !request_.keys_only();
    if (!keys_->VerifyChecksum(record, with_value ? RecordPart::kWhole : RecordPart::kMetadata)) {
      return false;
    }
    holdfastpb::ListChangesResponse::Change& change = *response_.add_changes();
    const Record::Fields fields = record.fields();
    mvccpb::KeyValue& kv = *change.mutable_kv();
    kv.set_key(std::string(fields.key.substr(who_->jail().size())));
    if (with_value) kv.set_value(std::string(fields.value));
    kv.set_create_revision(Raw(fields.create_revision));
    kv.set_mod_revision(Raw(fields.mod_revision));
    kv.set_version(fields.version);
    kv.set_lease(Raw(fields.lease));
    if (const std::optional<RevisionStamp> stamp = keys_->stamps().Find(fields.mod_revision)) {
      change.set_time(stamp->time.count());
      holdfastpb::Author& author = *change.mutable_author();
      if (!ParseMessage(stamp->author, author).ok()) author.Clear();
      if (!who_->root && author.user() != who_->user) author.clear_token_id();
    }
    bytes_ += kv.key().size() + kv.value().size();
    last_ = &record;
    return true;
  }

  void EndAt(Revision revision, holdfastpb::PageCursor cursor) {
    cursor.set_revision(Raw(revision));
    cursor.set_oldest(Raw(from_));
    response_.set_cursor(cursor.SerializeAsString());
  }

  LocalMember& member_;
  const IdentityPtr who_;
  const holdfastpb::ListChangesRequest request_;
  const KeyRange range_;
  const MvccStore::Pin keys_;
  const Revision header_revision_;
  // What is left to list: the changes from `from_` to `to_` that are below the position `before_`.
  Revision from_;
  Revision to_;
  std::uint64_t before_ = 0;
  bool complete_ = false;
  std::size_t passed_ = 0;
  std::size_t bytes_ = 0;
  const Record* last_ = nullptr;  // The last that was listed.
  holdfastpb::ListChangesResponse response_;
};

void ListChanges(HandlerContext& context, Request request,
                 const holdfastpb::ListChangesRequest& list) {
  // The fair queue spaces out a user's listings, each of which may begin with much work.
  context.queue.SubmitCostly(std::move(request), [&context, list](Request ready) {
    constexpr std::int64_t kWorkOfRecord = 128;  // As in RequestCost.
    const std::uint64_t start = WorkCounter::count();
    if (!context.authorizer.Review(ready)) return std::int64_t{0};
    if (context.member.keys().Deleting(LocateKeys(ready.who(), list.key(), list.prefix()))) {
      context.deletions.Hold(std::move(ready));
      return std::int64_t{0};
    }
    auto listing = std::make_unique<ChangeListing>(context.member, ready.caller->identity, list);
    const Status begun = listing->Begin();
    begun.ok() ? listing->Step(*ready.call) : ready.call->Finish(begun);
    if (!ready.call->done()) context.incremental.Add(std::move(ready), std::move(listing));
    return static_cast<std::int64_t>(WorkCounter::count() - start) * kWorkOfRecord;
  });
}
}  // namespace

void ServeListChanges(HandlerContext& context, Request request) {
  holdfastpb::ListChangesRequest list;
  HOLDFAST_TRY_OR_FINISH(request.call, ParseMessage(request.bytes(), list));
  if (list.key().empty() && !list.prefix()) return request.call->Finish(errors::kEmptyKey);
  if (list.serializable()) return ListChanges(context, std::move(request), list);
  context.authorizer.AfterReadIndex(std::move(request), [&context, list](Request ready) {
    ListChanges(context, std::move(ready), list);
  });
}
}  // namespace holdfast
