#include "core/server/admission/large_answer_call.h"

#include "core/api/errors.h"
#include "core/state/apply/large_answer.h"

namespace holdfast {
namespace {
// It keeps history in memory, which is freed no later than this.
constexpr Duration kMaxAnswerTime = 5min;

class LargeAnswerCall final : public IncrementalCall {
 public:
  LargeAnswerCall(const ServingView& member, Outcome outcome, bool applied)
      : member_(member), answer_(std::move(outcome.large)), applied_(applied), began_(member.now) {
    wire::AppendHeader(out_, member.HeaderAt(outcome.revision));
  }

  void Step(Call& call) override {
    if (!measured_) return Measure(call);
    std::string slice;
    const bool last = answer_->Read(kSliceBytes, slice);
    if (answer_->damaged() || member_.damaged()) return GiveUp(call, std::string(kStateDamaged));
    out_ += slice;
    if (!out_.empty() && (in_parts_ || last)) call.Send({}, SharedBytes(std::exchange(out_, {})));
    if (last) call.Finish({});
  }

  void Check(Call& call) override {
    if (member_.now - began_ > kMaxAnswerTime) GiveUp(call, "the client reads too slowly");
  }
  [[nodiscard]] bool sends_early() const override { return in_parts_; }
  [[nodiscard]] bool applied() const override { return applied_; }
  void EndApplied(Call& call) override {
    call.Finish(errors::kTimedOut.Because("the write was applied, but its answer was not sent"));
  }

 private:
  void Measure(Call& call) {
    if (!std::exchange(started_, true) && !applied_ && !call.info().takes_parts)
      call.AnnounceLarge();
    measured_ = answer_->Measure(kSliceBytes);
    if (!measured_) return;
    in_parts_ = call.info().takes_parts;
    const std::size_t size = out_.size() + answer_->size();
    in_parts_ ? call.Announce(size) : out_.reserve(size);
  }

  void GiveUp(Call& call, const std::string& reason) {
    applied_ ? EndApplied(call) : member_.Redirect(call, reason);
  }

  const ServingView& member_;
  std::shared_ptr<LargeAnswer> answer_;
  const bool applied_;
  const Instant began_;
  bool started_ = false;
  bool measured_ = false;
  bool in_parts_ = false;
  std::string out_;
};
}  // namespace

std::unique_ptr<IncrementalCall> SendLargeAnswer(const ServingView& member, Outcome outcome,
                                                 bool applied) {
  return std::make_unique<LargeAnswerCall>(member, std::move(outcome), applied);
}
}  // namespace holdfast
