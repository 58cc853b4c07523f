#include "core/state/auth/access.h"

#include <gmock/gmock.h>

#include "core/base/checksum.h"
#include "core/base/random.h"
#include "core/state/command/command.h"

namespace holdfast {
namespace {
using testing::ElementsAre;
using testing::IsEmpty;
using testing::Optional;

// What the stored format prescribes, worked out from the whole tables.
struct Reference {
  explicit Reference(const AccessTables& tables) {
    Numbers({tables.enabled ? 1U : 0U, tables.revision});
    AppendSized(row, tables.signing_key);
    EndRow(users_digest);
    AppendVarint(encoded, tables.users.size());
    for (const auto& [name, user] : tables.users) {
      Texts({name, user.password_hash});
      Numbers({user.no_password ? 1U : 0U, user.serial, user.roles.size()});
      for (const std::string& role : user.roles) Texts({role});
      EndRow(users_digest);
    }
    AppendVarint(encoded, tables.roles.size());
    for (const auto& [name, role] : tables.roles) {
      Texts({name});
      Numbers({role.size()});
      for (const auto& [keys, type] : role) {
        Texts({keys.first, keys.second});
        Numbers({static_cast<std::uint64_t>(type)});
      }
      EndRow(users_digest);
    }
    AppendVarint(encoded, tables.tenants.size());
    for (const auto& [name, tenant] : tables.tenants) {
      Texts({name, tenant.prefix});
      const std::size_t further = tenant.further_prefixes.size();
      Numbers({(tenant.jailed ? 1U : 0U) | (further > 0 ? 2U : 0U)});
      AppendQuotas(row, tenant.quotas);
      if (further > 0) Numbers({further});
      for (const std::string& prefix : tenant.further_prefixes) Texts({prefix});
      EndRow(tenants_digest);
    }
    AppendVarint(encoded, tables.tokens.size());
    for (const auto& [id, token] : tables.tokens) {
      Numbers({id});
      if (token.created != 0) {
        Numbers({0, static_cast<std::uint64_t>(token.created)});
        Texts({token.label});
        Numbers({token.read_only ? 1U : 0U, token.issued_by});
      }
      Texts({token.user, token.hash});
      AppendTime(row, token.expires);
      EndRow(users_digest);
    }
    AppendVarint(encoded, tables.proxy_grants.size());
    for (const auto& [proxy, user] : tables.proxy_grants) {
      Texts({proxy, user});
      EndRow(users_digest);
    }
  }

  void Texts(std::initializer_list<std::string_view> texts) {
    for (const std::string_view text : texts) AppendSized(row, text);
  }
  void Numbers(std::initializer_list<std::uint64_t> numbers) {
    for (const std::uint64_t number : numbers) AppendVarint(row, number);
  }
  void EndRow(std::uint64_t& digest) {
    digest = Checksum(row, digest);
    bytes += 4 * row.size();
    encoded += std::exchange(row, {});
  }

