#pragma once
#include <cstddef>
#include <memory>
#include <string>
#include <vector>

#include "core/client/client.h"
#include "core/feed/local_call.h"

namespace holdfast::cli::bench {
// The connections that carry the load, spread over the endpoints and used in turn. Unlike a
// Client it never tries a call again or elsewhere, so that every failure is seen.
class ConnectionPool {
 public:
  // Makes `count` connections, or one for each endpoint if that is more.
  ConnectionPool(Loop& loop, const client::ClientOptions& options, std::size_t count);
  ~ConnectionPool();

  // If there is a user and no token, trades the password for one. Not from inside the loop.
  Status LogIn(client::Client& client);
  // The same in the background, after a token was refused. Does nothing if one is on its way.
  void LogInAgain();

  // The handlers run from the loop, never inside this.
  CallPtr Start(Method method, std::string request, Instant deadline,
                feed::LocalCall::Handlers handlers);

  [[nodiscard]] std::size_t size() const { return channels_.size(); }

 private:
  [[nodiscard]] bool uses_password() const;
  [[nodiscard]] std::string LoginMessage() const;
  void AcceptLogin(std::string_view answer);

  const client::ClientOptions& options_;
  std::shared_ptr<const Credentials> credentials_;
  CallPtr login_;
  std::size_t next_channel_ = 0;
  std::vector<std::unique_ptr<Service>> channels_;
};
}  // namespace holdfast::cli::bench
