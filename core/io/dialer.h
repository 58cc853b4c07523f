#pragma once
// For core/io alone: Asio is slow to compile.
#include <deque>
#include <functional>
#include <list>
#include <memory>

#include "core/io/name_lookup.h"
#include "core/io/socket.h"

namespace holdfast {
// Connects a socket to whichever of a host's addresses answers first. An address that drops packets
// delays the next by ConnectionAttemptDelay at most.
class Dialer {
 public:
  // Code::kNotFound is a refusal, and means that no address may have a live server.
  using Done = std::function<void(Result<Socket>)>;

  // `done` runs from the loop, unless this is destroyed first. It may destroy this.
  Dialer(Loop& loop, const Url& url, Done done);

 private:
  void OnAddresses(const Result<std::vector<Url>>& addresses);
  void TryNext();
  void OnAttempt(std::list<Socket>::iterator socket, int error);
  void Finish(Result<Socket> result) { std::exchange(done_, nullptr)(std::move(result)); }

  Loop& loop_;
  Done done_;
  NameLookup lookup_;
  Timer timer_{loop_, [this] { TryNext(); }};
  Duration delay_{};
  std::deque<Endpoint> untried_;
  std::list<Socket> attempts_;
  bool refused_ = false;
  int other_error_ = 0;  // The last that leaves a live server possible.
  const std::shared_ptr<const void> alive_ = std::make_shared<char>();
};
}  // namespace holdfast
