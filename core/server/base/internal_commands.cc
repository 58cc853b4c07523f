#include "core/server/base/internal_commands.h"

#include "core/api/etcd/maintenance.pb.h"
#include "core/api/wire.h"
#include "core/base/feature_level.h"

namespace holdfast {
void ProposeInternal(Consensus& consensus, Op op, std::string_view request, std::string_view extra,
                     std::function<void(Result<Outcome>)> done, Duration time) {
  Command command{op, MemberPrincipal(), {}, extra, request};
  if (consensus.status().feature_level >= kIsolationLevel) command.limits.emplace();
  if (consensus.status().feature_level >= kHistoryLevel) command.time = time;
  consensus.Propose(EncodeCommand(command), nullptr, /*urgent=*/true, std::move(done));
}

void ProposeAlarm(Consensus& consensus, Alarm alarm, MemberId member, bool raised,
                  std::function<void()> done) {
  using etcdserverpb::AlarmRequest;
  AlarmRequest request;
  request.set_action(raised ? AlarmRequest::ACTIVATE : AlarmRequest::DEACTIVATE);
  request.set_alarm(static_cast<etcdserverpb::AlarmType>(alarm));
  request.set_memberid(Raw(member));
  ProposeInternal(consensus, Op::kAlarm, request.SerializeAsString(), {},
                  [done = std::move(done)](const Result<Outcome>& /*outcome*/) { done(); });
}

void ProposeCompaction(Consensus& consensus, Op op, std::string_view prefix, Revision revision,
                       std::function<void(Result<Outcome>)> done) {
  constexpr std::uint32_t kRevisionField = 1;  // Of etcdserverpb.CompactionRequest.
  std::string request;
  wire::AppendNumber(request, kRevisionField, Raw(revision));
  ProposeInternal(consensus, op, request, prefix, std::move(done));
}
}  // namespace holdfast
