#include "gateway/locks/lock_queue.h"

#include <algorithm>
#include <utility>

#include "core/api/key_range.h"
#include "gateway/locks/lock_keys.h"
#include "gateway/rpc/requests.h"

namespace holdfast::gateway {
LockQueue::Place::~Place() {
  for (const Index::iterator& entry : indexed_) queue_->index_.erase(entry);
  if (waiting_) queue_->waiters_.erase(*waiting_);
}

std::optional<QueuedKey> LockQueue::Place::Older() const {
  if (queue_->by_age_.empty()) return std::nullopt;
  const QueuedKey& oldest = queue_->by_age_.begin()->first;
  return oldest.created < own_.created ? std::optional(oldest) : std::nullopt;
}

std::shared_ptr<LockQueue::Place> LockQueue::Join(const Backend& backend, Index& index,
                                                  const CallInfo& caller, const std::string& name,
                                                  bool lock_keys_only, const QueuedKey& own,
                                                  std::vector<QueuedKey> others, Done done) {
  // The copy may be ahead of the caller, and have lost the others, or behind, and lack its own.
  others.push_back(own);
  std::shared_ptr<LockQueue> queue;
  for (const QueuedKey& member : others) {
    const auto found = index.find({member, name.size(), lock_keys_only, caller.require_leader});
    if (!queue && found != index.end()) queue = found->second->shared_from_this();
  }
  if (!queue)
    queue =
        std::make_shared<LockQueue>(backend, index, name, lock_keys_only, caller.require_leader);
  auto place = std::make_shared<Place>();
  place->queue_ = queue;
  place->caller_ = caller;
  place->own_ = own;
  place->done_ = std::move(done);
  for (const QueuedKey& member : others) {
    place->indexed_.push_back(index.emplace(queue->KeyOf(member), queue.get()));
  }
  const auto waiter = queue->waiters_.emplace(own, place);
  place->waiting_ = waiter;
  queue->service_ ? queue->Review(waiter) : queue->Load();
  return place;
}

LockQueue::LockQueue(const Backend& backend, Index& index, std::string name, bool lock_keys_only,
                     bool require_leader)
    : backend_(backend),
      index_(index),
      name_(std::move(name)),
      lock_keys_only_(lock_keys_only),
      require_leader_(require_leader) {}

LockQueue::IndexKey LockQueue::KeyOf(const QueuedKey& member) const {
  return {member, name_.size(), lock_keys_only_, require_leader_};
}

void LockQueue::Load() {
  Clear();
  if (waiters_.empty()) return;
  reader_ = waiters_.rbegin()->second;  // The newest credentials should last longest.
  service_.emplace(backend_, reader_.lock()->caller_);
  const pb::RangeRequest request = QueueRequest(name_, lock_keys_only_);
  const auto revision = std::make_shared<std::int64_t>();
  const auto on_fields = [this, revision](std::uint32_t, std::string_view fields) {
    pb::RangeResponse part;
    if (!ParseFields(fields, part)) return false;
    if (part.has_header()) *revision = part.header().revision();
    for (const mvccpb::KeyValue& kv : part.kvs()) Add(kv);
    return true;
  };
  service_->Read(Method::kRange, request.SerializeAsString(), on_fields,
                 [this, revision](const Status& status) {
                   if (!status.ok()) return OnError(status.error());
                   revision_ = *revision;
                   for (auto next = waiters_.begin(); next != waiters_.end();) Review(next++);
                   Watch();
                 });
}

void LockQueue::Watch() {
  const KeyRange range = KeyRange::WithPrefix(name_ + "/");
  service_->Watch(
      CreateWatch(range.begin, range.WireEnd(), revision_ + 1),
      {[this](const pb::WatchResponse&, std::string_view events) { return OnEvents(events); },
       [this](const pb::WatchResponse& head) {
         if (head.compact_revision() != 0) Load();
       },
       [this](const Error& error) { OnError(error); }});
}

bool LockQueue::OnEvents(std::string_view events) {
  pb::WatchResponse response;
  if (!ParseFields(events, response)) return false;
  for (const mvccpb::Event& event : response.events()) {
    const mvccpb::KeyValue& kv = event.kv();
    event.type() == mvccpb::Event::PUT ? Add(kv) : Remove(kv.key());
    revision_ = std::max(revision_, kv.mod_revision() - 1);  // More of this revision may follow.
    ReviewOldest();
  }
  return true;
}

void LockQueue::OnError(const Error& error) {
  if (error.code == Code::kUnavailable || error.code == Code::kDeadlineExceeded) {
    while (!waiters_.empty()) Tell(waiters_.begin(), error);
  } else if (const auto reader = reader_.lock(); reader && reader->waiting_) {
    Tell(*reader->waiting_, error);
  }
  Load();
}

void LockQueue::Add(const mvccpb::KeyValue& kv) {
  if (lock_keys_only_ && !IsLockKey(name_, kv)) return Remove(kv.key());
  if (!created_.emplace(kv.key(), kv.create_revision()).second) return;
  const QueuedKey member = QueuedKey::Of(kv);
  by_age_.emplace(member, index_.emplace(KeyOf(member), this));
}

void LockQueue::Remove(const std::string& key) {
  const auto entry = created_.extract(key);
  if (!entry) return;
  const auto member = by_age_.extract({entry.mapped(), key});
  index_.erase(member.mapped());
  for (auto [next, end] = waiters_.equal_range(member.key()); next != end;) {
    Tell(next++, Outcome::kDeleted);
  }
}

void LockQueue::Clear() {
  service_.reset();
  for (const auto& [member, entry] : by_age_) index_.erase(entry);
  by_age_.clear();
  created_.clear();
  revision_ = 0;
}

void LockQueue::Review(Waiters::iterator waiter) {
  if (revision_ == 0) return;
  const QueuedKey& own = waiter->first;
  if (!by_age_.contains(own)) {
    if (own.created <= revision_) Tell(waiter, Outcome::kDeleted);
  } else if (by_age_.begin()->first.created == own.created) {
    Tell(waiter, Outcome::kOldest);
  }
}

void LockQueue::ReviewOldest() {
  if (by_age_.empty()) return;
  const std::int64_t oldest = by_age_.begin()->first.created;
  for (auto next = waiters_.begin(); next != waiters_.end() && next->first.created <= oldest;) {
    Review(next++);
  }
}

void LockQueue::Tell(Waiters::iterator waiter, Result<Outcome> outcome) {
  const std::weak_ptr<Place> weak = waiter->second;
  weak.lock()->waiting_.reset();
  waiters_.erase(waiter);
  backend_.loop.DeferIfFree([weak, outcome = std::move(outcome)] {
    if (const auto place = weak.lock()) place->done_(outcome);
  });
}
}  // namespace holdfast::gateway
