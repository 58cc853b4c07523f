#include <gtest/gtest.h>

#include "core/state/apply/apply.h"
#include "core/state/hosts/stored.pb.h"
#include "core/state/store/snapshot.h"

namespace holdfast {
namespace {
// Has a CA, and a token for proxies that lasts for ten years.
class HostCommandsTest : public testing::Test {
 protected:
  HostCommandsTest() {
    RecordAuthority("ca", 1);
    holdfastpb::EnrolTokenCreateRequest token;
    token.set_role("proxy");
    token.set_ttl(3650 * 24h / 1s);
    EXPECT_EQ(Apply(Op::kEnrolTokenCreate, token), "");
  }

  // Returns the error's text, if there is one.
  std::string Apply(Op op, const google::protobuf::Message& request) {
    holdfastpb::HostChangeExtra extra;
    extra.set_now(wall_ / 1s);
    extra.set_token_id("id");
    extra.set_token_hash("hash");
    const Result<Outcome> outcome = ApplyCommand(
        store_, {op, MemberPrincipal(), {}, extra.SerializeAsString(), request.SerializeAsString()},
        {++index_, ClusterTime(replicated_)}, true);
    return outcome.ok() ? "" : outcome.error().ToString();
  }

  void RecordAuthority(const std::string& fingerprint, std::uint64_t cluster) {
    holdfastpb::StoredAuthorities all;
    all.add_list()->set_fingerprint(fingerprint);
    all.set_cluster_id(cluster);
    EXPECT_EQ(Apply(Op::kRecordAuthorities, all), "");
  }

  holdfastpb::EnrolCommand WithToken(const std::string& name, const std::string& key) const {
    holdfastpb::EnrolCommand command;
    command.set_name(name);
    command.set_role("proxy");
    command.set_key(key);
    command.set_now(wall_ / 1s);
    command.set_authority("ca");
    command.set_token_id("id");
    command.set_token_hash("hash");
    return command;
  }
  bool Enrols(const std::string& name, const std::string& key = "key") {
    return Apply(Op::kEnrol, WithToken(name, key)).empty();
  }

  void Revoke(const std::string& name) {
    holdfastpb::HostRevokeRequest request;
    request.set_name(name);
    EXPECT_EQ(Apply(Op::kHostRevoke, request), "");
  }

  static std::string Refused(const Store& store) {
    holdfastpb::Trust trust;
    EXPECT_TRUE(trust.ParseFromString(*store.hosts.trust()));
    std::string text;
    for (const auto& one : trust.revoked()) text += one.name() + "/" + one.except_key() + " ";
    return text;
  }

  Store store_;
  LogIndex index_;
  Duration wall_ = 1000h;
  Duration replicated_ = 1s;
};

TEST_F(HostCommandsTest, AHostIsForgottenOnlyWhenBothClocksSayThatItIsLongGone) {
  ASSERT_TRUE(Enrols("gone"));
  wall_ += 40 * 24h;  // The cluster was down, or a member's clock jumped.
  ASSERT_TRUE(Enrols("a"));
  EXPECT_FALSE(Enrols("gone", "another key"));
  replicated_ += 30 * 24h;
  ASSERT_TRUE(Enrols("a"));
  EXPECT_FALSE(Enrols("gone", "another key"));
  replicated_ += 2 * 24h;
  ASSERT_TRUE(Enrols("a"));
  EXPECT_TRUE(Enrols("gone", "another key"));
}

TEST_F(HostCommandsTest, OnlyTheRevocationOfAnEnrolledHostLapses) {
  ASSERT_TRUE(Enrols("enrolled"));
  Revoke("enrolled");
  Revoke("from-a-folder");
  EXPECT_EQ(Refused(store_), "enrolled/ from-a-folder/ ");
  wall_ += 40 * 24h;
  replicated_ += 40 * 24h;
  ASSERT_TRUE(Enrols("a"));
  EXPECT_EQ(Refused(store_), "from-a-folder/ ");
}

TEST_F(HostCommandsTest, ACertificateFromAnOlderCaOrForARevokedNameEnrolsNobody) {
  holdfastpb::EnrolCommand command = WithToken("web", "key");
  command.clear_token_id();
  command.set_has_certificate(true);
  command.mutable_certified()->set_valid_for(60);
  command.mutable_certified()->set_authority("older");
  EXPECT_NE(Apply(Op::kEnrol, command), "");
  command.mutable_certified()->set_authority("ca");
  EXPECT_EQ(Apply(Op::kEnrol, command), "");
  Revoke("app");
  command.set_name("app");
  command.set_token_id("id");
  EXPECT_NE(Apply(Op::kEnrol, command), "");
}

TEST_F(HostCommandsTest, AClientsCertificateEnrolsNobody) {
  holdfastpb::EnrolCommand command = WithToken("contractor", "key");
  command.clear_token_id();
  command.set_role("client");
  command.set_has_certificate(true);
  command.mutable_certified()->set_valid_for(3600);
  command.mutable_certified()->set_authority("ca");
  EXPECT_NE(Apply(Op::kEnrol, command).find("--enrol-token"), std::string::npos);
}

TEST_F(HostCommandsTest, OnlyANewClusterTakesItsCasFromAMember) {
  ASSERT_TRUE(Enrols("web"));
  RecordAuthority("other", 1);
  RecordAuthority("ca", 2);
  EXPECT_TRUE(store_.hosts.FindHost("web"));
  RecordAuthority("other", 3);
  EXPECT_FALSE(store_.hosts.FindHost("web"));
  EXPECT_FALSE(store_.hosts.FindToken("id"));
}

TEST_F(HostCommandsTest, ASnapshotHoldsAllOfItAsItWasWhenItBegan) {
  ASSERT_TRUE(Enrols("web"));
  Revoke("web");
  ASSERT_TRUE(Enrols("web", "new"));
  Revoke("app");
  const std::uint64_t digest = store_.digest();
  StateWriter writer(store_);
  Revoke("later");
  EXPECT_NE(store_.digest(), digest);

  StateBuilder builder;
  for (std::string chunk; writer.Next(16, chunk); chunk.clear())
    ASSERT_TRUE(builder.Add(chunk).ok());
  ASSERT_TRUE(builder.Finish().ok());
  builder.MoveInto(store_);
  EXPECT_EQ(store_.digest(), digest);
  EXPECT_EQ(Refused(store_), "app/ web/new ");
  EXPECT_EQ(store_.hosts.FindToken("id").value().token().uses(), 2);
}
}  // namespace
}  // namespace holdfast
