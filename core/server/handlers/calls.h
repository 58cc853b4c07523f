#pragma once
#include "core/server/admission/fair_queue.h"
#include "core/server/admission/incremental_calls.h"
#include "core/server/admission/write_proposer.h"
#include "core/server/auth/authenticator.h"
#include "core/server/auth/authorizer.h"
#include "core/server/auth/passwords.h"
#include "core/server/handlers/keep_alives.h"
#include "core/watch/watch_hub.h"

// The handlers of the RPCs, a file for each service. Those that take a bare call need no
// permission.
namespace holdfast {
class Signing;

// What handlers may use. It outlives every callback that they leave.
struct HandlerContext {
  LocalMember& member;
  Authorizer& authorizer;
  FairQueue& queue;
  WriteProposer& writes;
  IncrementalCallScheduler& incremental;
  DeletionWaiters& deletions;
  Passwords& passwords;
  KeepAlives& keep_alives;
  Signing& signing;
};

inline constexpr ErrorKind kNotServedByMember{Code::kUnimplemented,
                                              "holdfast: not served by a member"};

// The refusal of `feature` by a cluster at `level`.
Error NeedsFeatureLevel(std::string_view feature, std::uint32_t needed, std::uint32_t level);

// dispatch.cc: calls the handler of the request's method.
void Dispatch(HandlerContext& context, Request request);
Status CheckFeatureLevel(Method method, std::uint32_t level);

// kv_calls.cc. Ranges and watches are a Reader's: see core/server/reads.
void ServePut(HandlerContext& context, Request request);
void ServeDeleteRange(HandlerContext& context, Request request);
void ServeTxn(HandlerContext& context, Request request);
void ServeCompact(HandlerContext& context, Request request);

// lease_calls.cc
void ServeLeaseGrant(HandlerContext& context, Request request);
void ServeLeaseRevoke(HandlerContext& context, Request request);
void ServeTimeToLive(HandlerContext& context, Request request);
void ServeLeaseList(HandlerContext& context, Request request);

// maintenance_calls.cc
void ServeAlarm(HandlerContext& context, Request request);
// Only lists them, whatever the request says, and checks no permission.
void ServeAlarmList(LocalMember& member, const CallPtr& call);
void ServeStatus(const LocalMember& member, Authenticator& authenticator, const CallPtr& call);
void ServeDefragment(HandlerContext& context, Request request);
void ServeHash(HandlerContext& context, Request request);
void ServeHashKv(HandlerContext& context, Request request);
void ServeSnapshot(HandlerContext& context, Request request);
void ServeDowngrade(const Request& request);

// membership_calls.cc
void ServeMemberList(LocalMember& member, Authenticator& authenticator, const CallPtr& call);
void ServeClusterChange(HandlerContext& context, Request request);  // And MoveLeader, and repairs.

// node_calls.cc
void ServeHealth(LocalMember& member, const CallPtr& call);
void ServeDescribe(HandlerContext& context, const Request& request);
void ServeEvents(HandlerContext& context, const Request& request);
void ServeMetrics(HandlerContext& context, const WatchHub::Counts& watches, std::size_t feeds,
                  CallPtr call);

// access_calls.cc
void ServeAuthenticate(HandlerContext& context, const CallPtr& call);
void ServeLogOut(HandlerContext& context, const Request& request);
void ServeAccessQuery(HandlerContext& context, Request request);
void ServeAccessChange(HandlerContext& context, Request request);
}  // namespace holdfast
