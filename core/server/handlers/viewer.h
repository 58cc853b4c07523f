#pragma once
#include "core/api/node.pb.h"
#include "core/server/base/local_member.h"

namespace holdfast {
// Tells a caller what it may do. `who` is what the principal's rights are now.
holdfastpb::Viewer DescribeViewer(const LocalMember& member, const Principal& principal,
                                  const Identity& who);
}  // namespace holdfast
