#include "core/member/member.h"

#include <fmt/core.h>

#include <deque>

#include "core/api/errors.h"
#include "core/api/node.pb.h"
#include "core/base/checksum.h"
#include "core/cluster/bootstrap.h"
#include "core/member/consensus_relay.h"
#include "core/member/replica.h"
#include "core/member/restore.h"
#include "core/server/rpc_server.h"
#include "core/storage/files.h"

namespace holdfast {
namespace {
// Calls that come before the member has entered a cluster. Past either bound they fail.
constexpr std::size_t kMaxEarlyCalls = 1024;
constexpr Duration kEarlyCallPatience = 3s;

class WholeMember : public Member {
 public:
  WholeMember(MemberOptions options, const ServerOptions& frontend, Env world, Instant now)
      : options_(std::move(options)),
        frontend_options_(frontend),
        world_(std::move(world)),
        now_(now) {}

  Status Open() {
    auto identity = storage::ReadIdentity(world_.files);
    Status status = identity.ok() ? storage::RemovePartialFiles(world_.files) : identity.error();
    if (status.ok())
      status = *identity && (*identity)->born() ? Resume(**identity) : AwaitBirth(*identity);
    if (status.ok() || status.error().code != Code::kDataLoss) return status;
    // It cannot know what it promised, so it can only come back as somebody else.
    if (options_.join.empty() && options_.initial_cluster.size() <= 1) return status;
    world_.log.Fault(status.error().ToString() +
                     "; setting the data aside, to join as a new member");
    HOLDFAST_TRY(PrepareToRejoin(world_, options_.peer_urls));
    return Open();
  }

  void Serve(CallPtr call) override {
    const Method method = call->info().method;
    if (frontend_ && (replica_->status().state != MemberState::kCatchingUp ||
                      MayAnswer(MemberState::kCatchingUp, method)))
      return frontend_->Serve(std::move(call));
    if (method == Method::kHealth) {
      holdfastpb::HealthResponse health;
      holdfastpb::HealthRequest request;  // One that waits is alive, and only not ready.
      if (!request.ParseFromString(call->request()) || !request.serializable())
        health.set_problem(Awaited());
      return call->Reply(health.SerializeAsString());
    }
    if (method == Method::kClusterInit && birth_) {
      birth_->Init(now_, call);
      return world_.wake();
    }
    // A stream's messages cannot wait for a listener.
    if (early_.size() >= kMaxEarlyCalls || fenced_ ||
        InfoOf(method).shape == CallShape::kBothStream)
      return call->Finish(errors::kUnhealthy.Because(Awaited()));
    early_.emplace_back(now_, std::move(call));
  }

  void OnFrame(std::string frame) override {
    frames_.emplace_back(std::move(frame));
    world_.wake();
  }

  void OnRefused(const std::string& url) override {
    refused_.push_back(url);
    world_.wake();
  }

  Instant Turn(Instant now) override {
    const Duration lag = now > due_ ? now - due_ : Duration();
    now_ = now;
    due_ = replica_ ? ReplicaTurn(lag) : fenced_ ? FencedTurn() : BirthTurn();
    ReleaseEarlyCalls();
    return due_;
  }

  void Stop() override {
    stopping_ = true;
    if (replica_) replica_->Stop();
    world_.wake();
  }
  bool stopped() const override { return replica_ ? replica_->stopped() : stopping_; }
  const Exit* exit() const override {
    const std::optional<Exit>& exit = exit_ || fenced_ ? exit_
                                      : replica_       ? replica_->context().exit
                                                       : birth_->exit();
    return exit ? &*exit : nullptr;
  }
  const Context* context() const override { return replica_ ? &replica_->context() : nullptr; }
  RpcServer* frontend() override { return frontend_.get(); }
  ClusterId cluster() const override { return replica_ ? replica_->status().cluster : ClusterId(); }
  bool entering() const override { return !replica_ && birth_ && birth_->identity(); }
  void ReportBackup(const BackupReport& report) override { replica_->ReportBackup(report); }
  bool current() const override {
    return replica_ && replica_->status().leader != kNoMember && !replica_->status().unfit &&
           !frontend_->damage();
  }
  std::unique_ptr<StateReader> Backup() override { return replica_->Backup(); }

