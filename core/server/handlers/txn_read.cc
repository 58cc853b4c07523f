#include "core/server/handlers/txn_read.h"

#include "core/api/errors.h"
#include "core/api/parse.h"
#include "core/server/admission/large_answer_call.h"
#include "core/state/apply/apply.h"
#include "core/state/apply/request_ranges.h"

namespace holdfast {
namespace {
class TxnRead final : public IncrementalCall {
 public:
  TxnRead(LocalMember& member, CallerPtr caller) : member_(member), caller_(std::move(caller)) {}

  // Goes on with the compares. Once they are known, it reads the ranges at that revision.
  void Attempt(Call& call, const Identity& who, const etcdserverpb::TxnRequest& txn) {
    Result<Outcome> outcome = ReadTxn(member_.store, who, txn, checks_);
    if (member_.RedirectIfUnable(call)) return;
    if (!outcome.ok() && outcome.error() == errors::kDeletionUnfinished) return;
    HOLDFAST_TRY_OR_FINISH(&call, outcome);
    if (!outcome->large) return member_.Reply(call, outcome->body);
    answer_ = SendLargeAnswer(member_, std::move(*outcome), /*applied=*/false);
  }

  void Step(Call& call) override {
    if (answer_) return answer_->Step(call);
    const Result<IdentityPtr> who = member_.store.access.Identify(caller_->principal);
    HOLDFAST_TRY_OR_FINISH(&call, who);
    // It is parsed again, since it takes many times the memory of the request.
    etcdserverpb::TxnRequest txn;
    HOLDFAST_CHECK(ParseMessage(call.request(), txn).ok());
    if (ReadyFor(member_.store, **who, txn)) Attempt(call, **who, txn);
  }
  void Check(Call& call) override {
    if (answer_) answer_->Check(call);
  }
  [[nodiscard]] bool sends_early() const override { return answer_ && answer_->sends_early(); }

 private:
  LocalMember& member_;
  CallerPtr caller_;
  std::vector<RangeCheck> checks_;
  std::unique_ptr<IncrementalCall> answer_;
};
}  // namespace

void AnswerTxnRead(HandlerContext& context, const Request& request,
                   const etcdserverpb::TxnRequest& txn) {
  auto read = std::make_unique<TxnRead>(context.member, request.caller);
  read->Attempt(*request.call, request.who(), txn);
  if (!request.call->done()) context.incremental.Add(request, std::move(read));
}
}  // namespace holdfast
