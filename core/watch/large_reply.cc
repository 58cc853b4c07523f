#include "core/watch/large_reply.h"

#include "core/api/errors.h"

namespace holdfast::watch {
namespace {
// Room in a fragment for the fields beside the events.
constexpr std::size_t kEnvelopeBytes = 64;
// A smaller reply is gathered, and sent whole.
constexpr std::size_t kMaxHeldBytes = 2 << 20;
}  // namespace

void SendEvents(Call& call, const wire::Header& header, std::int64_t id, const SharedBytes& events,
                std::size_t fragment_bytes, bool more) {
  thread_local std::string head;
  const std::size_t limit = fragment_bytes - kEnvelopeBytes;
  std::string_view rest = events.view();
  do {
    const bool cut = fragment_bytes != 0 && rest.size() > limit;
    const std::string_view part = rest.substr(0, cut ? FragmentSize(rest, limit) : rest.size());
    rest.remove_prefix(part.size());
    Encode(header, {.id = id, .fragment = more || !rest.empty()}, head);
    call.Send(head, events.Slice(part));
  } while (!rest.empty());
}

bool LargeReply::Add(const EventBatch& events, std::string after) {
  const bool last = after.empty();
  after_ = std::move(after);
  const SharedBytes bytes = events.pieces().empty() ? SharedBytes() : events.pieces().front().bytes;
  if (phase_ == Phase::kSendingParts) {
    SendPart(bytes, last);
    return last;
  }
  if (!events.pieces().empty()) events_ += events.pieces().front().events;
  if (phase_ == Phase::kMeasuring) {
    unsent_ += bytes.size();
    if (last) phase_ = Phase::kSendingParts;
    return false;
  }
  held_ += bytes.view();
  const bool full = held_.size() > (fragment_bytes_ != 0 ? fragment_bytes_ : kMaxHeldBytes);
  if (last ? begun_ || !held_.empty() : full && fragment_bytes_ != 0) {
    SendEvents(call_, header_, id_, SharedBytes(std::exchange(held_, {})), fragment_bytes_, !last);
    begun_ = true;
  } else if (full && call_.info().takes_parts) {
    unsent_ = held_.size();
    held_.clear();
    phase_ = Phase::kMeasuring;
  }
  return last;
}

void LargeReply::SendPart(const SharedBytes& events, bool last) {
  // A compaction at this very revision takes the previous values out of its events.
  if (last ? events.size() != unsent_ : events.size() > unsent_) {
    return call_.Finish(errors::kUnhealthy.Because("a revision was compacted while it was sent"));
  }
  if (events.size() == 0) return;
  std::string head;
  if (!std::exchange(begun_, true)) {
    Encode(header_, {.id = id_}, head);
    call_.Announce(head.size() + unsent_);
  }
  unsent_ -= events.size();
  call_.Send(head, events);
}
}  // namespace holdfast::watch
