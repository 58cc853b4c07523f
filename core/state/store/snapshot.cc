#include "core/state/store/snapshot.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

namespace holdfast {
namespace {
constexpr std::uint64_t kSnapshotFormat = 1;
// Each slice of the access tables but the last costs a filler row, so small tables take just one.
constexpr std::size_t kLeastAccessSlice = 16 << 10;

// The numbers are stored.
enum RowKind : std::uint8_t {
  kBeginRow = 1,
  kAccessRow = 2,
  kAlarmRow = 3,
  kLeaseRow = 4,
  kSessionRow = 5,
  kRecordRow = 6,
  kEndRow = 7,
  kFillerRow = 8,  // May come anywhere between the first and the last.
  // These come before the records, and only during an import.
  kImportRow = 9,
  kPartialStepRow = 10,
  kCopiedRow = 11,
  // From feature level 4.
  kManualAlarmRow = 12,
  kImportedFromRow = 13,
  kLoginRow = 14,
  // From feature level 5.
  kLatestTimeRow = 15,
  kStampsRow = 16,
  kLoadRow = 17,
  kLoadedRow = 18,
  kMarksRow = 19,
  kHostRow = 20,
};

void AppendRow(std::string& out, RowKind kind, std::string_view row) {
  AppendVarint(out, kind);
  AppendSized(out, row);
}

std::string MakeRow(RowKind kind, std::string_view row) {
  std::string out;
  AppendRow(out, kind, row);
  return out;
}

void AppendEnd(std::string& out, std::uint64_t digest) {
  std::string row;
  AppendFixed(row, digest);
  AppendRow(out, kEndRow, row);
}

LeaseTable::Map::Image EncodeLease(LeaseId id, const Lease& lease) {
  return {LeaseTable::Encode(id, lease)};
}

Error Damaged(std::string detail) {
  return {Code::kDataLoss, "the state in the snapshot is damaged", std::move(detail)};
}

std::string EncodeBegin(const MvccStore::Summary& summary) {
  std::string out;
  AppendVarint(out, kSnapshotFormat);
  AppendFixed(out, Raw(summary.revision));
  AppendFixed(out, summary.chain);
  for (const auto& [key, revision] : summary.compact_revisions.steps()) {
    AppendSized(out, key);
    AppendFixed(out, Raw(revision));
  }
  return out;
}

Result<MvccStore::Summary> DecodeBegin(std::string_view row) {
  ByteReader reader(row);
  if (const std::uint64_t format = reader.Varint(); format != kSnapshotFormat) {
    return Error(
        Code::kFailedPrecondition, "the snapshot needs a later release of Holdfast",
        fmt::format("its state has format {}, and this one reads {}", format, kSnapshotFormat));
  }
  MvccStore::Summary summary;
  summary.revision = Revision(reader.Fixed<std::int64_t>());
  summary.chain = reader.Fixed<std::uint64_t>();
  for (std::string begin(reader.Sized()); !reader.empty();) {
    const Revision revision(reader.Fixed<std::int64_t>());
    std::string end(reader.empty() ? std::string_view() : reader.Sized());
    summary.compact_revisions.Raise({std::move(begin), end}, revision);
    begin = std::move(end);
  }
  if (!reader.ok()) return Damaged("its first row is cut short");
  return summary;
}
}  // namespace

StateWriter::StateWriter(const Store& store)
    : mvcc_(store.keys),
      begin_{MakeRow(kBeginRow, EncodeBegin(store.keys->summary()))},
      access_pages_(store.access.Pages()),
      leases_(store.leases.Pin(EncodeLease)),
      sessions_(store.sessions.Pin()),
      logins_(store.logins.Pin()),
      hosts_(store.hosts.AllRows()),
      copy_(store.importing, store.keys),
      loads_(store.loads),
      keys_(std::in_place, store.keys, store.keys->revision()),
      digest_(store.digest()) {
  // A buffer that grew by doubling would copy half of the tables in one turn.
  std::size_t most = 0;
  for (const AccessPage& page : access_pages_) most += page.rows->size() + sizeof(std::uint64_t);
  access_row_.reserve(most);
  for (const auto& [alarm, member] : store.alarms) {
    std::string row;
    AppendFixed(row, alarm);
    AppendFixed(row, member);
    alarms_.push_back(MakeRow(kAlarmRow, row));
    if (store.manual_alarms.contains({alarm, member}))
      alarms_.push_back(MakeRow(kManualAlarmRow, row));
  }
  if (store.imported_from != ClusterId{}) {
    std::string row;
    AppendFixed(row, store.imported_from);
    alarms_.push_back(MakeRow(kImportedFromRow, row));
  }
  if (const Duration time = store.keys->summary().time; time != Duration()) {
    std::string row;
    AppendFixed(row, time.count());
    begin_.push_back(MakeRow(kLatestTimeRow, row));
    StampsRow marks;
    for (const RevisionStamp& mark : store.keys->marks().all()) marks.Add(mark);
    begin_.push_back(MakeRow(kMarksRow, marks.bytes()));
  }
  if (store.importing) {
    import_.push_back(MakeRow(kImportRow, store.importing->Encode()));
    for (const std::string& part : store.importing->partial_step.parts()) {
      import_.push_back(MakeRow(kPartialStepRow, part));
    }
  }
}

// The format has all the access tables in one row, which is gathered in slices.
bool StateWriter::AppendAccess(std::size_t size, std::string& chunk) {
  if (access_pages_.empty()) return false;
  for (const std::size_t start = access_row_.size(); next_access_page_ < access_pages_.size();) {
    if (access_row_.size() - start > std::max(size, kLeastAccessSlice)) return true;
    access_pages_[next_access_page_++].AppendTo(access_row_);
  }
  AppendRow(chunk, kAccessRow, std::exchange(access_row_, {}));
  access_pages_.clear();
  return true;
}

bool StateWriter::AppendHosts(std::size_t size, std::string& chunk) {
  const std::size_t start = chunk.size();
  for (; !hosts_.empty() && chunk.size() - start <= size; hosts_.pop_back())
    AppendRow(chunk, kHostRow, *hosts_.back());
  return chunk.size() > start;
}

bool StateWriter::AppendCopied(std::deque<std::string>& rows, std::size_t size,
                               std::string& chunk) {
  const std::size_t start = chunk.size();
  for (; !rows.empty() && chunk.size() - start <= size; rows.pop_front()) chunk += rows.front();
  return chunk.size() > start;
}

bool StateWriter::AppendTables(std::size_t size, std::string& chunk) {
  const auto as = [&chunk](RowKind kind) {
    return [&chunk, kind](auto /*id*/, std::string_view row) { AppendRow(chunk, kind, row); };
  };
  return AppendCopied(begin_, size, chunk) || AppendAccess(size, chunk) ||
         AppendHosts(size, chunk) || AppendCopied(alarms_, size, chunk) ||
         leases_.Step(size, as(kLeaseRow)) || sessions_.Step(size, as(kSessionRow)) ||
         logins_.Step(size, as(kLoginRow)) || AppendCopied(import_, size, chunk);
}

bool StateWriter::AppendLoads(std::size_t size, std::string& chunk) {
  return loads_.Step(
      size, [&](std::string_view row) { AppendRow(chunk, kLoadRow, row); },
      [&](const Record& record) {
        mvcc_->VerifyChecksum(record);
        AppendRow(chunk, kLoadedRow, record.encoded());
      });
}

bool StateWriter::AppendKeys(MvccIterator& keys, std::size_t size, std::string& chunk) {
  StampsRow stamps;
  const bool more = keys.Step(size, [&](const Record& record) {
    AppendRow(chunk, kRecordRow, record.encoded());
    if (const std::optional<RevisionStamp> stamp = keys.NewStamp(record)) stamps.Add(*stamp);
  });
  if (!stamps.bytes().empty()) AppendRow(chunk, kStampsRow, stamps.bytes());
  return more;
}

bool StateWriter::Next(std::size_t size, std::string& chunk) {
  if (!keys_) return false;
  const std::size_t start = chunk.size();
  const auto copied = [&](const Record& record) { AppendRow(chunk, kCopiedRow, record.encoded()); };
  const bool in_tables = AppendTables(size, chunk);
  const bool more = in_tables || copy_.Step(size, copied) || AppendLoads(size, chunk) ||
                    AppendKeys(*keys_, size, chunk);
  if (!in_tables && keys_->damaged()) {
    // The snapshot then lacks its last row, and so cannot be loaded.
    keys_.reset();
    mvcc_.reset();
    chunk.resize(start);
    return false;
  }
  if (!more) {
    keys_.reset();
    mvcc_.reset();
    AppendEnd(chunk, digest_);
  } else if (chunk.size() == start) {
    // This slice has completed no row, and a chunk may not be empty.
    AppendRow(chunk, kFillerRow, {});
  }
  return true;
}

Status StateWriter::WriteWithRecords(std::size_t size,
                                     absl::FunctionRef<Status(TakeRecord)> records,
                                     std::uint64_t digest, TakeChunk take) {
  std::string chunk;
  const auto flush = [&] {
    return chunk.size() < size ? Status() : take(std::exchange(chunk, {}));
  };
  while (AppendTables(size, chunk)) HOLDFAST_TRY(flush());
  HOLDFAST_TRY(records([&](const Record& record) {
    AppendRow(chunk, kRecordRow, record.encoded());
    return flush();
  }));
  AppendEnd(chunk, digest);
  return take(chunk);
}

std::optional<AccessTables> AccessInChunk(std::string_view chunk) {
  for (ByteReader reader(chunk); !reader.empty();) {
    const std::uint64_t kind = reader.Varint();
    const std::string_view row = reader.Sized();
    if (kind == kAccessRow) return DecodeAccess(row);
  }
  return std::nullopt;
}

Status StateBuilder::Add(std::string_view chunk) {
  for (ByteReader reader(chunk); !reader.empty();) {
    const std::uint64_t kind = reader.Varint();
    const std::string_view row = reader.Sized();
    if (!reader.ok()) return Damaged("a row is cut short");
    if (digest_ || begun_ == (kind == kBeginRow)) return Damaged("its rows are out of order");
    HOLDFAST_TRY(AddRow(kind, row));
  }
  return {};
}

Status StateBuilder::AddRow(std::uint64_t kind, std::string_view row) {
  ByteReader reader(row);
  switch (kind) {
    case kBeginRow: {
      Result<MvccStore::Summary> summary = DecodeBegin(row);
      HOLDFAST_TRY(summary);
      built_.keys = std::make_shared<MvccStore>(std::move(summary).value());
      begun_ = true;
      return {};
    }
    case kAccessRow: {
      std::optional<AccessTables> tables = DecodeAccess(row);
      if (!tables) return Damaged("the users and roles cannot be read");
      built_.access.ReplaceWith(Access(std::move(*tables)));
      return {};
    }
    case kAlarmRow:
      built_.alarms.insert({reader.Fixed<Alarm>(), reader.Fixed<MemberId>()});
      return {};
    case kManualAlarmRow:
      built_.manual_alarms.insert({reader.Fixed<Alarm>(), reader.Fixed<MemberId>()});
      return {};
    case kImportedFromRow:
      built_.imported_from = reader.Fixed<ClusterId>();
      return {};
    case kHostRow:
      return built_.hosts.Restore(row) ? Status() : Damaged("a host cannot be read");
    case kLeaseRow:
      return built_.leases.Restore(row) ? Status() : Damaged("a lease cannot be read");
    case kSessionRow:
      return built_.sessions.Restore(row) ? Status() : Damaged("a session cannot be read");
    case kLoginRow:
      return built_.logins.Extend(row) ? Status() : Damaged("a login cannot be read");
    case kRecordRow: {
      const RecordPtr record = Record::Decode(row);
      const auto change = record != nullptr ? built_.keys->Restore(record) : std::nullopt;
      if (!change) return Damaged("a key cannot be read");
      UpdateLeaseOf(*change);
      return {};
    }
    case kImportRow:
      built_.importing = Import::Decode(row);
      return built_.importing ? Status() : Damaged("the import cannot be read");
    case kPartialStepRow:
      if (!built_.importing) return Damaged("its rows are out of order");
      built_.importing->partial_step.Add(row);
      return {};
    case kCopiedRow: {
      if (!built_.importing || !built_.importing->copy) return Damaged("its rows are out of order");
      ImportedKeys& copy = *built_.importing->copy;
      RecordPtr record = Record::Decode(row);
      if (record == nullptr || !copy.Fits(*record, copy.last_key())) {
        return Damaged("an imported key cannot be read");
      }
      copy.Add(std::move(record));
      return {};
    }
    case kLatestTimeRow:
      built_.keys->RestoreTime(Duration(reader.Fixed<std::int64_t>()));
      return {};
    case kStampsRow:
    case kMarksRow:
      return AddStamps(row, /*marks=*/kind == kMarksRow);
    case kLoadRow:
      return built_.loads.RestoreLoad(row) ? Status() : Damaged("a load cannot be read");
    case kLoadedRow:
      return built_.loads.RestoreRecord(row) ? Status() : Damaged("a load's key cannot be read");
    case kFillerRow:
      return {};
    case kEndRow:
      digest_ = reader.Fixed<std::uint64_t>();
      return {};
    default:
      return Damaged(fmt::format("it has a row of unknown kind {}", kind));
  }
}

Status StateBuilder::AddStamps(std::string_view row, bool marks) {
  const std::optional<std::vector<RevisionStamp>> stamps = StampsRow::Decode(row);
  const auto restore = [&](const RevisionStamp& stamp) {
    if (marks) built_.keys->RestoreMark(stamp);
    return marks || built_.keys->RestoreStamp(stamp);
  };
  if (stamps && std::ranges::all_of(*stamps, restore)) return {};
  return Damaged("the time of a revision cannot be read");
}

// Keys are attached to leases record by record, as one pass over all of them at the end would be a
// long turn. An old version may name a lease that has ended, which the table ignores.
void StateBuilder::UpdateLeaseOf(const Change& change) {
  const LeaseId before = change.previous != nullptr ? change.previous->lease() : kNoLease;
  const LeaseId after = change.record->lease();
  if (before == after) return;
  if (before != kNoLease) {
    built_.leases.Detach(before, change.record->key());
    --leased_keys_;
  }
  if (after != kNoLease) {
    built_.leases.Attach(after, change.record->key());
    ++leased_keys_;
  }
}

Status StateBuilder::Finish() {
  if (!digest_) return Damaged("it ends early");
  if (*digest_ != built_.digest()) return Damaged("it does not match its digest");
  if (built_.leases.attached_keys() == leased_keys_) return {};
  return Damaged("a key is on a lease that does not exist");
}

void StateBuilder::MoveInto(Store& store) {
  store.keys = std::move(built_.keys);
  store.leases = std::move(built_.leases);
  store.sessions = std::move(built_.sessions);
  store.logins = std::move(built_.logins);
  store.loads.Expire(ClusterTime::max(), *store.keys);
  store.loads = std::move(built_.loads);
  store.hosts = std::move(built_.hosts);
  store.access.ReplaceWith(std::move(built_.access));
  store.alarms = std::move(built_.alarms);
  store.manual_alarms = std::move(built_.manual_alarms);
  store.imported_from = built_.imported_from;
  store.importing = std::move(built_.importing);
}
}  // namespace holdfast
