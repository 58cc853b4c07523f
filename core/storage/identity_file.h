#pragma once
#include <cstdint>
#include <optional>
#include <string>

#include "core/base/ids.h"
#include "core/storage/file_system.h"

namespace holdfast::storage {
// Whose data directory this is.
struct MemberIdentity {
  std::uint64_t directory = 0;  // Random, and written before any peer is told of it.

  std::string bootstrap_record;  // See core/peer/bootstrap_record.proto.

  // The rest is set once, when the member enters a cluster.
  ClusterId cluster{};
  MemberId member{};
  std::string token{};  // Its --initial-cluster-token.

  // It was last started with --force-new-cluster, which does not act again while it stays set.
  bool force_new_cluster = false;
  // Set once its cluster has turned out to be a duplicate: what happened. It then never serves
  // again.
  std::string fenced{};

  [[nodiscard]] bool in_cluster() const { return member != kNoMember; }
};

// Nothing for a new directory. Refuses one that has lost its identity.
Result<std::optional<MemberIdentity>> ReadIdentity(FileSystem& files);
Status WriteIdentity(FileSystem& files, const MemberIdentity& identity);
}  // namespace holdfast::storage
