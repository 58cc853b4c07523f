#include "gateway/threads/cross_thread_service.h"

#include <absl/container/flat_hash_map.h>

#include <functional>
#include <vector>

#include "gateway/threads/mailbox.h"

namespace holdfast::gateway {
namespace {
constexpr std::size_t kWindowBytes = std::size_t{128} * 1024;
constexpr std::size_t kLeastCredit = kWindowBytes / 8;
constexpr std::size_t kMaxRequestBacklog = std::size_t{16} * 1024 * 1024;
// Answers up to this size are never refused: they are those that say a change was made.
constexpr std::size_t kSmallBytes = 1024;

using CallId = std::uint64_t;
class ServiceSideCall;

// Goes from the I/O thread to the Service's. A kMessage's bytes travel as the mailbox's text.
struct ClientEvent {
  enum class Kind : std::uint8_t { kOpen, kMessage, kHalfClose, kCredit, kCancel };
  Kind kind;
  CallId id;
  std::size_t credit = 0;
  // The I/O thread makes it, to spare the Service's thread.
  std::shared_ptr<ServiceSideCall> call = nullptr;
};

// Goes from the Service's thread to the I/O thread. After a kDrop the Service's call is still open,
// and the I/O thread cancels it.
struct ServiceEvent {
  enum class Kind : std::uint8_t { kAnnounceLarge, kAnnounce, kMessage, kFinish, kEvict, kDrop };
  Kind kind;
  CallId id;
  std::size_t size = 0;
  Duration staleness{};
  std::unique_ptr<Error> error = nullptr;
  SharedBytes tail = {};  // Follows a kMessage's text.
};

// Only the Service's thread uses this.
struct ServiceSide {
  void Receive(ClientEvent& event, std::string_view text);
  void Release(CallId id);

  Loop& loop;
  Service& service;
  const std::size_t max_answer_bytes;
  Mailbox<ServiceEvent>& to_client;
  absl::flat_hash_map<CallId, std::shared_ptr<ServiceSideCall>> calls = {};
  // The calls that ended in this turn, which the code that ended them may still be using.
  std::shared_ptr<std::vector<CallPtr>> ended = std::make_shared<std::vector<CallPtr>>();
};

class ServiceSideCall final : public Call {
 public:
  ServiceSideCall(ServiceSide& side, CallId id, const Call& original)
      : Call(original.info(), original.request()), side_(side), id_(id) {}

  [[nodiscard]] bool HasRoom() const override { return !done() && unread_ < kWindowBytes; }

  void Credit(std::size_t bytes) {
    const bool had_room = HasRoom();
    unread_ -= bytes;
    if (!had_room && HasRoom()) NotifyRoom();
  }

 private:
  void DoAnnounceLarge() override {
    side_.to_client.Send({ServiceEvent::Kind::kAnnounceLarge, id_});
  }
  void DoAnnounce(std::size_t size) override {
    side_.to_client.Send({ServiceEvent::Kind::kAnnounce, id_, size});
  }

  void DoSend(std::string_view message) override { DoSendShared(message, {}); }

  void DoSendShared(std::string_view head, const SharedBytes& tail) override {
    if (dropped_) return;
    const std::size_t size = head.size() + tail.size();
    if (size > kSmallBytes && side_.to_client.backlog() > side_.max_answer_bytes) {
      dropped_ = true;
      return SendEnd(ServiceEvent::Kind::kDrop,
                     Error(Code::kInternal, "holdfast: too many large answers are unread"));
    }
    unread_ += size;
    side_.to_client.Send({ServiceEvent::Kind::kMessage, id_, 0, staleness(), nullptr, tail}, head,
                         tail.size());
  }

  void DoEvict() override { evicted_ = true; }

  void DoFinish(const Status& status) override {
    if (!dropped_)
      SendEnd(evicted_ ? ServiceEvent::Kind::kEvict : ServiceEvent::Kind::kFinish, status);
    side_.Release(id_);
  }

  void SendEnd(ServiceEvent::Kind kind, const Status& status) {
    side_.to_client.Send({kind, id_, 0, staleness(),
                          status.ok() ? nullptr : std::make_unique<Error>(status.error())});
  }

  ServiceSide& side_;
  const CallId id_;
  std::size_t unread_ = 0;
  bool evicted_ = false;
  bool dropped_ = false;
};

void ServiceSide::Receive(ClientEvent& event, std::string_view text) {
  if (event.kind == ClientEvent::Kind::kOpen) {
    calls[event.id] = event.call;
    return service.Serve(std::move(event.call));
  }
  const auto found = calls.find(event.id);
  if (found == calls.end()) return;
  const std::shared_ptr<ServiceSideCall> call = found->second;
  switch (event.kind) {
    case ClientEvent::Kind::kMessage:
      return call->Deliver(text);
    case ClientEvent::Kind::kHalfClose:
      return call->HalfClose();
    case ClientEvent::Kind::kCredit:
      return call->Credit(event.credit);
    default:
      calls.erase(found);
      return call->Cancel();
  }
}

void ServiceSide::Release(CallId id) {
  if (ended->empty()) loop.Defer([held = ended] { held->clear(); });
  if (auto node = calls.extract(id)) ended->push_back(std::move(node.mapped()));
}

class ClientCallListener;

// Only the I/O thread uses this.
struct IoSide {
  void Receive(ServiceEvent& event, std::string_view text);
  void Send(ClientEvent event, std::string_view text = {}, std::size_t held_bytes = 0) {
    to_service.WaitForBacklogUnder(kMaxRequestBacklog);
    to_service.Send(std::move(event), text, held_bytes);
  }

