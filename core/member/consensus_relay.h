#pragma once
#include "core/server/consensus.h"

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
  void ReadIndex(std::function<void(const Status&)> done) override {
    to_->ReadIndex(std::move(done));
  }
  void ServeCluster(CallPtr call, bool brief) override {
    to_->ServeCluster(std::move(call), brief);
  }
  std::unique_ptr<StateReader> Backup() override { return to_->Backup(); }
  void Describe(holdfastpb::DescribeResponse& out) const override { to_->Describe(out); }
  void Measure(holdfastpb::MetricsResponse& out) const override { to_->Measure(out); }
  void CollectPeerStatus(std::function<void()> done) override {
    to_->CollectPeerStatus(std::move(done));
  }
  void DescribePeerStatus(holdfastpb::DescribeResponse& out) const override {
    to_->DescribePeerStatus(out);
  }
  void ListEvents(const holdfastpb::EventsRequest& request,
                  holdfastpb::EventsResponse& out) const override {
    to_->ListEvents(request, out);
  }
  void RecordEvent(std::string_view kind, LogLevel level, const std::string& text) override {
    to_->RecordEvent(kind, level, text);
  }
  const MemberStatus& status() const override { return to_ != nullptr ? to_->status() : none_; }
  ClusterTime clock() const override { return to_ != nullptr ? to_->clock() : ClusterTime(); }
  void Wake() override {
    if (to_ != nullptr) to_->Wake();
  }

 private:
  Consensus* to_ = nullptr;
  MemberStatus none_;
};
}  // namespace holdfast
