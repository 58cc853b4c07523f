#pragma once
#include <cstddef>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "core/api/local_call.h"
#include "core/feed/protocol.h"

namespace holdfast::feed {
// The bytes of the messages of any number of feeds.
struct Traffic {
  std::uint64_t sent = 0;
  std::uint64_t received = 0;
};

// A proxy's end of one feed. It gathers what a turn has to say into few messages, queues what
// arrives for the next turn, and pings to tell a quiet upstream from a unresponsive one.
class FeedClient {
 public:
  // `wake` asks for a turn. The hello and whatever is added before the first Flush are the opening.
  FeedClient(Service& upstream, std::shared_ptr<const Credentials> credentials,
             const holdfastpb::FeedHello& hello, Traffic& traffic, std::function<void()> wake);
  ~FeedClient();
  FeedClient(const FeedClient&) = delete;
  FeedClient& operator=(const FeedClient&) = delete;

  // The message to which to add about `bytes`. After the opening, only once it is open().
  holdfastpb::FeedUp& Out(std::size_t bytes);
  // Sends, at the end of a turn. It pings sooner when `busy`, that is, when clients are waiting.
  // Returns when it wants the next turn.
  Instant Flush(Instant now, bool busy);

  // Takes the next message that has arrived, if there is one.
  bool Next(Instant now, holdfastpb::FeedDown& down);
  // Why the feed is over. Messages may still be waiting.
  [[nodiscard]] const std::optional<Error>& ended() const { return ended_; }
  [[nodiscard]] bool open() const { return open_; }
  // Since when an answer has been due, allowing for the time that its question takes to send.
  // kNever if none is.
  [[nodiscard]] Instant awaiting_since() const { return awaiting_since_; }

 private:
  void Send();

  Traffic& traffic_;
  std::shared_ptr<LocalCall> call_;
  holdfastpb::FeedUp out_;
  std::size_t out_bytes_ = 0;
  std::deque<std::string> inbox_;
  std::optional<Error> ended_;
  bool open_ = false;
  bool busy_ = false;
  Instant quiet_since_;
  Instant awaiting_since_ = kNever;
  std::size_t sent_unanswered_ = 0;  // Bytes sent since the upstream last spoke.
};
}  // namespace holdfast::feed
