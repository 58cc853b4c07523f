#include "core/api/errors.h"
#include "core/api/etcd/kv.pb.h"
#include "core/api/parse.h"
#include "core/server/handlers/calls.h"
#include "core/state/apply/kv_commands.h"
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

class RangeJob : public Job {
 public:
  RangeJob(const Serving& serving, RangeQuery query, std::size_t hidden, bool stream)
      : serving_(serving),
        query_(std::move(query)),
        hidden_(hidden),
        read_(std::in_place, *serving.store.keys, query_, hidden),
        keys_(serving.store.keys, query_.range, read_->revision()),
        header_(serving.Header()),
        began_(serving.now),
        mode_(stream ? Mode::kStreaming : Mode::kGathering) {
    if (!stream) wire::AppendHeader(out_, header_);
  }

  void Step(Call& call) override {
    if (!std::exchange(sized_, true) && mode_ == Mode::kGathering) Reserve(call);
    Step(call, kSliceBytes);
  }

  void Step(Call& call, std::size_t size) {
    if (serving_.now - began_ > kMaxPinAge) {
      HOLDFAST_TRY_OR_FINISH(&call, keys_->CheckReadable(query_.range, read_->revision()));
    }
    const bool last = read_->Step(size, out_);
    if (last) read_->Finish(out_);
    if (serving_.TurnAwayIfDistrusted(call) || TurnAwayIfDamaged(call)) return;
    if (measured_ + out_.size() > kMaxAnswerBytes && mode_ != Mode::kSendingParts) {
      return call.Finish(errors::kAnswerTooLarge.Because("use a limit, or RangeStream"));
    }
    switch (mode_) {
      case Mode::kGathering:
        if (last) return call.Reply(out_);
        if (out_.size() <= kMaxHeldBytes) return;
        if (call.info().takes_parts) mode_ = Mode::kMeasuring;
        return call.Forewarn();
      case Mode::kMeasuring:
        return Measure(call, last);
      case Mode::kSendingParts:
        return SendPart(call, last);
      case Mode::kStreaming:
        return SendChunk(call, last);
    }
  }

  [[nodiscard]] bool sends_early() const override { return mode_ == Mode::kSendingParts; }

 private:
  // A Range begins by gathering, and goes on to the next two if its answer proves large.
  enum class Mode : std::uint8_t { kGathering, kMeasuring, kSendingParts, kStreaming };

  // Growing by doubling would copy half of a huge answer in one turn. Unused room costs nothing.
  void Reserve(const Call& call) {
    if (query_.limit != 0 || query_.keys_only || query_.filters()) return;
    const Totals all = keys_->tree().Sum(query_.range);
    const auto most = static_cast<std::size_t>(all.bytes + all.keys * kRecordFraming);
    const std::size_t held =
        call.info().takes_parts ? kMaxHeldBytes + 2 * kSliceBytes : kMaxAnswerBytes;
    out_.reserve(std::min(most, held));
  }

  // The member's own verdict is on its present keys, and these may have been replaced since.
  bool TurnAwayIfDamaged(Call& call) const {
    if (keys_->damage()) serving_.Dismiss(call, std::string(kDistrusted));
    return call.done();
  }

