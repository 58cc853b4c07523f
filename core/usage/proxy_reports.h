#pragma once
#include <functional>
#include <memory>
#include <string>

#include "core/usage/usage_ledger.h"

// A proxy counts what its upstream never sees: reads from its cache, watches, and its own refusals.
// It reports them on its feed, as an encoded holdfastpb.TopResponse, and so they reach a member.
namespace holdfast {
class UsageReportWriter {
 public:
  static constexpr Duration kPeriod = 500ms;    // The least time between two reports.
  static constexpr std::size_t kMaxRows = 256;  // Of each table.
  static constexpr std::size_t kMaxBytes = 256 << 10;

  // Returns the calls since the last report and all open watches, unless it is too soon or there is
  // nothing new to say on that feed.
  std::optional<std::string> Next(UsageLedger& ledger, Instant now, std::uint64_t feed);

 private:
  Instant next_;
  std::uint64_t feed_ = 0;
  UsageTables watches_;  // As that feed knows them.
};

// Adds one proxy's reports to the ledger, and takes its watches out again when it is destroyed.
class UsageReportReader {
 public:
  // `address` is the proxy's.
  UsageReportReader(std::shared_ptr<UsageLedger> ledger, std::string_view address);
  ~UsageReportReader();
  UsageReportReader(const UsageReportReader&) = delete;
  UsageReportReader& operator=(const UsageReportReader&) = delete;

  // Anybody may open a feed, so `may_report` must say which users' credentials it has shown. Rows
  // of other users are ignored, and so is a report that is malformed or too large.
  void Read(std::string_view report, Instant now,
            const std::function<bool(const std::string& user)>& may_report);

 private:
  const std::shared_ptr<UsageLedger> ledger_;
  const std::string host_;
  UsageTables watches_;
};
}  // namespace holdfast
