#pragma once
#include <cstdint>
#include <deque>
#include <string>

#include "proxy/barriers.h"
#include "proxy/mirror.h"

namespace holdfast::proxy {
// Answers Range from the mirror: at once if it is serializable, and otherwise after a barrier. All
// else goes upstream, what it would refuse included, so that the cluster words and records that.
class Reader {
 public:
  Reader(Context& context, Uplink& uplink, Callers& callers, Barriers& barriers, Mirror& mirror,
         Forwarder& forwarder)
      : context_(context),
        uplink_(uplink),
        callers_(callers),
        barriers_(barriers),
        mirror_(mirror),
        forwarder_(forwarder) {}

  void Serve(CallPtr call);
  void Turn();

  [[nodiscard]] std::uint64_t hits() const { return hits_; }
  [[nodiscard]] std::uint64_t misses() const { return misses_; }

 private:
  struct Waiting {
    CallPtr call;
    RangeQuery query;
    std::uint64_t barrier = 0;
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

  std::optional<Allowed> Allow(const Call& call, const RangeQuery& query);
  // Returns whether the call has been answered or refused.
  bool Answer(Call& call, const RangeQuery& query, const Allowed& allowed);
  void Miss(CallPtr call);

  Context& context_;
  Uplink& uplink_;
  Callers& callers_;
  Barriers& barriers_;
  Mirror& mirror_;
  Forwarder& forwarder_;
  std::deque<Waiting> waiting_;
  std::string answer_;  // Reused.
  std::uint64_t hits_ = 0;
  std::uint64_t misses_ = 0;
};
}  // namespace holdfast::proxy
