#pragma once
#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include "core/api/history.h"
#include "core/api/key_range.h"
#include "core/api/service.h"
#include "core/api/wire.h"

// Serves etcd's Watch streams from a History, on members and proxies alike.
//
// A watch that keeps up costs nothing until a write falls in its range, and the events of one turn
// are encoded once for all watches of that range. A watch whose stream has no room holds only a
// position, and later catches up from the history in slices. Deterministic, and for one thread.
// Streams' input is only queued when it arrives: all output comes from the hub's own methods.
namespace holdfast {
// A page of old changes from elsewhere.
struct Backlog {
  struct Entry {
    RecordPtr record;
    RecordPtr previous;
  };
  std::vector<Entry> entries;
  Revision next;       // The first revision that it leaves out.
  Revision compacted;  // If above the revision asked for, the page is empty.
};

// The host's leave for one watch, destroyed when the watch ends. An error from a permit or a guard
// cancels that watch and is its reason, but Code::kUnavailable ends the whole stream.
class WatchPermit {
 public:
  virtual ~WatchPermit() = default;

  // Whether the watch may go on.
  [[nodiscard]] virtual Status Check() const { return {}; }
  // The caller's own compaction revision, where that is above the history's.
  [[nodiscard]] virtual Revision floor() const { return {}; }

  // For a history that is not whole: it has this range's changes only from this revision on, and
  // Fetch brings at least one revision of [from, until).
  [[nodiscard]] virtual Revision complete_from() const { return {}; }
  virtual void Fetch(Revision /*from*/, Revision /*until*/,
                     const std::function<void(Result<Backlog>)>& done) {
    done(Error(Code::kInternal, "this history cannot fetch changes"));
  }

  KeyRange range;          // In the history's keys, so with a jail's prefix added.
  std::size_t hidden = 0;  // The length of that prefix, which is cut from the keys of events.
};

// The host's say over one stream. It outlives its permits. Each `done` runs at most once, now or
// later, and may be called after the stream has ended.
class WatchGuard {
 public:
  using Admission = Result<std::unique_ptr<WatchPermit>>;

  virtual ~WatchGuard() = default;
  // `range` is as the client named it, and not empty. `previous` says that it wants prev_kv.
  virtual void Admit(const KeyRange& range, bool previous, std::function<void(Admission)> done) = 0;
  // Brings the history up to date before a progress request is answered.
  virtual void Refresh(const std::function<void()>& done) { done(); }
};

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
  };

  WatchHub(const History& history, Host host, const WatchOptions& options);
  // Leaves its calls unanswered, and destroys their permits and guards.
  ~WatchHub();

  // Takes a Method::kWatch call. With a null guard, everything may be watched.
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
  class Impl;
  std::unique_ptr<Impl> impl_;
};
}  // namespace holdfast
