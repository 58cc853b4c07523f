#pragma once
#include "core/diagnostics/event_gossip.h"
#include "core/diagnostics/event_recorder.h"
#include "core/diagnostics/peer_status_collector.h"

namespace holdfastpb {
class EventsRequest;
class EventsResponse;
}  // namespace holdfastpb

namespace holdfast {
// The parts of a replica that only tell what happens. Nothing that a cluster decides rests on them.
class Reporter {
 public:
  Reporter(Context& context, const FailureDetector& links, const Inspectable& state)
      : context_(context),
        narrator_(context, links, state),
        herald_(context, links),
        canvass_(context, links, state) {}

  // Sees every letter first. True if it was for nobody else.
  bool OnMessage(const Envelope& envelope);
  // Last in each turn.
  void Flush();

  PeerStatusCollector& canvass() { return canvass_; }
  [[nodiscard]] const PeerStatusCollector& canvass() const { return canvass_; }
  void ListEvents(const holdfastpb::EventsRequest& request, holdfastpb::EventsResponse& out) const;

 private:
  Context& context_;
  EventRecorder narrator_;
  EventGossip herald_;
  PeerStatusCollector canvass_;
};
}  // namespace holdfast
