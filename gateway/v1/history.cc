// /v1/history, /v1/revert and /v1/export.
#include "core/api/errors.h"
#include "core/api/history/limits.h"
#include "core/api/key_range.h"
#include "core/api/wire_scan.h"
#include "gateway/common/base64.h"
#include "gateway/history/json.h"
#include "gateway/rpc/requests.h"
#include "gateway/v1/call.h"

namespace holdfast::gateway {
namespace {
// Sets the key, the prefix and the page. If one is invalid, it answers the client and returns
// false.
template <typename Request>
bool ReadKeysAndPage(V1Call& call, Request& request) {
  const Arguments& arguments = call.arguments();
  request.set_key(arguments.segment());
  request.set_prefix(arguments.Flag("prefix"));
  request.set_limit(arguments.Number("limit").value_or(0));
  request.set_cursor(DecodeBase64(arguments.Text("cursor").value_or("")).value_or(""));
  if (request.key().empty() && !request.prefix()) {
    call.Refuse({400, "the key is missing: it ends the path, and ?prefix stands for all under it"});
  } else if (arguments.Text("cursor") && request.cursor().empty()) {
    call.Refuse({400, "the cursor is not one that an earlier page gave"});
  }
  return !call.exchange().ended();
}
}  // namespace

void GetHistory(V1Call& call) {
  const Arguments& arguments = call.arguments();
  holdfastpb::ListChangesRequest request;
  if (!ReadKeysAndPage(call, request)) return;
  request.set_from(arguments.Number("from").value_or(0));
  request.set_to(arguments.Number("to").value_or(0));
  request.set_keys_only(arguments.Flag("keys"));
  request.set_serializable(arguments.Flag("stale"));
  call.Ask<holdfastpb::ListChangesResponse>(
      Method::kListChanges, request, [&call, with_values = !request.keys_only()](const auto& page) {
        call.Reply(HistoryJson(page, with_values));
      });
}

void RevertKeys(V1Call& call) {
  const Arguments& arguments = call.arguments();
  const bool dry_run = arguments.Flag("dry_run");
  holdfastpb::RewriteRequest request;
  if (!ReadKeysAndPage(call, request)) return;
  if (arguments.Flag("all") != request.key().empty()) {
    return call.Refuse({400, request.key().empty()
                                 ? "this would revert every key; add &all if you mean it"
                                 : "all goes only with an empty prefix"});
  }
  if (!dry_run && (arguments.Number("limit") || arguments.Text("cursor"))) {
    return call.Refuse({400, "limit and cursor are for a dry run: add dry_run"});
  }
  if (!arguments.Text("to") && request.cursor().empty()) {
    return call.Refuse({400, "to is missing: it takes " + std::string(kMomentForms)});
  }
  request.set_to(arguments.Number("to").value_or(0));
  request.set_if_revision(arguments.Number("if_revision").value_or(0));
  const auto answer = [&call, dry_run](const Result<holdfastpb::RewriteResponse>& response) {
    if (response.ok()) return call.Reply(RevertJson(*response, dry_run));
    Problem problem(response.error());
    if (response.error() == errors::kKeysChanged) problem.status = 412;
    call.Refuse(problem);
  };
  call.service().Ask<holdfastpb::RewriteResponse>(dry_run ? Method::kPlanRevert : Method::kRevert,
                                                  request, answer, kRewriteTimeout);
}

void ExportKeys(V1Call& call) {
  const Arguments& arguments = call.arguments();
  const KeyRange range = KeyRange::WithPrefix(arguments.segment());
  pb::RangeRequest request = ForKeys(range.WireKey(), range.WireEnd());
  request.set_revision(arguments.Number("revision").value_or(0));
  request.set_serializable(arguments.Flag("stale"));
  const auto write = [&call, asked = request.revision()](std::uint32_t number,
                                                         std::string_view fields) {
    if (number == pb::RangeResponse::kHeaderFieldNumber) {
      const std::int64_t revision = asked != 0 ? asked : Raw(wire::HeaderOf(fields).revision);
      call.exchange().AddHeader("holdfast-revision", std::to_string(revision));
    }
    if (number != pb::RangeResponse::kKvsFieldNumber) return true;
    mvccpb::KeyValue kv;
    return wire::ForEachField(fields, [&](std::uint64_t, std::string_view encoded, std::uint64_t) {
      if (!ParseFields(encoded, kv)) return false;
      AppendExportLine(call.json(), kv, call.arguments().segment());
      return true;
    });
  };
  call.Stream(Method::kRange, request, write, [] {});
}
}  // namespace holdfast::gateway
