#pragma once
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "core/api/history.h"
#include "core/api/service.h"
#include "core/api/wire.h"
#include "core/usage/usage_meter.h"
#include "core/watch/watch_permit.h"
#include "core/watch/watch_usage.h"

// Serves etcd's Watch streams from a History, on members and proxies alike.
//
// A watch that keeps up costs nothing until a write falls in its range, and the events of one turn
// are encoded once for all watches of that range. A watch whose stream has no room holds only a
// position, and later catches up from the history in slices. Deterministic, and for one thread.
// Streams' input is only queued when it arrives: all output comes from the hub's own methods.
namespace holdfast {
namespace watch {
class Stream;
struct HubState;
}  // namespace watch

struct WatchOptions {
  Duration progress_interval = 10min;    // For watches that ask for progress_notify.
  std::size_t fragment_bytes = 2 << 20;  // A watch that allows it gets larger replies in parts.
  // A stream with more watches, waiting requests or unread answers than this is refused more.
  std::size_t max_per_stream = 1 << 17;
  // The memory of all watches, about two million. Those with keys over 1 KiB may take half.
  std::size_t max_bytes = 1 << 30;
};

class WatchHub {
 public:
  struct Host {
    // For replies. The hub fills in the revision.
    std::function<wire::Header()> header;
    // Asks for a Turn soon.
    std::function<void()> wake;
    // The hubs of one member share it.
    std::shared_ptr<WatchUsage> usage = std::make_shared<WatchUsage>();
    // Null if watches are not metered.
    UsageMeter* meter = nullptr;
  };

  WatchHub(const History& history, Host host, const WatchOptions& options);
  // Leaves its calls unanswered, and destroys their permits and guards.
  ~WatchHub();

  // Takes a Method::kWatch call. The hub holds each user to its quota of watches.
  void Serve(CallPtr call, std::unique_ptr<WatchGuard> guard);

  // Call it at the end of each turn of the loop. Returns when to call it again at the latest. It
  // calls `wake` while watches are still catching up.
  Instant Turn(Instant now);
  // Sends the newest changes now. Call it just before the history is compacted, or watches that
  // were keeping up lose the changes of this turn and are cancelled.
  void Dispatch();
  // Call it right after a change to access, before the history moves on. A watch whose permit now
  // fails its Check gets the events so far, and is then cancelled.
  void AccessChanged();
  // Call it right after a snapshot has replaced the history. Watches go on from where they were,
  // but one that now fails its Check gets no further event.
  void HistoryReplaced();
  // Call it when the history has finished writing a revision, for which watches may be waiting.
  void RevisionCompleted();
  // What was sent cannot be trusted: cancels every watch as compacted, so that clients list again.
  void InvalidateStreams();
  // Evicts every stream with `error`. If `leaderless`, those that require a leader are instead
  // ended with errors::kNoLeader.
  void EndAll(const Error& error, bool leaderless);
  // Ends only the streams that require a leader, with errors::kNoLeader.
  void EndThoseRequiringLeader();

  struct Counts {
    std::size_t streams = 0;
    std::size_t watches = 0;
    std::size_t behind = 0;  // Watches that are catching up, or waiting for room.
    std::uint64_t events_sent = 0;
  };
  [[nodiscard]] Counts counts() const;

 private:
  // `visit` may end the stream's call.
  void ForEachStream(const std::function<void(watch::Stream&)>& visit);
  void Drop(watch::Stream& stream);
  void RefreshHeader();

  std::unique_ptr<watch::HubState> hub_;
  std::map<std::uint64_t, std::shared_ptr<watch::Stream>> streams_;
  std::uint64_t serial_ = 0;
  std::vector<Change> changes_;  // Reused.
  Instant next_progress_ = kNever;
};
}  // namespace holdfast
