#include "gateway/history/json.h"

#include <absl/strings/escaping.h>
#include <fmt/core.h>

#include "core/base/text.h"
#include "gateway/history/moment.h"
#include "gateway/json/transcode.h"

namespace holdfast::gateway {
namespace {
void AppendLease(std::string& out, std::int64_t lease) {
  if (lease != 0) out += fmt::format(R"(,"lease":"{:x}")", lease);
}

void AppendAuthor(std::string& out, const holdfastpb::Author& author) {
  out += fmt::format(R"(,"caller":{{"kind":"{}")", AuthorKindName(author));
  if (!author.user().empty()) AppendBytesMember(out += ',', "user", author.user());
  if (author.token_id() != 0) out += fmt::format(R"(,"token_id":"{:x}")", author.token_id());
  if (!author.address().empty()) AppendBytesMember(out += ',', "address", author.address());
  out += '}';
}

void AppendChange(std::string& out, const holdfastpb::ListChangesResponse::Change& change,
                  bool with_value) {
  const mvccpb::KeyValue& kv = change.kv();
  const bool put = kv.version() != 0;
  AppendBytesMember(out += put ? R"({"type":"put",)" : R"({"type":"delete",)", "key", kv.key());
  if (put && with_value) AppendBytesMember(out += ',', "value", kv.value());
  out += fmt::format(R"(,"mod_revision":{})", kv.mod_revision());
  if (put) {
    out += fmt::format(R"(,"create_revision":{},"version":{})", kv.create_revision(), kv.version());
  }
  AppendLease(out, kv.lease());
  if (change.time() != 0) {
    out += fmt::format(R"(,"time":"{}")", TimeText(Duration(change.time())));
    AppendAuthor(out, change.author());
  }
  out += '}';
}

void AppendEdit(std::string& out, const holdfastpb::RewriteResponse::Edit& edit) {
  out += fmt::format(R"({{"type":"{}",)", EditKindName(edit));
  AppendBytesMember(out, "key", edit.key());
  if (edit.kind() != holdfastpb::RewriteResponse::Edit::DELETE) {
    AppendBytesMember(out += ',', "value", edit.value());
  }
  AppendLease(out, edit.lease());
  if (edit.has_prev_value()) AppendBytesMember(out += ',', "prev_value", edit.prev_value());
  out += '}';
}

void AppendPageEnd(std::string& out, const std::string& cursor) {
  out += cursor.empty() ? R"(,"more":false})"
                        : fmt::format(R"(,"more":true,"cursor":"{}"}})", CursorText(cursor));
}
}  // namespace

std::string AuthorKindName(const holdfastpb::Author& author) {
  return Lowered(holdfastpb::Author::Kind_Name(author.kind()));
}

std::string EditKindName(const holdfastpb::RewriteResponse::Edit& edit) {
  return Lowered(holdfastpb::RewriteResponse::Edit::Kind_Name(edit.kind()));
}

std::string CursorText(const std::string& cursor) { return absl::WebSafeBase64Escape(cursor); }

std::string HistoryJson(const holdfastpb::ListChangesResponse& page, bool with_values) {
  std::string out = R"({"changes":[)";
  for (const holdfastpb::ListChangesResponse::Change& change : page.changes()) {
    AppendChange(out += out.back() == '[' ? "" : ",", change, with_values);
  }
  out += fmt::format(R"(],"revision":{},"compact_revision":{})", page.header().revision(),
                     page.compact_revision());
  AppendPageEnd(out, page.cursor());
  return out;
}

std::string RevertJson(const holdfastpb::RewriteResponse& response, bool dry_run) {
  std::string out =
      fmt::format(R"({{"revision":{},"to":{})", response.header().revision(), response.to());
  if (response.has_counts()) {
    const holdfastpb::RewriteCounts& counts = response.counts();
    out += fmt::format(R"(,"created":{},"updated":{},"deleted":{},"skipped":{})", counts.created(),
                       counts.updated(), counts.deleted(), counts.skipped());
  }
  if (!dry_run) return out + '}';
  out += R"(,"dry_run":true,"changes":[)";
  for (const holdfastpb::RewriteResponse::Edit& edit : response.edits()) {
    AppendEdit(out += out.back() == '[' ? "" : ",", edit);
  }
  AppendPageEnd(out += ']', response.cursor());
  return out;
}

std::string LoadJson(const holdfastpb::RewriteResponse& response, std::int64_t keys,
                     std::int64_t leased) {
  const holdfastpb::RewriteCounts& counts = response.counts();
  return fmt::format(
      R"({{"revision":{},"created":{},"updated":{},"unchanged":{},"leases_dropped":{}}})",
      response.header().revision(), counts.created(), counts.updated(),
      keys - counts.created() - counts.updated(), leased);
}

void AppendExportLine(std::string& out, const mvccpb::KeyValue& kv, std::string_view prefix) {
  const std::string_view key = kv.key();
  AppendBytesMember(out += '{', "key", key.substr(std::min(prefix.size(), key.size())));
  AppendBytesMember(out += ',', "value", kv.value());
  AppendLease(out, kv.lease());
  out += "}\n";
}
}  // namespace holdfast::gateway