  Mailbox<ClientEvent>& to_service;
  absl::flat_hash_map<CallId, std::shared_ptr<ClientCallListener>> listeners = {};
  CallId last_id = 0;
};

class ClientCallListener final : public CallListener {
 public:
  ClientCallListener(IoSide& side, CallId id, CallPtr served)
      : call(std::move(served)), side_(side), id_(id) {}

  void Pass(std::string_view head, const SharedBytes& tail) {
    tail.size() == 0 ? call->Send(head) : call->Send(head, tail);
    owed_ += head.size() + tail.size();
    OnRoom();
  }

  const CallPtr call;

 private:
  void OnMessage(std::string_view message) override {
    side_.Send({ClientEvent::Kind::kMessage, id_}, message);
  }
  void OnHalfClose() override { side_.Send({ClientEvent::Kind::kHalfClose, id_}); }

  void OnRoom() override {
    if (owed_ < kLeastCredit || !call->HasRoom()) return;
    side_.Send({ClientEvent::Kind::kCredit, id_, std::exchange(owed_, 0)});
  }

  void OnCancel() override {
    side_.Send({ClientEvent::Kind::kCancel, id_});
    side_.listeners.erase(id_);
  }

  IoSide& side_;
  const CallId id_;
  // The bytes passed to the client and not yet credited to the Service's call.
  std::size_t owed_ = 0;
};

void IoSide::Receive(ServiceEvent& event, std::string_view text) {
  const auto found = listeners.find(event.id);
  if (found == listeners.end()) return;
  const std::shared_ptr<ClientCallListener> listener = found->second;
  Call& call = *listener->call;
  if (event.kind == ServiceEvent::Kind::kAnnounceLarge) {
    call.AnnounceLarge();
    if (call.done() && listeners.erase(event.id) > 0) Send({ClientEvent::Kind::kCancel, event.id});
    return;
  }
  if (event.kind == ServiceEvent::Kind::kAnnounce) return call.Announce(event.size);
  call.set_staleness(event.staleness);
  if (event.kind == ServiceEvent::Kind::kMessage) return listener->Pass(text, event.tail);
  listeners.erase(found);
  if (event.kind == ServiceEvent::Kind::kDrop) Send({ClientEvent::Kind::kCancel, event.id});
  if (event.kind == ServiceEvent::Kind::kEvict) return call.Evict(*event.error);
  call.Finish(event.error ? Status(*event.error) : Status());
}

class MailboxService final : public CrossThreadService {
 public:
  MailboxService(Loop& io_loop, Loop& service_loop, Service& service, std::size_t max_answer_bytes)
      : to_service_(io_loop, service_loop, std::bind_front(&ServiceSide::Receive, &service_side_)),
        to_client_(service_loop, io_loop, std::bind_front(&IoSide::Receive, &io_side_)),
        io_side_{to_service_},
        service_side_{service_loop, service, max_answer_bytes, to_client_} {}

  ~MailboxService() override {
    for (const auto& [id, listener] : std::exchange(io_side_.listeners, {}))
      listener->call->Cancel();
    for (const auto& [id, call] : std::exchange(service_side_.calls, {})) call->Cancel();
  }

  void Serve(CallPtr call) override {
    if (call->done()) return;
    const CallId id = ++io_side_.last_id;
    io_side_.Send({ClientEvent::Kind::kOpen, id, 0,
                   std::make_shared<ServiceSideCall>(service_side_, id, *call)},
                  {}, sizeof(ServiceSideCall) + call->request().size());
    const auto listener = std::make_shared<ClientCallListener>(io_side_, id, std::move(call));
    listener->call->Listen(listener);
    io_side_.listeners[id] = listener;
  }

  void Close() override { to_service_.Close(); }

 private:
  Mailbox<ClientEvent> to_service_;
  Mailbox<ServiceEvent> to_client_;
  IoSide io_side_;
  ServiceSide service_side_;
};
}  // namespace

std::unique_ptr<CrossThreadService> CrossThreadService::Make(Loop& io_loop, Loop& service_loop,
                                                             Service& service,
                                                             std::size_t max_answer_bytes) {
  return std::make_unique<MailboxService>(io_loop, service_loop, service, max_answer_bytes);
}
}  // namespace holdfast::gateway
