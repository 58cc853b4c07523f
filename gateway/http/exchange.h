#pragma once
#include <cstddef>
#include <initializer_list>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/api/service.h"
#include "core/base/output_queue.h"
#include "gateway/http/request_head.h"

// The interface between the versions of HTTP and the APIs on top of them.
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

  [[nodiscard]] virtual RequestHead& request() = 0;
  // The credentials in the request's headers and in its connection's certificate.
  [[nodiscard]] virtual std::shared_ptr<const Credentials> credentials() = 0;

  // Has no effect once the response has begun.
  virtual void AddHeader(std::string_view name, std::string value) = 0;
  // Sends a whole response. `type` is a constant, or empty for no Content-Type.
  virtual void Respond(int status, std::string_view type, std::string_view body) = 0;

  // These send a streamed response. Each Write is one chunk, or one message of a WebSocket, which
  // the next Write continues if `more` is set. Only HTTP/2 has trailers.
  virtual void Begin(std::string_view type) = 0;
  virtual void WriteAll(std::span<const OutputBytes> pieces, bool more) = 0;
  void Write(std::initializer_list<OutputBytes> pieces) { WriteAll(pieces, false); }
  virtual void End(std::span<const Header> trailers) = 0;
  [[nodiscard]] virtual bool ended() const = 0;
  // Replaces Begin in an HTTP/1.1 upgrade. The body and each Write are then unframed bytes.
  virtual void SwitchProtocols() {}

  // Whether the client is keeping up with the response. After a false, Responder::OnRoom is called
  // when it is.
  [[nodiscard]] virtual bool HasRoom() = 0;
  // Says how many bytes of answers the responder keeps for the client, which count as unread.
  // Returns false if there is no memory for that many, and has then ended the response.
  virtual bool Hold(std::size_t bytes) = 0;
  // Replaces the time at which Responder::OnTimeout is called. kNever cancels.
  virtual void SetTimeout(Instant when) = 0;
  // Asks the client to make its next request on another connection.
  virtual void Evict() = 0;
};

// Answers one Exchange, which outlives it. It gets no calls after the response has ended. If the
// client leaves, it is destroyed; its destructor cancels its work and must not use the Exchange. A
// function that returns a Responder returns null if it has answered the request itself.
class Responder {
 public:
  virtual ~Responder() = default;
  virtual void OnBody(std::string_view /*bytes*/) {}
  virtual void OnBodyEnd() {}
  virtual void OnRoom() {}
  virtual void OnTimeout() {}
  // The server is stopping: whatever could wait for ever must end.
  virtual void OnDrain() {}
};

inline std::size_t SizeOf(std::span<const OutputBytes> pieces) {
  std::size_t size = 0;
  for (const OutputBytes& piece : pieces) size += piece.view.size();
  return size;
}

// Returns "Not Found" for 404.
std::string_view ReasonPhrase(int status);
// Returns the current time, formatted for the Date header.
std::string_view HttpDate();
}  // namespace holdfast::gateway