 private:
  [[nodiscard]] std::string Awaited() const {
    return fenced_    ? fenced_->fenced
           : replica_ ? replica_->status().unfit.value_or("")
                      : birth_->WaitingFor();
  }

  void ReleaseEarlyCalls() {
    if (replica_ && replica_->status().state != MemberState::kCatchingUp) {
      for (auto& [since, call] : std::exchange(early_, {})) frontend_->Serve(std::move(call));
    }
    for (; !early_.empty() && now_ - early_.front().first > kEarlyCallPatience; early_.pop_front())
      early_.front().second->Finish(errors::kNoLeader.Because(Awaited()));
  }

  Status Resume(storage::MemberIdentity identity) {
    if (!identity.fenced.empty()) {
      world_.log.Fault(identity.fenced);
      fenced_ = identity;
      return {};
    }
    if (options_.force_new_cluster ==
        std::exchange(identity.force_new_cluster, options_.force_new_cluster)) {
      if (options_.force_new_cluster)
        world_.log.Warn("--force-new-cluster is ignored, as it was set at the last start too");
      return Start(identity);
    }
    if (options_.force_new_cluster) {
      const Result<StateSummary> before = ExamineDirectory(world_.files);
      HOLDFAST_TRY(before);
      if (before->recovered) {
        world_.log.Warn(
            "--force-new-cluster has done its work here. To recover again, use `holdfast recover`");
      } else if (before->members.size() > 1) {
        HOLDFAST_TRY(SeedFromOwnLog(world_.files, world_.RandomId(), world_.WallTime(now_)));
        world_.log.Warn(fmt::format(
            "--force-new-cluster: unless the old cluster still works, this member founds a new one "
            "alone. Any write after revision {} that only the others held is then lost",
            Raw(before->revision)));
        return Open();
      }
    }
    HOLDFAST_TRY(storage::WriteIdentity(world_.files, identity));
    return Start(identity);
  }

  Instant FencedTurn() {
    refused_.clear();
    OpenFrames([&](const Envelope& envelope) {
      if (envelope.cluster != fenced_->cluster || !envelope.note.has_ping()) return;
      peer::PeerMessage note;
      note.mutable_refusal()->set_reason(peer::Refusal::FENCED);
      note.mutable_refusal()->set_text(fenced_->fenced);
      PeerTransport(world_.network, fenced_->cluster, fenced_->member)
          .SendTo(envelope.note.ping().url(), envelope.from, note);
    });
    return kNever;
  }

  Status AwaitBirth(const std::optional<storage::MemberIdentity>& stored) {
    storage::MemberIdentity unborn = stored.value_or(storage::MemberIdentity());
    if (!stored) {
      unborn.directory = world_.RandomId();
      HOLDFAST_TRY(storage::WriteIdentity(world_.files, unborn));
    }
    // Copies of this directory, as in a machine image, must not pass for each other. A founder
    // keeps its id across restarts, as the cluster may have been founded with it meanwhile.
    unborn.directory = options_.join.empty()
                           ? Checksum(options_.peer_urls.front(), unborn.directory) | 1
                           : world_.RandomId();
    HOLDFAST_TRY(storage::SetAllAside(world_.files, /*keep_in_use=*/false));
    birth_.emplace(options_, world_, unborn, now_);
    return {};
  }

  Status BeBorn() {
    HOLDFAST_TRY(birth_->Persist());
    return Start(*birth_->identity());
  }

