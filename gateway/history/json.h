#pragma once
#include <string>
#include <string_view>

#include "core/api/history/history.pb.h"

// The JSON of history, revert and load, for /v1 and the command line.
namespace holdfast::gateway {
// "token", "expiry" and so on.
std::string AuthorKindName(const holdfastpb::Author& author);
// "create", "skip" and so on.
std::string EditKindName(const holdfastpb::RewriteResponse::Edit& edit);
// A cursor's bytes as text that is safe in a URL. DecodeBase64 reads it.
std::string CursorText(const std::string& cursor);

std::string HistoryJson(const holdfastpb::ListChangesResponse& page, bool with_values);
std::string RevertJson(const holdfastpb::RewriteResponse& response, bool dry_run);
// `keys` is how many the file had, and `leased` how many of those named a lease.
std::string LoadJson(const holdfastpb::RewriteResponse& response, std::int64_t keys,
                     std::int64_t leased);
// Appends a line of an export. `prefix` is cut from the key.
void AppendExportLine(std::string& out, const mvccpb::KeyValue& kv, std::string_view prefix);
}  // namespace holdfast::gateway
