#include "core/server/handlers/sliced_answer.h"

namespace holdfast {
namespace {
class SlicedAnswer : public IncrementalCall {
 public:
  SlicedAnswer(const LocalMember& member, CallerPtr caller, AnswerSlice slice)
      : member_(member), caller_(std::move(caller)), slice_(std::move(slice)) {}

  void Step(Call& call) override {
    if (sending_) return SendParts(call);
    const Result<IdentityPtr> who = member_.store.access.Identify(caller_->principal);
    HOLDFAST_TRY_OR_FINISH(&call, who);
    Gather(call, **who);
  }
  [[nodiscard]] bool sends_early() const override { return sending_; }

  void Gather(Call& call, const Identity& who) {
    const Result<bool> complete = slice_(who, parts_);
    HOLDFAST_TRY_OR_FINISH(&call, complete);
    if (!*complete || call.done()) return;
    wire::AppendHeader(parts_.emplace_front(), member_.Header());
    std::size_t size = 0;
    for (const std::string& part : parts_) size += part.size();
    if (size > kSliceBytes && call.info().takes_parts) {
      sending_ = true;
      return call.Announce(size);
    }
    std::string whole;
    whole.reserve(size);
    for (const std::string& part : parts_) whole += part;
    call.Reply(whole);
  }

 private:
  void SendParts(Call& call) {
    std::string slice;
    for (; !parts_.empty() && (slice.size() < kSliceBytes || parts_.front().empty());
         parts_.pop_front()) {
      slice += parts_.front();
    }
    call.Send(slice);
    if (parts_.empty()) call.Finish({});
  }

  const LocalMember& member_;
  CallerPtr caller_;
  AnswerSlice slice_;
  AnswerParts parts_;
  bool sending_ = false;
};
}  // namespace

void AnswerInSlices(HandlerContext& context, Request request, AnswerSlice slice) {
  auto answer = std::make_unique<SlicedAnswer>(context.member, request.caller, std::move(slice));
  answer->Gather(*request.call, request.who());
  if (!request.call->done()) context.incremental.Add(std::move(request), std::move(answer));
}
}  // namespace holdfast