  void Measure(Call& call, bool last) {
    measured_ += out_.size();
    out_.clear();
    // What was gathered must not stay with a job that may wait long for its client.
    if (out_.capacity() > 4 * kSliceBytes || last) out_.shrink_to_fit();
    if (!last) return;
    call.Announce(measured_);
    mode_ = Mode::kSendingParts;
    query_.revision = read_->revision();
    read_.emplace(*keys_, query_, hidden_);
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

  const Serving& serving_;
  RangeQuery query_;
  std::size_t hidden_;
  std::optional<RangeRead> read_;
  MvccStore::Pin keys_;
  wire::Header header_;
  Instant began_;
  Mode mode_;
  bool sized_ = false;
  std::size_t measured_ = 0;  // Of the answer, and not yet sent.
  std::string out_;
};

void Read(Desk& desk, Request request, RangeQuery query) {
  const MvccStore& keys = *desk.serving.store.keys;
  const std::size_t hidden = request.who().jail().size();
  if (hidden > 0) query.range = request.who().Locate(query.range);
  HOLDFAST_TRY_OR_FINISH(request.call, keys.CheckReadable(query.range, query.revision));
  const bool stream = request.method() == Method::kRangeStream;
  if (query.range.single() && !stream) {
    std::string out = std::move(desk.serving.spare_answer);
    out.clear();
    wire::AppendHeader(out, desk.serving.Header());
    RangeRead(keys, query, hidden).Finish(out);
    if (!desk.serving.TurnAwayIfDistrusted(*request.call)) request.call->Reply(out);
    if (out.size() <= kMaxSpareBytes) desk.serving.spare_answer = std::move(out);
    return;
  }
  auto job = std::make_unique<RangeJob>(desk.serving, std::move(query), hidden, stream);
  job->Step(*request.call, kFirstSliceBytes);
  if (!request.call->done()) desk.jobs.Add(std::move(request), std::move(job));
}

void ReadInTxn(Serving& serving, const Request& request, const pb::TxnRequest& txn) {
  std::string out;
  wire::AppendHeader(out, serving.Header());
  const Status status = ReadTxn(serving.store, request.who(), txn, out);
  if (serving.TurnAwayIfDistrusted(*request.call)) return;
  HOLDFAST_TRY_OR_FINISH(request.call, status);
  request.call->Reply(out);
}
}  // namespace

void ServeRange(Desk& desk, Request request) {
  Result<RangeQuery> query = RangeQuery::Parse(request.bytes());
  HOLDFAST_TRY_OR_FINISH(request.call, query);
  if (query->serializable) return Read(desk, std::move(request), std::move(*query));
  if (desk.serving.consensus.status().learner) return request.call->Finish(errors::kNotForLearner);
  desk.door.AfterReadIndex(std::move(request),
                           [&desk, query = std::move(*query)](Request ready) mutable {
                             Read(desk, std::move(ready), std::move(query));
                           });
}

void ServePut(Desk& desk, Request request) {
  thread_local pb::PutRequest put;  // Reused, to spare its allocations.
  HOLDFAST_TRY_OR_FINISH(request.call, ParseMessage(request.bytes(), put));
  HOLDFAST_TRY_OR_FINISH(request.call, ValidatePut(put));
  desk.writes.ProposeGrowth(std::move(request));
}

void ServeDeleteRange(Desk& desk, Request request) {
  pb::DeleteRangeRequest erase;
  HOLDFAST_TRY_OR_FINISH(request.call, ParseMessage(request.bytes(), erase));
  HOLDFAST_TRY_OR_FINISH(request.call, ValidateDelete(erase));
  desk.writes.Propose(std::move(request));
}

void ServeTxn(Desk& desk, Request request) {
  pb::TxnRequest txn;
  HOLDFAST_TRY_OR_FINISH(request.call, ParseMessage(request.bytes(), txn));
  const Result<TxnShape> shape = ValidateTxn(txn, desk.serving.options.max_txn_ops);
  HOLDFAST_TRY_OR_FINISH(request.call, shape);
  if (shape->puts) return desk.writes.ProposeGrowth(std::move(request));
  if (shape->deletes) return desk.writes.Propose(std::move(request));
  if (shape->serializable) return ReadInTxn(desk.serving, request, txn);
  desk.door.AfterReadIndex(std::move(request), [&desk, txn = std::move(txn)](const Request& ready) {
    ReadInTxn(desk.serving, ready, txn);
  });
}

void ServeCompact(Desk& desk, Request request) {
  pb::CompactionRequest compaction;
  HOLDFAST_TRY_OR_FINISH(request.call, ParseMessage(request.bytes(), compaction));
  if (!compaction.physical()) return desk.writes.Propose(std::move(request));
  desk.writes.Propose(
      request, request.bytes(), {}, [&desk, request](const Result<Outcome>& outcome) {
        if (!outcome.ok())
          return desk.door.Refuse(*request.call, request.who().user, outcome.error());
        std::string message;
        wire::AppendHeader(message, desk.serving.Header(outcome->revision));
        desk.jobs.Add(request, AwaitOwnSweep(desk.serving.store, std::move(message)));
      });
}
}  // namespace holdfast
