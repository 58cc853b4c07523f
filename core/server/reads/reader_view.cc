#include "core/server/reads/reader_view.h"

#include "core/api/errors.h"
#include "core/feed/protocol.h"

namespace holdfast {
namespace {
const Credentials* CacheKey(const Credentials& credentials) {
  return IsAnonymous(credentials) ? nullptr : &credentials;
}

Status StatusOf(const Result<CallerPtr>& answer) { return answer.ok() ? Status() : answer.error(); }
}  // namespace

void ReaderView::Ask(ReaderQuestion::Kind kind, CredentialsPtr credentials, Done done) {
  asked_.emplace_hint(asked_.end(), ++last_id_, std::move(done));
  link_.Ask({kind, last_id_, std::move(credentials)});
}

void ReaderView::OnAnswer(ReaderAnswer answer) {
  asked_.extract(answer.id).mapped()(std::move(answer.caller));
}

void ReaderView::ReadIndex(std::function<void(const Status&)> done) {
  if (waiting_reads_ >= kMaxWaitingReads) {
    return done(errors::kTooManyRequests.Because("this member's queue of reads is full"));
  }
  ++waiting_reads_;
  gathering_.push_back(std::move(done));
  if (gathering_.size() == 1) Wake();
}

void ReaderView::FlushReads() {
  if (gathering_.empty()) return;
  Ask(ReaderQuestion::Kind::kReadIndex, nullptr,
      [this, reads = std::exchange(gathering_, {})](const Result<CallerPtr>& answer) {
        waiting_reads_ -= reads.size();
        const Status status = StatusOf(answer);
        for (const auto& done : reads) done(status);
      });
}

bool ReaderView::Meets(const Freshness& freshness) {
  Duration age = Duration::max();
  if (const Duration bound = freshness.max_stale.value_or(Duration()); bound > Duration()) {
    if (bound < reported_bound_ || now >= next_report_) {
      reported_bound_ = bound;
      next_report_ = now + std::min<Duration>(bound / 8, 1s);
      link_.Ask({.kind = ReaderQuestion::Kind::kBoundedRead, .max_stale = bound});
    }
    // Not by `now`: the process may have been stopped since the turn began.
    if (current_at_ > replaced_at_) age = version.facts->boot_clock() - current_at_;
  }
  return freshness.MetBy(version.keys.revision(), age);
}

void ReaderView::OnKeysReplaced() {
  if (version.facts->boot_clock) replaced_at_ = version.facts->boot_clock();
}

CallerPtr ReaderView::Known(const CredentialsPtr& credentials) {
  const auto found = cache_.find(CacheKey(*credentials));
  if (found == cache_.end() || clock() >= found->second.second->cached_until) return nullptr;
  return found->second.second;
}

void ReaderView::Identify(CredentialsPtr credentials, CallPtr /*call*/, Done done) {
  if (CallerPtr caller = Known(credentials)) return done(std::move(caller));
  Ask(ReaderQuestion::Kind::kIdentify, credentials,
      [this, credentials, done = std::move(done)](Result<CallerPtr> caller) {
        if (caller.ok()) {
          cache_bytes_ += feed::Weight(*credentials);
          if (cache_bytes_ > kMaxCacheBytes) {
            cache_.clear();
            cache_bytes_ = 0;
          }
          cache_[CacheKey(*credentials)] = {credentials, *caller};
        }
        done(std::move(caller));
      });
}

void ReaderView::CatchUp(std::function<void(const Status&)> then) {
  Ask(ReaderQuestion::Kind::kCatchUp, nullptr,
      [then = std::move(then)](const Result<CallerPtr>& answer) { then(StatusOf(answer)); });
}

bool ReaderView::OnAccessChanged(const std::vector<StateVersion::NewRights>& changes) {
  ++generation_;
  cache_.clear();
  cache_bytes_ = 0;
  for (const auto& [place, rights] : changes) {
    if (const auto current = place.lock()) *current = rights;
  }
  return !changes.empty();
}
}  // namespace holdfast
