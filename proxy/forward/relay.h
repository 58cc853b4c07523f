#pragma once
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "proxy/forward/resumable_range.h"
#include "proxy/upstream/callers.h"

namespace holdfast::proxy {
// One attempt at a call over the second connection to the upstream, which carries streams and the
// answers that are too large for the feed. Destroying it cancels the attempt.
class Relay {
 public:
  // No answer older than `at_least` is passed on. `parts` outlasts the attempt, so that the next
  // one can resume a large answer. `ended` is called once, and must not destroy this.
  Relay(const Env& env, UpstreamConnection& upstream, Call& client, const Caller& caller,
        Revision at_least, std::unique_ptr<ResumableRange>& parts, std::function<void()> ended);
  ~Relay();

  // Once it has ended: gives the client an answer that came whole, or else says what went wrong.
  Status Complete();
  // Whether the client has had no room for the answer for too long.
  bool Stalled();

  [[nodiscard]] bool ended() const { return call_->done(); }
  // Whether the answer has begun to go to the client.
  [[nodiscard]] bool streaming() const { return streaming_; }
  [[nodiscard]] bool repeatable() const { return repeatable_; }

 private:
  Status OnMessage(const SharedBytes& message);
  // For an answer in parts that cannot be resumed. `size` is that of the whole, with the first.
  Status PassPart(std::size_t size, const SharedBytes& part);
  // Whether an answer that begins like this may be shown. If so, nothing older will be.
  bool Accept(std::string_view answer);

  const Env& env_;
  UpstreamConnection& upstream_;
  Call& client_;
  std::shared_ptr<Usage> usage_;
  Revision at_least_;
  std::unique_ptr<ResumableRange>& parts_;
  const bool server_stream_ = InfoOf(client_.info().method).shape == CallShape::kServerStream;
  CallPtr call_;
  SharedBytes answer_;
  std::size_t announced_ = 0;  // What is still to come of such an answer.
  Status status_;
  Instant had_room_ = env_.now();
  bool streaming_ = false;
  bool repeatable_ = true;
};
}  // namespace holdfast::proxy
