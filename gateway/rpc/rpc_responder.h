#pragma once
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "gateway/common/backend.h"
#include "gateway/http/exchange.h"

namespace holdfast::gateway {
// The RPC that a request names.
struct RpcTarget {
  CallShape shape = CallShape::kUnary;
  const MethodInfo* info = nullptr;  // Null for gRPC's own services, which `serve` answers.
  void (*serve)(const Backend&, const CallPtr&) = nullptr;
};

// Parses a grpc-timeout header, in which "100m" is 100 ms.
std::optional<Duration> ParseGrpcTimeout(std::string_view text);

// Carries one RPC between an Exchange and the Service, with its deadline and its cancellation. A
// derived class supplies the encoding: gRPC's or JSON.
class RpcResponder : public Responder {
 public:
  ~RpcResponder() override;
  void OnRoom() override { NotifyRoom(); }
  void OnTimeout() final;
  void OnDrain() final;

 protected:
  RpcResponder(const Backend& backend, Exchange& exchange, const RpcTarget& target);

  // Must be called first. `default_timeout` applies to a short call that sets no timeout.
  void Start(std::optional<Duration> default_timeout);
  // Part of a message has arrived, so the rest is due within body_timeout.
  void OnPartOfRequest();
  void OnRequest(std::string message);
  void OnRequestsEnd();
  // Cancels the call, and tells the client why.
  void Fail(const Error& error);

  // Tells the Service that HasRoom() has turned true.
  void NotifyRoom();

  // A message, or a part of one, is the two joined.
  virtual void SendAnswer(std::string_view head, const SharedBytes& tail) = 0;
  virtual bool HasRoom() { return exchange_.HasRoom(); }
  virtual void SendStatus(const Status& status) = 0;
  // See Call::Announce.
  virtual void Announce(std::size_t size) = 0;

  [[nodiscard]] bool ended() const { return ended_; }
  [[nodiscard]] Duration staleness() const;

  const Backend& backend_;
  Exchange& exchange_;
  const RpcTarget target_;

 private:
  class ClientCall;
  void Serve(std::string request);
  void End(const Status& status);
  void Count(Code code);
  void CountAnswer(std::size_t bytes);
  void Uncharge();

  Counters::Calls* const counters_;  // Null for gRPC's own services.
  const Instant started_ = Now();
  Instant deadline_ = kNever;
  std::optional<Duration> default_timeout_;
  std::optional<std::string> request_;
  CallPtr call_;
  std::size_t charged_ = 0;  // The request's part of Counters::buffered_bytes.
  bool requests_ended_ = false;
  bool mid_request_ = false;
  bool ended_ = false;
};
}  // namespace holdfast::gateway
