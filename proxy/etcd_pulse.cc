#include "proxy/etcd_pulse.h"

#include "core/api/etcd/cluster.pb.h"

namespace holdfast::proxy {
namespace {
constexpr Duration kStatusPeriod = 1s;
constexpr Duration kLeaderlessPeriod = 200ms;
constexpr Duration kRosterPeriod = 30s;
}  // namespace

EtcdPulse::~EtcdPulse() {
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
  if (status_ && status_->done()) {
    HOLDFAST_TRY(ReadEtcdStatus(*std::exchange(status_, nullptr), finding));
    next_status_ = context_.Jittered(finding.problem.empty() ? kStatusPeriod : kLeaderlessPeriod);
  }
  if (!status_ && context_.Reached(next_status_)) {
    asked_ = context_.now;
    status_ = Ask(Method::kStatus);
  }
  if (roster_ && roster_->done()) {
    etcdserverpb::MemberListResponse roster;
    if (roster_->status().ok() && roster.ParseFromString(roster_->answer())) {
      std::vector<std::string> urls;
      for (const etcdserverpb::Member& member : roster.members()) {
        urls.insert(urls.end(), member.clienturls().begin(), member.clienturls().end());
      }
      scout.Learn(std::move(urls));
    }
    roster_.reset();
    next_roster_ = context_.Jittered(kRosterPeriod);
  }
  if (!roster_ && context_.Reached(next_roster_)) roster_ = Ask(Method::kMemberList);
  return {};
}
}  // namespace holdfast::proxy
