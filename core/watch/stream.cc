#include "core/watch/stream.h"

#include <algorithm>

#include "core/api/errors.h"
#include "core/api/etcd/watch.pb.h"

namespace holdfast::watch {
namespace {
constexpr std::size_t kSliceChanges = 1024;
// What a slice takes out of the budget for each change that it reads, and for this many bytes.
constexpr std::size_t kBytesPerChange = 128;
constexpr std::int64_t kRequestCost = 8;
constexpr std::size_t kMaxFetches = 8;
// And for each slice, however little it finds.
constexpr std::int64_t kLeastSliceCost = 32;

Error TooMany(std::string_view what) {
  return errors::kTooManyRequests.Because("this watch stream has too many " + std::string(what));
}
}  // namespace

Stream::Stream(HubState& hub, std::uint64_t number, CallPtr call, std::unique_ptr<WatchGuard> guard)
    : hub_(&hub), number_(number), call_(std::move(call)), guard_(std::move(guard)) {}

void Stream::OnMessage(std::string_view message) {
  if (hub_ == nullptr || error_) return;
  Schedule();
  etcdserverpb::WatchRequest parsed;
  if (!parsed.ParseFromArray(message.data(), static_cast<int>(message.size()))) {
    error_ = Error(Code::kInternal, "grpc: error unmarshalling request", "not a WatchRequest");
    return;
  }
  if (asked_.size() + unasked_.size() >= hub_->options.max_per_stream) {
    error_ = TooMany("requests waiting");
    return;
  }
  auto request = std::make_shared<Request>();
  Watch& watch = request->watch;
  if (parsed.has_create_request()) {
    const auto& create = parsed.create_request();
    request->kind = Request::Kind::kCreate;
    // etcd reads no key as the smallest one.
    request->range = KeyRange::FromWire(create.key().empty() ? std::string(1, '\0') : create.key(),
                                        create.range_end());
    watch.id = create.watch_id();
    watch.next = Revision(create.start_revision());
    watch.fragment = create.fragment();
    watch.progress_notify = create.progress_notify();
    watch.view.previous = create.prev_kv();
    for (const int filter : create.filters()) {
      if (filter == etcdserverpb::WatchCreateRequest::NOPUT) watch.view.puts = false;
      if (filter == etcdserverpb::WatchCreateRequest::NODELETE) watch.view.deletes = false;
    }
    if (watch.next < Revision(0)) request->refusal = errors::kCompacted.message;
    if (request->range.empty()) request->refusal = "mvcc: watcher range is empty";
    Charge(*request);
    request->ready = !request->refusal.empty() || request->denial;
  } else if (parsed.has_cancel_request()) {
    request->kind = Request::Kind::kCancel;
    request->ready = true;
    watch.id = parsed.cancel_request().watch_id();
  } else if (parsed.has_progress_request()) {
    request->kind = Request::Kind::kProgress;
  } else {
    return;
  }
  unasked_.push_back(std::move(request));
}

void Stream::Charge(Request& request) {
  constexpr std::size_t kWatchBytes = 512;
  constexpr std::size_t kLongKeys = 2048;
  const std::size_t keys = request.range.begin.size() + request.range.end.size();
  const std::size_t weight = kWatchBytes + 2 * keys;  // Its permit and its group each have them.
  if (hub_->bytes + weight > hub_->options.max_bytes / (keys > kLongKeys ? 2 : 1)) {
    std::exchange(request.range, {});
    request.denial = errors::kTooManyRequests.Because("this server has no room for more watches");
    return;
  }
  hub_->bytes += weight;
  request.watch.charge = {&hub_->bytes, ReleaseBytes{weight}};
}

void Stream::OnRoom() {
  unread_ = 0;
  if (!behind_.empty() || progress_wanted_) Schedule();
}

void Stream::Schedule() {
  if (hub_ == nullptr || std::exchange(scheduled_, true)) return;
  hub_->runnable.push_back(weak_from_this());
  if (hub_->runnable.size() == 1) hub_->host.wake();
}

void Stream::Run(std::int64_t& budget) {
  scheduled_ = false;
  if (error_) call_->Finish(*error_);
  if (large_) {
    if (!call_->done() && call_->HasRoom()) CatchUp(watches_.at(large_->id()), budget);
    if (large_) return;
  }
  AnswerRequests(budget);
  for (std::size_t left = behind_.size(); left > 0 && !behind_.empty(); --left) {
    if (call_->done() || !HasRoom()) return;
    if (budget <= 0) return Schedule();
    auto it = behind_.upper_bound(resume_at_);
    resume_at_ = it == behind_.end() ? *behind_.begin() : *it;
    CatchUp(watches_.at(resume_at_), budget);
  }
  // The reply promises that every event up to its revision has been sent, for every watch. It
  // does not wait for room, which on a busy stream each turn's events would take first.
  if (progress_wanted_ && behind_.empty()) AnswerProgress();
}

// Clients resume from the revision after the reply's. So the reply waits until it would send none
// of them back before its watch's start, or before what the stream has told it already.
void Stream::AnswerProgress() {
  hub_->awaiting_revision.erase({awaited_, number_});
  awaited_ = reported_;
  for (const auto& [id, watch] : watches_) awaited_ = std::max(awaited_, watch.next - 1);
  if (!watches_.empty() && hub_->dispatched < awaited_) {
    hub_->awaiting_revision.emplace(awaited_, number_);
    return;
  }
  progress_wanted_ = false;
  if (!watches_.empty()) Answer({});
}

// The guard sees requests without waiting for one another, but they are answered in order.
void Stream::AnswerRequests(std::int64_t& budget) {
  for (; !call_->done(); budget -= kRequestCost) {
    if (budget <= 0 && !(asked_.empty() && unasked_.empty())) return Schedule();
    if (asked_.empty() || !asked_.front()->ready) {
      if (unasked_.empty()) return;
      asked_.splice(asked_.end(), unasked_, unasked_.begin());
      Ask(asked_.back());
      continue;
    }
    const auto request = std::move(asked_.front());
    asked_.pop_front();
    if (request->kind == Request::Kind::kCreate) {
      Create(*request);
    } else if (request->kind == Request::Kind::kProgress) {
      progress_wanted_ = progress_wanted_ || !watches_.empty();
    } else if (const auto it = watches_.find(request->watch.id); it != watches_.end()) {
      Answer({.id = it->first, .cancelled = true});
      Remove(it->second);
    }
  }
}

void Stream::Ask(const std::shared_ptr<Request>& request) {
  if (request->ready) return;
  const auto settle = [self = weak_from_this(), weak = std::weak_ptr(request)]() {
    auto waiting = weak.lock();
    if (!waiting) return waiting;
    waiting->ready = true;
    if (const auto stream = self.lock()) stream->Schedule();
    return waiting;
  };
  if (request->kind == Request::Kind::kProgress) return guard_->Refresh(settle);
  guard_->Admit(request->range, request->watch.view.previous,
                [settle](WatchGuard::Admission admission) {
                  const auto waiting = settle();
                  if (!waiting) return;
                  if (admission.ok()) {
                    waiting->watch.permit = std::move(*admission);
                  } else {
                    waiting->denial = admission.error();
                  }
                });
}

Status Stream::Admit(const WatchPermit& permit) {
  if (watches_.size() >= hub_->options.max_per_stream) return TooMany("watches");
  // Access may have changed while the request waited for earlier ones.
  HOLDFAST_TRY(permit.Check());
  return hub_->host.usage->Add(**permit.identity(), permit.user);
}

void Stream::Create(Request& request) {
  Watch& requested = request.watch;
  UsageMeter* const meter = hub_->host.meter;
  if (requested.permit) {
    if (const Status status = Admit(*requested.permit); !status.ok()) {
      request.denial = status.error();
      if (meter != nullptr && status.error().code != Code::kUnavailable)
        meter->CountRefusedWatch(*call_->info().credentials, requested.permit->user);
    }
  }
  if (request.denial) {
    if (request.denial->code == Code::kUnavailable) return call_->Finish(*request.denial);
    request.refusal = CancelReason(*request.denial);
  } else if (request.refusal.empty() && requested.id != 0 && watches_.contains(requested.id)) {
    request.refusal = "mvcc: duplicate watch ID provided on the WatchStream";
    hub_->host.usage->Remove(requested.permit->user);
  }
  if (!request.refusal.empty()) {
    return Answer({.created = true, .cancelled = true, .reason = request.refusal});
  }
  if (requested.id == 0) {
    while (watches_.contains(next_id_)) ++next_id_;
    requested.id = next_id_++;
  }
  Watch& watch = watches_[requested.id] = std::move(requested);
  watch.stream = this;
  if (meter != nullptr) {
    watch.metered = meter->CountWatch(*call_->info().credentials, **watch.permit->identity(),
                                      watch.permit->range);
  }
  watch.view.hidden = watch.permit->hidden;
  if (watch.next == Revision(0)) watch.next = hub_->dispatched + 1;
  ++hub_->counts.watches;
  Answer({.id = watch.id, .created = true});
  if (watch.next > hub_->dispatched) {
    JoinGroup(watch);
  } else {
    FallBehind(watch);
  }
}

void Stream::CatchUp(Watch& watch, std::int64_t& budget) {
  const History& history = hub_->history;
  budget -= kLeastSliceCost;
  if (watch.ending && watch.next > watch.ending->last) return Cancel(watch, watch.ending->why);
  if (watch.next > hub_->dispatched) return GiveUpLargeReply(watch) ? JoinGroup(watch) : void();
  const Revision floor = std::max(history.compacted(), watch.permit->floor());
  if (watch.next < floor) return CancelAsCompacted(watch, floor);
  const HistoryCursor from{watch.next, large_ ? large_->after() : std::string()};
  if (watch.fetch || watch.next < watch.permit->complete_from()) {
    return CatchUpByFetch(watch, from, budget);
  }

  std::vector<Change> changes;
  std::optional<HistoryCursor> next =
      history.Read({&watch.permit->range, 1}, from, kSliceChanges, changes, budget);
  if (!next) {
    // The host invalidates the streams of a damaged history.
    if (large_) call_->Finish(errors::kUnhealthy.Because("the history was replaced"));
  } else if (*next == from) {
    hub_->awaiting_completion.insert(number_);
  } else {
    SendHistory(watch, changes, std::move(*next), budget);
  }
}

void Stream::CatchUpByFetch(Watch& watch, const HistoryCursor& from, std::int64_t& budget) {
  if (!watch.fetch) {
    if (fetches_ >= kMaxFetches) return;  // The one that ends next runs the stream again.
    ++fetches_;
    watch.fetch = std::make_shared<std::optional<Result<HistoryPage>>>();
    watch.permit->Fetch(
        from, std::min(watch.permit->complete_from(), hub_->dispatched + 1),
        [self = weak_from_this(), slot = std::weak_ptr(watch.fetch)](Result<HistoryPage> page) {
          if (const auto waiting = slot.lock()) waiting->emplace(std::move(page));
          if (const auto stream = self.lock()) stream->Schedule();
        });
    return;
  }
  if (!watch.fetch->has_value()) return;
  const auto fetched = std::move(watch.fetch);
  --fetches_;
  Schedule();
  const Result<HistoryPage>& page = **fetched;
  if (!page.ok()) return Cancel(watch, page.error());
  if (watch.next < page->compacted) return CancelAsCompacted(watch, page->compacted);
  std::vector<Change> changes;
  changes.reserve(page->entries.size());
  for (const auto& entry : page->entries) {
    changes.push_back({entry.record.get(), entry.previous.get()});
  }
  SendHistory(watch, changes, page->next, budget);
}

void Stream::SendHistory(Watch& watch, std::vector<Change>& changes, HistoryCursor next,
                         std::int64_t& budget) {
  if (!large_ && !next.after.empty()) {
    reported_ = std::max(reported_, hub_->header.revision);
    large_ = std::make_unique<LargeReply>(*call_, hub_->header, watch.id, FragmentBytes(watch));
  }
  const Revision floor = watch.permit->floor();
  const Revision end = large_ ? watch.next : watch.ending ? watch.ending->last : next.revision;
  std::size_t bytes = 0;
  std::size_t count = 0;
  for (Revision last; count < changes.size(); ++count) {
    Change& change = changes[count];
    const Revision revision = change.record->mod_revision();
    if (revision > end || (bytes >= EventBatch::kPieceBytes && revision != last)) {
      next = {revision};
      break;
    }
    if (revision <= floor) change.previous = nullptr;
    bytes += change.record->encoded().size();
    last = revision;
  }
  budget -= static_cast<std::int64_t>(count + bytes / kBytesPerChange);
  const EventBatch batch({changes.data(), count}, watch.view);
  if (large_) watch.metered.CountSent(bytes);
  if (!large_) {
    if (Send(watch, batch)) watch.next = next.revision;
  } else if (large_->Add(batch, std::move(next.after))) {
    hub_->counts.events_sent += large_->events();
    large_.reset();
    watch.next = watch.next + 1;
    watch.quiet = false;
  }
  if (watch.next > hub_->dispatched && !watch.ending) {
    JoinGroup(watch);
  } else if (call_->HasRoom()) {
    Schedule();
  }
}

bool Stream::Send(Watch& watch, const EventBatch& batch) {
  for (const EventBatch::Piece& piece : batch.pieces()) {
    if (!HasRoom()) {
      watch.next = piece.first;
      return false;
    }
    reported_ = std::max(reported_, hub_->header.revision);
    SendEvents(*call_, hub_->header, watch.id, piece.bytes, FragmentBytes(watch));
    watch.quiet = false;
    hub_->counts.events_sent += piece.events;
    watch.metered.CountSent(piece.bytes.size());
  }
  return true;
}

bool Stream::GiveUpLargeReply(const Watch& watch) {
  if (!large_ || (large_->id() != watch.id && !large_->begun())) return true;
  if (large_->begun()) call_->Finish(errors::kUnhealthy.Because("a watch ended in mid-reply"));
  large_.reset();
  return !call_->done();
}

void Stream::JoinGroup(Watch& watch) {
  LeaveGroup(watch);
  watch.group = &hub_->groups[watch.permit->range];
  watch.place = watch.group->watches.insert(watch.group->watches.end(), &watch);
}

void Stream::FallBehind(Watch& watch) {
  LeaveGroup(watch);
  behind_.insert(watch.id);
  ++hub_->counts.behind;
  if (call_->HasRoom()) Schedule();
}

void Stream::LeaveGroup(Watch& watch) {
  if (Group* group = std::exchange(watch.group, nullptr)) {
    group->watches.erase(watch.place);
    if (group->watches.empty()) hub_->groups.Erase(watch.permit->range);
  } else {
    hub_->counts.behind -= behind_.erase(watch.id);
  }
}

void Stream::Remove(Watch& watch) {
  LeaveGroup(watch);
  if (watch.fetch) {
    --fetches_;
    Schedule();
  }
  --hub_->counts.watches;
  hub_->host.usage->Remove(watch.permit->user);
  const std::int64_t id = watch.id;
  watches_.erase(id);
}

void Stream::Cancel(Watch& watch, const Error& why) {
  if (why.code == Code::kUnavailable) return call_->Finish(why);
  GiveUpLargeReply(watch);
  Answer({.id = watch.id, .cancelled = true, .reason = CancelReason(why)});
  Remove(watch);
}

void Stream::CancelAsCompacted(Watch& watch, Revision compacted) {
  GiveUpLargeReply(watch);
  wire::Header header = hub_->header;
  header.revision = {};
  Encode(header, {.id = watch.id, .cancelled = true, .compacted = compacted}, hub_->scratch);
  call_->Send(hub_->scratch);
  Remove(watch);
}

void Stream::Answer(const Reply& reply) {
  if (!call_->HasRoom() && ++unread_ > hub_->options.max_per_stream) {
    return call_->Finish(TooMany("answers unread"));
  }
  reported_ = std::max(reported_, hub_->header.revision);
  Encode(hub_->header, reply, hub_->scratch);
  call_->Send(hub_->scratch);
}

void Stream::LeaveGroupInPlace(Watch& watch) {
  if (watch.group != nullptr) watch.next = std::max(watch.next, hub_->dispatched + 1);
  FallBehind(watch);
}

void Stream::Recheck(bool exact) {
  for (auto& [id, watch] : watches_) {
    if (watch.ending) continue;
    const Status status = watch.permit->Check();
    if (status.ok()) continue;
    LeaveGroupInPlace(watch);
    watch.ending = std::make_unique<Watch::Ending>(
        Watch::Ending{exact ? hub_->dispatched : Revision(), status.error()});
  }
}

void Stream::Rewind() {
  for (auto& [id, watch] : watches_) LeaveGroupInPlace(watch);
}

void Stream::InvalidateStreams() {
  // Zero would read as an ordinary cancellation.
  const Revision compacted = std::max(hub_->header.revision, Revision(1));
  while (!watches_.empty()) CancelAsCompacted(watches_.begin()->second, compacted);
}

void Stream::NotifyProgress() {
  for (auto& [id, watch] : watches_) {
    const bool current =
        watch.group != nullptr && std::max(watch.next - 1, reported_) <= hub_->dispatched;
    if (std::exchange(watch.quiet, true) && watch.progress_notify && current && HasRoom()) {
      Answer({.id = id});
    }
  }
}

void Stream::Close() {
  while (!watches_.empty()) Remove(watches_.begin()->second);
  hub_->awaiting_revision.erase({awaited_, number_});
  hub_->awaiting_completion.erase(number_);
  hub_ = nullptr;
  asked_.clear();
  unasked_.clear();
  guard_.reset();
}
}  // namespace holdfast::watch
