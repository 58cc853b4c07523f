#pragma once
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/api/member_state.h"
#include "core/api/service.h"
#include "core/api/state_machine.h"
#include "core/base/ids.h"
#include "core/base/instant.h"
#include "core/base/logger.h"

namespace holdfastpb {
class DescribeResponse;
class EventsRequest;
class EventsResponse;
class MetricsResponse;
}  // namespace holdfastpb

namespace holdfast {
struct MemberStatus {
  MemberState state = MemberState::kServing;
  ClusterId cluster{};
  // The clusters that it was restored or recovered from, the nearest first.
  std::vector<ClusterId> ancestors;
  MemberId self{};
  MemberId leader{};  // kNoMember while there is none.
  Term term;
  LogIndex committed;
  LogIndex applied;
  std::uint32_t feature_level = 0;  // The cluster's, as of `applied`.
  bool learner = false;
  // It leads, and has done so for an election timeout, in which holders could renew their leases.
  bool may_expire = false;
  std::optional<std::string> problem;  // Why the state is not kServing.
  // The store is being reloaded, so nothing may be answered from it, whatever the state.
  bool corrupt = false;

  bool operator==(const MemberStatus&) const = default;
};

// The replicated log, as the code that answers calls sees it. Each `done` runs exactly once, on the
// member's thread, and may run before the method returns.
class Consensus {
 public:
  virtual ~Consensus() = default;

  // Has the command applied at most once, riding out elections. `done` gets what
  // StateMachine::Apply returned here. After errors::kTimedOut it may or may not have been applied;
  // errors::kNoLeader and errors::kTooManyRequests mean that it was not. `call` may be null; once
  // it is done(), a command that has not left is dropped. `urgent` commands, such as renewals, may
  // pass a full queue.
  virtual void Propose(std::string command, CallPtr call, bool urgent,
                       std::function<void(Result<Outcome>)> done) = 0;
  // Succeeds once the state holds every write that was acknowledged, anywhere, before this call.
  virtual void ReadIndex(std::function<void(const Status&)> done) = 0;

  // Answers the Cluster and Repair services, and MoveLeader. The caller has been authorised. With
  // `brief`, MemberList leaves out peer URLs.
  virtual void ServeCluster(CallPtr call, bool brief) = 0;
  // A backup of the whole member as of now, in the format of a snapshot file. The chunks may be cut
  // and joined freely.
  virtual std::unique_ptr<StateReader> Backup() = 0;
  // Fill in the members, timeouts and warnings, and the samples about replication.
  virtual void Describe(holdfastpb::DescribeResponse& out) const = 0;
  virtual void Measure(holdfastpb::MetricsResponse& out) const = 0;
  // Asks the other members for their links and proxies, which DescribePeerStatus then adds to what
  // Describe gave. It needs no majority, and takes a second at most.
  virtual void CollectPeerStatus(std::function<void()> done) = 0;
  virtual void DescribePeerStatus(holdfastpb::DescribeResponse& out) const = 0;
  // Puts the question to the StateMachine::ReportUsage of every member, this one too, in the same
  // way. `asker` is a user, or empty for root. One that asks too often is refused.
  virtual void CollectUsage(std::string asker, std::string question, UsageAnswered done) = 0;
  // From the cluster's record of events.
  virtual void ListEvents(const holdfastpb::EventsRequest& request,
                          holdfastpb::EventsResponse& out) const = 0;
  // Adds to that record, and to the log.
  virtual void RecordEvent(std::string_view kind, LogLevel level, const std::string& text) = 0;

  [[nodiscard]] virtual const MemberStatus& status() const = 0;
  // The best guess at the replicated clock now; exact on the leader. Never an input to Apply.
  [[nodiscard]] virtual ClusterTime clock() const = 0;
  // Asks for a turn soon, after the input that is ready has been read.
  virtual void Wake() = 0;
};
}  // namespace holdfast
