#pragma once
#include "core/server/auth/authorizer.h"
#include "core/server/auth/passwords.h"
#include "core/server/admission/fair_queue.h"
#include "core/server/handlers/keep_alives.h"
#include "core/server/incremental_calls.h"
#include "core/server/admission/write_proposer.h"
#include "core/watch/watch_hub.h"

// The handlers of the RPCs, a file for each service. Those that take a bare call need no
// permission.
namespace holdfast {
// What handlers may use. It outlives every callback that they leave.
struct Desk {
  Serving& serving;
  Authorizer& door;
  FairQueue& lanes;
  WriteProposer& writes;
  IncrementalCallScheduler& jobs;
  Passwords& passwords;
  KeepAlives& keep_alives;
};

inline constexpr ErrorKind kNotServedByMember{Code::kUnimplemented,
                                              "holdfast: not served by a member"};

// dispatch.cc: calls the handler of the request's method.
void Dispatch(Desk& desk, Request request);

// kv_calls.cc
void ServeRange(Desk& desk, Request request);  // And RangeStream.
void ServePut(Desk& desk, Request request);
void ServeDeleteRange(Desk& desk, Request request);
void ServeTxn(Desk& desk, Request request);
void ServeCompact(Desk& desk, Request request);

// lease_calls.cc
void ServeLeaseGrant(Desk& desk, Request request);
void ServeTimeToLive(Desk& desk, Request request);
void ServeLeaseList(Desk& desk, Request request);

// maintenance_calls.cc
void ServeAlarm(Desk& desk, Request request);
void ServeStatus(const Serving& serving, Authenticator& authenticator, const CallPtr& call);
void ServeDefragment(Desk& desk, Request request);
void ServeHash(Desk& desk, const Request& request);
void ServeHashKv(Desk& desk, Request request);
void ServeSnapshot(Desk& desk, Request request);
void ServeDowngrade(const Request& request);

// membership_calls.cc
void ServeMemberList(Serving& serving, Authenticator& authenticator, const CallPtr& call);
void ServeClusterChange(Desk& desk, Request request);  // And MoveLeader, and repairs.

// node_calls.cc
void ServeHealth(Serving& serving, const CallPtr& call);
void ServeDescribe(Desk& desk, const Request& request);
void ServeEvents(Desk& desk, const Request& request);
void ServeMetrics(const Serving& serving, const WatchHub::Counts& watches, std::size_t feeds,
                  Call& call);

// access_calls.cc
void ServeAuthenticate(Desk& desk, const CallPtr& call);
void ServeAccessQuery(Desk& desk, Request request);
void ServeAccessChange(Desk& desk, Request request);
}  // namespace holdfast
