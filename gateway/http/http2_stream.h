#pragma once
#include <absl/container/btree_set.h>
#include <nghttp2/nghttp2.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "gateway/http/client_connection.h"
#include "gateway/http/http2_request_check.h"

namespace holdfast::gateway {
// What the streams of one HTTP/2 connection share with its codec.
struct Http2Session {
  ClientConnection& client;
  std::function<void()> flush_later;  // Sends frames and sets the timer, at the end of the turn.
  nghttp2_session* nghttp2 = nullptr;
  // By time and stream. A timeout waits in `new_timeouts` until the next flush, by when most have
  // been cancelled.
  absl::btree_set<std::pair<Instant, std::int32_t>> timeouts = {};
  std::vector<std::int32_t> new_timeouts = {};
  std::vector<std::int32_t> with_room = {};  // The streams that get OnRoom after the next flush.
  std::size_t unsent = 0;                    // The output of all streams.
  MemoryCharge stream_memory{
      MemoryCharge::Pool::kOpenStreams};  // The streams themselves, with their heads.
  bool wants_goaway = false;
  bool draining = false;
};

// One exchange of an HTTP/2 connection. Its output waits here until nghttp2 asks for it, a frame
// at a time and in turn with the other streams, so a large answer delays no small one.
class Http2Stream final : public Exchange {
 public:
  Http2Stream(Http2Session& session, std::int32_t id);
  ~Http2Stream() override;

  RequestHead& request() override { return request_; }
  std::shared_ptr<const Credentials> credentials() override;
  void AddHeader(std::string_view name, std::string value) override;
  void Respond(int status, std::string_view type, std::string_view body) override;
  void Begin(std::string_view type) override;
  void WriteAll(std::span<const OutputBytes> pieces, bool more) override;
  void End(std::span<const Header> trailers) override;
  [[nodiscard]] bool ended() const override { return ended_; }
  bool HasRoom() override;
  bool Hold(std::size_t bytes) override;
  void SetTimeout(Instant when) override;
  void Evict() override;

  // The codec calls the rest.

  void OnHeader(std::string_view name, std::string_view value);
  void OnHeadEnd(bool body_follows);
  void OnBody(std::string_view bytes, bool last_frame);
  void OnBodyEnd();
  // Resets the stream and logs the cause, unless all is well. Returns whether the request stands.
  bool Check(const Status& well_formed);
  void OnRoom();
  void OnTimeout();
  void IndexTimeout();
  void OnDrain();
  // Makes the stream ignore all further output from its responder.
  void Silence() { ended_ = true; }
  // Returns how much of the output goes into the next DATA frame, which SendFrame then writes.
  ssize_t PlanFrame(std::size_t most, std::uint32_t& flags);
  void SendFrame(Connection& connection, std::size_t size);

 private:
  [[nodiscard]] bool responder_active() const { return responder_ && !ended_; }
  [[nodiscard]] std::size_t unsent() const { return output_.size(); }
  void SubmitHead(int status, std::string_view type, bool with_body);
  void RefuseAnswer();
  void ChargeMemory();
  void MoveTimeout(Instant when);
  void Resume();
  void Reset(std::uint32_t code);
  void AwaitRestOfRequest();

  Http2Session& session_;
  const std::int32_t id_;
  RequestHead request_;
  Http2RequestCheck check_;
  std::size_t head_bytes_ = 0;
  std::size_t charged_ = 0;      // This stream's part of Http2Session::stream_memory.
  std::vector<Header> headers_;  // The trailers, once the head has been submitted.
  OutputQueue output_;
  std::size_t held_ = 0;  // By the responder.
  // The request bytes that have not been credited to the flow-control window.
  std::size_t withheld_ = 0;
  Instant timeout_ = kNever;
  bool malformed_ = false;
  bool request_ended_ = false;
  bool timeout_indexed_ = false;
  bool begun_ = false;
  bool ended_ = false;
  bool succeeded_ = false;  // The only trailer is "grpc-status: 0", which is not stored.
  bool deferred_ = false;
  bool wants_room_ = false;
  std::unique_ptr<Responder> responder_;
};
}  // namespace holdfast::gateway
