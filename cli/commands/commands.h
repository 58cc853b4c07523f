#pragma once
#include <cstdint>

#include "cli/client/invocation.h"
#include "cli/common/command.h"
#include "core/api/node.pb.h"

// What one file of client commands defines for another.
namespace holdfast::cli {
Outcome RunUnderLock(Session& session);
Outcome Doctor(Session& session);
Outcome ShowTop(Session& session);
Outcome ShowStatus(Session& session);

// Asks a member or a proxy for its view of the cluster. etcd fills in only a few fields.
Result<holdfastpb::DescribeResponse> Describe(Session& session);
// The member that the command's first word names, by its name or its id.
Result<std::uint64_t> NamedMember(Session& session);
// Saves the cluster's snapshot, and returns its size. The file appears, or is replaced, only once
// it is whole, matches its checksum and is synced. Only its owner may read it.
Result<std::int64_t> DownloadSnapshot(Session& session, const std::string& path);
}  // namespace holdfast::cli