  Status Start(const storage::MemberIdentity& identity) {
    auto frontend = std::make_unique<RpcServer>(
        frontend_options_, relay_,
        ServerEnv{world_.log, world_.audit, world_.hasher, world_.random_bytes});
    Result<Recovery> recovery = Recover(options_, world_, identity, *frontend);
    HOLDFAST_TRY(recovery);
    const std::unique_ptr<StateLoader> state = std::move(recovery->state);
    frontend_ = std::move(frontend);
    replica_.emplace(options_, world_, identity, std::move(*recovery), *frontend_, *frontend_,
                     now_);
    relay_.Attach(*replica_);
    if (state) state->Install();
    replica_->CatchUp();
    world_.log.Info(fmt::format("this is member {:x} of cluster {:x}, at revision {}",
                                Raw(identity.member), Raw(identity.cluster),
                                Raw(frontend_->revision())));
    return {};
  }

  template <typename Take>
  void OpenFrames(Take take) {
    for (const SharedBytes& frame : std::exchange(frames_, {})) {
      if (std::optional<Envelope> envelope = DecodeEnvelope(frame)) {
        take(std::move(*envelope));
      } else {
        world_.log.Warn("dropped a malformed message from a peer");
      }
    }
  }

  Instant BirthTurn() {
    if (!birth_->identity()) {
      OpenFrames([&](const Envelope& envelope) { birth_->OnMessage(now_, envelope); });
      refused_.clear();
      const Instant due = birth_->Turn(now_);
      return birth_->identity() ? now_ : due;
    }
    if (const Status born = BeBorn(); !born.ok())
      exit_ = {ExitCode::kDiskFailed, born.error().message};
    return now_;
  }

  Instant ReplicaTurn(Duration lag) {
    replica_->BeginTurn(now_, lag);
    OpenFrames([&](Envelope envelope) { replica_->OnMessage(std::move(envelope)); });
    for (const std::string& url : std::exchange(refused_, {})) replica_->OnRefused(url);
    frontend_->BeginTurn(now_);
    const Instant due = replica_->EndTurn();
    if (const Context& context = replica_->context();
        context.exit && context.exit->code == ExitCode::kRejoin) {
      std::vector<std::string> contacts;
      for (const MemberInfo& member : context.membership().members)
        contacts.push_back(member.peer_urls.front());
      const Status prepared = PrepareToRejoin(world_, contacts);
      if (!prepared.ok()) exit_ = {ExitCode::kDiskFailed, prepared.error().message};
    }
    if (!replica_->fenced().empty()) {
      storage::MemberIdentity identity = replica_->context().identity;
      identity.fenced = replica_->fenced();
      const Status written = storage::WriteIdentity(world_.files, identity);
      exit_ = {written.ok() ? ExitCode::kRejoin : ExitCode::kDiskFailed, identity.fenced};
    }
    return std::max(now_, std::min(due, frontend_->EndTurn(now_)));
  }

  MemberOptions options_;
  ServerOptions frontend_options_;
  Env world_;
  Instant now_;
  Instant due_ = kNever;
  std::vector<SharedBytes> frames_;
  std::vector<std::string> refused_;
  std::optional<Exit> exit_;
  bool stopping_ = false;

  std::optional<Bootstrap> birth_;
  std::optional<storage::MemberIdentity> fenced_;
  std::deque<std::pair<Instant, CallPtr>> early_;

  ConsensusRelay relay_;
  std::unique_ptr<RpcServer> frontend_;
  std::optional<Replica> replica_;
};
}  // namespace

Result<std::unique_ptr<Member>> Member::Open(MemberOptions options, const ServerOptions& frontend,
                                             Env world, Instant now) {
  HOLDFAST_CHECK(!options.peer_urls.empty());
  auto member = std::make_unique<WholeMember>(std::move(options), frontend, std::move(world), now);
  HOLDFAST_TRY(member->Open());
  return std::unique_ptr<Member>(std::move(member));
}
}  // namespace holdfast
