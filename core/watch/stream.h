#pragma once
#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "core/watch/large_reply.h"
#include "core/watch/range_index.h"
#include "core/watch/replies.h"
#include "core/watch/watch_hub.h"

// The inside of WatchHub.
namespace holdfast::watch {
class Stream;
struct Watch;

// The watches of one range that are keeping up.
struct Group {
  std::list<Watch*> watches;
  std::vector<Change> matched;  // Only during a dispatch.
};

// Gives a watch's weight back to the total that it was added to.
struct ReleaseBytes {
  void operator()(std::size_t* total) const { *total -= weight; }
  std::size_t weight;
};

struct Watch {
  Stream* stream = nullptr;
  std::int64_t id = 0;
  std::unique_ptr<WatchPermit> permit;
  std::unique_ptr<std::size_t, ReleaseBytes> charge;
  MeteredWatch metered;
  View view;
  bool fragment = false;
  bool progress_notify = false;
  bool quiet = true;  // No event since the last round of progress notifications.
  // The first revision still to send. In a group, that is at least the one after `dispatched`.
  Revision next;

  Group* group = nullptr;  // Null while it is behind.
  std::list<Watch*>::iterator place;

  // Set once access is lost: it is cancelled when `next` passes `last`.
  struct Ending {
    Revision last;
    Error why;
  };
  std::unique_ptr<Ending> ending;
  // While a fetch is out. The fetch holds it weakly, and fills it.
  std::shared_ptr<std::optional<Result<HistoryPage>>> fetch;
};

// What the streams of one hub have in common.
struct HubState {
  HubState(const History& changes, WatchHub::Host owner, const WatchOptions& settings)
      : history(changes), host(std::move(owner)), options(settings) {}

  const History& history;
  WatchHub::Host host;
  WatchOptions options;
  wire::Header header;  // Refreshed each time the hub is entered.
  Revision dispatched;
  RangeIndex<Group> groups;
  std::deque<std::weak_ptr<Stream>> runnable;
  // The streams whose progress reply waits for a revision, by that revision and their number.
  std::set<std::pair<Revision, std::uint64_t>> awaiting_revision;
  std::set<std::uint64_t> awaiting_completion;  // The streams that RevisionCompleted runs again.
  WatchHub::Counts counts;
  std::size_t bytes = 0;  // Of watches, and of requests for them.
  std::string scratch;
};

// One Watch call: its requests, in order, and its watches.
class Stream : public CallListener, public std::enable_shared_from_this<Stream> {
 public:
  Stream(HubState& hub, std::uint64_t number, CallPtr call, std::unique_ptr<WatchGuard> guard);

  void OnMessage(std::string_view message) override;
  void OnRoom() override;
  void OnCancel() override { Schedule(); }

  // Answers what it can, and catches up until `budget`, counted in changes, is spent. Everything
  // through the history's revision must have been dispatched.
  void Run(std::int64_t& budget);
  // Sends a batch as far as there is room, and says whether all of it went. If not, `watch.next` is
  // where it stopped.
  bool Send(Watch& watch, const EventBatch& batch);
  void FallBehind(Watch& watch);
  // Falls behind at the revision after the last that was dispatched.
  void LeaveGroupInPlace(Watch& watch);
  // With `exact`, access changed at this very revision.
  void Recheck(bool exact);
  void Rewind();
  void InvalidateStreams();
  void NotifyProgress();
  // Drops its watches, and never touches the hub again.
  void Close();
  void Schedule();

  [[nodiscard]] std::uint64_t number() const { return number_; }
  [[nodiscard]] Call& call() const { return *call_; }

 private:
  struct Request {
    enum class Kind : std::uint8_t { kCreate, kCancel, kProgress };
    Kind kind{};
    bool ready = false;
    KeyRange range;
    Watch watch;
    std::string refusal;          // In etcd's own words.
    std::optional<Error> denial;  // From the guard.
  };

  void Charge(Request& request);
  void AnswerRequests(std::int64_t& budget);
  void Ask(const std::shared_ptr<Request>& request);
  // If it succeeds, the watch counts towards its user's quota.
  Status Admit(const WatchPermit& permit);
  void Create(Request& request);
  void CatchUp(Watch& watch, std::int64_t& budget);
  void CatchUpByFetch(Watch& watch, const HistoryCursor& from, std::int64_t& budget);
  // Sends about one piece of `changes`, which end at `next`.
  void SendHistory(Watch& watch, std::vector<Change>& changes, HistoryCursor next,
                   std::int64_t& budget);
  // Returns whether the stream may go on after `watch` has been cancelled.
  bool GiveUpLargeReply(const Watch& watch);
  [[nodiscard]] bool HasRoom() const { return !large_ && call_->HasRoom(); }
  [[nodiscard]] std::size_t FragmentBytes(const Watch& watch) const {
    return watch.fragment ? hub_->options.fragment_bytes : 0;
  }
  void JoinGroup(Watch& watch);
  void LeaveGroup(Watch& watch);
  void Remove(Watch& watch);
  void Cancel(Watch& watch, const Error& why);
  void CancelAsCompacted(Watch& watch, Revision compacted);
  void AnswerProgress();
  void Answer(const Reply& reply);

  HubState* hub_;  // Null once closed.
  std::uint64_t number_;
  CallPtr call_;
  std::unique_ptr<WatchGuard> guard_;
  std::list<std::shared_ptr<Request>> asked_;    // The guard has seen these,
  std::list<std::shared_ptr<Request>> unasked_;  // and not yet these, which follow them.
  std::map<std::int64_t, Watch> watches_;
  std::set<std::int64_t> behind_;
  std::unique_ptr<LargeReply> large_;  // Its watch is behind.
  std::int64_t resume_at_ = 0;         // In behind_, so that each watch gets its turn.
  std::int64_t next_id_ = 0;
  std::size_t fetches_ = 0;
  std::size_t unread_ = 0;  // Answers sent since the stream last had room.
  Revision reported_;       // The highest in the header of any reply.
  Revision awaited_;        // Its key in awaiting_revision, if it is there.
  std::optional<Error> error_;
  bool progress_wanted_ = false;
  bool scheduled_ = false;
};
}  // namespace holdfast::watch
