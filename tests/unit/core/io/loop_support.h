#pragma once
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "core/io/connection.h"

namespace holdfast {
// False if the condition still does not hold after a generous time.
inline bool RunUntil(Loop& loop, const std::function<bool()>& condition) {
  const Instant end = Now() + 60s;
  Timer tick(loop, [&] { loop.Stop(); });
  while (!condition() && Now() < end) {
    tick.Set(Now() + 1ms);
    loop.Run();
  }
  return condition();
}

// One end of a connection, which keeps all that it hears.
struct Peer final : Connection::Handler {
  explicit Peer(std::unique_ptr<Connection> made) : connection(std::move(made)) {
    connection->Start(*this, nullptr);
  }
  void OnData(std::string_view bytes) override { received += bytes; }
  void OnClosed(const Error& why) override { closed = why; }
  [[nodiscard]] bool Heard(std::string_view text) const {
    return received.find(text) != std::string::npos;
  }

  std::unique_ptr<Connection> connection;
  std::string received;
  std::optional<Error> closed;
};
}  // namespace holdfast
