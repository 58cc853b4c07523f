#pragma once
#include <string>

#include "core/api/service.h"
#include "core/watch/replies.h"

namespace holdfast::watch {
// Sends the events of one revision that is too large to read in one turn. Clients expect them in
// one reply, so the stream may send nothing else meanwhile.
//
// It sends fragments if the watch allows them. Otherwise it has the revision read twice: first to
// learn the reply's size, and then to send it in parts.
class LargeReply {
 public:
  // `fragment_bytes` is 0 if the watch takes no fragments.
  LargeReply(Call& call, const wire::Header& header, std::int64_t id, std::size_t fragment_bytes)
      : call_(call), header_(header), id_(id), fragment_bytes_(fragment_bytes) {}

  // Takes the next events, which end at `after` as in HistoryCursor, or if that is empty with the
  // revision. Returns whether the reply is complete.
  bool Add(const EventBatch& events, std::string after);

  [[nodiscard]] std::int64_t id() const { return id_; }
  // Where reading goes on, as in HistoryCursor.
  [[nodiscard]] const std::string& after() const { return after_; }
  [[nodiscard]] std::size_t events() const { return events_; }
  // Whether some of it has been sent, so that it can be given up only by ending the stream.
  [[nodiscard]] bool begun() const { return begun_; }

 private:
  enum class Phase : std::uint8_t { kGathering, kMeasuring, kSendingParts };

  void SendPart(const SharedBytes& events, bool last);

  Call& call_;
  const wire::Header header_;
  const std::int64_t id_;
  const std::size_t fragment_bytes_;
  Phase phase_ = Phase::kGathering;
  std::string after_;
  std::string held_;
  std::size_t unsent_ = 0;
  std::size_t events_ = 0;
  bool begun_ = false;
};

// Sends whole events as one reply, or as fragments of about `fragment_bytes` unless that is 0. With
// `more`, the last one is a fragment too.
void SendEvents(Call& call, const wire::Header& header, std::int64_t id, const SharedBytes& events,
                std::size_t fragment_bytes, bool more = false);
}  // namespace holdfast::watch
