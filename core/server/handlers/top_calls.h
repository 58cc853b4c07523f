#pragma once
#include "core/api/reports/top.pb.h"
#include "core/server/handlers/calls.h"

namespace holdfast {
void ServeTop(HandlerContext& context, const Request& request);

// Asks every member, and adds up what `who` may see of their answers. It takes a second at most.
void CollectTop(LocalMember& member, const IdentityPtr& who, holdfastpb::TopRequest ask,
                std::function<void(Result<holdfastpb::TopResponse>)> done);
// This member's answer to the question that CollectTop puts to each.
std::string ReportOwnUsage(const LocalMember& member, std::string_view question);
}  // namespace holdfast
