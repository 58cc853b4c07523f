#pragma once
#include "core/server/reads/feed_server.h"
#include "core/server/reads/fetch_calls.h"
#include "core/server/reads/range_calls.h"

namespace holdfast {
// Serves ranges, watches and the feeds of proxies on one thread, from versions of the state that do
// not change. Each I/O thread has one, and so has the member's own thread.
//
// The member sends a version before it answers a write, and a Reader takes in all that was sent
// before it starts a call. So no call sees a state older than an answer that its caller has had.
class Reader {
 public:
  [[nodiscard]] static bool Serves(Method method);

  // `first` has come from `link`. The calls that proxies forward go to `service`. `wake` asks for a
  // turn.
  Reader(ReaderLink& link, StateVersion first, Service& service, std::function<void()> wake);

  // The call has passed ServingView::CheckCall.
  void Serve(CallPtr call);
  // Takes in the member's messages, and starts the calls that have come.
  void BeginTurn(Instant now);
  // The same, and then it sends to streams and steps large reads. Returns when it wants a turn.
  Instant EndTurn(Instant now);
  // For messages that were taken from the link before it existed.
  void Take(ReaderLink::Message message);

  [[nodiscard]] const ServingView& member() const { return member_; }

 private:
  void Start(CallPtr call);
  void OnVersion(StateVersion version);
  void EndStreams();
  void OnCorruption();
  void InvalidateStreamsIfDamaged();
  Instant Report();

  ReaderLink& link_;
  const std::function<void()> wake_;
  bool beginning_ = false;  // What asks for a turn now is done in this one.
  ReaderView member_;
  Authorizer authorizer_{member_, member_};
  FairQueue queue_{member_, [this](Request request) { ranges_.Serve(std::move(request)); }};
  const Authorizer::Next enqueue_ = [this](Request request) { queue_.Submit(std::move(request)); };
  IncrementalCallScheduler incremental_{member_, authorizer_};
  RangeCalls ranges_{member_, authorizer_, queue_, incremental_};
  FetchCalls fetches_{member_};
  WatchHub watches_;
  FeedServer feeds_;

  std::vector<CallPtr> arrived_;
  std::vector<ReaderLink::Message> messages_;  // Reused.
  bool invalidated_ = false;  // The streams have been told of the damage in the present keys.
  bool proxies_listed_ = false;
  Instant next_listing_;
};
}  // namespace holdfast
