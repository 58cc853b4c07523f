#include "proxy/etcd_pulse.h"

namespace holdfast::proxy {
namespace {
constexpr Duration kStatusPeriod = 1s;
constexpr Duration kLeaderlessPeriod = 200ms;
constexpr Duration kRosterPeriod = 30s;
}  // namespace

EtcdPulse::EtcdPulse(Context& context, Service& member)
    : context_(context), member_(member), idle_stream_(Ask(Method::kLeaseKeepAlive)) {}

EtcdPulse::~EtcdPulse() {
  idle_stream_->Cancel();
  if (status_) status_->Cancel();
  if (roster_) roster_->Cancel();
}

std::shared_ptr<feed::Query> EtcdPulse::Ask(Method method) {
  auto query = std::make_shared<feed::Query>(feed::InfoFor(method, context_.anonymous), "",
                                             context_.Waker());
  member_.Serve(query);
  return query;
}

Status EtcdPulse::Turn(Finding& finding, Scout& scout) {
  if (const Status& end = idle_stream_->status();
      !end.ok() && end.error().code == Code::kUnavailable) {
    return end;
  }
  if (status_ && status_->done()) {
    Finding latest = finding;
    HOLDFAST_TRY(ReadEtcdStatus(*std::exchange(status_, nullptr), latest));
    // A balancer can lead elsewhere without breaking the proxy's connection.
    if (finding.cluster != ClusterId{} && latest.cluster != finding.cluster) {
      return Error(Code::kUnavailable, "another cluster answers there");
    }
    finding = std::move(latest);
    next_status_ = context_.Jittered(finding.problem.empty() ? kStatusPeriod : kLeaderlessPeriod);
  }
  if (!status_ && context_.Reached(next_status_)) {
    asked_ = context_.now;
    status_ = Ask(Method::kStatus);
  }
  if (roster_ && roster_->done()) {
    ReadEtcdMembers(*std::exchange(roster_, nullptr), finding);
    scout.Learn(finding.member_urls);
    next_roster_ = context_.Jittered(kRosterPeriod);
  }
  if (!roster_ && context_.Reached(next_roster_)) roster_ = Ask(Method::kMemberList);
  return {};
}
}  // namespace holdfast::proxy
