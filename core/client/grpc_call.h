#pragma once
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "core/api/service.h"
#include "core/client/grpc_headers.h"
#include "core/client/http2_client.h"

namespace holdfast::client {
// Joins a Call to an HTTP/2 stream. What arrives is handed over at the end of the loop's turn, and
// so outside the connection's callbacks. Private to this module.
class GrpcCall final : public Http2Client::Stream,
                       public CallListener,
                       public std::enable_shared_from_this<GrpcCall> {
 public:
  class Owner {
   public:
    // Returns a connection that is usable().
    virtual std::shared_ptr<Http2Client> Connect() = 0;
    // The call is over, and makes no further use of its owner.
    virtual void Forget(std::uint64_t id) = 0;

   protected:
    ~Owner() = default;
  };

  GrpcCall(Loop& loop, Owner& owner, std::uint64_t id, CallPtr call, std::size_t max_unsent_bytes);

  void Start();
  // Cancels the stream, and leaves the call for the caller to end.
  void Detach();
  [[nodiscard]] Call& call() const { return *call_; }

 private:
  void OnMessage(std::string_view message) override;
  void OnHalfClose() override;
  void OnRoom() override { AdvanceLater(); }
  void OnCancel() override { Detach(); }

  void OnHeader(std::string_view name, std::string_view value) override {
    headers_.Add(name, value);
  }
  bool OnBody(std::string_view bytes) override;
  void OnEnd(const Status& status) override;

  void Write(std::string_view message, bool last);
  void AdvanceLater();
  void Advance();
  // These consume the start of `input`. The first returns false if it needs more.
  bool BeginMessage(std::string_view& input);
  void ContinueMessage(std::string_view& input);
  void End();
  void Finish(const Status& status);

  Loop& loop_;
  Owner& owner_;
  const std::uint64_t id_;
  const CallPtr call_;
  const CallShape shape_;
  const std::size_t max_unsent_bytes_;
  std::shared_ptr<Http2Client> connection_;  // Null once detached.
  bool may_redial_ = false;

  ResponseHeaders headers_;
  std::optional<Status> end_;  // Of the stream.
  std::string input_;
  std::size_t read_ = 0;     // The part of `input_` that is consumed.
  std::string message_;      // One that goes whole. A unary call's waits here for its status.
  std::size_t missing_ = 0;  // What is still to come of the current message.
  bool in_parts_ = false;
  bool answered_ = false;  // A message has begun.
  bool due_ = false;
};
}  // namespace holdfast::client
