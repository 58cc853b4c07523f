#include <fmt/core.h>

#include "core/api/errors.h"
#include "core/api/etcd/kv.pb.h"
#include "core/api/parse.h"
#include "core/server/handlers/calls.h"
#include "core/state/apply/apply.h"
#include "core/state/apply/validate.h"
#include "core/state/mvcc/range_read.h"

namespace holdfast {
namespace {
namespace pb = etcdserverpb;

// A range that fits in this is answered in the turn in which it is ready.
constexpr std::size_t kFirstSliceBytes = 64 << 10;
constexpr std::size_t kMaxSpareBytes = 1 << 20;
constexpr std::int64_t kRecordFraming = 48;  // Tags, lengths, revisions and a lease.
// A larger answer is read twice, first to learn its size, rather than held whole.
constexpr std::size_t kMaxHeldBytes = 8 << 20;
// Protobuf cannot encode more.
constexpr std::size_t kMaxAnswerBytes = (std::size_t{2} << 30) - (std::size_t{8} << 20);
// How long a read may keep compacted history in memory.
constexpr Duration kMaxPinAge = 60s;
// The same for any user but root, while the store is so far over its quota that writes wait.
constexpr Duration kMaxPinAgeWhenFull = 1s;

// The most work of one request, as in RequestCost. Nothing else runs on a member meanwhile.
constexpr std::int64_t kMaxWork = 64 << 20;
constexpr std::int64_t kMaxWorkOfRoot = 256 << 20;
constexpr int kMaxAttempts = 8;

class RangeCall : public IncrementalCall {
 public:
  RangeCall(const LocalMember& member, const Identity& who, RangeQuery query, bool stream)
      : member_(member),
        root_(who.root),
        query_(std::move(query)),
        prefix_size_(who.jail().size()),
        read_(std::in_place, *member.store.keys, query_, prefix_size_),
        keys_(member.store.keys, query_.range, read_->revision()),
        header_(member.Header()),
        began_(member.now),
        mode_(stream ? Mode::kStreaming : Mode::kGathering) {
    if (!stream) wire::AppendHeader(out_, header_);
  }

  void Step(Call& call) override {
    if (!std::exchange(sized_, true) && mode_ == Mode::kGathering) Reserve(call);
    Step(call, kSliceBytes);
  }

  void Check(Call& call) override {
    const std::int64_t quota = member_.options.quota_bytes;
    const bool full = quota >= 0 && member_.store.bytes() - quota > quota / 16;
    if (member_.now - began_ > (full && !root_ ? kMaxPinAgeWhenFull : kMaxPinAge)) {
      HOLDFAST_TRY_OR_FINISH(&call, keys_->CheckReadable(query_.range, read_->revision()));
    }
  }

  // Returns about how many bytes it read.
  std::size_t FirstStep(Call& call) {
    Step(call, kFirstSliceBytes);
    return std::max(out_.size(), out_.capacity() / 2);
  }

  [[nodiscard]] bool sends_early() const override { return mode_ == Mode::kSendingParts; }

 private:
  // A Range begins by gathering, and goes on to the next two if its answer proves large.
  enum class Mode : std::uint8_t { kGathering, kMeasuring, kSendingParts, kStreaming };

  void Step(Call& call, std::size_t size) {
    const bool last = read_->Step(size, out_);
    if (last) read_->Finish(out_);
    if (member_.RedirectIfUnable(call) || TurnAwayIfDamaged(call)) return;
    if (measured_ + out_.size() > kMaxAnswerBytes && mode_ != Mode::kSendingParts) {
      return call.Finish(errors::kAnswerTooLarge.Because("use a limit, or RangeStream"));
    }
    switch (mode_) {
      case Mode::kGathering:
        if (last) return call.Reply(out_);
        if (out_.size() <= kMaxHeldBytes) return;
        if (call.info().takes_parts) mode_ = Mode::kMeasuring;
        return call.AnnounceLarge();
      case Mode::kMeasuring:
        return Measure(call, last);
      case Mode::kSendingParts:
        return SendPart(call, last);
      case Mode::kStreaming:
        return SendChunk(call, last);
    }
  }

  // A buffer that grew by doubling would copy half of a huge answer in one turn. Unused capacity is
  // free.
  void Reserve(const Call& call) {
    if (query_.limit != 0 || query_.keys_only || query_.filters()) return;
    const Totals all = keys_->tree().Sum(query_.range);
    const auto most = static_cast<std::size_t>(all.bytes + all.keys * kRecordFraming);
    const std::size_t held =
        call.info().takes_parts ? kMaxHeldBytes + 2 * kSliceBytes : kMaxAnswerBytes;
    out_.reserve(std::min(most, held));
  }

