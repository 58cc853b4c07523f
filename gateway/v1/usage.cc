// /v1/top and /v1/metrics.
#include "core/api/reports/top.pb.h"
#include "core/api/tenant.pb.h"
#include "core/base/text.h"
#include "gateway/monitoring/metrics.h"
#include "gateway/v1/bodies/json.h"
#include "gateway/v1/call.h"

namespace holdfast::gateway {
namespace {
// Adds the counters of calls to the page, and answers with it.
void ReplyWithUsage(V1Call& call, const std::shared_ptr<TenantMetrics>& page) {
  constexpr std::int64_t kTenantsOfMember = 1000;
  holdfastpb::TopRequest request;
  request.set_user(call.arguments().Text("tenant").value_or(""));
  request.set_limit(kTenantsOfMember);
  request.set_totals(true);
  call.service().Ask<holdfastpb::TopResponse>(
      Method::kTop, request, [&call, page](const Result<holdfastpb::TopResponse>& top) {
        // A proxy's upstream may be a member that is not yet upgraded.
        if (!top.ok() && top.error().code != Code::kUnimplemented) return call.Refuse(top.error());
        if (top.ok()) page->Add(*top);
        call.exchange().Respond(200, kMetricsType, page->Text());
      });
}
}  // namespace

void GetTop(V1Call& call) {
  const Arguments& arguments = call.arguments();
  holdfastpb::TopRequest request;
  request.set_user(arguments.Text("tenant").value_or(""));
  request.set_within_us(arguments.Time("since").value_or(Duration()).count());
  request.set_limit(arguments.Number("limit").value_or(0));
  request.set_sort(PercentEncoded(arguments.Text("sort").value_or("")));
  call.Ask<holdfastpb::TopResponse>(Method::kTop, request, [&call](holdfastpb::TopResponse& top) {
    top.clear_header();
    call.Reply(MessageJson(top));
  });
}

void GetTenantMetrics(V1Call& call) {
  const auto page = std::make_shared<TenantMetrics>();
  if (const std::optional<std::string> name = call.arguments().Text("tenant")) {
    holdfastpb::TenantGetRequest request;
    request.set_name(*name);
    return call.Ask<holdfastpb::TenantResponse>(Method::kTenantGet, request,
                                                [&call, page](const auto& answer) {
                                                  holdfastpb::TenantListResponse list;
                                                  *list.add_tenants() = answer.tenant();
                                                  page->Add(list);
                                                  ReplyWithUsage(call, page);
                                                });
  }
  const auto add = [page](std::uint32_t, std::string_view fields) {
    holdfastpb::TenantListResponse list;
    if (!ParseFields(fields, list)) return false;
    page->Add(list);
    return true;
  };
  call.service().Read(Method::kTenantList, {}, add, [&call, page](const Status& status) {
    call.service().Cancel();
    status.ok() ? ReplyWithUsage(call, page) : call.Refuse(status.error());
  });
}
}  // namespace holdfast::gateway
