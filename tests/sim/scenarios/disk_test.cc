// The file formats, on the simulator's disk.
#include <gtest/gtest.h>

#include "core/storage/files.h"
#include "core/storage/identity_file.h"
#include "core/storage/snapshot_file.h"
#include "core/storage/wal.h"
#include "tests/sim/fake_disk.h"

namespace holdfast::storage {
namespace {
constexpr std::uint64_t kDirectory = 77;

class LogFileTest : public testing::Test {
 protected:
  LogFileTest() { EXPECT_TRUE(log.Create().ok()); }

  Status Append(EntryId previous, std::uint64_t term, const std::vector<std::string>& values) {
    const EntryId last =
        values.empty() ? previous : EntryId{Term(term), previous.index + values.size()};
    WalBatch batch({{Term(term), MemberId{9}, {}}, previous, last, previous.index});
    for (const std::string& value : values) {
      EncodeEntry(batch.body, {Term(term), {}, EntryKind::kCommand, {}, {}, SharedBytes(value)});
    }
    end = last;
    return log.Append(batch);
  }
  Result<WalContents> Reopen(EntryId snapshot = {}) {
    return Wal(files, kDirectory, 1000).Open(snapshot);
  }
  static std::string Joined(const WalContents& contents) {
    std::string all;
    for (const LogEntry& entry : contents.entries) all += entry.data.view();
    return all;
  }

  const std::string first = NumberedName(kLogPrefix, 1);
  sim::FakeDisk files;
  Wal log{files, kDirectory, 1000};
  EntryId end;
};

TEST_F(LogFileTest, ALaterBatchReplacesTheEntriesThatItOverlaps) {
  ASSERT_TRUE(Append({}, 1, {"a", "b", "c"}).ok());
  ASSERT_TRUE(Append({Term(1), LogIndex(1)}, 2, {"d"}).ok());
  const WalContents contents = Reopen().value();
  EXPECT_EQ(Joined(contents), "ad");
  EXPECT_EQ(contents.hard_state.term, Term(2));
  EXPECT_EQ(contents.hard_state.vote, MemberId{9});
}

TEST_F(LogFileTest, ATailTornAtAnyByteIsCutOff) {
  ASSERT_TRUE(Append({}, 1, {"a"}).ok());
  const std::size_t synced = files.Contents(first).size();
  ASSERT_TRUE(Append(end, 1, {"b", "c"}).ok());
  const std::string whole = files.Contents(first);
  for (std::size_t size = synced; size < whole.size(); ++size) {
    files.Overwrite(first, whole.substr(0, size));
    Wal reopened(files, kDirectory, 1000);
    const WalContents contents = reopened.Open({}).value();
    ASSERT_FALSE(contents.damage);
    ASSERT_TRUE(reopened.Resume().ok());
    EXPECT_EQ(Joined(contents), "a");
    EXPECT_EQ(files.Contents(first).size(), synced);
  }
}

TEST_F(LogFileTest, AnyFlippedByteBeforeTheSealIsDamage) {
  ASSERT_TRUE(Append({}, 1, {"a", "b"}).ok());
  const std::size_t sealed = files.Contents(first).size();
  ASSERT_TRUE(Append(end, 1, {}).ok());
  const std::string whole = files.Contents(first);
  for (std::size_t at = 0; at < sealed; ++at) {
    std::string bytes = whole;
    bytes[at] ^= 1;
    files.Overwrite(first, bytes);
    const WalContents contents = Reopen().value();
    EXPECT_TRUE(contents.damage) << at;
    EXPECT_EQ(contents.end, end);  // It still knows how much it promised.
    EXPECT_EQ(files.Contents(first), bytes);
  }
}

TEST_F(LogFileTest, AMissingSegmentIsDamage) {
  for (int i = 0; i < 4; ++i) ASSERT_TRUE(Append(end, 1, {std::string(1000, 'x')}).ok());
  ASSERT_TRUE(files.Remove(NumberedName(kLogPrefix, 2)).ok());
  EXPECT_TRUE(Reopen()->damage);
}

TEST_F(LogFileTest, ABranchThatLostToASnapshotIsDropped) {
  ASSERT_TRUE(Append({}, 1, {"a", "b", "c"}).ok());
  EXPECT_EQ(Joined(Reopen({Term(1), LogIndex(2)}).value()), "c");
  EXPECT_EQ(Joined(Reopen({Term(2), LogIndex(2)}).value()), "");
}

TEST_F(LogFileTest, ABatchThatFoundTheDiskFullCanBeGivenAgain) {
  files.full = true;
  EXPECT_EQ(Append({}, 1, {"a"}).error().code, Code::kResourceExhausted);
  files.full = false;
  log.EndSegment();
  ASSERT_TRUE(Append({}, 1, {"a"}).ok());
  EXPECT_FALSE(Reopen()->damage);
  EXPECT_EQ(Joined(Reopen().value()), "a");
}

TEST_F(LogFileTest, ABatchWhoseSyncFailedIsStoredAtTheNextStart) {
  files.syncs_fail = true;
  ASSERT_FALSE(Append({}, 1, {"a"}).ok());
  files.syncs_fail = false;
  // The restarted member reads it from the kernel's cache, and goes on to acknowledge it.
  Wal reopened(files, kDirectory, 1000);
  ASSERT_EQ(Joined(reopened.Open({}).value()), "a");
  ASSERT_TRUE(reopened.Resume().ok());
  Random random(1);
  files.CutPower(random);
  EXPECT_EQ(Joined(Reopen().value()), "a");
}

TEST_F(LogFileTest, AnotherDirectorysLogIsRefused) {
  EXPECT_EQ(Wal(files, kDirectory + 1, 1000).Open({}).error().code, Code::kFailedPrecondition);
}

TEST(SnapshotFileTest, AnyFlippedByteOrCutIsFound) {
  sim::FakeDisk files;
  const SnapshotHead head{ClusterId{5}, {Term(1), LogIndex(3)}, {}, "members", {}};
  std::string whole = EncodeSnapshotHead(head);
  AppendSnapshotChunk(whole, head.last, 1, "state");
  AppendSnapshotChunk(whole, head.last, 2, "");
  SnapshotWriter writer(files, "own", SnapshotName(head.last.index));
  ASSERT_TRUE(writer.Append(whole).ok() && writer.Commit().ok());
  const std::string name = NumberedName(kSnapshotPrefix, 3);
  const auto read = [&]() -> Status {
    auto reader = SnapshotReader::Open(files, name);
    HOLDFAST_TRY(reader);
    return reader->ReadRest([](std::string_view) { return Status(); });
  };
  EXPECT_TRUE(read().ok());
  for (std::size_t at = 0; at < whole.size(); ++at) {
    std::string bytes = whole;
    bytes[at] ^= 0x40;
    files.Overwrite(name, bytes);
    EXPECT_EQ(read().error().code, Code::kDataLoss) << at;
    files.Overwrite(name, whole.substr(0, at));
    EXPECT_EQ(read().error().code, Code::kDataLoss) << at;
  }
}
}  // namespace
}  // namespace holdfast::storage
