#include <gtest/gtest.h>

#include <algorithm>

#include "core/auth/identity.h"
#include "core/auth/secrets.h"
#include "core/base/random.h"

namespace holdfast {
namespace {
TEST(KeySetTest, CoversARangeExactlyWhenItHoldsEveryKeyOfIt) {
  Random random(1);
  const auto letter = [&] { return std::string(1, static_cast<char>('a' + random.Below(8))); };
  const auto draw = [&] { return KeyRange{letter(), random.Percent(15) ? "" : letter()}; };
  for (int trial = 0; trial < 2000; ++trial) {
    KeySet set;
    std::vector<KeyRange> granted(random.Below(5));
    for (KeyRange& range : granted) set.Add(range = draw());
    const KeyRange asked = draw();
    if (asked.empty()) continue;
    bool all = true;
    for (std::string key = "a"; key <= "i"; ++key[0]) {
      const bool held =
          std::ranges::any_of(granted, [&](auto& range) { return range.Contains(key); });
      ASSERT_EQ(set.Contains(key), held);
      all &= held || !asked.Contains(key);
    }
    ASSERT_EQ(set.Covers(asked), all);
  }
}

TEST(IdentityTest, CrossesTheFeedWholeOrNotAtAll) {
  Identity identity{"a", false, {"a", "b"}, {}, {}, "a/", true, {1, 2, 3, 4, 5}};
  identity.readable.Add({"a/", "a0"});
  identity.readable.Add({"x", ""});
  identity.writable.Add({"a/", "a0"});
  const std::string encoded = EncodeIdentity(identity);
  EXPECT_TRUE(*DecodeIdentity(encoded) == identity);
  for (std::size_t size = 0; size < encoded.size(); ++size) {
    EXPECT_EQ(DecodeIdentity(encoded.substr(0, size)), nullptr);
  }
}

TEST(IdentityTest, NoRangeReachesOutOfAJail) {
  Identity identity;
  identity.jailed = true;
  for (const char* prefix : {"a/", "a\xff", "\xff\xff"}) {
    identity.prefix = prefix;
    for (const KeyRange& range :
         {KeyRange{}, KeyRange{"\xff\xff", ""}, KeyRange{"a", "\xff\xff"}}) {
      EXPECT_TRUE(KeyRange::WithPrefix(prefix).Covers(identity.Locate(range)));
      EXPECT_FALSE(identity.Locate(range).Contains(prefix));
    }
  }
}

TEST(SecretsTest, ALoginCannotBeChangedOrMovedToAnotherCluster) {
  const std::string token = SignLogin("key", {"ann", 7, ClusterTime(5s)});
  const Login login = VerifyLogin("key", token).value_or(Login());
  EXPECT_EQ(login.user, "ann");
  EXPECT_EQ(login.serial, 7);
  EXPECT_EQ(login.expires, ClusterTime(5s));
  EXPECT_FALSE(VerifyLogin("other key", token));
  // The last character has bits that base64 does not use.
  for (std::size_t at = 0; at + 1 < token.size(); ++at) {
    std::string changed = token;
    changed[at] = changed[at] == 'A' ? 'B' : 'A';
    EXPECT_FALSE(VerifyLogin("key", changed)) << at;
    EXPECT_FALSE(VerifyLogin("key", token.substr(0, at))) << at;
  }
}

TEST(SecretsTest, APasswordMustMatchToItsLastByte) {
  const std::string longest(72, 'x');
  const std::string hash = HashPassword(longest, 4, std::string(kSaltBytes, 's'));
  EXPECT_TRUE(VerifyPassword(longest, hash));
  EXPECT_FALSE(VerifyPassword(longest + 'x', hash));
  EXPECT_FALSE(VerifyPassword(longest.substr(1), hash));
  EXPECT_FALSE(VerifyPassword(std::string("a\0b", 3), HashPassword("a", 4, std::string(16, 's'))));
  EXPECT_FALSE(VerifyPassword("", ""));
}

TEST(SecretsTest, AHashFromEtcdCoversOnlyTheStartOfALongPassword) {
  const std::string longest(72, 'x');
  const std::string hash =
      HashPassword(longest, 4, std::string(kSaltBytes, 's')).replace(2, 1, "a");
  EXPECT_TRUE(VerifyPassword(longest + "more", hash));
  EXPECT_FALSE(VerifyPassword(longest.substr(1) + "more", hash));
}
}  // namespace
}  // namespace holdfast
