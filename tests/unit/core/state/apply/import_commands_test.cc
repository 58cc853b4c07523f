#include <google/protobuf/text_format.h>
#include <gtest/gtest.h>

#include "core/api/errors.h"
#include "core/api/import.pb.h"
#include "core/state/apply/apply.h"
#include "core/state/store/snapshot.h"

namespace holdfast {
namespace {
namespace proto = google::protobuf;

constexpr LeaseId kLease{7};
constexpr const char* kFirstPage = R"(run: 1 copy { revision: 50
    keys { key: 'a' value: '1' create_revision: 4 mod_revision: 9 version: 3 lease: 7 } })";
constexpr const char* kLastPage = R"(run: 1 copy { revision: 50 after: 'a' last: true
    keys { key: 'b' value: '2' create_revision: 50 mod_revision: 50 version: 1 } })";

class ImportTest : public testing::Test {
 protected:
  ImportTest() { EXPECT_TRUE(Step("run: 1 begin { source: 5 revision: 50 }").ok()); }

  static std::string Encoded(Method method, const std::string& text) {
    const std::unique_ptr<proto::Message> request(
        proto::MessageFactory::generated_factory()->GetPrototype(InfoOf(method).request())->New());
    EXPECT_TRUE(proto::TextFormat::ParseFromString(text, request.get())) << text;
    return request->SerializeAsString();
  }

  Result<Outcome> Apply(Op op, std::string_view request) {
    return ApplyCommand(store_, {op, MemberPrincipal(), {}, {}, request}, {++index_, now_}, true);
  }
  Result<Outcome> Apply(Method method, const std::string& text) {
    return Apply(OpOf(method).value(), Encoded(method, text));
  }
  Result<Outcome> Step(const std::string& text) { return Apply(Method::kImport, text); }
  void CopyAll() { ASSERT_TRUE(Step(kFirstPage).ok() && Step(kLastPage).ok()); }

  void Pass(Duration time) {
    now_ += time;
    std::string cutoff;
    AppendTime(cutoff, now_);
    ASSERT_TRUE(Apply(Op::kExpire, cutoff).ok());
  }

  void ExpectRefused(const std::string& step, const ErrorKind& kind) {
    const std::uint64_t before = store_.digest();
    const Result<Outcome> answer = Step(step);
    ASSERT_FALSE(answer.ok()) << step;
    EXPECT_EQ(answer.error().message, kind.message) << step;
    EXPECT_EQ(store_.digest(), before) << step;
  }

  static void Load(StateWriter& writer, Store& into) {
    StateBuilder builder;
    for (std::string chunk; writer.Next(1, chunk); chunk.clear()) {
      ASSERT_TRUE(builder.Add(chunk).ok());
    }
    ASSERT_TRUE(builder.Finish().ok());
    builder.MoveInto(into);
  }

  Store store_;
  LogIndex index_;
  ClusterTime now_;
};

TEST_F(ImportTest, KeysAppearAllAtOnceWithTheirRevisions) {
  ASSERT_TRUE(Step(kFirstPage).ok());
  EXPECT_EQ(store_.keys->Get("a"), nullptr);
  EXPECT_EQ(store_.keys->revision(), Revision(1));
  ASSERT_TRUE(Step(kLastPage).ok());
  EXPECT_EQ(store_.keys->revision(), Revision(50));
  EXPECT_EQ(store_.keys->Get("a")->create_revision(), Revision(4));
  EXPECT_EQ(store_.keys->Get("a")->version(), 3);
  EXPECT_TRUE(store_.leases.Find(kLease)->keys.contains("a"));
}

TEST_F(ImportTest, HistoryStartsAfterTheCopyEvenIfNothingFollowedIt) {
  CopyAll();
  ASSERT_TRUE(Step("run: 1 finish { revision: 50 }").ok());
  EXPECT_EQ(store_.keys->compacted(), Revision(51));
  EXPECT_EQ(Apply(Method::kPut, "key: 'a'")->revision, Revision(52));
}

