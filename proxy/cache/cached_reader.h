#pragma once
#include <cstdint>
#include <deque>
#include <list>
#include <memory>
#include <optional>

#include "proxy/cache/mirror_read.h"
#include "proxy/cache/range_cache.h"
#include "proxy/upstream/read_index_batcher.h"

namespace holdfast::proxy {
// Answers Range from the cache: at once if it is serializable or the cache meets its Freshness, and
// otherwise after a ReadIndex. All else goes upstream, what it would refuse included, so that the
// cluster words and records that. So do large reads while 64 are under way.
class CachedReader {
 public:
  CachedReader(const Env& env, UpstreamConnection& upstream, Callers& callers,
               ReadIndexBatcher& read_index, RangeCache& cache, Forwarder& forwarder)
      : env_(env),
        upstream_(upstream),
        callers_(callers),
        read_index_(read_index),
        cache_(cache),
        forwarder_(forwarder) {}

  void Serve(CallPtr call);
  // Answers the reads whose ReadIndex has passed.
  void Turn();
  // Goes on with the large ones. It is called once a turn.
  void StepLargeReads();

  [[nodiscard]] std::uint64_t hits() const { return hits_; }
  [[nodiscard]] std::uint64_t misses() const { return misses_; }

 private:
  struct Waiting {
    CallPtr call;
    RangeQuery query;
    std::uint64_t read_index = 0;
    Instant arrived;
  };
  // A read that its caller may make, in the store's own keys.
  struct Allowed {
    KeyRange jailed;  // Only with `hidden`.
    std::size_t hidden = 0;
    CallerPtr caller;  // Null while auth is off.

    [[nodiscard]] const KeyRange& RangeOf(const RangeQuery& query) const {
      return hidden > 0 ? jailed : query.range;
    }
  };

  struct LargeRead {
    std::unique_ptr<MirrorRead> read;
    KeyRange range;
    Instant began;
    Instant had_room;
    std::uint64_t removed_bytes = 0;  // The cache's, when it began.
  };

  std::optional<Allowed> Allow(const Call& call, const RangeQuery& query);
  // Returns whether it has taken the call.
  bool Answer(const CallPtr& call, RangeQuery query, const Allowed& allowed);
  // Returns whether the read is over.
  bool Step(LargeRead& large);
  void Miss(CallPtr call);

  const Env& env_;
  UpstreamConnection& upstream_;
  Callers& callers_;
  ReadIndexBatcher& read_index_;
  RangeCache& cache_;
  Forwarder& forwarder_;
  std::deque<Waiting> waiting_;
  std::list<LargeRead> large_;
  const std::shared_ptr<const std::function<void()>> wake_ =
      std::make_shared<std::function<void()>>(env_.Waker());
  std::uint64_t hits_ = 0;
  std::uint64_t misses_ = 0;
};
}  // namespace holdfast::proxy
