#pragma once
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/api/service.h"
#include "gateway/http/request.h"

// The seam between the versions of HTTP and the APIs on top of them.
namespace holdfast::gateway {
struct Header {
  std::string_view name;  // A constant, in lower case.
  std::string value;      // Printable ASCII.
};

// One request and its response. No method calls the Responder or destroys it, and all do nothing
// once the response has ended.
class Exchange {
 public:
  virtual ~Exchange() = default;

  [[nodiscard]] virtual Request& request() = 0;
  // What the request's headers and its connection's certificate show.
  [[nodiscard]] virtual std::shared_ptr<const Credentials> credentials() = 0;

  // Before the response begins.
  virtual void AddHeader(std::string_view name, std::string value) = 0;
  // The whole response. `type` is a constant, or empty for no Content-Type.
  virtual void Respond(int status, std::string_view type, std::string_view body) = 0;

  // Or a stream. Each Write is one chunk, made of `prefix` and `bytes`. Only HTTP/2 has trailers.
  virtual void Begin(std::string_view type) = 0;
  virtual void Write(std::string_view prefix, std::string_view bytes) = 0;
  virtual void End(std::span<const Header> trailers) = 0;
  // In place of Begin, for HTTP/1.1: from here on, the body and each Write are bare bytes.
  virtual void SwitchProtocols() {}

  // Once it has said no, Responder::OnRoom follows.
  [[nodiscard]] virtual bool HasRoom() = 0;
  // Replaces the time for Responder::OnAlarm. kNever cancels.
  virtual void SetAlarm(Instant when) = 0;
  // Asks the client to make its next request on another connection.
  virtual void Evict() = 0;
};

// Answers one Exchange, which outlives it. It hears nothing after the response has ended. If the
// client leaves, it is destroyed; its destructor cancels its work and must not use the Exchange.
class Responder {
 public:
  virtual ~Responder() = default;
  virtual void OnBody(std::string_view /*bytes*/) {}
  virtual void OnBodyEnd() {}
  virtual void OnRoom() {}
  virtual void OnAlarm() {}
  // The server is stopping: whatever could wait for ever must end.
  virtual void OnDrain() {}
};

// "Not Found" for 404.
std::string_view ReasonPhrase(int status);
// The present, for the Date header.
std::string_view HttpDate();
}  // namespace holdfast::gateway
