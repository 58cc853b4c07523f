#pragma once
#include "core/member/events/herald.h"
#include "core/member/events/narrator.h"
#include "core/member/health/canvass.h"

namespace holdfastpb {
class EventsRequest;
class EventsResponse;
}  // namespace holdfastpb

namespace holdfast {
// The parts of a replica that only tell what happens. Nothing that a cluster decides rests on them.
class Reporter {
 public:
  Reporter(Context& context, const Links& links, const Inspectable& state)
      : context_(context),
        narrator_(context, links, state),
        herald_(context, links),
        canvass_(context, links, state) {}

  // Sees every letter first. True if it was for nobody else.
  bool OnLetter(const Letter& letter);
  // Last in each turn.
  void Flush();

  Canvass& canvass() { return canvass_; }
  [[nodiscard]] const Canvass& canvass() const { return canvass_; }
  void Recount(const holdfastpb::EventsRequest& request, holdfastpb::EventsResponse& out) const;

 private:
  Context& context_;
  Narrator narrator_;
  Herald herald_;
  Canvass canvass_;
};
}  // namespace holdfast
