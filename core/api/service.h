#pragma once
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "core/api/methods.h"
#include "core/api/reports/call_usage.h"
#include "core/base/bytes.h"
#include "core/base/ids.h"
#include "core/base/instant.h"
#include "core/base/result.h"

// The seam between the protocols and what answers them. Messages cross it in protobuf's wire
// format, so gRPC, the feed and the log pass them on without decoding. All of it is for one thread.
namespace holdfast {
// What a caller showed. Only the TLS layer has verified anything.
struct Credentials {
  std::string token;  // Without "Bearer ".
  std::string user;   // With `password`, from HTTP Basic.
  std::string password;
  std::string certificate_name;  // The common name of a verified client certificate.
  std::string address;           // Where the call came from, for the audit log.
  // The credentials of the proxy that forwarded the call. `certificate_name` is then only that
  // proxy's word.
  std::shared_ptr<const Credentials> via;
  // As Cipher::enrolling_certificate. It is never forwarded.
  std::string enrolling_certificate{};
};

inline std::shared_ptr<const Credentials> WithToken(std::string token) {
  auto credentials = std::make_shared<Credentials>();
  credentials->token = std::move(token);
  return credentials;
}

// Makes a write safe to send again: one session applies each sequence number at most once.
struct SessionStamp {
  std::uint64_t session = 0;  // From OpenSession; 0 for an ordinary call.
  std::uint64_t sequence = 0;
  std::uint64_t floor = 0;  // Numbers below this will not be sent again.
};

// What lets a node answer a linearizable Range from its own copy, with no ReadIndex.
struct Freshness {
  [[nodiscard]] bool given() const { return max_stale || min_revision > Revision(); }
  // `age` is the time since the node sent the last ReadIndex request whose index the copy has
  // reached. It must be measured after the call arrived.
  [[nodiscard]] bool MetBy(Revision revision, Duration age) const {
    return given() && revision >= min_revision && (!max_stale || age < *max_stale);
  }

  std::optional<Duration> max_stale{};
  Revision min_revision{};
  // A proxy may fill in max_stale. Only for a client's own reads, and so not for those of a lock.
  bool takes_default = false;
};

struct CallInfo {
  Method method{};
  // Never null. A transport reuses the object while they stay the same, so its address can key a
  // cache for as long as a copy of the pointer is held.
  std::shared_ptr<const Credentials> credentials;
  Instant deadline = kNever;  // The transport enforces it, by cancelling the call.
  bool require_leader = false;
  SessionStamp stamp;
  bool takes_parts = false;  // Whether Call::Announce may be used.
  Freshness freshness{};
};

// The service's end of a call that stays open.
class CallListener {
 public:
  virtual ~CallListener() = default;
  virtual void OnMessage(std::string_view /*message*/) {}
  virtual void OnHalfClose() {}
  // HasRoom() has turned true.
  virtual void OnRoom() {}
  // The caller left, or the deadline passed. Not called after the service ends the call itself.
  virtual void OnCancel() {}
};

// One RPC. A transport derives from it, and a service answers through it. None of the service's
// methods below calls back into its listener, and all do nothing once the call is done.
class Call {
 public:
  // `request` is empty for CallShape::kBothStream, whose messages go to the listener.
  Call(CallInfo info, std::string request) : info_(std::move(info)), request_(std::move(request)) {}
  virtual ~Call() = default;
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  [[nodiscard]] const CallInfo& info() const { return info_; }
  [[nodiscard]] const std::string& request() const { return request_; }
  // Ended or cancelled.
  [[nodiscard]] bool done() const { return done_; }

  // For the service.

  // Ends a unary call with its answer.
  void Reply(std::string_view message) {
    Send(message);
    Finish({});
  }
  // Always takes the message. A stream stays bounded by sending only while it HasRoom().
  void Send(std::string_view message) {
    usage_.sent_bytes += message.size();
    if (!done_) DoSend(message);
  }
  // Sends the two as one message. The transport keeps `tail` rather than copies it.
  void Send(std::string_view head, const SharedBytes& tail) {
    usage_.sent_bytes += head.size() + tail.size();
    if (!done_) DoSendShared(head, tail);
  }
  // Says that the answer to a read is large. A transport that would not carry it ends the call.
  void AnnounceLarge() {
    if (!done_) DoAnnounceLarge();
  }
  // The next Sends are the parts of one message of this size, which then need not be held whole.
  // The first part holds the whole header. A Range's parts are of whole fields, and others may be
  // cut anywhere.
  void Announce(std::size_t size) {
    if (!done_) DoAnnounce(size);
  }
  void Finish(const Status& status);
  // Finish, and ask the client to take its connection elsewhere (HTTP/2's GOAWAY).
  void Evict(const Error& error);
  [[nodiscard]] virtual bool HasRoom() const { return true; }
  // The call owns its listener until it is done, so the listener may own the call. Ending the call
  // from outside a callback can destroy the listener at once.
  void Listen(std::shared_ptr<CallListener> listener) {
    if (!done_) listener_ = std::move(listener);
  }
  // Marks the answer as read from a copy that has been out of touch for this long.
  void set_staleness(Duration staleness) { staleness_ = staleness; }
  void set_max_stale(Duration max_stale) { info_.freshness.max_stale = max_stale; }
  [[nodiscard]] CallUsage& usage() { return usage_; }
  [[nodiscard]] const CallUsage& usage() const { return usage_; }

  // For the transport, which holds the call alive across each of these.

  void Deliver(std::string_view message);
  void HalfClose();
  void NotifyRoom();
  void Cancel();
  [[nodiscard]] Duration staleness() const { return staleness_; }

 protected:
  // Copies the message.
  virtual void DoSend(std::string_view message) = 0;
  // By default, joins the two for DoSend.
  virtual void DoSendShared(std::string_view head, const SharedBytes& tail);
  virtual void DoAnnounceLarge() {}
  virtual void DoAnnounce(std::size_t /*size*/) {}
  // At most once, and never after Cancel.
  virtual void DoFinish(const Status& status) = 0;
  // Just before the DoFinish of an eviction.
  virtual void DoEvict() {}

 private:
  CallInfo info_;
  std::string request_;
  std::shared_ptr<CallListener> listener_;
  CallUsage usage_;
  Duration staleness_{};
  bool done_ = false;
};

using CallPtr = std::shared_ptr<Call>;

// A member, a proxy, or a layer over one of them.
class Service {
 public:
  virtual ~Service() = default;
  // May answer before it returns. For a call that streams requests it must Listen before it
  // returns.
  virtual void Serve(CallPtr call) = 0;
};
}  // namespace holdfast
