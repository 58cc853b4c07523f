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

class OpenGuard : public WatchGuard {
 public:
  void Admit(const KeyRange& range, bool /*previous*/,
             std::function<void(Admission)> done) override {
    auto permit = std::make_unique<WatchPermit>();
    permit->range = range;
    done(std::move(permit));
  }
};
}  // namespace

class WatchHub::Impl {
 public:
  Impl(const History& history, Host host, const WatchOptions& options)
      : shared_(history, std::move(host), options) {
    shared_.dispatched = history.revision();
  }

  ~Impl() {
    shared_.host.wake = [] {};
    for (const auto& [number, stream] : streams_) {
      stream->Close();
      stream->call().Listen(nullptr);
    }
  }

  void Serve(CallPtr call, std::unique_ptr<WatchGuard> guard) {
    if (call->done()) return;
    if (!guard) guard = std::make_unique<OpenGuard>();
    const auto stream =
        std::make_shared<Stream>(shared_, ++serial_, std::move(call), std::move(guard));
    streams_.emplace(serial_, stream);
    stream->call().Listen(stream);
  }

  Instant Turn(Instant now) {
    Dispatch();
    auto& awaiting = shared_.awaiting_revision;
    while (!awaiting.empty() && awaiting.begin()->first <= shared_.dispatched) {
      streams_.at(awaiting.extract(awaiting.begin()).value().second)->Schedule();
    }
    std::int64_t budget = kTurnBudget;
    for (std::size_t left = shared_.runnable.size(); left > 0; --left) {
      const auto stream = shared_.runnable.front().lock();
      shared_.runnable.pop_front();
      if (!stream || !streams_.contains(stream->number())) continue;
      stream->Run(budget);
      if (stream->call().done()) Drop(*stream);
      if (budget <= 0) break;
    }
    if (!shared_.runnable.empty()) shared_.host.wake();

    if (now >= next_progress_) ForEachStream([](Stream& stream) { stream.NotifyProgress(); });
    if (streams_.empty()) {
      next_progress_ = kNever;
    } else if (now >= next_progress_ || next_progress_ == kNever) {
      next_progress_ = now + shared_.options.progress_interval;
    }
    return next_progress_;
  }

  void Dispatch() {
    RefreshHeader();
    const History& history = shared_.history;
    if (history.revision() == shared_.dispatched) return;
    if (shared_.dispatched + 1 < history.compacted()) return HistoryReplaced();
    if (shared_.groups.size() > 0) {
      changes_.clear();
      for (Revision next = shared_.dispatched + 1; next <= history.revision();) {
        const Revision from = std::exchange(next, history.Read(next, kTurnBudget, changes_));
        if (next == from) return InvalidateStreams();  // The history has found itself damaged.
      }
      std::vector<Group*> touched;
      for (const Change& change : changes_) {
        shared_.groups.ForEachHolding(change.record->key(), [&](Group& group) {
          if (group.matched.empty()) touched.push_back(&group);
          group.matched.push_back(change);
        });
      }
      for (Group* group : touched) Deliver(*group);
    }
    shared_.dispatched = history.revision();
  }

  void AccessChanged() {
    Dispatch();
    ForEachStream([](Stream& stream) { stream.Recheck(/*exact=*/true); });
  }

  void HistoryReplaced() {
    RefreshHeader();
    ForEachStream([](Stream& stream) {
      stream.Rewind();
      stream.Recheck(/*exact=*/false);
    });
    shared_.dispatched = shared_.history.revision();
  }

  void InvalidateStreams() {
    RefreshHeader();
    ForEachStream([](Stream& stream) { stream.InvalidateStreams(); });
    shared_.dispatched = shared_.history.revision();
  }

  // `visit` may end the stream's call.
  template <typename Visit>
  void ForEachStream(const Visit& visit) {
    for (auto it = streams_.begin(); it != streams_.end();) {
      const auto stream = (it++)->second;
      visit(*stream);
      if (stream->call().done()) Drop(*stream);
    }
  }

  [[nodiscard]] Counts counts() const {
    Counts counts = shared_.counts;
    counts.streams = streams_.size();
    return counts;
  }

 private:
  void RefreshHeader() {
    shared_.header = shared_.host.header();
    shared_.header.revision = shared_.history.revision();
  }

  // It may destroy the group.
  void Deliver(Group& group) {
    const std::vector<Change> matched = std::exchange(group.matched, {});
    std::map<watch::View, EventBatch> batches;
    std::vector<Watch*> stalled;
    for (Watch* watch : group.watches) {
      bool sent = false;
      if (watch->next <= shared_.dispatched + 1) {
        const auto batch = batches.try_emplace(watch->view, matched, watch->view).first;
        sent = watch->stream->Send(*watch, batch->second);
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

  void Drop(Stream& stream) {
    stream.Close();
    streams_.erase(stream.number());
  }

  watch::Shared shared_;
  std::map<std::uint64_t, std::shared_ptr<Stream>> streams_;
  std::uint64_t serial_ = 0;
  std::vector<Change> changes_;
  Instant next_progress_ = kNever;
};

WatchHub::WatchHub(const History& history, Host host, const WatchOptions& options)
    : impl_(std::make_unique<Impl>(history, std::move(host), options)) {}

WatchHub::~WatchHub() = default;

void WatchHub::Serve(CallPtr call, std::unique_ptr<WatchGuard> guard) {
  impl_->Serve(std::move(call), std::move(guard));
}

Instant WatchHub::Turn(Instant now) { return impl_->Turn(now); }
void WatchHub::Dispatch() { impl_->Dispatch(); }
void WatchHub::AccessChanged() { impl_->AccessChanged(); }
void WatchHub::HistoryReplaced() { impl_->HistoryReplaced(); }
void WatchHub::InvalidateStreams() { impl_->InvalidateStreams(); }
WatchHub::Counts WatchHub::counts() const { return impl_->counts(); }

void WatchHub::EndAll(const Error& error, bool leaderless) {
  if (leaderless) EndThoseRequiringLeader();
  impl_->ForEachStream([&](Stream& stream) { stream.call().Evict(error); });
}

void WatchHub::EndThoseRequiringLeader() {
  impl_->ForEachStream([](Stream& stream) {
    if (stream.call().info().require_leader) stream.call().Finish(errors::kNoLeader);
  });
}
}  // namespace holdfast
