#include "core/server/rpc_server.h"

#include <algorithm>

#include "core/api/errors.h"
#include "core/server/handlers/top_calls.h"

namespace holdfast {
namespace {
// On top of this, a turn frees twice the changes that it made, so that sweeping keeps up.
constexpr std::size_t kGarbageSlice = 128;
constexpr std::size_t kMaxGarbageSlice = 32 << 10;

std::size_t ChangesAfter(const MvccStore& keys, Revision revision) {
  std::size_t changes = 0;
  keys.ScanChanges(revision + 1, 0,
                   [&](const Change& /*change*/) { return ++changes < kMaxGarbageSlice; });
  return changes;
}

// `etcdctl endpoint health` lists the alarms, and a probe's certificate seldom names a user.
bool IsProbeOfAlarms(const Call& call) {
  if (call.info().method != Method::kAlarm) return false;
  const Credentials& shown = *call.info().credentials;
  return shown.token.empty() && shown.user.empty() && !shown.certificate_name.empty() &&
         !IsWrite(Method::kAlarm, call.request());
}
}  // namespace

RpcServer::RpcServer(const ServerOptions& options, KvStateMachine& machine, Consensus& consensus,
                     ServerEnv env)
    : machine_(machine),
      member_(options, machine.store(), consensus, std::move(env)),
      revision_before_turn_(machine.revision()) {
  machine.store().slice_keys = options.slice_keys;
  machine.SetObserver(this);
}

void RpcServer::Serve(CallPtr call) {
  member_.NoteCaller();
  if (member_.RedirectIfUnable(*call)) return;
  HOLDFAST_TRY_OR_FINISH(call, member_.CheckCall(*call));
  const Method method = call->info().method;
  if (Reader::Serves(method)) {
    StartReaders();
    return reader_->Serve(std::move(call));
  }
  if (method != Method::kHealth && method != Method::kMetrics) member_.meter.Begin(*call);
  if (method == Method::kLeaseKeepAlive) return keep_alives_.Serve(call);
  if (IsProbeOfAlarms(*call)) return ServeAlarmList(member_, call);
  if (InfoOf(method).permission == Permission::kAnybody) {
    return ServeWithoutPermission(std::move(call));
  }
  authorizer_.Admit(std::move(call), enqueue_);
}

void RpcServer::ServeWithoutPermission(CallPtr call) {
  using enum Method;
  switch (call->info().method) {
    case kAuthenticate:
      return ServeAuthenticate(handlers_, call);
    case kEnrol:
      return enrolment_.Serve(call);
    case kHealth:
      return ServeHealth(member_, call);
    case kMetrics: {
      const ReaderLink::Load load = publisher_.load();
      return ServeMetrics(handlers_, load.watches, load.feeds, std::move(call));
    }
    case kMemberList:
      return ServeMemberList(member_, authenticator_, call);
    case kStatus:
      return ServeStatus(member_, authenticator_, call);
    default:
      return call->Finish(kNotServedByMember);
  }
}

void RpcServer::StartReaders() {
  if (!reader_) {
    const auto wake = [this] { member_.Wake(); };
    link_ = std::make_shared<ReaderLink>(
        [this] {
          if (!reader_turn_follows_) member_.Wake();
        },
        [this] {
          if (!answers_follow_) member_.Wake();
        });
    publisher_.Add(link_);
    std::vector<ReaderLink::Message> first;
    link_->Receive(first);
    reader_ = std::make_unique<Reader>(*link_, std::get<StateVersion>(std::move(first.front())),
                                       *this, wake);
  }
  for (auto& link : std::exchange(new_links_, {})) publisher_.Add(std::move(link));
}

// While the log is replayed, there is nobody to tell.
void RpcServer::Publish() {
  if (reader_) publisher_.Publish();
}

void RpcServer::AnnounceTrust() {
  const HostTable::Row& trust = member_.store.hosts.trust();
  if (trust == announced_trust_ || member_.env.certificates == nullptr) return;
  announced_trust_ = trust;
  member_.env.certificates->on_trust(trust ? *trust : std::string());
}

void RpcServer::BeginTurn(Instant now) {
  member_.now = now;
  member_.meter.BeginTurn(now);
  reader_turn_follows_ = answers_follow_ = true;
  StartReaders();
  InvalidateStreamsIfDamaged();
  const MemberState state = member_.status().state;
  if (std::exchange(last_state_, state) != state && state != MemberState::kServing) EndStreams();
  // Renewals go first, so that they win over an expiry of the same turn.
  keep_alives_.Turn();
  logins_.Turn();
  authorizer_.Turn();
  leader_tasks_.Turn();
  writes_.Turn();
  queue_.BeginTurn();
  // Twice, so that a read whose caller must first be identified joins this turn's ReadIndex.
  for (int round = 0; round < 2; ++round) {
    reader_->BeginTurn(now);
    if (!publisher_.AnswerQuestions()) break;
    member_.NoteCaller();
  }
  publisher_.Refresh();
  answers_follow_ = false;
}

Instant RpcServer::EndTurn(Instant now) {
  member_.now = now;
  if (std::exchange(last_command_, machine_.last_command()) != machine_.last_command()) {
    member_.NoteCaller();
  }
  Publish();
  AnnounceTrust();
  reader_turn_follows_ = false;
  Instant next = reader_->EndTurn(now);
  CollectGarbage();
  next = std::min(next, incremental_.Turn());
  const bool waiters_left = deletions_.Turn();
  InvalidateStreamsIfDamaged();
  // The member has a turn with each heartbeat, which is soon enough for the meter.
  member_.meter.EndTurn();
  if (waiters_left) return now;
  next = std::min({next, queue_.next_turn(), publisher_.next_refresh()});
  return member_.keys().has_garbage() ? std::min(next, std::max(now, next_collection_)) : next;
}

void RpcServer::EndStreams() {
  const MemberState state = member_.status().state;
  if (state == MemberState::kRepairing) OnCorruption();
  keep_alives_.RedirectAll(member_.problem());
  if (!MayAnswer(state, Method::kRange)) incremental_.RedirectAll(member_.problem());
}

void RpcServer::OnKeysReplaced() {
  invalidated_ = false;
  Publish();
}

void RpcServer::OnCorruption() {
  invalidated_ = member_.keys().damage().has_value();
  const std::string reason(kStateDamaged);
  publisher_.OnCorruption();
  keep_alives_.RedirectAll(reason);
  incremental_.RedirectAll(reason);
}

// A read finds damage when it verifies a record's checksum.
void RpcServer::InvalidateStreamsIfDamaged() {
  if (member_.store.keys->damage() && !invalidated_) OnCorruption();
}

std::string RpcServer::ReportUsage(std::string_view question) const {
  return ReportOwnUsage(member_, question);
}

Duration RpcServer::rest() const { return member_.RestFor({}); }

// Frees a slice of the history that has been compacted.
void RpcServer::CollectGarbage() {
  MvccStore& keys = *machine_.store().keys;
  const Revision before = std::exchange(revision_before_turn_, keys.revision());
  if (!keys.has_garbage()) return;
  std::size_t slice = 2 * ChangesAfter(keys, before);
  if (member_.now >= next_collection_) {
    next_collection_ = member_.now + rest();
    slice += kGarbageSlice;
  }
  if (slice > 0) keys.CollectGarbage(slice);
}
}  // namespace holdfast