TEST_F(ImportTest, OrdinaryWritesWaitForTheCutOver) {
  CopyAll();
  EXPECT_EQ(Apply(Method::kPut, "key: 'a'").error(), errors::kImporting);
  EXPECT_EQ(Apply(Method::kDeleteRange, "key: 'a'").error(), errors::kImporting);
  EXPECT_EQ(Apply(Method::kTxn, "success { request_put { key: 'a' } }").error(),
            errors::kImporting);
  EXPECT_EQ(Apply(Method::kLeaseGrant, "TTL: 5").error(), errors::kImporting);
  EXPECT_EQ(Apply(Method::kLeaseRevoke, "ID: 7").error(), errors::kImporting);
  EXPECT_EQ(Apply(Method::kTenantRemove, "name: 'a'").error(), errors::kImporting);
  EXPECT_EQ(Apply(Op::kRenew, "").error(), errors::kImporting);
}

TEST_F(ImportTest, LeasesExpireOnlyAfterTheCutOverAndThenInTheirOwnTime) {
  CopyAll();
  Pass(1h);
  EXPECT_FALSE(store_.LeasesExpire());
  ASSERT_TRUE(Step("run: 1 leases { live { id: 7 ttl: 100 left: 30 } gone: 7 }").ok());
  ASSERT_TRUE(Step("run: 1 finish { revision: 50 }").ok());
  Pass(29s);
  EXPECT_NE(store_.keys->Get("a"), nullptr);
  Pass(1s);
  EXPECT_EQ(store_.keys->Get("a"), nullptr);
}

TEST_F(ImportTest, AbandoningGivesEachLeaseItsWholeTime) {
  CopyAll();
  ASSERT_TRUE(Step("run: 1 leases { live { id: 7 ttl: 100 left: 1 } }").ok());
  Pass(1h);
  ASSERT_TRUE(Step("abandon {}").ok());
  EXPECT_EQ(store_.leases.Find(kLease)->deadline, now_ + 100s);
  EXPECT_EQ(store_.keys->compacted(), Revision(51));
}

TEST_F(ImportTest, AbandoningTheFirstCopyLeavesRoomForAnother) {
  ASSERT_TRUE(Step("run: 1 leases { live { id: 7 ttl: 100 } }").ok() && Step(kFirstPage).ok());
  ASSERT_TRUE(Step("abandon {}").ok());
  EXPECT_TRUE(Step("run: 2 begin { source: 6 revision: 2 }").ok());
}

TEST_F(ImportTest, ChangesKeepTheirRevisionsAndMoveKeysBetweenLeases) {
  CopyAll();
  ASSERT_TRUE(Step(R"(run: 1 replay {
      changes { kv { key: 'a' create_revision: 4 mod_revision: 51 version: 4 lease: 8 } }
      changes { type: DELETE kv { key: 'b' mod_revision: 51 } }
      changes { kv { key: 'b' create_revision: 52 mod_revision: 52 version: 1 } } })")
                  .ok());
  EXPECT_EQ(store_.keys->revision(), Revision(52));
  EXPECT_EQ(store_.keys->compacted(), Revision(51));
  EXPECT_EQ(store_.keys->Get("a")->mod_revision(), Revision(51));
  EXPECT_EQ(store_.keys->Get("b")->create_revision(), Revision(52));
  EXPECT_TRUE(store_.leases.Find(kLease)->keys.empty());
  EXPECT_TRUE(store_.leases.Find(LeaseId{8})->keys.contains("a"));
}

