#include "core/state/controllers/lease_expiry.h"

#include <gtest/gtest.h>

#include "core/api/lease_ttl.h"

namespace holdfast {
namespace {
constexpr ClusterTime kDeadline(10s);

TEST(LeaseExpiryTest, ALeaseExpiresOnceItsGraceHasPassed) {
  Store store;
  store.leases.Add(LeaseId{1}, {10, kDeadline, {}, {}});
  EXPECT_EQ(ExpiryCutoff(store, kDeadline + kLeaseGrace - 1us), std::nullopt);
  EXPECT_EQ(ExpiryCutoff(store, kDeadline + kLeaseGrace), kDeadline);
}

TEST(LeaseExpiryTest, NoLeaseExpiresDuringAnImportOrUnderTheCorruptAlarm) {
  Store store;
  store.leases.Add(LeaseId{1}, {10, kDeadline, {}, {}});
  store.importing.emplace();
  EXPECT_EQ(ExpiryCutoff(store, kDeadline + 1h), std::nullopt);
  store.importing.reset();
  store.alarms.insert({Alarm::kCorrupt, kNoMember});
  EXPECT_EQ(ExpiryCutoff(store, kDeadline + 1h), std::nullopt);
}

TEST(LeaseExpiryTest, AnIdleSessionExpiresToo) {
  Store store;
  ASSERT_TRUE(store.sessions.Open(1, "u", false, kDeadline).ok());
  EXPECT_EQ(ExpiryCutoff(store, kDeadline + SessionTable::kIdleLife), std::nullopt);
  EXPECT_NE(ExpiryCutoff(store, kDeadline + 2 * SessionTable::kIdleLife), std::nullopt);
}
}  // namespace
}  // namespace holdfast
