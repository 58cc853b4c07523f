#include <fmt/core.h>

#include "core/api/errors.h"
#include "core/api/etcd/kv.pb.h"
#include "core/api/parse.h"
#include "core/server/admission/large_answer_call.h"
#include "core/server/handlers/calls.h"
#include "core/server/handlers/txn_read.h"
#include "core/state/apply/request_ranges.h"
#include "core/state/apply/validate.h"

namespace holdfast {
namespace {
namespace pb = etcdserverpb;

// The most work of one request, as in RequestCost.
constexpr std::int64_t kMaxWork = 64 << 20;
constexpr std::int64_t kMaxWorkOfRoot = 256 << 20;
constexpr int kMaxAttempts = 8;

Error TooMuchWork(const RequestCost& cost, std::int64_t limit) {
  if (cost.answer > cost.work / 2) {
    return errors::kAnswerTooLarge.Because(fmt::format(
        "a transaction, or a delete with prev_kv, may read {} MiB; use a limit, or Range",
        limit >> 20));
  }
  return errors::kTooManyOperations.Because(
      "the transaction's compares and ranges cover too many keys or bytes; split it, or use Range");
}

// Runs `serve(request, message, cost)`, at once if the request is cheap, and otherwise when the
// fair queue lets it. Refuses a request that is too much work.
template <typename Message, typename Serve>
void ServeWithCost(HandlerContext& context, Request request, const Message& message,
                   const Serve& serve) {
  Store& store = context.member.store;
  if (!ReadyFor(store, request.who(), message)) return context.deletions.Hold(std::move(request));
  const RequestCost cheap = EstimateCost(store, request.who(), message,
                                         {.max_work = FairQueue::kMaxCheapWork, .local = true});
  if (cheap.work + cheap.delete_work <= FairQueue::kMaxCheapWork) {
    return serve(std::move(request), message, cheap);
  }
  // The message is parsed again, since it takes many times the memory of the request.
  context.queue.SubmitCostly(std::move(request), [&context, &store, serve](Request ready) {
    Message parsed;
    if (!context.authorizer.Review(ready)) return std::int64_t{0};
    HOLDFAST_CHECK(ParseMessage(ready.bytes(), parsed).ok());
    if (!ReadyFor(store, ready.who(), parsed)) {
      context.deletions.Hold(std::move(ready));
      return std::int64_t{0};
    }
    const std::int64_t limit = ready.who().root ? kMaxWorkOfRoot : kMaxWork;
    const RequestCost cost =
        EstimateCost(store, ready.who(), parsed, {.max_work = limit, .local = true});
    if (cost.work > limit) {
      ready.call->Finish(TooMuchWork(cost, limit));
      return std::min(cost.work - cost.answer, limit);
    }
    serve(std::move(ready), parsed, cost);
    return cost.work + cost.delete_work;
  });
}

template <typename Message>
void Write(HandlerContext& context, Request request, const Message& message, int attempt = 1) {
  const auto intercept = [&context, attempt](const Request& write, const Result<Outcome>& outcome) {
    if (outcome.ok() && outcome->large) {
      context.incremental.Add(write, SendLargeAnswer(context.member, *outcome, /*applied=*/true));
      return true;
    }
    if (outcome.ok() || outcome.error() != errors::kCostChanged) return false;
    Request again = write;
    if (attempt == kMaxAttempts) {
      again.call->Finish(errors::kTooManyRequests.Because("its keys keep growing"));
    } else if (context.authorizer.Review(again)) {
      Message parsed;
      HOLDFAST_CHECK(ParseMessage(again.bytes(), parsed).ok());
      Write(context, std::move(again), parsed, attempt + 1);
    }
    return true;
  };
  ServeWithCost(
      context, std::move(request), message,
      [&context, intercept](Request ready, const Message& /*message*/, const RequestCost& cost) {
        context.writes.Propose(std::move(ready), cost, intercept);
      });
}

void ReadInTxn(HandlerContext& context, Request request, const pb::TxnRequest& txn) {
  const auto read = [&context](const Request& ready, const pb::TxnRequest& parsed,
                               const RequestCost& /*cost*/) {
    AnswerTxnRead(context, ready, parsed);
  };
  ServeWithCost(context, std::move(request), txn, read);
}
}  // namespace

void ServePut(HandlerContext& context, Request request) {
  thread_local pb::PutRequest put;  // Reused, to spare its allocations.
  HOLDFAST_TRY_OR_FINISH(request.call, ParseMessage(request.bytes(), put));
  HOLDFAST_TRY_OR_FINISH(request.call, ValidatePut(put));
  Write(context, std::move(request), put);
}

void ServeDeleteRange(HandlerContext& context, Request request) {
  pb::DeleteRangeRequest erase;
  HOLDFAST_TRY_OR_FINISH(request.call, ParseMessage(request.bytes(), erase));
  HOLDFAST_TRY_OR_FINISH(request.call, ValidateDelete(erase));
  Write(context, std::move(request), erase);
}

void ServeTxn(HandlerContext& context, Request request) {
  pb::TxnRequest txn;
  HOLDFAST_TRY_OR_FINISH(request.call, ParseMessage(request.bytes(), txn));
  const Result<TxnShape> shape = ValidateTxn(txn, context.member.options.max_txn_ops);
  HOLDFAST_TRY_OR_FINISH(request.call, shape);
  if (shape->puts || shape->deletes) return Write(context, std::move(request), txn);
  if (shape->serializable) return ReadInTxn(context, std::move(request), txn);
  context.authorizer.AfterReadIndex(std::move(request),
                                    [&context, txn = std::move(txn)](Request ready) {
                                      ReadInTxn(context, std::move(ready), txn);
                                    });
}

void ServeCompact(HandlerContext& context, Request request) {
  pb::CompactionRequest compaction;
  HOLDFAST_TRY_OR_FINISH(request.call, ParseMessage(request.bytes(), compaction));
  if (!compaction.physical()) return context.writes.Propose(std::move(request));
  context.writes.Propose(
      std::move(request), {}, [&context](const Request& applied, const Result<Outcome>& outcome) {
        if (!outcome.ok()) return false;
        std::string message;
        wire::AppendHeader(message, context.member.HeaderAt(outcome->revision));
        context.incremental.Add(applied,
                                AwaitGarbageCollection(context.member.store, std::move(message)));
        return true;
      });
}
}  // namespace holdfast
