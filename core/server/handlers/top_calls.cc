#include "core/server/handlers/top_calls.h"

#include <algorithm>

#include "core/api/errors.h"
#include "core/api/parse.h"

namespace holdfast {
namespace {
constexpr std::int64_t kDefaultTopRows = 20;
constexpr std::int64_t kMaxTopRows = 1000;

// Checks the request, and fills in its defaults.
Result<UsageOrder> CompleteTopRequest(holdfastpb::TopRequest& ask) {
  const std::optional<UsageOrder> order = ParseUsageOrder(ask.sort());
  if (!order) return errors::kBadArgument.Because("sort is one of " + std::string(kUsageOrders));
  if (ask.limit() < 0 || ask.limit() > kMaxTopRows)
    return errors::kBadArgument.Because("limit is at most 1000");
  if (ask.within_us() < 0 || Duration(ask.within_us()) > UsageLedger::kKept)
    return errors::kBadArgument.Because("since is at most 1m: older use is only in /v1/metrics");
  if (ask.limit() == 0) ask.set_limit(kDefaultTopRows);
  const Duration within = ask.within_us() == 0 ? UsageLedger::kKept : Duration(ask.within_us());
  ask.set_within_us(Duration(std::chrono::ceil<std::chrono::seconds>(within)).count());
  ask.DiscardUnknownFields();
  return *order;
}

// Shows prefixes as a caller in a jail names them.
void HideJail(UsageTable& prefixes, std::string_view jail) {
  if (jail.empty()) return;
  for (const auto& [key, counts] : std::exchange(prefixes, {})) {
    if (key.name.starts_with(jail)) prefixes[{key.user, key.name.substr(jail.size())}] = counts;
  }
}

holdfastpb::TopResponse AddUp(const holdfastpb::TopRequest& ask, UsageOrder order,
                              std::string_view jail, const std::vector<UsageAnswer>& answers) {
  holdfastpb::TopResponse top;
  top.set_complete(true);
  UsageTables sum;
  for (const UsageAnswer& answer : answers) {
    holdfastpb::UsageSource& source = *top.add_members();
    source.set_name(answer.member);
    source.set_problem(answer.problem);
    holdfastpb::TopResponse part;
    if (!part.ParseFromString(answer.report)) source.set_problem("its answer is malformed");
    if (!source.problem().empty()) {
      top.set_complete(false);
    } else if (ask.totals()) {
      for (holdfastpb::UsageRow& row : *part.mutable_tenants()) row.set_member(answer.member);
      top.mutable_tenants()->MergeFrom(part.tenants());
    } else {
      sum.Add(UsageTables::FromWire(part));
    }
  }
  HideJail(sum.prefixes, jail);
  sum.ToWire(static_cast<std::size_t>(ask.limit()), order, top);
  if (!ask.totals()) top.set_seconds(Duration(ask.within_us()) / 1s);
  return top;
}
}  // namespace

void CollectTop(LocalMember& member, const IdentityPtr& who, holdfastpb::TopRequest ask,
                std::function<void(Result<holdfastpb::TopResponse>)> done) {
  const Result<UsageOrder> order = CompleteTopRequest(ask);
  if (!order.ok()) return done(order.error());
  if (!who->root) ask.set_user(who->user);
  member.consensus.CollectUsage(
      who->root ? "" : who->user, ask.SerializeAsString(),
      [&member, who, ask, order = *order,
       done = std::move(done)](const Result<std::vector<UsageAnswer>>& answers) {
        if (!answers.ok()) return done(answers.error());
        holdfastpb::TopResponse top = AddUp(ask, order, who->jail(), *answers);
        for (holdfastpb::UsageRow& row : *top.mutable_tenants())
          row.set_tenant(member.store.access.tables().tenants.contains(row.user()));
        done(std::move(top));
      });
}

std::string ReportOwnUsage(const LocalMember& member, std::string_view question) {
  holdfastpb::TopRequest ask;
  if (!ParseMessage(question, ask).ok()) return {};
  const Result<UsageOrder> order = CompleteTopRequest(ask);
  if (!order.ok()) return {};
  const UsageLedger& ledger = *member.usage->ledger;
  const UsageTables use = ask.totals()
                              ? ledger.Totals(ask.user())
                              : ledger.Recent(member.now, Duration(ask.within_us()), ask.user());
  // A row that is among the busiest of the cluster need not be so at each member.
  const std::int64_t rows =
      ask.totals() ? ask.limit() : std::min(4 * ask.limit() + 100, kMaxTopRows);
  holdfastpb::TopResponse report;
  use.ToWire(static_cast<std::size_t>(rows), *order, report);
  return report.SerializeAsString();
}

void ServeTop(HandlerContext& context, const Request& request) {
  holdfastpb::TopRequest ask;
  HOLDFAST_TRY_OR_FINISH(request.call, ParseMessage(request.bytes(), ask));
  const IdentityPtr who = request.caller->identity;
  CollectTop(context.member, who, std::move(ask),
             [&context, who, waiting = request](Result<holdfastpb::TopResponse> top) mutable {
               if (!context.authorizer.Review(waiting)) return;
               if (waiting.who() != *who) return ServeTop(context, waiting);
               HOLDFAST_TRY_OR_FINISH(waiting.call, top);
               context.member.Reply(*waiting.call, top->SerializeAsString());
             });
}
}  // namespace holdfast
