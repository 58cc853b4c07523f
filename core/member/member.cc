#include "core/member/member.h"

#include <fmt/core.h>

#include "core/api/errors.h"
#include "core/api/feed.pb.h"
#include "core/api/node.pb.h"
#include "core/base/checksum.h"
#include "core/cluster/bootstrap.h"
#include "core/member/replica.h"
#include "core/member/restore.h"
#include "core/storage/files.h"

namespace holdfast {
Member::Member(MemberOptions options, const ServerOptions& server, Env env, Instant now)
    : options_(std::move(options)), server_options_(server), env_(std::move(env)), now_(now) {}

Member::~Member() = default;

Result<std::unique_ptr<Member>> Member::Open(MemberOptions options, const ServerOptions& server,
                                             Env env, Instant now) {
  HOLDFAST_CHECK(!options.peer_urls.empty());
  std::unique_ptr<Member> member(new Member(std::move(options), server, std::move(env), now));
  HOLDFAST_TRY(member->OpenDirectory());
  return member;
}

Status Member::OpenDirectory() {
  const auto stored = storage::ReadIdentity(env_.files);
  Status status = stored.ok() ? storage::RemovePartialFiles(env_.files) : stored.error();
  if (status.ok())
    status = *stored && (*stored)->in_cluster() ? Resume(**stored) : StartBootstrap(*stored);
  if (status.ok() || status.error().code != Code::kDataLoss) return status;
  // It cannot know its votes, so it can only come back as a new member (thesis, 3.8).
  if (options_.join.empty() && options_.initial_cluster.size() <= 1) return status;
  env_.log.Fault(status.error().ToString() + "; setting the data aside, to join as a new member");
  HOLDFAST_TRY(PrepareToRejoin(env_, options_.peer_urls));
  return OpenDirectory();
}

Status Member::Resume(storage::MemberIdentity identity) {
  if (!identity.fenced.empty()) {
    env_.log.Fault(identity.fenced);
    fenced_ = identity;
    return {};
  }
  const bool force = options_.force_new_cluster;
  if (std::exchange(identity.force_new_cluster, force) == force) {
    if (force) env_.log.Warn("--force-new-cluster is ignored, as it was set at the last start too");
    return StartReplica(identity);
  }
  if (force) {
    HOLDFAST_ASSIGN(const StateSummary before, ExamineDirectory(env_.files));
    if (before.recovered) {
      env_.log.Warn(
          "--force-new-cluster has done its work here. To recover again, use `holdfast recover`");
    } else if (before.members.size() > 1) {
      HOLDFAST_TRY(SeedFromOwnLog(env_.files, env_.RandomId(), env_.WallTime(now_)));
      env_.log.Warn(fmt::format(
          "--force-new-cluster: unless the old cluster still works, this member founds a new one "
          "alone. Any write after revision {} that only the others held is then lost",
          Raw(before.revision)));
      return OpenDirectory();
    }
  }
  HOLDFAST_TRY(storage::WriteIdentity(env_.files, identity));
  return StartReplica(identity);
}

Status Member::StartBootstrap(const std::optional<storage::MemberIdentity>& stored) {
  storage::MemberIdentity identity = stored.value_or(storage::MemberIdentity());
  if (!stored) {
    identity.directory = env_.RandomId();
    HOLDFAST_TRY(storage::WriteIdentity(env_.files, identity));
  }
  // Copies of this directory, as in a machine image, must not pass for each other. A founder keeps
  // its id across restarts, as the cluster may have been founded with it meanwhile.
  identity.directory = options_.join.empty()
                           ? Checksum(options_.peer_urls.front(), identity.directory) | 1
                           : env_.RandomId();
  HOLDFAST_TRY(storage::SetAllAside(env_.files, /*keep_in_use=*/false));
  bootstrap_ = std::make_unique<Bootstrap>(options_, env_, identity, now_);
  return {};
}

Status Member::StartReplica(const storage::MemberIdentity& identity) {
  HOLDFAST_ASSIGN(Recovery recovery, OpenDataDir(options_, env_, identity));
  const KvStateMachine& machine = *recovery.machine;
  replica_ = std::make_unique<Replica>(options_, server_options_, env_, std::move(recovery), now_);
  env_.log.Info(fmt::format("this is member {:x} of cluster {:x}, at revision {}",
                            Raw(identity.member), Raw(identity.cluster), Raw(machine.revision())));
  bootstrap_.reset();
  return {};
}

MemberState Member::state() const {
  return replica_ ? replica_->status().state : fenced_ ? MemberState::kFenced : bootstrap_->state();
}

std::string Member::WhyNotServing() const {
  return replica_  ? replica_->status().problem.value_or("")
         : fenced_ ? fenced_->fenced
                   : bootstrap_->WaitingFor();
}

void Member::Serve(CallPtr call) {
  const Method method = call->info().method;
  const bool answers = MayAnswer(state(), method);
  if (replica_ && (answers || state() != MemberState::kCatchingUp))
    return replica_->Serve(std::move(call));
  if (answers && method == Method::kHealth) {
    holdfastpb::HealthResponse health;
    holdfastpb::HealthRequest request;  // It is alive, and only not ready.
    if (!request.ParseFromString(call->request()) || !request.serializable())
      health.set_problem(WhyNotServing());
    return call->Reply(health.SerializeAsString());
  }
  if (fenced_ && method == Method::kSurvey) {  // So that its proxies return to the real cluster.
    holdfastpb::SurveyResponse survey;
    survey.mutable_header()->set_cluster_id(Raw(fenced_->cluster));
    survey.set_problem(WhyNotServing());
    survey.set_fenced(true);
    return call->Reply(survey.SerializeAsString());
  }
  if (answers && method == Method::kClusterInit && bootstrap_) {
    bootstrap_->Init(now_, call);
    return env_.wake();
  }
  // A stream's messages cannot wait for a listener.
  if (fenced_ || early_.size() >= kMaxEarlyCalls || InfoOf(method).shape == CallShape::kBothStream)
    return call->Finish(errors::kUnhealthy.Because(WhyNotServing()));
  early_.emplace_back(now_, std::move(call));
}

void Member::ReleaseEarlyCalls() {
  if (early_.empty()) return;
  if (replica_ && state() != MemberState::kCatchingUp) {
    for (auto& [since, call] : std::exchange(early_, {})) replica_->Serve(std::move(call));
  }
  for (; !early_.empty() && now_ - early_.front().first > kEarlyCallTimeout; early_.pop_front())
    early_.front().second->Finish(errors::kNoLeader.Because(WhyNotServing()));
}

void Member::AddReader(std::shared_ptr<ReaderLink> link) {
  new_readers_.push_back(std::move(link));
  env_.wake();
}

void Member::OnFrame(std::string frame) {
  frames_.emplace_back(std::move(frame));
  env_.wake();
}

void Member::OnRefused(const std::string& url) {
  refused_.push_back(url);
  env_.wake();
}

Instant Member::Turn(Instant now) {
  const Duration lag = now > due_ ? now - due_ : Duration();
  now_ = now;
  PeerInput input{{}, std::exchange(refused_, {})};
  input.messages.reserve(frames_.size());
  for (const SharedBytes& frame : std::exchange(frames_, {})) {
    if (std::optional<Envelope> envelope = DecodeEnvelope(frame)) {
      input.messages.push_back(std::move(*envelope));
    } else {
      env_.log.Warn("dropped a malformed message from a peer");
    }
  }
  if (replica_) {
    for (auto& link : std::exchange(new_readers_, {})) replica_->AddReader(std::move(link));
    due_ = replica_->Turn(now, lag, std::move(input));
    exit_ = replica_->exit();
  } else if (bootstrap_) {
    due_ = BootstrapTurn(input);
  } else {
    FencedTurn(input);
  }
  ReleaseEarlyCalls();
  return due_;
}

Instant Member::BootstrapTurn(const PeerInput& input) {
  if (entering()) {
    Status entered = bootstrap_->Persist();
    if (entered.ok()) entered = StartReplica(*bootstrap_->identity());
    if (!entered.ok()) exit_ = {ExitCode::kDiskFailed, entered.error().message};
    return now_;
  }
  for (const Envelope& envelope : input.messages) bootstrap_->OnMessage(now_, envelope);
  const Instant due = bootstrap_->Turn(now_);
  exit_ = bootstrap_->exit();
  return entering() ? now_ : due;
}

// It tells the other members of its cluster, which then stop too.
void Member::FencedTurn(const PeerInput& input) {
  PeerTransport transport(env_.network, fenced_->cluster, fenced_->member);
  for (const Envelope& envelope : input.messages) {
    if (envelope.cluster != fenced_->cluster || !envelope.message.has_ping()) continue;
    transport.SendTo(envelope.message.ping().url(), envelope.from,
                     MakeRefusal(peer::Refusal::FENCED, fenced_->fenced));
  }
}

void Member::Stop() {
  stopping_ = true;
  if (replica_) replica_->Stop();
  env_.wake();
}

bool Member::stopped() const { return replica_ ? replica_->stopped() : stopping_; }
ClusterId Member::cluster() const { return replica_ ? replica_->status().cluster : ClusterId(); }
bool Member::entering() const { return bootstrap_ && bootstrap_->identity(); }
bool Member::current() const { return replica_ && replica_->current(); }
bool Member::may_back_up() const { return current() && replica_->may_snapshot(); }
std::unique_ptr<StateReader> Member::Backup() { return replica_->Backup(); }
void Member::ReportBackup(const BackupReport& report) { replica_->ReportBackup(report); }
}  // namespace holdfast
