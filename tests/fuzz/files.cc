// The files of a data directory. Checksums would stop nearly every mutation, so each format is
// tried twice: a good file that is damaged, and any bytes at all behind a good checksum.
#include "core/storage/files.h"

#include "core/raft/membership.h"
#include "core/storage/identity_file.h"
#include "core/storage/snapshot_file.h"
#include "core/storage/wal.h"
#include "tests/fuzz/target.h"
#include "tests/sim/fake_disk.h"

namespace holdfast::fuzz {
namespace {
using namespace storage;
using namespace std::string_literals;

constexpr std::uint64_t kDirectory = 7;
constexpr std::size_t kSegmentBytes = 256;
constexpr std::uint64_t kEntries = 12;

// Each part picks a file and a place in it. It is written there, or if empty cuts the file off.
void Spoil(sim::FakeDisk& files, std::string_view input) {
  const Texts names = files.List().value();
  for (const std::string& part : Split(input)) {
    std::string_view patch = part;
    const std::string& name = names[TakeByte(patch) % names.size()];
    std::string bytes = files.Contents(name);
    const std::size_t high = TakeByte(patch);
    const std::size_t place = (high << 8 | TakeByte(patch)) % (bytes.size() + 1);
    files.Overwrite(name, bytes.replace(place, patch.empty() ? bytes.size() : patch.size(), patch));
  }
}

Texts DamageSeeds() {
  return {"\0\0\x30x"s, "\1\0\x70"s, Join({"\2\0\4\0\0\0\0"s, "\0\1\0HOLDFST"s})};
}

EntryId IdAt(std::uint64_t index) { return {Term(index == 0 ? 0 : 1), LogIndex(index)}; }
std::string DataAt(std::uint64_t index) { return "entry " + std::to_string(index); }

WalBatch BatchAt(std::uint64_t index) {
  WalBatch batch({{Term(1), {}, {}}, IdAt(index - 1), IdAt(index), LogIndex(index - 1)});
  EncodeEntry(batch.body,
              {Term(1), LogIndex(index), EntryKind::kCommand, {}, {}, SharedBytes(DataAt(index))});
  return batch;
}

// Reads the log, mends it as a member would, and checks that it then reads the same and is sound.
std::vector<LogEntry> Reopen(sim::FakeDisk& files, EntryId snapshot) {
  Wal log(files, kDirectory, kSegmentBytes);
  const Result<WalContents> first = log.Open(snapshot);
  if (!first.ok()) return {};
  LogIndex last = snapshot.index;
  for (const LogEntry& entry : first->entries) HOLDFAST_CHECK(entry.index == ++last);
  HOLDFAST_CHECK((first->damage ? log.Rebuild(snapshot, *first) : log.Resume()).ok());
  const WalContents second = Wal(files, kDirectory, kSegmentBytes).Open(snapshot).value();
  HOLDFAST_CHECK(!second.damage && second.entries.size() == first->entries.size());
  HOLDFAST_CHECK(second.hard_state.term == first->hard_state.term);
  return second.entries;
}

void FuzzDamagedLog(std::string_view input) {
  sim::FakeDisk files;
  Wal log(files, kDirectory, kSegmentBytes);
  HOLDFAST_CHECK(log.Create().ok());
  for (std::uint64_t index = 1; index <= kEntries; ++index) {
    WalBatch batch = BatchAt(index);
    HOLDFAST_CHECK(log.Append(batch).ok());
  }
  Spoil(files, input);
  for (const LogEntry& entry : Reopen(files, IdAt(input.size() % 4))) {
    HOLDFAST_CHECK(entry.data.view() == DataAt(Raw(entry.index)));
  }
}

const Target damaged_log("log_damage", FuzzDamagedLog, DamageSeeds);

void FuzzBatches(std::string_view input) {
  const EntryId snapshot = IdAt(TakeByte(input) % 4);
  sim::FakeDisk files;
  Wal log(files, kDirectory, kSegmentBytes);
  HOLDFAST_CHECK(log.Create().ok());
  for (const std::string& body : Split(input)) {
    WalBatch batch({});
    batch.body = {};
    batch.body.Append(body);
    HOLDFAST_CHECK(log.Append(batch).ok());
  }
  Reopen(files, snapshot);
}

const Target batches("log_batches", FuzzBatches, [] {
  Texts bodies;
  for (const std::uint64_t index : {1, 2, 3, 2}) {
    bodies.push_back(BatchAt(index).body.Joined());
  }
  return Texts{"\0"s + Join(bodies), "\2" + Join(bodies)};
});

void FuzzDamagedSnapshot(std::string_view input) {
  const Texts chunks{"first", std::string(300, 'x'), "last"};
  const SnapshotHead head{ClusterId{1}, IdAt(9), {}, "members", MemberId{2}};
  sim::FakeDisk files;
  std::size_t next = 0;
  HOLDFAST_CHECK(WriteSnapshot(files, "s", head, [&]() -> Result<std::string> {
                   return next < chunks.size() ? chunks[next++] : "";
                 }).ok());
  Spoil(files, input);
  Result<SnapshotReader> reader = SnapshotReader::Open(files, "s");
  if (!reader.ok()) return;
  HOLDFAST_CHECK(EncodeSnapshotHead(reader->head()) == EncodeSnapshotHead(head));
  Texts read;
  const Status status = reader->ReadRest([&](std::string_view chunk) {
    HOLDFAST_CHECK(chunk == chunks.at(read.size()));
    read.emplace_back(chunk);
    return Status();
  });
  HOLDFAST_CHECK(status.ok() ? read == chunks : status.error().code == Code::kDataLoss);
}

const Target damaged_snapshot("snapshot_damage", FuzzDamagedSnapshot, DamageSeeds);

// The same bytes as a snapshot's head, as an identity and as a membership.
void FuzzHeads(std::string_view input) {
  if (const auto head = DecodeSnapshotHead(EncodePreamble("HOLDFSTS", input), "s"); head.ok()) {
    const std::string again = EncodeSnapshotHead(*head);
    HOLDFAST_CHECK(EncodeSnapshotHead(DecodeSnapshotHead(again, "s").value()) == again);
  }
  sim::FakeDisk files;
  HOLDFAST_CHECK(WriteWhole(files, "identity", EncodePreamble("HOLDFSTI", input)).ok());
  if (const auto read = ReadIdentity(files); read.ok()) {
    const storage::MemberIdentity identity = read->value_or(storage::MemberIdentity());
    HOLDFAST_CHECK(WriteIdentity(files, identity).ok());
    HOLDFAST_CHECK(ReadIdentity(files).value().value_or(storage::MemberIdentity()).token ==
                   identity.token);
  }
  if (const std::optional<Membership> membership = Membership::Decode(input)) {
    HOLDFAST_CHECK(Membership::Decode(membership->Encode()) == membership);
    HOLDFAST_CHECK(membership->voters() <= Membership::kMaxVoters);
  }
}

const Target heads("file_heads", FuzzHeads, [] {
  Membership membership;
  membership.Put({MemberId{1}, false, false, false, {"http://m0:2380"}, {"m0", {}, "a", 0, 1}, 5});
  membership.Put({MemberId{2}, true, true, false, {"http://m1:2380"}, {}, 0});
  const std::string head = EncodeSnapshotHead({ClusterId{1}, IdAt(9), {}, "m", MemberId{2}});
  return Texts{membership.Encode(), std::string(DecodePreamble("HOLDFSTS", head, "s")->body),
               std::string(24, '\1') + "\5token\7charter"};
});
}  // namespace
}  // namespace holdfast::fuzz
