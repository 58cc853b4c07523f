#pragma once
#include <memory>
#include <string>
#include <vector>

#include "cli/bench/transport/http2_client.h"
#include "core/api/service.h"

namespace holdfast::cli::bench {
// gRPC calls to one endpoint, for load alone. gRPC C++ spends 32 us on a call, several times what a
// member does, so a generator built on it measures itself. This has none of its retries, pings,
// compression or back-pressure: a caller must take every message as it comes.
//
// It dials on the first call, and again on the first after the connection has broken. It answers
// from the loop, never inside Serve. The caller must end or cancel its calls before destroying it.
class Channel final : public Service {
 public:
  // `options` must outlive it.
  Channel(Loop& loop, const client::ClientOptions& options, Url url);

  void Serve(CallPtr call) override;

 private:
  Http2Client& Connect();

  Loop& loop_;
  const client::ClientOptions& options_;
  Url url_;
  std::string timeout_text_;
  std::unique_ptr<Http2Client> current_;
  std::vector<std::unique_ptr<Http2Client>> retired_;  // Until their last calls have ended.
  Timer cleanup_timer_;
};
}  // namespace holdfast::cli::bench
