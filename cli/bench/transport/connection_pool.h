#pragma once
#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "core/api/local_call.h"
#include "core/client/client.h"
#include "core/client/http2_client.h"

namespace holdfast::cli::bench {
// The gRPC connections that carry the load, spread over the endpoints and used in turn. Each is
// dialled for its first call, and again for the first after it has broken.
//
// Unlike an endpoint, it has no retries or back-pressure, and copies no answer that arrives in one
// piece: every failure is seen, and a caller must take every message as it comes.
class ConnectionPool {
 public:
  // Makes `count` connections, or one for each endpoint if that is more. `options` must outlive
  // the pool, and its calls must be ended or cancelled before it goes.
  ConnectionPool(Loop& loop, const client::ClientOptions& options, std::size_t count);
  ~ConnectionPool();

  // If there is a user and no token, trades the password for one. Not from inside the loop.
  Status LogIn(client::Client& client);
  // The same in the background, after a token was refused. Does nothing if one is on its way.
  void LogInAgain();

  // The handlers run from the loop, never inside this.
  CallPtr Start(Method method, std::string request, Instant deadline, LocalCall::Handlers handlers);

  [[nodiscard]] std::size_t size() const { return connections_.size(); }

 private:
  void AcceptLogin(std::string_view answer);
  client::Http2Client& NextConnection();

  Loop& loop_;
  const client::ClientOptions& options_;
  std::string timeout_text_;
  std::shared_ptr<const Credentials> credentials_;
  std::string login_request_;  // Empty unless it logs in with a password.
  CallPtr login_;
  std::size_t calls_ = 0;
  std::vector<std::unique_ptr<client::Http2Client>> connections_;
  std::vector<std::unique_ptr<client::Http2Client>> retired_;  // Until their last calls have ended.
  Timer cleanup_timer_;
};
}  // namespace holdfast::cli::bench
