// Files of the real etcd are tried in tests/integration/migration/test_etcd_snapshots.py.
#include "core/state/etcd/snapshot.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "tests/unit/core/state/etcd/bolt_builder.h"

namespace holdfast::etcd {
namespace {
using namespace std::string_literals;
using testing::ElementsAre;
using testing::HasSubstr;

class EtcdSnapshotTest : public testing::Test {
 protected:
  // The store gets the state as a member would: saved in our format, and loaded again.
  std::string Load(const std::string& pages, std::int64_t jump = 0) {
    BytesFile file(WithMetaPages(pages));
    State state(BoltFile::Open(file, "it").value());
    if (const Status loaded = state.Load(jump); !loaded.ok()) return loaded.error().ToString();
    warnings_ = state.warnings();
    StateBuilder builder;
    EXPECT_TRUE(state.Write(16, [&](std::string_view chunk) { return builder.Add(chunk); }).ok());
    EXPECT_TRUE(builder.Finish().ok());
    builder.MoveInto(store_);
    EXPECT_EQ(store_.bytes(), state.bytes());
    return "loaded";
  }

  std::string KeysAt(std::int64_t revision) const {
    std::string all;
    store_.keys->Scan({}, Revision(revision), [&](const Record& record) {
      all += std::string(record.key()) + "=" + std::string(record.value()) + " ";
      return true;
    });
    return all;
  }

  Store store_;
  std::vector<std::string> warnings_;
};

TEST_F(EtcdSnapshotTest, ACompactionThatWasUnderWayIsFinished) {
  const Pairs keys{PutAt(2, "a", "old"), PutAt(3, "b", "gone"), PutAt(4, "a", "kept"),
                   DeleteAt(5, "b"),     PutAt(6, "c", "at"),   PutAt(7, "b", "back")};
  const Pairs meta{{"finishedCompactRev", RevisionBytes(2)},
                   {"scheduledCompactRev", RevisionBytes(6)}};
  ASSERT_EQ(Load(TreePages({{"key", keys}, {"meta", meta}})), "loaded");
  EXPECT_EQ(store_.keys->compacted(), Revision(6));
  EXPECT_EQ(KeysAt(6), "a=kept c=at ");
  EXPECT_EQ(KeysAt(7), "a=kept b=back c=at ");

  ASSERT_EQ(Load(TreePages({{"key", keys}, {"meta", meta}}), /*jump=*/10), "loaded");
  EXPECT_EQ(store_.keys->compacted(), Revision(17));
  EXPECT_EQ(KeysAt(17), "a=kept b=back c=at ");
}

TEST_F(EtcdSnapshotTest, AFileThatChangesBetweenItsTwoReadingsIsRefused) {
  const auto with = [](const char* value) {
    return WithMetaPages(TreePages({{"key", {PutAt(2, "a", value)}}}));
  };
  BytesFile file(with("old"));
  State state(BoltFile::Open(file, "it").value());
  ASSERT_TRUE(state.Load(0).ok());
  ASSERT_TRUE(file.Write(0, with("new")).ok());
  EXPECT_THAT(state.Write(16, [](std::string_view /*chunk*/) { return Status(); }).error().message,
              HasSubstr("changed while it was read"));
}

TEST_F(EtcdSnapshotTest, TheRevisionSurvivesTheCompactionOfItsOwnChange) {
  ASSERT_EQ(Load(TreePages({{"key", {PutAt(2, "a", "v")}},
                            {"meta", {{"finishedCompactRev", RevisionBytes(9)}}}})),
            "loaded");
  EXPECT_EQ(store_.keys->revision(), Revision(9));
}

TEST_F(EtcdSnapshotTest, ALeaseGoesOnFromItsCheckpointAndAMissingOneNeverEnds) {
  ASSERT_EQ(Load(TreePages({{"key", {PutAt(2, "a", "", 7), PutAt(3, "b", "", 8)}},
                            {"lease", {{"7", "\x08\x07\x10\x64\x18\x05"}}}})),
            "loaded");
  const Lease& lease = *store_.leases.Find(LeaseId{7});
  EXPECT_EQ(lease.ttl, 100);
  EXPECT_EQ(lease.deadline, ClusterTime() + 5s);
  EXPECT_THAT(lease.keys, ElementsAre("a"));
  EXPECT_EQ(store_.leases.Find(LeaseId{8})->ttl, kMaxLeaseTtl);
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("do not expire")));
}

TEST_F(EtcdSnapshotTest, ACorruptAlarmIsReported) {
  ASSERT_EQ(Load(TreePages({{"alarm", {{"\x08\x01\x10\x02", ""}}}})), "loaded");
  EXPECT_THAT(warnings_, ElementsAre(HasSubstr("CORRUPT")));
}

TEST_F(EtcdSnapshotTest, TheFormatOfEtcd36IsReadAndALaterOneIsRefused) {
  const auto of = [](const char* version) {
    return TreePages({{"key", {PutAt(2, "a", "v")}}, {"meta", {{"storageVersion", version}}}});
  };
  ASSERT_EQ(Load(of("3.6.0")), "loaded");
  EXPECT_EQ(KeysAt(2), "a=v ");
  EXPECT_THAT(Load(of("3.7.0")), HasSubstr("only 3.4 to 3.6"));
}

TEST_F(EtcdSnapshotTest, AGarbledAuthSettingDoesNotOpenTheCluster) {
  EXPECT_THAT(Load(TreePages({{"auth", {{"authEnabled", "\3"}}}})), HasSubstr("damaged"));
  EXPECT_THAT(Load(TreePages({{"auth", {{"authEnabmed", "\1"}}}})), HasSubstr("damaged"));
}

TEST_F(EtcdSnapshotTest, WhatIsNoTreeIsRefused) {
  const std::string pages = TreePages({{"key", {PutAt(2, "a", "v")}}});
  constexpr std::size_t kChild = 24;
  const auto with = [&](std::size_t offset, const std::string& bytes) {
    return Load(std::string(pages).replace(offset, bytes.size(), bytes));
  };
  EXPECT_THAT(with(kChild, "\2"), HasSubstr("page 2 is no part of a tree"));
  EXPECT_THAT(with(kChild, "\x09"), HasSubstr("refers to page 9"));
  EXPECT_THAT(with(kTestPageBytes, std::string(kTestPageBytes, '\0')), HasSubstr("another page's"));
  EXPECT_THAT(with(kTestPageBytes + 28, "\xff\xff\0\0"s), HasSubstr("beyond its end"));
}
}  // namespace
}  // namespace holdfast::etcd
