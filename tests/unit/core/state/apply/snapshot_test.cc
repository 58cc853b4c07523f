#include "core/state/store/snapshot.h"

#include <google/protobuf/message.h>
#include <google/protobuf/text_format.h>
#include <gtest/gtest.h>

#include <set>

#include "core/base/checksum.h"
#include "core/state/apply/apply.h"

namespace holdfast {
namespace {
// Has something in every table, and notes the digest after each command.
class SnapshotTest : public testing::Test {
 protected:
  SnapshotTest() {
    Apply(Method::kOpenSession, "");
    Apply(Method::kLeaseGrant, "ID: -3 TTL: 60");
    Apply(Method::kPut, "key: 'a/1' value: 'one' lease: -3", {1, 1, 1});
    Apply(Method::kPut, "key: 'a/2' value: 'two'", {1, 2, 1});
    Apply(Method::kCompact, "revision: 3");
    Apply(Method::kDeleteRange, "key: 'a/2'");
    Apply(Method::kAuthInit, "");
    Apply(Method::kTenantAdd, "name: 'a' prefix: 'a/' token_ttl: 9 settings { rate: 5 }");
    Apply(Method::kProxyGrant, "proxy: 'edge' user: 'a'");
    Apply(Method::kAlarm, "action: ACTIVATE alarm: NOSPACE memberID: 4");
    for (StateWriter writer(store_); writer.Next(64, bytes_);) continue;
  }

  void Apply(Method method, const std::string& text, SessionStamp stamp = {}) {
    namespace proto = google::protobuf;
    const std::unique_ptr<proto::Message> request(
        proto::MessageFactory::generated_factory()->GetPrototype(InfoOf(method).request())->New());
    ASSERT_TRUE(proto::TextFormat::ParseFromString(text, request.get()));
    ++index_;
    const Secrets secrets{"password hash", {Raw(index_), "token hash"}, "signing key"};
    const std::string extra = method == Method::kCompact ? "" : EncodeSecrets(secrets);
    const Result<Outcome> answer = ApplyCommand(
        store_,
        {OpOf(method).value(), MemberPrincipal(), stamp, extra, request->SerializeAsString()},
        {index_, ClusterTime(1s)}, true);
    ASSERT_TRUE(answer.ok()) << answer.error().ToString();
    digests_.insert(store_.digest());
  }

  static Status Load(std::string_view bytes, Store& store) {
    StateBuilder builder;
    HOLDFAST_TRY(builder.Add(bytes));
    HOLDFAST_TRY(builder.Finish());
    builder.MoveInto(store);
    return {};
  }

  Store store_;
  LogIndex index_;
  std::set<std::uint64_t> digests_;
  std::string bytes_;
};

TEST_F(SnapshotTest, TheDigestNoticesAChangeInEveryTable) {
  EXPECT_EQ(digests_.size(), Raw(index_));
}

// Released files hold these bytes, the digest among them. If this fails, they no longer open.
TEST_F(SnapshotTest, TheFormatsDoNotChange) {
  using namespace std::string_literals;
  EXPECT_EQ(
      EncodeCommand({Op::kTxn, {Proof::kCertificate, "u", 0, {"p"}}, {7, 9, 8}, "x", "request"}),
      "\1\3\3\1u\0\1\1p\7\x09\x08\1xrequest"s);
  EXPECT_EQ(Checksum(bytes_), 17916784427044548604U);
}

TEST_F(SnapshotTest, EveryTableComesBack) {
  Store loaded;
  ASSERT_TRUE(Load(bytes_, loaded).ok());
  EXPECT_EQ(loaded.digest(), store_.digest());
  EXPECT_EQ(loaded.bytes(), store_.bytes());
  EXPECT_EQ(loaded.sessions.bytes(), store_.sessions.bytes());
  EXPECT_TRUE(loaded.leases.Find(LeaseId{-3})->keys.contains("a/1"));
  EXPECT_EQ(loaded.access.RightsOf("a")->quotas.rate, 5);
}

TEST_F(SnapshotTest, OneThatIsCutShortIsRefused) {
  for (std::size_t size = 0; size < bytes_.size(); ++size) {
    Store loaded;
    EXPECT_FALSE(Load(std::string_view(bytes_).substr(0, size), loaded).ok()) << size;
  }
}

// The file's checksums guard history. This is about what gets past them.
TEST_F(SnapshotTest, ADamagedByteIsRefusedOrLeavesThePresentIntact) {
  for (std::size_t at = 0; at < bytes_.size(); ++at) {
    for (const int flip : {0x01, 0x80}) {
      std::string damaged = bytes_;
      damaged[at] = static_cast<char>(damaged[at] ^ flip);
      if (Store loaded; Load(damaged, loaded).ok()) {
        EXPECT_EQ(loaded.digest(), store_.digest());
        EXPECT_EQ(loaded.keys->Get("a/1")->value(), "one");
      }
    }
  }
}

TEST_F(SnapshotTest, OneFromALaterReleaseSaysSo) {
  bytes_[2] = 2;
  Store loaded;
  EXPECT_EQ(Load(bytes_, loaded).error().message, "the snapshot needs a later release of Holdfast");
}

TEST_F(SnapshotTest, AReaderOutlivesTheStateThatItPinned) {
  std::string empty;
  for (StateWriter writer{Store()}; writer.Next(64, empty);) continue;
  StateWriter writer(store_);
  ASSERT_TRUE(Load(empty, store_).ok());
  std::string again;
  while (writer.Next(64, again)) continue;
  EXPECT_EQ(again, bytes_);
}
}  // namespace
}  // namespace holdfast