  // The member knows only whether its present keys are damaged, and a snapshot may have replaced
  // these.
  bool TurnAwayIfDamaged(Call& call) const {
    if (keys_->damage()) member_.Redirect(call, std::string(kStateDamaged));
    return call.done();
  }

  void Measure(Call& call, bool last) {
    measured_ += out_.size();
    out_.clear();
    // A call that may wait long for its client must not keep the large buffer.
    if (out_.capacity() > 4 * kSliceBytes || last) out_.shrink_to_fit();
    if (!last) return;
    call.Announce(measured_);
    mode_ = Mode::kSendingParts;
    query_.revision = read_->revision();
    read_.emplace(*keys_, query_, prefix_size_);
    wire::AppendHeader(out_, header_);
  }

  void SendPart(Call& call, bool last) {
    if (last ? out_.size() != measured_ : out_.size() >= measured_) {
      return call.Finish(Error(Code::kInternal, "holdfast: a range changed while it was read"));
    }
    measured_ -= out_.size();
    if (!out_.empty()) call.Send(out_);
    out_.clear();
    if (last) call.Finish({});
  }

  void SendChunk(Call& call, bool last) {
    if (last) wire::AppendHeader(out_, header_);
    if (out_.empty()) return;
    std::string chunk;
    wire::AppendBytes(chunk, pb::RangeStreamResponse::kRangeResponseFieldNumber, out_);
    out_.clear();
    call.Send(chunk);
    if (last) call.Finish({});
  }

  const LocalMember& member_;
  bool root_;
  RangeQuery query_;
  std::size_t prefix_size_;
  std::optional<RangeRead> read_;
  MvccStore::Pin keys_;
  wire::Header header_;
  Instant began_;
  Mode mode_;
  bool sized_ = false;
  std::size_t measured_ = 0;  // The bytes of the answer that are not yet sent.
  std::string out_;
};

void Read(HandlerContext& context, Request request, RangeQuery query) {
  const MvccStore& keys = *context.member.store.keys;
  const std::size_t prefix_size = request.who().jail().size();
  if (prefix_size > 0) query.range = request.who().Locate(query.range);
  HOLDFAST_TRY_OR_FINISH(request.call, keys.CheckReadable(query.range, query.revision));
  const bool stream = request.method() == Method::kRangeStream;
  const bool now = context.queue.MayReadNow(request.who());
  if (now && query.range.single() && !stream) {
    std::string out = std::move(context.member.spare_answer);
    out.clear();
    wire::AppendHeader(out, context.member.Header());
    RangeRead(keys, query, prefix_size).Finish(out);
    context.queue.CountRead(request.who(), out.size());
    if (!context.member.RedirectIfUnable(*request.call)) request.call->Reply(out);
    if (out.size() <= kMaxSpareBytes) context.member.spare_answer = std::move(out);
    return;
  }
  auto job = std::make_unique<RangeCall>(context.member, request.who(), std::move(query), stream);
  if (now) context.queue.CountRead(request.who(), job->FirstStep(*request.call));
  if (!request.call->done()) context.incremental.Add(std::move(request), std::move(job));
}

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
  const Store& store = context.member.store;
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
  const auto retry = [&context, attempt](const Request& write, const Result<Outcome>& outcome) {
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
      [&context, retry](Request ready, const Message& /*message*/, const RequestCost& cost) {
        context.writes.Propose(std::move(ready), cost, retry);
      });
}

void ReadInTxn(HandlerContext& context, Request request, const pb::TxnRequest& txn) {
  const auto read = [&context](const Request& ready, const pb::TxnRequest& parsed,
                               const RequestCost& /*cost*/) {
    std::string out;
    wire::AppendHeader(out, context.member.Header());
    const Status status = ReadTxn(context.member.store, ready.who(), parsed, out);
    if (context.member.RedirectIfUnable(*ready.call)) return;
    HOLDFAST_TRY_OR_FINISH(ready.call, status);
    ready.call->Reply(out);
  };
  ServeWithCost(context, std::move(request), txn, read);
}
}  // namespace

void ServeRange(HandlerContext& context, Request request) {
  Result<RangeQuery> query = RangeQuery::Parse(request.bytes());
  HOLDFAST_TRY_OR_FINISH(request.call, query);
  if (query->serializable) return Read(context, std::move(request), std::move(*query));
  if (context.member.consensus.status().learner)
    return request.call->Finish(errors::kNotForLearner);
  context.authorizer.AfterReadIndex(std::move(request),
                                    [&context, query = std::move(*query)](Request ready) mutable {
                                      Read(context, std::move(ready), std::move(query));
                                    });
}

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
        wire::AppendHeader(message, context.member.Header(outcome->revision));
        context.incremental.Add(applied,
                                AwaitGarbageCollection(context.member.store, std::move(message)));
        return true;
      });
}
}  // namespace holdfast
