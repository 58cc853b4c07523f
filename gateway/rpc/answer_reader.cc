#include "gateway/rpc/answer_reader.h"

#include <utility>

#include "core/api/errors.h"
#include "gateway/http/memory_charge.h"

namespace holdfast::gateway {
AnswerReader::AnswerReader(Loop& loop, Method method, std::shared_ptr<AnswerVisitor> visitor,
                           AnswerClient client, std::function<void()> on_room)
    : loop_(loop),
      method_(method),
      visitor_(std::move(visitor)),
      client_(std::move(client)),
      on_room_(std::move(on_room)) {}

void AnswerReader::Announce(std::size_t size) {
  if (!stopped_ && !end_) scanner_.AddMessage(announced_ = size);
}

void AnswerReader::Add(std::string_view head, const SharedBytes& tail) {
  if (stopped_ || end_) return;
  const std::size_t size = head.size() + tail.size();
  if (announced_ == 0) Announce(size);
  HOLDFAST_CHECK(size <= announced_);
  announced_ -= size;
  if (!head.empty()) scanner_.AddPart(SharedBytes(std::string(head)));
  scanner_.AddPart(tail);
  needs_input_ = false;
  if (!CountHeld()) {
    scanner_ = {};
    end_ = errors::kTooManyRequests.Because("too many large answers are waiting to be read");
  }
  Resume();
}

void AnswerReader::End(const Status& status) {
  if (!end_) end_ = status;
  Resume();
}

bool AnswerReader::HasRoom() {
  constexpr std::size_t kRoomBytes = std::size_t{128} * 1024;
  const bool room =
      !stopped_ && !end_ && (scanner_.held() < kRoomBytes || needs_input_) && client_.has_room();
  wants_room_ |= !room;
  return room;
}

void AnswerReader::Resume() { ScheduleSlice(/*later=*/false); }

void AnswerReader::ScheduleSlice(bool later) {
  constexpr std::uint64_t kBulkBytes = 1 << 20;
  if (stopped_ || std::exchange(due_, true)) return;
  auto slice = [self = shared_from_this()] { self->ReadSlice(); };
  if (scanner_.position() >= kBulkBytes && InfoOf(method_).duration != CallDuration::kUnbounded) {
    return loop_.PostponeBulk(std::move(slice));
  }
  later ? loop_.Postpone(std::move(slice)) : loop_.DeferIfFree(std::move(slice));
}

void AnswerReader::Stop() {
  stopped_ = true;
  scanner_ = {};  // It holds the part that it is showing by itself.
}

void AnswerReader::ReadSlice() {
  constexpr std::size_t kSliceBytes = 2 * FieldScanner::kRunBytes;
  using Step = FieldScanner::Step;
  due_ = false;
  const std::uint64_t start = scanner_.position();
  while (!stopped_ && (scanner_.held() == 0 || client_.has_room())) {
    if (scanner_.held() > 0 && scanner_.position() - start >= kSliceBytes) {
      ScheduleSlice(/*later=*/true);
      break;
    }
    const Step step = scanner_.Next(*visitor_);
    if (step == Step::kMalformed) return Finish(Unreadable());
    if (step == Step::kMessageBegin) visitor_->OnMessageBegin();
    if (step == Step::kMessageEnd) visitor_->OnMessageEnd();
    if (step != Step::kNeedsInput) continue;
    if (end_) return Finish(end_->ok() && !idle() ? Status(Unreadable()) : *end_);
    needs_input_ = true;
    break;
  }
  if (stopped_) return;
  CountHeld();
  if (std::exchange(wants_room_, false) && HasRoom()) on_room_();
}

void AnswerReader::Finish(const Status& status) {
  if (stopped_) return;
  scanner_ = {};
  CountHeld();
  stopped_ = true;
  visitor_->OnEnd(status);
}

bool AnswerReader::CountHeld() {
  const std::size_t held = scanner_.held() < MemoryCharge::kUnitBytes ? 0 : scanner_.held();
  return std::exchange(counted_, held) == held || client_.hold(held);
}

Error AnswerReader::Unreadable() {
  return {Code::kInternal, "the cluster's answer could not be read"};
}
}  // namespace holdfast::gateway
