#pragma once
#include <absl/container/btree_set.h>
#include <nghttp2/nghttp2.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "gateway/http/link.h"

namespace holdfast::gateway {
// What the streams of one HTTP/2 connection share with its codec.
struct Http2Session {
  Link& link;
  std::function<void()> flush_later;  // Sends frames and sets the timer, at the end of the turn.
  nghttp2_session* nghttp2 = nullptr;
  // By time and stream. A timeout waits in `new_alarms` until the next flush, by when most have
  // been cancelled.
  absl::btree_set<std::pair<Instant, std::int32_t>> alarms = {};
  std::vector<std::int32_t> new_alarms = {};
  std::vector<std::int32_t> with_room = {};  // The streams that get OnRoom after the next flush.
  std::size_t unsent = 0;                    // The output of all streams.
  Share stream_memory{Share::Pool::kOpenStreams};  // The streams themselves, with their heads.
  bool wants_goaway = false;
  bool draining = false;
};

// One exchange of an HTTP/2 connection. Its output waits here until nghttp2 asks for it, a frame
// at a time and in turn with the other streams, so a large answer delays no small one.
class Http2Stream final : public Exchange {
 public:
  Http2Stream(Http2Session& session, std::int32_t id);
  ~Http2Stream() override;

  Request& request() override { return request_; }
  std::shared_ptr<const Credentials> credentials() override;
  void AddHeader(std::string_view name, std::string value) override;
  void Respond(int status, std::string_view type, std::string_view body) override;
  void Begin(std::string_view type) override;
  void Write(std::string_view prefix, std::string_view bytes) override;
  void End(std::span<const Header> trailers) override;
  bool HasRoom() override;
  void SetAlarm(Instant when) override;
  void Evict() override;

  // For the session.

  void OnHeader(std::string_view name, std::string_view value);
  void OnHeadEnd(bool body_follows);
  void OnBody(std::string_view bytes, bool last_frame);
  void OnBodyEnd();
  void OnRoom();
  void OnAlarm();
  void FileAlarm();
  void OnDrain();
  // From now on it ignores its responder.
  void Silence() { ended_ = true; }
  // Says how much of the output goes into the next DATA frame, which SendFrame then writes.
  ssize_t PlanFrame(std::size_t most, std::uint32_t& flags);
  void SendFrame(Connection& connection, std::size_t size);

 private:
  [[nodiscard]] bool listening() const { return responder_ && !ended_; }
  [[nodiscard]] std::size_t unsent() const { return output_.size() - sent_; }
  void SubmitHead(int status, std::string_view type, bool with_body);
  void Weigh();
  void MoveAlarm(Instant when);
  void Resume();
  void Reset(std::uint32_t code);
  void AwaitRestOfRequest();

  Http2Session& session_;
  const std::int32_t id_;
  Request request_;
  std::size_t head_bytes_ = 0;
  std::size_t weight_ = 0;       // Its part of the session's `open_`.
  std::vector<Header> headers_;  // The trailers, once the head has been submitted.
  std::string output_;
  std::size_t sent_ = 0;
  std::size_t withheld_ = 0;  // Of the request's bytes, those not yet credited to its window.
  Instant alarm_ = kNever;
  bool request_ended_ = false;
  bool alarm_filed_ = false;
  bool begun_ = false;
  bool ended_ = false;
  bool succeeded_ = false;  // The trailers are gRPC's plain "no error", which needs no storage.
  bool deferred_ = false;
  bool wants_room_ = false;
  std::unique_ptr<Responder> responder_;
};
}  // namespace holdfast::gateway
