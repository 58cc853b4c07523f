#pragma once
// For gateway/http alone.
#include <absl/container/btree_set.h>
#include <absl/container/flat_hash_map.h>
#include <nghttp2/nghttp2.h>

#include <cstdint>
#include <memory>
#include <vector>

#include "gateway/http/link.h"

namespace holdfast::gateway {
class Http2;

// One exchange of an HTTP/2 connection. Its output waits here until nghttp2 asks for it, a frame
// at a time and in turn with the other streams, so a large answer delays no small one.
class Http2Stream final : public Exchange {
 public:
  Http2Stream(Http2& session, std::int32_t id);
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

  Http2& session_;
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

// An HTTP/2 connection, on nghttp2.
class Http2 final : public Protocol {
 public:
  explicit Http2(Link& link);
  ~Http2() override;

  void OnData(std::string_view bytes) override;
  void OnDrained() override;
  void OnTimer() override;
  void Drain() override;
  [[nodiscard]] std::size_t held() const override { return unsent_; }

 private:
  friend class Http2Stream;
  static const nghttp2_session_callbacks* Callbacks();

  Http2Stream* Find(std::int32_t id);
  int OpenStream(std::int32_t id);
  void OnFrame(const nghttp2_frame& frame);
  void CloseStream(std::int32_t id);
  void FlushLater();
  void Flush();
  void SetTimer();
  void Abort(std::uint32_t code);
  void Close();

  Link& link_;
  nghttp2_session* session_ = nullptr;
  absl::flat_hash_map<std::int32_t, std::unique_ptr<Http2Stream>> streams_;
  Http2Stream* heading_ = nullptr;  // The stream whose head is arriving.
  absl::btree_set<std::pair<Instant, std::int32_t>> alarms_;
  // Alarms enter `alarms_` only when the timer is set, by when most have been cancelled.
  std::vector<std::int32_t> unfiled_;
  std::vector<std::int32_t> with_room_;
  std::size_t unsent_ = 0;                 // Over all streams.
  std::size_t most_open_ = 0;              // The most streams that it has had at once.
  Share open_{Share::Pool::kOpenStreams};  // The streams themselves, with their heads.
  // When the connection closes for being idle, or for a head that does not end.
  Instant idle_at_ = kNever;
  Instant head_due_ = kNever;
  bool flush_due_ = false;
  bool leaving_ = false;
  bool said_goaway_ = false;
  bool draining_ = false;
  bool closed_ = false;
  const std::shared_ptr<Http2*> self_ = std::make_shared<Http2*>(this);  // Null once destroyed.
};
}  // namespace holdfast::gateway
