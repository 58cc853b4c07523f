#pragma once
#include <cstdint>
#include <optional>
#include <string>

#include "core/base/ids.h"
#include "core/disk/file_system.h"

namespace holdfast::disk {
// Whose data directory this is.
struct Identity {
  std::uint64_t directory = 0;  // Random, and written before any peer is told of it.

  std::string charter;  // See core/member/charter.proto.

  // The rest is set once, when the member enters a cluster.
  ClusterId cluster{};
  MemberId member{};
  std::string token;  // Its --initial-cluster-token.

  [[nodiscard]] bool born() const { return member != kNoMember; }
};

// Nothing for a new directory. Refuses etcd's, and one of ours that has lost its identity.
Result<std::optional<Identity>> ReadIdentity(FileSystem& files);
Status WriteIdentity(FileSystem& files, const Identity& identity);
}  // namespace holdfast::disk
