#include "proxy/cache/mirror_read.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "core/api/errors.h"

namespace holdfast::proxy {
namespace {
constexpr std::size_t kStepBytes = 256 << 10;
// Looking at a record takes about as long as copying this many bytes.
constexpr std::size_t kRecordCost = 128;
constexpr std::size_t kMaxGatheredBytes = 1 << 20;
// Protobuf cannot encode more.
constexpr std::size_t kMaxMeasuredBytes = (std::size_t{2} << 30) - (std::size_t{8} << 20);
// A smaller answer is copied for less than it costs to share it.
constexpr std::size_t kMinSharedAnswerBytes = 4096;
}  // namespace

MirrorRead::MirrorRead(CallPtr call, RangeQuery query, RecordSet::Snapshot records,
                       std::size_t hidden, const wire::Header& header)
    : call_(std::move(call)),
      query_(std::move(query)),
      records_(std::move(records)),
      hidden_(hidden),
      header_(header) {
  Rewind();
}

void MirrorRead::Rewind() {
  answer_.emplace(query_, hidden_);
  block_ = index_ = 0;
  out_.reserve(256);
  wire::AppendHeader(out_, header_);
}

void MirrorRead::SkipFolder(std::string_view folder) {
  const auto inside = [folder](const RecordPtr& record) {
    return record->key().starts_with(folder);
  };
  // The first block that ends outside the folder.
  const std::size_t first = block_;
  for (std::size_t high = records_.blocks(); block_ < high;) {
    const std::size_t middle = std::midpoint(block_, high);
    const std::span<const RecordPtr> block = records_.block(middle);
    !block.empty() && inside(block.back()) ? block_ = middle + 1 : high = middle;
  }
  if (block_ == records_.blocks()) return;
  if (block_ != first) index_ = 0;
  const std::span<const RecordPtr> rest = records_.block(block_).subspan(index_);
  index_ += static_cast<std::size_t>(std::ranges::partition_point(rest, inside) - rest.begin());
}

MirrorRead::State MirrorRead::Read() {
  const std::size_t full = out_.size() + kStepBytes;
  std::size_t work = 0;
  while (block_ < records_.blocks() && answer_->wants_more()) {
    const std::span<const RecordPtr> block = records_.block(block_);
    std::string_view folder;
    for (; index_ < block.size() && answer_->wants_more() && folder.empty(); ++index_) {
      if (work >= kStepBytes) return State::kReading;
      const Record& record = *block[index_];
      if (!record.intact()) return State::kDamaged;
      work += kRecordCost + record.encoded().size();
      answer_->Add(record, out_);
      folder = answer_->Folder(record);
    }
    if (folder.empty()) {
      ++block_;
      index_ = 0;
    } else {
      SkipFolder(folder);
    }
  }
  if (!answer_->Drain(out_, full)) return State::kReading;
  answer_->Finish(static_cast<std::int64_t>(records_.count()), out_);
  return State::kDone;
}

MirrorRead::State MirrorRead::Step() {
  if (call_->done()) return State::kDone;
  const State state = Read();
  if (state == State::kDamaged) return state;
  const bool last = state == State::kDone;
  if (mode_ == Mode::kMeasuring) {
    measured_ += out_.size();
    out_.clear();
    if (last) {
      out_.shrink_to_fit();
      call_->Announce(measured_);
      mode_ = Mode::kSendingParts;
      Rewind();
    }
  } else if (last || (sending() && !out_.empty())) {
    const std::size_t size = out_.size();
    size < kMinSharedAnswerBytes ? call_->Send(out_)
                                 : call_->Send({}, SharedBytes(std::move(out_)));
    out_.clear();
    if (last) call_->Finish({});
    if (!last) out_.reserve(size + size / 4);
  } else if (out_.size() > kMaxGatheredBytes) {
    if (call_->info().takes_parts) mode_ = Mode::kMeasuring;
    call_->AnnounceLarge();
  }
  if (!sending() && measured_ + out_.size() > kMaxMeasuredBytes) {
    call_->Finish(errors::kAnswerTooLarge.Because("use a limit, or RangeStream"));
  }
  return call_->done() ? State::kDone : State::kReading;
}
}  // namespace holdfast::proxy
