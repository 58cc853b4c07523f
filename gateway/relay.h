#pragma once
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "gateway/backend.h"
#include "gateway/http/exchange.h"

namespace holdfast::gateway {
// The RPC that a request names.
struct Target {
  CallShape shape = CallShape::kUnary;
  const MethodInfo* info = nullptr;  // Null for gRPC's own services, which `serve` answers.
  void (*serve)(const Backend&, const CallPtr&) = nullptr;
};

// "100m" is 100 ms. Nothing if it is not a grpc-timeout.
std::optional<Duration> ParseGrpcTimeout(std::string_view text);

// Carries one RPC between an Exchange and a Service, with its deadline and its cancellation. A
// derived class supplies the encoding.
class Relay : public Responder {
 public:
  ~Relay() override;
  void OnRoom() final;
  void OnAlarm() final;
  void OnDrain() final;

 protected:
  Relay(const Backend& backend, Exchange& exchange, const Target& target);

  // Once, first. `default_timeout` applies to calls that are expected to be quick.
  void Start(std::optional<Duration> default_timeout);
  // Some of a request has come, and the rest is now due within body_timeout.
  void OnPartOfRequest();
  void OnRequest(std::string message);
  void OnRequestsEnd();
  // Cancels the call, and tells the client why.
  void Fail(const Error& error);

  virtual void SendAnswer(std::string_view message) = 0;
  virtual void SendStatus(const Status& status) = 0;
  // See Call::Announce.
  virtual void Announce(std::size_t size) = 0;

  [[nodiscard]] bool ended() const { return ended_; }
  [[nodiscard]] Duration staleness() const;

  const Backend& backend_;
  Exchange& exchange_;
  const Target target_;

 private:
  class RelayedCall;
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
  std::size_t charged_ = 0;  // Its request's part of Counters::buffered_bytes.
  bool requests_ended_ = false;
  bool mid_request_ = false;
  bool ended_ = false;
};
}  // namespace holdfast::gateway