TEST_F(ImportTest, AStepThatDoesNotFitChangesNothing) {
  const std::string fits = "keys { key: 'b' create_revision: 2 mod_revision: 2 version: 1 }";
  ASSERT_TRUE(Step(kFirstPage).ok());
  ExpectRefused(kFirstPage, errors::kImportOutOfStep);
  ExpectRefused("run: 1 copy { revision: 50 after: 'a' " + fits + fits + " }",
                errors::kBadArgument);
  ExpectRefused("run: 1 copy { revision: 50 after: 'a' " + fits +
                    "keys { key: 'c' create_revision: 2 mod_revision: 51 version: 1 } }",
                errors::kBadArgument);
  ExpectRefused("run: 1 finish { revision: 1 }", errors::kImportOutOfStep);
  ASSERT_TRUE(Step(kLastPage).ok());

  const std::string good =
      "run: 1 replay { changes { type: DELETE kv { key: 'a' mod_revision: 51 } }";
  ExpectRefused(good + "changes { type: DELETE kv { key: 'b' mod_revision: 53 } } }",
                errors::kImportOutOfStep);
  ExpectRefused(good + "changes { type: DELETE kv { key: 'a' mod_revision: 52 } } }",
                errors::kCannotImport);
  ExpectRefused(
      good + "changes { kv { key: 'b' create_revision: 50 mod_revision: 52 version: 3 } } }",
      errors::kCannotImport);
  ExpectRefused("run: 1 leases { live { id: 9 ttl: 5 } live { id: 0 ttl: 5 } }",
                errors::kBadArgument);
  ExpectRefused("run: 1 finish { revision: 49 }", errors::kImportOutOfStep);
  ExpectRefused("run: 1 begin { revision: 51 }", errors::kCannotImport);
}

TEST_F(ImportTest, OnlyTheLatestRunOfTheSameSourceCounts) {
  ExpectRefused("run: 2 begin { source: 5 revision: 60 }", errors::kImportTakenOver);
  ExpectRefused("run: 2 take_over { source: 6 }", errors::kCannotImport);
  ASSERT_TRUE(Step("run: 2 take_over { source: 5 }").ok());
  ExpectRefused(kFirstPage, errors::kImportTakenOver);
}

TEST_F(ImportTest, ASecondCopyReplacesTheKeysOnlyOnceItIsWhole) {
  CopyAll();
  ASSERT_TRUE(Step("run: 1 leases { live { id: 7 ttl: 3600 left: 1 } }").ok());
  ASSERT_TRUE(Step("run: 1 begin { revision: 90 }").ok());
  EXPECT_NE(store_.keys->Get("a"), nullptr);
  ASSERT_TRUE(Step("run: 1 copy { revision: 90 last: true }").ok());
  EXPECT_EQ(store_.keys->Get("a"), nullptr);
  EXPECT_TRUE(store_.leases.Find(kLease)->keys.empty());
  EXPECT_EQ(store_.leases.Find(kLease)->ttl, 3600);
  EXPECT_EQ(store_.keys->revision(), Revision(90));
}

TEST_F(ImportTest, ASnapshotTakenHalfWayIsOfThatMomentAndCanGoOn) {
  ASSERT_TRUE(Step(kFirstPage).ok() && Step("run: 1 names { users: 'u' roles: 'r' }").ok());
  const std::string rest = Encoded(Method::kImport, kLastPage);
  const auto part = [&](std::size_t offset, std::size_t size) {
    holdfastpb::ImportRequest step;
    step.set_run(1);
    step.mutable_part()->set_offset(offset);
    step.mutable_part()->set_data(rest.substr(offset, size));
    step.mutable_part()->set_last(offset + size >= rest.size());
    return Apply(Op::kImport, step.SerializeAsString()).ok();
  };
  const std::uint64_t without_part = store_.digest();
  ASSERT_TRUE(part(0, 10));
  const std::uint64_t half_way = store_.digest();
  EXPECT_NE(half_way, without_part);
  StateWriter writer(store_);
  ASSERT_TRUE(part(10, rest.size()));
  const std::uint64_t whole = store_.digest();

  Load(writer, store_);
  EXPECT_EQ(store_.digest(), half_way);
  ASSERT_TRUE(part(10, rest.size()));
  EXPECT_EQ(store_.digest(), whole);
  StateWriter again(store_);
  Store loaded;
  Load(again, loaded);
  EXPECT_EQ(loaded.digest(), whole);
  EXPECT_TRUE(loaded.importing->users.contains("u"));
}
}  // namespace
}  // namespace holdfast
