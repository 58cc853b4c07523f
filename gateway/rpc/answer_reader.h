#pragma once
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string_view>

#include "core/api/methods.h"
#include "core/base/result.h"
#include "core/io/loop.h"
#include "gateway/common/field_scanner.h"
#include "gateway/http/exchange.h"

namespace holdfast::gateway {
// Takes the messages of one call.
class AnswerVisitor : public FieldVisitor {
 public:
  virtual void OnMessageBegin() {}
  virtual void OnMessageEnd() {}
  // The last call. If the status is good, no message was cut off. An error may be the reader's own,
  // and the call then needs cancelling.
  virtual void OnEnd(const Status& status) = 0;
};

// The client for whom answers are read. By default it always has room.
struct AnswerClient {
  static AnswerClient Of(Exchange& exchange) {
    return {[&exchange] { return exchange.HasRoom(); },
            [&exchange](std::size_t bytes) { return exchange.Hold(bytes); }};
  }

  std::function<bool()> has_room = [] { return true; };
  std::function<bool(std::size_t)> hold = [](std::size_t) { return true; };  // See Exchange::Hold.
};

// Queues what a Service sends on one call, and shows it to a visitor in slices: from the loop, and
// only while the client has room. So an answer of any size, whole or in parts, makes no long turn,
// and takes little memory beyond its own bytes.
class AnswerReader : public std::enable_shared_from_this<AnswerReader> {
 public:
  // The client must be valid until Stop. `on_room` is called when HasRoom() turns
  // true.
  AnswerReader(Loop& loop, Method method, std::shared_ptr<AnswerVisitor> visitor,
               AnswerClient client, std::function<void()> on_room);

  // These four follow the Call.
  void Announce(std::size_t size);
  void Add(std::string_view head, const SharedBytes& tail);
  void End(const Status& status);
  [[nodiscard]] bool HasRoom();

  // Says that the client has room again.
  void Resume();
  // No callback runs after this. The visitor may call it.
  void Stop();
  // Whether the visitor has seen all that was added.
  [[nodiscard]] bool idle() const { return scanner_.idle(); }

  // The error for an answer that does not parse.
  static Error Unreadable();

 private:
  void ScheduleSlice(bool later);
  void ReadSlice();
  void Finish(const Status& status);
  bool CountHeld();

  Loop& loop_;
  const Method method_;
  const std::shared_ptr<AnswerVisitor> visitor_;
  const AnswerClient client_;
  const std::function<void()> on_room_;
  FieldScanner scanner_;
  std::size_t announced_ = 0;  // What is still to come of a message that is sent in parts.
  std::size_t counted_ = 0;    // What the client was last told to hold.
  std::optional<Status> end_;
  bool due_ = false;
  bool needs_input_ = false;
  bool wants_room_ = false;
  bool stopped_ = false;
};
}  // namespace holdfast::gateway
