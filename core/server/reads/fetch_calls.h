#pragma once
#include <deque>

#include "core/server/reads/reader_view.h"

namespace holdfast {
// Serves Fetch, by which a proxy reads pages of keys for its mirror and of history for its watches.
class FetchCalls {
 public:
  // More that wait for their turn, or for a sliced deletion, are refused.
  static constexpr std::size_t kMaxWaiting = 16384;

  explicit FetchCalls(ReaderView& member) : member_(member) {}

  void Serve(const CallPtr& call);
  void OnDeletionFinished();
  // Returns whether it wants another turn at once.
  bool Turn();

 private:
  void Answer(Request request);

  ReaderView& member_;
  std::deque<Request> ready_;
  std::deque<Request> blocked_;
};
}  // namespace holdfast
