#include "core/member/member.h"

#include <fmt/core.h>

#include <deque>

#include "core/api/errors.h"
#include "core/api/node.pb.h"
#include "core/disk/files.h"
#include "core/member/birth.h"
#include "core/member/replica.h"
#include "core/member/serve/frontend.h"

namespace holdfast {
namespace {
// Calls that come before the member has entered a cluster. Past either bound they fail.
constexpr std::size_t kMaxEarlyCalls = 1024;
constexpr Duration kEarlyCallPatience = 3s;

class WholeMember : public Member {
 public:
  WholeMember(MemberOptions options, const FrontendOptions& frontend, World world, Instant now)
      : options_(std::move(options)),
        frontend_options_(frontend),
        world_(std::move(world)),
        now_(now) {}

  Status Open() {
    auto identity = disk::ReadIdentity(world_.files);
    HOLDFAST_TRY(identity);
    HOLDFAST_TRY(disk::RemovePartialFiles(world_.files));
    if (*identity && (*identity)->born()) return Start(**identity);
    disk::Identity unborn = identity->value_or(disk::Identity());
    if (!*identity) {
      unborn.directory = world_.RandomId();
      HOLDFAST_TRY(disk::WriteIdentity(world_.files, unborn));
    }
    birth_.emplace(options_, world_, unborn.directory);
    birth_->Turn(now_);  // A cluster of one needs to wait for nobody.
    return birth_->identity() ? BeBorn() : Status();
  }

  void Serve(CallPtr call) override {
    if (frontend_) return frontend_->Serve(std::move(call));
    if (call->info().method == Method::kHealth) {
      holdfastpb::HealthResponse health;
      health.set_problem(birth_->Awaited());
      return call->Reply(health.SerializeAsString());
    }
    // A stream's messages cannot wait for a listener.
    if (early_.size() >= kMaxEarlyCalls ||
        InfoOf(call->info().method).shape == CallShape::kBothStream) {
      return call->Finish(errors::kUnhealthy.Because(birth_->Awaited()));
    }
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
    due_ = replica_ ? ReplicaTurn(lag) : BirthTurn();
    frames_.clear();
    refused_.clear();
    return due_;
  }

  void Stop() override {
    stopping_ = true;
    if (replica_) replica_->Stop();
    world_.wake();
  }
  bool stopped() const override { return replica_ ? replica_->stopped() : stopping_; }
  const Exit* exit() const override {
    const std::optional<Exit>& exit = exit_      ? exit_
                                      : replica_ ? replica_->context().exit
                                                 : birth_->exit();
    return exit ? &*exit : nullptr;
  }
  const Context* context() const override { return replica_ ? &replica_->context() : nullptr; }
  const Frontend* frontend() const override { return frontend_.get(); }

 private:
  // The log comes first, so that an identity without one is a sure sign of damage.
  Status BeBorn() {
    const disk::Identity identity = *birth_->identity();
    HOLDFAST_TRY(disk::LogFile(world_.files, identity.directory, options_.segment_bytes).Create());
    HOLDFAST_TRY(disk::WriteIdentity(world_.files, identity));
    return Start(identity);
  }

  Status Start(const disk::Identity& identity) {
    replica_.emplace(options_, world_, identity, now_);
    auto frontend = std::make_unique<Frontend>(
        frontend_options_, *replica_,
        FrontendWorld{world_.log, world_.audit, world_.hasher, world_.random_bytes});
    world_.log.Info(fmt::format("this is member {:x} of cluster {:x}", Raw(identity.member),
                                Raw(identity.cluster)));
    return {};
  }

  MemberOptions options_;
  FrontendOptions frontend_options_;
  World world_;
};
}  // namespace
}  // namespace holdfast
