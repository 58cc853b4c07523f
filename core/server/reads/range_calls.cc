#include "core/server/reads/range_calls.h"

#include "core/api/errors.h"
#include "core/api/etcd/kv.pb.h"
#include "core/state/mvcc/reads/range_read.h"

namespace holdfast {
namespace {
namespace pb = etcdserverpb;

// A range that fits in this is answered in the turn in which it is ready.
constexpr std::size_t kFirstSliceBytes = 64 << 10;
constexpr std::size_t kLeastSharedBytes = 8 << 10;  // A smaller record is quicker to copy.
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

class RangeCall : public IncrementalCall {
 public:
  RangeCall(const ReaderView& member, const Identity& who, RangeQuery query, bool stream)
      : member_(member),
        root_(who.root),
        query_(std::move(query)),
        prefix_size_(who.jail().size()),
        read_(std::in_place, member.keys(), query_, prefix_size_),
        keys_(member.version.keys.pin()->store(), query_.range, query_.revision),
        header_(member.Header()),
        began_(member.now),
        mode_(stream ? Mode::kStreaming : Mode::kGathering) {
    if (!stream) wire::AppendHeader(out_, header_);
  }

  void Step(Call& call) override {
    if (only_waits()) return;
    if (!std::exchange(sized_, true) && mode_ == Mode::kGathering) Reserve(call);
    Step(call, kSliceBytes);
  }

  void Check(Call& call) override {
    if (only_waits() && &*keys_ != &member_.keys()) {
      return member_.Redirect(call, "this member has been sent a snapshot");
    }
    const bool full = member_.version.facts->over_quota;
    if (member_.now - began_ > (full && !root_ ? kMaxPinAgeWhenFull : kMaxPinAge)) {
      const MvccView& keys = member_.version.keys;
      HOLDFAST_TRY_OR_FINISH(&call, keys.CheckReadable(query_.range, query_.revision));
    }
  }

  // Returns about how many bytes it read.
  std::size_t FirstStep(Call& call) {
    Step(call, kFirstSliceBytes);
    return call.done() && size_ > 0 ? size_ : kFirstSliceBytes;
  }

  [[nodiscard]] bool sends_early() const override { return mode_ == Mode::kSendingParts; }
  [[nodiscard]] bool only_waits() const override {
    return !sized_ && keys_->Rewriting(query_.range, query_.revision);
  }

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
        if (last) {
          size_ = out_.size();
          call.Send({}, SharedBytes(std::move(out_)));
          return call.Finish({});
        }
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
    if (!query_.separator.empty()) return;
    const Totals all = keys_->Sum(query_.range);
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

  const ReaderView& member_;
  bool root_;
  RangeQuery query_;
  std::size_t prefix_size_;
  std::optional<RangeRead> read_;
  MvccStore::Pin keys_;
  wire::Header header_;
  Instant began_;
  Mode mode_;
  bool sized_ = false;
  std::size_t size_ = 0;      // Of an answer that was sent whole.
  std::size_t measured_ = 0;  // The bytes of the answer that are not yet sent.
  std::string out_;
};

// The transport keeps the record until it has sent it.
SharedBytes Share(const Record& record) {
  return {std::shared_ptr<const void>(&record, [held = RecordPtr(&record)](const void*) {}),
          record.encoded()};
}
}  // namespace

void RangeCalls::Serve(Request request) {
  if (!authorizer_.Review(request)) return;
  Result<RangeQuery> query = RangeQuery::Parse(request.bytes());
  HOLDFAST_TRY_OR_FINISH(request.call, query);
  if (query->serializable) return Read(std::move(request), std::move(*query));
  const CallInfo& info = request.call->info();
  // A revision that this member has yet to reach may be in the past elsewhere.
  if (member_.Meets(info.freshness) && query->revision <= member_.version.keys.revision()) {
    return Read(std::move(request), std::move(*query));
  }
  if (member_.IsLearnerTo(info) && !info.freshness.given()) {
    return request.call->Finish(errors::kNotForLearner);
  }
  authorizer_.AfterReadIndex(std::move(request),
                             [this, query = std::move(*query)](Request&& ready) mutable {
                               Read(std::move(ready), std::move(query));
                             });
}

void RangeCalls::Read(Request&& request, RangeQuery&& query) {
  const MvccView& keys = member_.version.keys;
  if (request.call->info().freshness.min_revision > keys.revision()) {
    return request.call->Finish(
        errors::kFutureRevision.Because("the cluster has not reached min_revision"));
  }
  if (request.who().jailed) query.range = request.who().Locate(query.range);
  HOLDFAST_TRY_OR_FINISH(request.call, keys.CheckReadable(query.range, query.revision));
  if (query.revision == Revision()) query.revision = keys.revision();
  const bool stream = request.method() == Method::kRangeStream;
  const bool now =
      !keys.store().Rewriting(query.range, query.revision) && queue_.MayReadNow(request.who());
  if (now && query.range.single() && !stream) return ReadOneKey(request, query);
  auto call = std::make_unique<RangeCall>(member_, request.who(), std::move(query), stream);
  if (now) {
    member_.meter.TimeSlice(
        *request.call, [&] { queue_.CountRead(request.who(), call->FirstStep(*request.call)); });
  }
  if (!request.call->done()) incremental_.Add(std::move(request), std::move(call));
}

void RangeCalls::ReadOneKey(const Request& request, const RangeQuery& query) {
  Call& call = *request.call;
  std::string out = std::move(answer_);
  out.clear();
  wire::AppendHeader(out, member_.Header());
  SharedBytes large;
  if (query.reads_values() && !query.keys_only && !query.filters() && !request.who().jailed) {
    member_.keys().Scan(query.range, query.revision, [&](const Record& record) {
      const bool copied = record.encoded().size() < kLeastSharedBytes;
      if (copied) AppendRecord(out, pb::RangeResponse::kKvsFieldNumber, record);
      wire::AppendNumber(out, pb::RangeResponse::kCountFieldNumber, 1);
      if (copied) return true;
      large = Share(record);
      wire::AppendTag(out, pb::RangeResponse::kKvsFieldNumber, large.size());
      return true;
    });
  } else {
    RangeRead(member_.keys(), query, request.who().jail().size()).Finish(out);
  }
  queue_.CountRead(request.who(), out.size() + large.size());
  if (member_.RedirectIfUnable(call)) return;
  large.size() == 0 ? call.Send(out) : call.Send(out, large);
  call.Finish({});
  if (out.size() <= kMaxSpareBytes) answer_ = std::move(out);
}
}  // namespace holdfast
