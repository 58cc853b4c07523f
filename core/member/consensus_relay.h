#pragma once
#include "core/member/consensus.h"

namespace holdfast {
// The frontend must exist before the disk is read, to take the snapshot, and the replica only can
// afterwards. This stands in for the replica until then, and where there is none at all.
class ConsensusRelay : public Consensus {
 public:
  void Attach(Consensus& to) { to_ = &to; }

  void Propose(std::string command, CallPtr call, bool urgent,
               std::function<void(Result<Outcome>)> done) override {
    to_->Propose(std::move(command), std::move(call), urgent, std::move(done));
  }
  void Barrier(std::function<void(const Status&)> done) override { to_->Barrier(std::move(done)); }
  void ServeCluster(CallPtr call, bool brief) override {
    to_->ServeCluster(std::move(call), brief);
  }
  std::unique_ptr<StateReader> Backup() override { return to_->Backup(); }
  void Describe(holdfastpb::DescribeResponse& out) const override { to_->Describe(out); }
  void Measure(holdfastpb::MetricsResponse& out) const override { to_->Measure(out); }
  void Canvass(std::function<void()> done) override { to_->Canvass(std::move(done)); }
  void DescribeCanvassed(holdfastpb::DescribeResponse& out) const override {
    to_->DescribeCanvassed(out);
  }
  void Recount(const holdfastpb::EventsRequest& request,
               holdfastpb::EventsResponse& out) const override {
    to_->Recount(request, out);
  }
  const Standing& standing() const override { return to_ != nullptr ? to_->standing() : none_; }
  ClusterTime clock() const override { return to_ != nullptr ? to_->clock() : ClusterTime(); }
  void Wake() override {
    if (to_ != nullptr) to_->Wake();
  }

 private:
  Consensus* to_ = nullptr;
  Standing none_;
};
}  // namespace holdfast
