#include "core/usage/proxy_reports.h"

#include <utility>

#include "core/api/parse.h"
#include "core/api/reports/top.pb.h"
#include "core/usage/request_keys.h"

namespace holdfast {
std::optional<std::string> UsageReportWriter::Next(UsageLedger& ledger, Instant now,
                                                   std::uint64_t feed) {
  if (now < next_) return std::nullopt;
  next_ = now + kPeriod;
  if (std::exchange(feed_, feed) != feed) watches_ = {};
  UsageTables use = ledger.TakeRecent(now);
  UsageTables watches = use.TakeWatches();
  if (use.empty() && watches == watches_) return std::nullopt;
  watches_ = std::move(watches);
  use.Add(watches_);
  for (std::size_t rows = kMaxRows;; rows /= 2) {
    holdfastpb::TopResponse report;
    use.ToWire(rows, UsageOrder::kLoad, report);
    if (report.ByteSizeLong() <= kMaxBytes) return report.SerializeAsString();
  }
}

UsageReportReader::UsageReportReader(std::shared_ptr<UsageLedger> ledger, std::string_view address)
    : ledger_(std::move(ledger)), host_(WithoutPort(address)) {}

UsageReportReader::~UsageReportReader() { ledger_->Add({}, watches_.NegatedWatches()); }

void UsageReportReader::Read(std::string_view report, Instant now,
                             const std::function<bool(const std::string&)>& may_report) {
  holdfastpb::TopResponse parsed;
  if (report.size() > UsageReportWriter::kMaxBytes || !ParseMessage(report, parsed).ok()) return;
  for (holdfastpb::UsageRow& caller : *parsed.mutable_callers()) {
    if (caller.proxy().empty()) caller.set_proxy(host_);
  }
  UsageTables use = UsageTables::FromWire(parsed);
  for (const auto table : kUsageTables) {
    std::erase_if(use.*table, [&](const auto& row) { return !may_report(row.first.user); });
    KeepBusiest(use.*table, UsageReportWriter::kMaxRows);
  }
  UsageTables watches = use.TakeWatches();
  use.Add(watches);
  use.Add(std::exchange(watches_, std::move(watches)).NegatedWatches());
  ledger_->Add(now, std::move(use));
}
}  // namespace holdfast
