#include "core/server/writes.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "core/api/errors.h"
#include "core/api/etcd/maintenance.pb.h"
#include "core/state/apply/apply.h"

namespace holdfast {
namespace {
constexpr std::int64_t kLeastHistory = 4 << 20;

// A user with so little under way is not the cause of any queue, and does not wait in it.
bool IsModest(const FairQueue::Lane& lane) {
  return lane.writes <= 8 && lane.write_bytes <= 16 << 10;
}

std::string CommandFor(const Request& request, std::string_view bytes, std::string_view extra) {
  const std::optional<Op> op = OpOf(request.method());
  HOLDFAST_CHECK(op.has_value());
  return EncodeCommand({*op, request.caller->principal, request.call->info().stamp, extra, bytes});
}
}  // namespace

void Writes::Propose(Request request) {
  FairQueue::Lane* lane = lanes_.BeginWrite(request.who(), request.bytes().size());
  std::string command = CommandFor(request, request.bytes(), {});
  CallPtr call = request.call;
  serving_.consensus.Propose(
      std::move(command), std::move(call), /*urgent=*/IsModest(*lane),
      [this, lane, request = std::move(request)](const Result<Outcome>& outcome) {
        FairQueue::EndWrite(lane, request.bytes().size());
        if (!outcome.ok()) return door_.Refuse(*request.call, request.who().user, outcome.error());
        serving_.Reply(*request.call, outcome->revision, outcome->body);
      });
}

void Writes::Propose(const Request& request, std::string_view bytes, std::string_view extra,
                     std::function<void(Result<Outcome>)> done) {
  FairQueue::Lane* lane = lanes_.BeginWrite(request.who(), bytes.size());
  serving_.consensus.Propose(
      CommandFor(request, bytes, extra), request.call, /*urgent=*/IsModest(*lane),
      [lane, size = bytes.size(), done = std::move(done)](Result<Outcome> outcome) {
        FairQueue::EndWrite(lane, size);
        done(std::move(outcome));
      });
}

void Writes::ProposeGrowth(Request request) {
  if (request.who().tenant()) {
    HOLDFAST_TRY_OR_FINISH(request.call, lanes_.ChargeRate(request.who()));
    HOLDFAST_TRY_OR_FINISH(request.call, CheckChurn(request.who()));
  }
  if (Full(request.bytes().size())) return RaiseNoSpace(std::move(request.call));
  Propose(std::move(request));
}

bool Writes::Full(std::size_t more) const {
  const std::int64_t quota = serving_.options.quota_bytes;
  const std::int64_t needed = serving_.store.bytes() + static_cast<std::int64_t>(more);
  if (quota < 0 || needed <= quota) return false;
  // Memory that has been compacted but is not yet freed gets the benefit of the doubt.
  return serving_.store.keys->swept({}) || needed - quota > quota / 4;
}

// The leader trims a tenant's history, but that takes a moment, or waits for a snapshot.
Status Writes::CheckChurn(const Identity& who) const {
  const std::int64_t quota = serving_.options.quota_bytes;
  if (quota < 0 || serving_.store.bytes() < quota / 4 * 3) return {};
  const Totals used = serving_.store.keys->tree().Sum(KeyRange::WithPrefix(who.prefix));
  if (used.history() <= HistoryBudget(serving_, who.quotas)) return {};
  return errors::kOverQuota.Because(fmt::format(
      "tenant {} overwrites keys faster than its history can be compacted", Quoted(who.user)));
}

// The caller is answered afterwards, so that it finds the alarm if it looks.
void Writes::RaiseNoSpace(CallPtr call) {
  Error error = errors::kNoSpace.Because(
      fmt::format("the quota of {} bytes is used up; delete keys, compact, and disarm the alarm",
                  serving_.options.quota_bytes));
  if (serving_.store.Alarmed(Alarm::kNoSpace)) return call->Finish(error);
  serving_.world.log.Warn("raising the NOSPACE alarm: " + error.detail);
  ProposeAlarm(serving_.consensus, Alarm::kNoSpace, serving_.consensus.status().self, true,
               [call = std::move(call), error = std::move(error)] { call->Finish(error); });
}

void ProposeAlarm(Consensus& consensus, Alarm alarm, MemberId member, bool raised,
                  std::function<void()> done) {
  using etcdserverpb::AlarmRequest;
  AlarmRequest request;
  request.set_action(raised ? AlarmRequest::ACTIVATE : AlarmRequest::DEACTIVATE);
  request.set_alarm(static_cast<etcdserverpb::AlarmType>(alarm));
  request.set_memberid(Raw(member));
  ProposeChore(consensus, Op::kAlarm, request.SerializeAsString(), {},
               [done = std::move(done)](const Result<Outcome>& /*outcome*/) { done(); });
}

void ProposeChore(Consensus& consensus, Op op, std::string_view request, std::string_view extra,
                  std::function<void(Result<Outcome>)> done) {
  consensus.Propose(EncodeCommand({op, MemberPrincipal(), {}, extra, request}), nullptr,
                    /*urgent=*/true, std::move(done));
}

std::int64_t HistoryBudget(const Serving& serving, const Quotas& quotas) {
  const std::int64_t own = quotas.max_bytes > 0 ? std::max(quotas.max_bytes, kLeastHistory)
                                                : std::numeric_limits<std::int64_t>::max();
  const std::int64_t quota = serving.options.quota_bytes;
  if (quota < 0 || serving.store.bytes() < quota / 2) return own;
  // Once the cluster is half full, the tenants' histories share a quarter of it.
  const std::int64_t tenants = std::ssize(serving.store.access.tables().tenants);
  return std::min(own, quota / 4 / std::max<std::int64_t>(tenants, 1));
}
}  // namespace holdfast
