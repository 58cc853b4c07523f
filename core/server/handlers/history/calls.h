#pragma once
#include "core/server/handlers/calls.h"

// The handlers of holdfastpb.History.
namespace holdfast {
// list_changes.cc
void ServeListChanges(HandlerContext& context, Request request);

// revision_at.cc
void ServeRevisionAt(HandlerContext& context, Request request);

// rewrite_calls.cc
void ServePlanRevert(HandlerContext& context, Request request);
void ServeRewrite(HandlerContext& context, Request request);  // Revert and Load.
void ServeStageLoad(HandlerContext& context, Request request);

// A page ends at its limit of rows, or at the first row beyond kHistoryPageBytes.
constexpr std::size_t kHistoryPageBytes = 1 << 20;
inline std::size_t HistoryPageRows(std::int64_t limit) {
  return static_cast<std::size_t>(limit <= 0 ? 100 : std::min<std::int64_t>(limit, 1000));
}
}  // namespace holdfast
