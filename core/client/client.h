#pragma once
#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/client/endpoint.h"

namespace holdfast::client {
struct ClientOptions {
  std::vector<Url> endpoints;               // At least one.
  std::shared_ptr<const tls::Context> tls;  // For those that use TLS.
  std::string token;
  // Without a token, it logs in with these, and again whenever that login has run out.
  std::string user;
  std::string password;
  Duration dial_timeout = 2s;
  Duration timeout = 5s;
};

// A cluster as a command or a test sees it. A call goes to the endpoint that last worked, and on to
// the others if it cannot have left, or if it changes nothing. No write is ever sent twice.
class Client {
 public:
  // Destroying it cancels the call and silences its handlers.
  class Pending {
   public:
    virtual ~Pending() = default;
  };

  // They run from the loop, and may destroy the Pending.
  struct Handlers {
    std::function<void(std::string_view message)> on_message;
    std::function<void(const Status& status)> on_end;
  };

  // The client must outlive its calls.
  Client(Loop& loop, ClientOptions options);

  // `request` is the one message sent. Each endpoint is given `timeout`. With zero, the call lasts
  // for as long as its member has a leader.
  std::unique_ptr<Pending> Start(Method method, std::string request, Duration timeout,
                                 Handlers handlers);

  // Runs the loop until the first answer, so not from inside the loop. When time runs out, the
  // error says what the endpoint knows of the cause, such as a lost quorum.
  Result<std::string> Ask(Method method, std::string request);

  void set_timeout(Duration timeout) { options_.timeout = timeout; }
  // For the Range calls that are not serializable. Until it is set, they are linearizable,
  // whatever a proxy's default.
  void set_freshness(const Freshness& freshness) { freshness_ = freshness; }

  // For a refusal that came inside a stream. False if logging in again cannot help.
  bool ForgetLogin();

 private:
  class Attempt;
  Result<std::string> Await(Method method, std::string request, Duration timeout);
  Error Explain(Method method, const Error& error);

  Loop& loop_;
  ClientOptions options_;
  Freshness freshness_{.max_stale = Duration()};
  std::vector<std::unique_ptr<Service>> endpoints_;
  std::size_t current_ = 0;
  std::size_t last_used_ = 0;
  std::shared_ptr<const Credentials> credentials_;  // Null while a login is due.
};
}  // namespace holdfast::client
