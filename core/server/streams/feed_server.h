#pragma once
#include <cstddef>
#include <memory>

#include "core/api/service.h"
#include "core/server/consensus.h"
#include "core/server/state_view.h"

namespace holdfast {
// A member's end of its proxies' feeds. It wants a Turn at the end of each of the member's.
class FeedServer {
 public:
  // Forwarded calls go to `member`. The constructor calls only state.history().
  FeedServer(StateView& state, Service& member, Consensus& consensus,
             std::size_t max_request_bytes);
  ~FeedServer();

  // Takes kFeed, kSurvey, kRelay and kFetch, from anybody, and even while the member is unfit. It
  // checks the credentials that they carry.
  void Serve(CallPtr call);
  Instant Turn(Instant now);

  // Just before a compaction or a change to access is applied.
  void Dispatch();
  // Right after each of these.
  void Compacted();
  void AccessChanged();
  void HistoryReplaced();
  // Once, when the member becomes unfit. Proxies then come back only if they find nothing better.
  // With Code::kDataLoss, they also drop all that they were sent.
  void EndAll(const Error& error);

  void Describe(holdfastpb::DescribeResponse& out) const;
  [[nodiscard]] std::size_t feeds() const;

 private:
  class Host;
  std::unique_ptr<Host> host_;
};
}  // namespace holdfast
