#include "core/watch/watch_hub.h"

#include <algorithm>

#include "core/api/errors.h"
#include "core/watch/stream.h"

namespace holdfast {
namespace {
using watch::EventBatch;
using watch::Group;
using watch::Stream;
using watch::Watch;

// The changes that all catching up may read in one turn: about a millisecond of work.
constexpr std::int64_t kTurnBudget = 16384;
// What one dispatch may send, counted in bytes. The watches that are left then catch up in turn.
constexpr std::int64_t kDispatchBytes = 32 << 20;
constexpr std::int64_t kBytesPerReply = 2048;

// It may destroy the group.
void Deliver(Group& group, Revision dispatched, std::int64_t& budget) {
  const std::vector<Change> matched = std::exchange(group.matched, {});
  std::map<watch::View, EventBatch> batches;
  std::vector<Watch*> stalled;
  for (Watch* watch : group.watches) {
    bool sent = false;
    if (budget <= 0) {
      watch->next = std::max(watch->next, dispatched + 1);
    } else if (watch->next <= dispatched + 1) {
      const EventBatch& batch =
          batches.try_emplace(watch->view, matched, watch->view).first->second;
      sent = watch->stream->Send(*watch, batch);
      budget -= kBytesPerReply + static_cast<std::int64_t>(batch.size());
    } else {
      // It asked to start at a revision that was then in the future.
      const auto first = std::partition_point(matched.begin(), matched.end(), [&](Change change) {
        return change.record->mod_revision() < watch->next;
      });
      sent = watch->stream->Send(*watch, EventBatch({first, matched.end()}, watch->view));
    }
    if (!sent) stalled.push_back(watch);
  }
  for (Watch* watch : stalled) watch->stream->FallBehind(*watch);
}
}  // namespace

WatchHub::WatchHub(const History& history, Host host, const WatchOptions& options)
    : hub_(std::make_unique<watch::HubState>(history, std::move(host), options)) {
  hub_->dispatched = history.revision();
}

WatchHub::~WatchHub() {
  hub_->host.wake = [] {};
  for (const auto& [number, stream] : streams_) {
    stream->Close();
    stream->call().Listen(nullptr);
  }
}

void WatchHub::Serve(CallPtr call, std::unique_ptr<WatchGuard> guard) {
  if (call->done()) return;
  const auto stream = std::make_shared<Stream>(*hub_, ++serial_, std::move(call), std::move(guard));
  streams_.emplace(serial_, stream);
  stream->call().Listen(stream);
}

Instant WatchHub::Turn(Instant now) {
  Dispatch();
  auto& awaiting = hub_->awaiting_revision;
  while (!awaiting.empty() && awaiting.begin()->first <= hub_->dispatched) {
    streams_.at(awaiting.extract(awaiting.begin()).value().second)->Schedule();
  }
  std::int64_t budget = kTurnBudget;
  for (std::size_t left = hub_->runnable.size(); left > 0; --left) {
    const auto stream = hub_->runnable.front().lock();
    hub_->runnable.pop_front();
    if (!stream || !streams_.contains(stream->number())) continue;
    stream->Run(budget);
    if (stream->call().done()) Drop(*stream);
    if (budget <= 0) break;
  }
  if (!hub_->runnable.empty()) hub_->host.wake();

  if (now >= next_progress_) ForEachStream([](Stream& stream) { stream.NotifyProgress(); });
  if (streams_.empty()) {
    next_progress_ = kNever;
  } else if (now >= next_progress_ || next_progress_ == kNever) {
    next_progress_ = now + hub_->options.progress_interval;
  }
  return next_progress_;
}

void WatchHub::Dispatch() {
  RefreshHeader();
  const History& history = hub_->history;
  if (history.revision() == hub_->dispatched) return;
  if (hub_->dispatched + 1 < history.compacted()) return HistoryReplaced();
  if (hub_->groups.size() > 0) {
    changes_.clear();
    std::vector<KeyRange> left_out;
    history.ReadNew(hub_->dispatched + 1, changes_, left_out);
    for (const KeyRange& range : left_out) {
      std::vector<Watch*> watches;
      hub_->groups.ForEachOverlapping(range, [&](const Group& group) {
        watches.insert(watches.end(), group.watches.begin(), group.watches.end());
      });
      for (Watch* watch : watches) watch->stream->LeaveGroupInPlace(*watch);
    }
    std::vector<Group*> touched;
    for (const Change& change : changes_) {
      hub_->groups.ForEachHolding(change.record->key(), [&](Group& group) {
        if (group.matched.empty()) touched.push_back(&group);
        group.matched.push_back(change);
      });
    }
    std::int64_t budget = kDispatchBytes;
    for (Group* group : touched) Deliver(*group, hub_->dispatched, budget);
  }
  hub_->dispatched = history.revision();
}

void WatchHub::AccessChanged() {
  Dispatch();
  ForEachStream([](Stream& stream) { stream.Recheck(/*exact=*/true); });
}

void WatchHub::HistoryReplaced() {
  RefreshHeader();
  ForEachStream([](Stream& stream) {
    stream.Rewind();
    stream.Recheck(/*exact=*/false);
  });
  hub_->dispatched = hub_->history.revision();
}

void WatchHub::RevisionCompleted() {
  for (const std::uint64_t number : std::exchange(hub_->awaiting_completion, {})) {
    streams_.at(number)->Schedule();
  }
}

void WatchHub::InvalidateStreams() {
  RefreshHeader();
  ForEachStream([](Stream& stream) { stream.InvalidateStreams(); });
  hub_->dispatched = hub_->history.revision();
}

void WatchHub::ForEachStream(const std::function<void(Stream&)>& visit) {
  for (auto it = streams_.begin(); it != streams_.end();) {
    const auto stream = (it++)->second;
    visit(*stream);
    if (stream->call().done()) Drop(*stream);
  }
}

WatchHub::Counts WatchHub::counts() const {
  Counts counts = hub_->counts;
  counts.streams = streams_.size();
  return counts;
}

void WatchHub::RefreshHeader() {
  hub_->header = hub_->host.header();
  hub_->header.revision = hub_->history.revision();
}

void WatchHub::Drop(Stream& stream) {
  stream.Close();
  streams_.erase(stream.number());
}

void WatchHub::EndAll(const Error& error, bool leaderless) {
  if (leaderless) EndThoseRequiringLeader();
  ForEachStream([&](Stream& stream) { stream.call().Evict(error); });
}

void WatchHub::EndThoseRequiringLeader() {
  ForEachStream([](Stream& stream) {
    if (stream.call().info().require_leader) stream.call().Finish(errors::kNoLeader);
  });
}
}  // namespace holdfast