  std::string row;
  std::string encoded;
  std::size_t bytes = 0;
  std::uint64_t users_digest = 0;
  std::uint64_t tenants_digest = 0;
};

std::string Joined(const std::vector<AccessPage>& pages) {
  std::string encoded;
  for (const AccessPage& page : pages) page.AppendTo(encoded);
  return encoded;
}

void ChangeAtRandom(Access& access, Random& random) {
  const auto name = [&] { return std::to_string(random.Below(40)); };
  const std::string one = name();
  const std::string other = name();
  const std::string filler(random.Below(2000), 'x');
  const ClusterTime time(Duration(random.Below(1000)));
  switch (random.Below(13)) {
    case 0:
    case 1:
      return access.PutUser(one, {filler, false, access.Revise(), {other, name()}});
    case 2:
      return access.EraseUser(one);
    case 3:
      access.PutRole(one, {{{filler, ""}, PermissionType::kRead}});
      return access.SetPermission(one, {other, ""}, PermissionType::kWrite);
    case 4:
      return access.EraseRole(one);
    case 5:
      if (random.Below(2) == 0) return access.PutTenant(one, {one + "/" + filler, true, {}});
      return access.PutTenant(one, {one + "/" + filler, true, {}, {"further" + one + "/"}});
    case 6:
      return access.PutToken(random.Below(100), {one, filler, time});
    case 7:
      return access.PutToken(random.Below(100), {one, filler, time, 1234, other, true, 5});
    case 8:
      return access.EraseToken(random.Below(100));
    case 9:
      return access.ExpireTokens(ClusterTime(time.time_since_epoch() / 10));
    case 10:
      return access.PutProxyGrant({one, other});
    case 11:
      return access.EraseProxyGrant({one, other});
    default:
      if (random.Below(20) != 0) return access.Enable(one);
      access.ReplaceWith(Access(DecodeAccess(Joined(access.Pages())).value()));
  }
}

TEST(AccessTest, SizeDigestsAndIndexesAreThoseOfTheWholeTablesAfterAnyChanges) {
  Access access;
  Random random(1);
  for (int i = 0; i < 1000; ++i) {
    for (auto changes = 1 + random.Below(4); changes > 0; --changes) ChangeAtRandom(access, random);
    const AccessTables& tables = access.tables();
    const Reference reference(tables);
    ASSERT_EQ(access.bytes(), reference.bytes);
    ASSERT_EQ(access.users_digest(), reference.users_digest);
    ASSERT_EQ(access.tenants_digest(), reference.tenants_digest);
    ASSERT_TRUE(Joined(access.Pages()) == reference.encoded);

    ClusterTime next_expiry = ClusterTime::max();
    Access::TokenIds ids;
    for (const auto& [id, token] : tables.tokens) {
      next_expiry = std::min(next_expiry, token.expires);
      if (token.user == "7") ids.insert(id);
    }
    ASSERT_EQ(access.next_token_expiry(), next_expiry);
    ASSERT_EQ(access.TokensOf("7"), ids);
    const Access::NamedTenant* owner = access.TenantOwning("further7/key");
    const Tenant* seventh = FindIn(tables.tenants, "7");
    ASSERT_EQ(owner != nullptr, seventh != nullptr && !seventh->further_prefixes.empty());
  }
}

TEST(AccessTest, AChangeEncodesOnlyItsOwnPageAndLeavesEarlierPagesAlone) {
  Access access;
  for (std::uint64_t id = 0; id < 20'000; ++id) {
    access.PutToken(id * 7919 % 20'011, {"user", std::string(32, 'h')});
    ASSERT_GT(access.bytes(), 0);
  }
  const std::vector<AccessPage> before = access.Pages();
  const std::string encoded = Joined(before);
  EXPECT_LT(before.size(), 300);
  access.EraseToken(7919);
  const std::vector<AccessPage> after = access.Pages();
  ASSERT_EQ(after.size(), before.size());
  std::size_t bytes = 0;
  for (std::size_t i = 0; i < after.size(); ++i) {
    if (after[i].rows != before[i].rows) bytes += after[i].rows->size();
  }
  EXPECT_GT(bytes, 1000);
  EXPECT_LT(bytes, 10'000);
  EXPECT_TRUE(Joined(before) == encoded);
}

class ChangedUsersTest : public testing::Test {
 protected:
  ChangedUsersTest() {
    access_.PutRole("staff", {});
    for (const char* name : {"ann", "bob"}) access_.PutUser(name, {"", false, 1, {"staff"}});
    access_.PutUser("cat", {});
    access_.PutToken(1, {"cat", "", ClusterTime(1s)});
    access_.PutProxyGrant({"ann", "cat"});
    access_.PutProxyGrant({"edge", "*"});
    generation_ = access_.generation();
  }
  std::optional<std::vector<std::string>> Changed() {
    return access_.ChangedSince(std::exchange(generation_, access_.generation()));
  }

  Access access_;
  std::uint64_t generation_ = 0;
};

TEST_F(ChangedUsersTest, AreThoseWhoseRightsOrCredentialsAChangeTouches) {
  const IdentityPtr cat = access_.RightsOf("cat");
  ASSERT_FALSE(access_.RightsOf("bob")->readable.Contains("k"));
  access_.SetPermission("staff", {"k", ""}, PermissionType::kRead);
  EXPECT_THAT(Changed(), Optional(ElementsAre("ann", "bob")));
  EXPECT_TRUE(access_.RightsOf("bob")->readable.Contains("k"));
  EXPECT_EQ(access_.RightsOf("cat"), cat);

  access_.PutToken(2, {"bob", ""});
  EXPECT_THAT(Changed(), Optional(IsEmpty()));
  access_.ExpireTokens(ClusterTime(1s));
  EXPECT_THAT(Changed(), Optional(ElementsAre("cat")));
  access_.EraseUser("ann");
  EXPECT_THAT(Changed(), Optional(ElementsAre("ann", "cat"))) << "ann spoke for cat";
  access_.EraseRole("staff");
  EXPECT_THAT(Changed(), Optional(ElementsAre("bob")));
  EXPECT_THAT(access_.RightsOf("bob")->roles, IsEmpty());
}

TEST_F(ChangedUsersTest, AreAllAfterAChangeForEverybodyOrTooManyChanges) {
  access_.Enable("key");
  EXPECT_EQ(Changed(), std::nullopt);
  access_.EraseProxyGrant({"edge", "*"});
  EXPECT_EQ(Changed(), std::nullopt);
  access_.ReplaceWith(Access());
  EXPECT_EQ(Changed(), std::nullopt);
  for (std::size_t i = 0; i < Access::kMaxChanges; ++i) access_.PutUser("ann", {});
  EXPECT_THAT(Changed(), Optional(ElementsAre("ann")));
  for (std::size_t i = 0; i <= Access::kMaxChanges; ++i) access_.PutUser("ann", {});
  EXPECT_EQ(Changed(), std::nullopt);
}
}  // namespace
}  // namespace holdfast
