#include "core/state/etcd/snapshot.h"

#include <absl/container/btree_map.h>
#include <fmt/core.h>
#include <openssl/evp.h>

#include <algorithm>
#include <array>

#include "core/api/etcd/maintenance.pb.h"
#include "core/api/wire_scan.h"
#include "core/auth/secrets.h"
#include "core/base/logger.h"

namespace holdfast::etcd {
namespace {
constexpr std::size_t kHashBytes = 32;
constexpr std::size_t kSectorBytes = 512;  // Every page size is a multiple of it.
constexpr std::size_t kHashStepBytes = 1 << 20;
// Far above real revisions and versions, and far below an overflow.
constexpr std::uint64_t kMostCount = std::uint64_t{1} << 61;

std::uint64_t BigEndian(std::string_view bytes) {
  std::uint64_t number = 0;
  for (const char byte : bytes) number = number << 8 | static_cast<std::uint8_t>(byte);
  return number;
}

// etcd writes a revision, '_', the change's place in that revision, and for a deletion 't'.
struct ChangeId {
  Revision revision;
  bool deletion = false;
};

Result<ChangeId> ReadChangeId(const BoltFile& file, std::string_view bytes) {
  constexpr std::size_t kWord = sizeof(std::uint64_t);
  constexpr std::size_t kPlainBytes = 2 * kWord + 1;
  const bool deletion = bytes.size() == kPlainBytes + 1 && bytes.back() == 't';
  const std::uint64_t revision = BigEndian(bytes.substr(0, kWord));
  if ((bytes.size() != kPlainBytes && !deletion) || bytes[kWord] != '_' || revision > kMostCount) {
    return file.Damage("a revision cannot be read");
  }
  return ChangeId{Revision(static_cast<std::int64_t>(revision)), deletion};
}

// Null for the empty change with which `etcdutl snapshot restore` raises the revision.
Result<RecordPtr> ReadRecord(const BoltFile& file, ChangeId id, std::string_view value) {
  if (value.empty()) return RecordPtr();
  RecordPtr record = Record::Decode(value);
  if (record != nullptr && !record->key().empty() && id.revision > Revision()) {
    if (id.deletion) return Record::MakeDeletion(record->key(), id.revision);
    const Record::Fields fields = record->fields();
    if (fields.mod_revision == id.revision && fields.create_revision > Revision() &&
        fields.create_revision <= id.revision && fields.version > 0 &&
        static_cast<std::uint64_t>(fields.version) <= kMostCount) {
      return record;
    }
  }
  return file.Damage(fmt::format("a change at revision {} cannot be read", Raw(id.revision)));
}

// A compaction that is only scheduled counts, as etcd has promised it and resumes it at its start.
Result<Revision> ReadCompactRevision(const BoltFile& file) {
  Revision compacted;
  HOLDFAST_TRY(file.Scan("meta", [&](std::string_view key, std::string_view value) -> Status {
    if (key != "scheduledCompactRev" && key != "finishedCompactRev") return {};
    // A compaction at revision 0 or below is possible, and has no effect.
    if (value.starts_with('\xff')) return {};
    HOLDFAST_ASSIGN(const ChangeId id, ReadChangeId(file, value));
    compacted = std::max(compacted, id.revision);
    return {};
  }));
  return compacted;
}

Status CheckVersion(const BoltFile& file) {
  for (const std::string_view bucket : {"key", "meta"}) {
    HOLDFAST_ASSIGN(const bool found, file.Has(bucket));
    if (!found) return file.Damage(fmt::format("it lacks etcd's bucket \"{}\"", bucket));
  }
  // etcd records this from 3.6 on.
  return file.Scan("meta", [](std::string_view key, std::string_view value) -> Status {
    if (key != "storageVersion" || value.starts_with("3.5.") || value.starts_with("3.6."))
      return {};
    return Error(Code::kFailedPrecondition,
                 fmt::format("it has the format of etcd {}, and only 3.4 to 3.6 can be read; use "
                             "`holdfast import`",
                             Quoted(value)));
  });
}

Status LoadLeases(const BoltFile& file, LeaseTable& leases) {
  return file.Scan("lease", [&](std::string_view /*id*/, std::string_view value) -> Status {
    // A message of three numbers: the id, the TTL, and what was left at the last checkpoint.
    std::array<std::int64_t, 4> fields{};
    const bool whole = wire::ForEachField(
        value, [&](std::uint64_t field, std::string_view bytes, std::uint64_t number) {
          if (field < fields.size()) fields[field] = static_cast<std::int64_t>(number);
          return bytes.empty();
        });
    const LeaseId id{fields[1]};
    if (!whole || id == kNoLease || leases.Find(id) != nullptr) {
      return file.Damage("a lease cannot be read");
    }
    const std::int64_t ttl = std::clamp(fields[2], kMinLeaseTtl, kMaxLeaseTtl);
    const std::int64_t left = fields[3] > 0 ? std::min(fields[3], ttl) : ttl;
    leases.Add(id, {ttl, ClusterTime() + left * 1s, {}, {}});
    return {};
  });
}

// Visits a bucket whose values are messages that repeat their key as their name.
template <typename Message>
Status ScanNamed(const BoltFile& file, std::string_view bucket,
                 absl::FunctionRef<void(const Message&)> visit) {
  return file.Scan(bucket, [&](std::string_view key, std::string_view value) -> Status {
    Message message;
    if (!message.ParseFromString(std::string(value)) || message.name() != key) {
      return file.Damage(fmt::format("the user or role {} cannot be read", Quoted(key)));
    }
    visit(message);
    return {};
  });
}

Result<bool> HasCorruptAlarm(const BoltFile& file) {
  bool raised = false;
  HOLDFAST_TRY(file.Scan("alarm", [&](std::string_view key, std::string_view /*value*/) {
    etcdserverpb::AlarmMember alarm;
    raised |= alarm.ParseFromString(std::string(key)) && alarm.alarm() == etcdserverpb::CORRUPT;
    return Status();
  }));
  return raised;
}
}  // namespace

Result<Hash> CheckHash(storage::File& file) {
  HOLDFAST_ASSIGN(const std::uint64_t size, file.Size());
  if (size % kSectorBytes != kHashBytes) return Hash::kMissing;
  const std::uint64_t covered = size - kHashBytes;
  const std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> hash(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  HOLDFAST_CHECK(EVP_DigestInit(hash.get(), EVP_sha256()) == 1);
  for (std::uint64_t offset = 0; offset < covered; offset += kHashStepBytes) {
    HOLDFAST_ASSIGN(const std::string bytes,
                    file.Read(offset, std::min<std::uint64_t>(kHashStepBytes, covered - offset)));
    EVP_DigestUpdate(hash.get(), bytes.data(), bytes.size());
  }
  std::array<unsigned char, kHashBytes> sum{};
  EVP_DigestFinal(hash.get(), sum.data(), nullptr);
  HOLDFAST_ASSIGN(const std::string stated, file.Read(covered, kHashBytes));
  return stated == std::string(sum.begin(), sum.end()) ? Hash::kMatches : Hash::kDiffers;
}

void AddGrant(Role& role, const authpb::Permission& grant) {
  const bool from_start = grant.key().empty() && !grant.range_end().empty();
  const std::string key = from_start ? std::string(1, '\0') : grant.key();
  if (key.empty() || KeyRange::FromWire(key, grant.range_end()).empty() ||
      !authpb::Permission::Type_IsValid(grant.permtype())) {
    return;
  }
  const auto type = static_cast<PermissionType>(grant.permtype());
  const auto [held, added] = role.try_emplace({key, grant.range_end()}, type);
  if (held->second != type) held->second = PermissionType::kReadWrite;
}

Result<AccessTables> ReadAccess(const BoltFile& file) {
  AccessTables tables;
  HOLDFAST_TRY(file.Scan("auth", [&](std::string_view key, std::string_view value) -> Status {
    if (key == "authRevision") {
      tables.revision = std::clamp<std::uint64_t>(BigEndian(value), 1, kMostCount);
    } else if (key == "authEnabled" && value.size() == 1 && (value[0] == 0 || value[0] == 1)) {
      tables.enabled = value[0] == 1;
    } else {
      return file.Damage("whether auth is on cannot be read");
    }
    return {};
  }));
  HOLDFAST_TRY(ScanNamed<authpb::User>(file, "authUsers", [&](const authpb::User& user) {
    const bool no_password = user.options().no_password();
    tables.users[user.name()] = {
        !no_password && IsPasswordHash(user.password()) ? user.password() : "",
        no_password,
        tables.revision,
        {user.roles().begin(), user.roles().end()}};
  }));
  HOLDFAST_TRY(ScanNamed<authpb::Role>(file, "authRoles", [&](const authpb::Role& role) {
    Role& grants = tables.roles[role.name()];
    for (const authpb::Permission& grant : role.keypermission()) AddGrant(grants, grant);
  }));
  return tables;
}

Status State::Load(std::int64_t jump) {
  HOLDFAST_TRY(CheckVersion(file_));
  HOLDFAST_ASSIGN(AccessTables access, ReadAccess(file_));
  store_.access.ReplaceWith(Access(std::move(access)));
  HOLDFAST_TRY(LoadLeases(file_, store_.leases));
  HOLDFAST_TRY(LoadKeys(jump));
  if (missing_leases_ > 0) {
    warnings_.push_back(
        fmt::format("its keys name {} leases that it lacks; as in etcd, those keys do not expire",
                    missing_leases_));
  }
  HOLDFAST_ASSIGN(const bool corrupt, HasCorruptAlarm(file_));
  if (corrupt) {
    warnings_.emplace_back(
        "etcd had raised its CORRUPT alarm, so this member's keys may differ from the others'");
  }
  return {};
}

// The newest change comes first. Of a key's changes up to the compaction only the last one counts,
// but the file has more while a compaction is under way.
Status State::LoadKeys(std::int64_t jump) {
  HOLDFAST_ASSIGN(const Revision compacted, ReadCompactRevision(file_));
  Revision newest = std::max(compacted, Revision(1));
  const Revision history_from = jump > 0 ? Revision(INT64_MAX) : compacted;
  absl::btree_map<std::string, bool> settled;  // Whether a change up to the compaction has come.
  const auto visit = [&](std::string_view key, std::string_view value) -> Status {
    HOLDFAST_ASSIGN(const ChangeId id, ReadChangeId(file_, key));
    HOLDFAST_ASSIGN(const RecordPtr record, ReadRecord(file_, id, value));
    newest = std::max(newest, id.revision);
    kept_.push_back(false);
    if (record == nullptr) return {};
    const auto [entry, is_newest] = settled.try_emplace(std::string(record->key()), false);
    if (is_newest && !id.deletion) AddLiveKey(*record);
    if (id.revision >= history_from || (!entry->second && !id.deletion)) {
      kept_.back() = true;
      kept_sum_ += record->checksum();
      record_bytes_ += MemorySize(*record);
    }
    entry->second = id.revision <= history_from;
    return {};
  };
  HOLDFAST_TRY(file_.Scan("key", visit, BoltFile::Order::kDescending));
  MvccStore::Summary summary;
  summary.revision = newest + jump;
  summary.compact_revisions.Raise({}, std::min(history_from, summary.revision));
  store_.keys = std::make_shared<MvccStore>(std::move(summary));
  return {};
}

void State::AddLiveKey(const Record& record) {
  ++keys_;
  live_sum_ += record.checksum();
  const LeaseId id = record.lease();
  if (id == kNoLease) return;
  if (store_.leases.Find(id) == nullptr) {  // etcd keeps such a key for ever.
    store_.leases.Add(id, {kMaxLeaseTtl, ClusterTime() + kMaxLeaseTtl * 1s, {}, {}});
    ++missing_leases_;
  }
  store_.leases.Attach(id, record.key());
}

void State::SetSigningKey(std::string key) {
  if (store_.access.tables().enabled) store_.access.Enable(std::move(key));
}

Status State::Write(std::size_t size, StateWriter::TakeChunk take) const {
  const auto records = [this](StateWriter::TakeRecord take_record) -> Status {
    const Error changed = file_.Damage("it changed while it was read; stop etcd first");
    std::size_t left = kept_.size();
    std::uint64_t sum = 0;
    HOLDFAST_TRY(file_.Scan("key", [&](std::string_view key, std::string_view value) -> Status {
      if (left == 0) return changed;
      if (!kept_[--left]) return {};
      HOLDFAST_ASSIGN(const ChangeId id, ReadChangeId(file_, key));
      HOLDFAST_ASSIGN(const RecordPtr record, ReadRecord(file_, id, value));
      if (record == nullptr) return changed;
      sum += record->checksum();
      return take_record(*record);
    }));
    return sum == kept_sum_ ? Status() : changed;
  };
  return StateWriter(store_).WriteWithRecords(size, records, digest(), take);
}
}  // namespace holdfast::etcd
