#include "gateway/threads/crossing.h"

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
class Twin;

// From the near side to the far. The text of a kMessage is the message.
struct Request {
  enum class Kind : std::uint8_t { kOpen, kMessage, kHalfClose, kCredit, kCancel };
  Kind kind;
  CallId id;
  std::size_t credit = 0;
  std::shared_ptr<Twin> twin = nullptr;  // Made on the near side, which has more time for it.
};

// From the far side to the near. After a kDrop the twin is still open, and the near side cancels
// it.
struct Answer {
  enum class Kind : std::uint8_t { kAnnounce, kMessage, kFinish, kEvict, kDrop };
  Kind kind;
  CallId id;
  std::size_t size = 0;
  Duration staleness{};
  std::unique_ptr<Error> error = nullptr;
};

// The far side: all of it is for the Service's thread.
struct FarSide {
  void Receive(Request& request, std::string_view text);
  void Release(CallId id);

  Loop& loop;
  Service& service;
  const std::size_t max_answer_bytes;
  Mailbox<Answer>& answers;
  absl::flat_hash_map<CallId, std::shared_ptr<Twin>> twins = {};
  // Those that have ended in this turn. Whoever ended one may still be using it.
  std::shared_ptr<std::vector<CallPtr>> ended = std::make_shared<std::vector<CallPtr>>();
};

class Twin final : public Call {
 public:
  Twin(FarSide& side, CallId id, const Call& original)
      : Call(original.info(), original.request()), side_(side), id_(id) {}

  [[nodiscard]] bool HasRoom() const override { return !done() && unread_ < kWindowBytes; }

  void Credit(std::size_t bytes) {
    const bool had_room = HasRoom();
    unread_ -= bytes;
    if (!had_room && HasRoom()) NotifyRoom();
  }

 private:
  void DoAnnounce(std::size_t size) override {
    side_.answers.Send({Answer::Kind::kAnnounce, id_, size});
  }

  void DoSend(std::string_view message) override {
    if (dropped_) return;
    if (message.size() > kSmallBytes && side_.answers.backlog() > side_.max_answer_bytes) {
      dropped_ = true;
      return SendEnd(Answer::Kind::kDrop,
                     Error(Code::kInternal, "holdfast: too many large answers are unread"));
    }
    unread_ += message.size();
    side_.answers.Send({Answer::Kind::kMessage, id_, 0, staleness()}, message);
  }

  void DoEvict() override { evicted_ = true; }

  void DoFinish(const Status& status) override {
    if (!dropped_) SendEnd(evicted_ ? Answer::Kind::kEvict : Answer::Kind::kFinish, status);
    side_.Release(id_);
  }

  void SendEnd(Answer::Kind kind, const Status& status) {
    side_.answers.Send({kind, id_, 0, staleness(),
                        status.ok() ? nullptr : std::make_unique<Error>(status.error())});
  }

  FarSide& side_;
  const CallId id_;
  std::size_t unread_ = 0;
  bool evicted_ = false;
  bool dropped_ = false;
};

void FarSide::Receive(Request& request, std::string_view text) {
  if (request.kind == Request::Kind::kOpen) {
    twins[request.id] = request.twin;
    return service.Serve(std::move(request.twin));
  }
  const auto found = twins.find(request.id);
  if (found == twins.end()) return;
  const std::shared_ptr<Twin> twin = found->second;
  switch (request.kind) {
    case Request::Kind::kMessage:
      return twin->Deliver(text);
    case Request::Kind::kHalfClose:
      return twin->HalfClose();
    case Request::Kind::kCredit:
      return twin->Credit(request.credit);
    default:
      twins.erase(found);
      return twin->Cancel();
  }
}

void FarSide::Release(CallId id) {
  if (ended->empty()) loop.Defer([calls = ended] { calls->clear(); });
  if (auto node = twins.extract(id)) ended->push_back(std::move(node.mapped()));
}

class Original;

// The near side: all of it is for the I/O thread.
struct NearSide {
  void Receive(Answer& answer, std::string_view text);
  void Send(Request request, std::string_view text = {}, std::size_t held_bytes = 0) {
    requests.WaitForBacklogUnder(kMaxRequestBacklog);
    requests.Send(std::move(request), text, held_bytes);
  }

  Mailbox<Request>& requests;
  absl::flat_hash_map<CallId, std::shared_ptr<Original>> originals = {};
  CallId last_id = 0;
};

class Original final : public CallListener {
 public:
  Original(NearSide& side, CallId id, CallPtr served)
      : call(std::move(served)), side_(side), id_(id) {}

  void Pass(std::string_view message) {
    call->Send(message);
    owed_ += message.size();
    OnRoom();
  }

  const CallPtr call;

 private:
  void OnMessage(std::string_view message) override {
    side_.Send({Request::Kind::kMessage, id_}, message);
  }
  void OnHalfClose() override { side_.Send({Request::Kind::kHalfClose, id_}); }

  void OnRoom() override {
    if (owed_ < kLeastCredit || !call->HasRoom()) return;
    side_.Send({Request::Kind::kCredit, id_, std::exchange(owed_, 0)});
  }

  void OnCancel() override {
    side_.Send({Request::Kind::kCancel, id_});
    side_.originals.erase(id_);
  }

  NearSide& side_;
  const CallId id_;
  std::size_t owed_ = 0;  // Passed on, and not yet credited to the twin.
};

void NearSide::Receive(Answer& answer, std::string_view text) {
  const auto found = originals.find(answer.id);
  if (found == originals.end()) return;
  const std::shared_ptr<Original> original = found->second;
  Call& call = *original->call;
  if (answer.kind == Answer::Kind::kAnnounce) return call.Announce(answer.size);
  call.set_staleness(answer.staleness);
  if (answer.kind == Answer::Kind::kMessage) return original->Pass(text);
  originals.erase(found);
  if (answer.kind == Answer::Kind::kDrop) Send({Request::Kind::kCancel, answer.id});
  if (answer.kind == Answer::Kind::kEvict) return call.Evict(*answer.error);
  call.Finish(answer.error ? Status(*answer.error) : Status());
}

class ThreadCrossing final : public Crossing {
 public:
  ThreadCrossing(Loop& near, Loop& far, Service& service, std::size_t max_answer_bytes)
      : requests_(near, far, std::bind_front(&FarSide::Receive, &far_)),
        answers_(far, near, std::bind_front(&NearSide::Receive, &near_)),
        near_{requests_},
        far_{far, service, max_answer_bytes, answers_} {}

  ~ThreadCrossing() override {
    for (const auto& [id, original] : std::exchange(near_.originals, {})) original->call->Cancel();
    for (const auto& [id, twin] : std::exchange(far_.twins, {})) twin->Cancel();
  }

  void Serve(CallPtr call) override {
    if (call->done()) return;
    const CallId id = ++near_.last_id;
    near_.Send({Request::Kind::kOpen, id, 0, std::make_shared<Twin>(far_, id, *call)}, {},
               sizeof(Twin) + call->request().size());
    const auto original = std::make_shared<Original>(near_, id, std::move(call));
    original->call->Listen(original);
    near_.originals[id] = original;
  }

  void Close() override { requests_.Close(); }

 private:
  Mailbox<Request> requests_;
  Mailbox<Answer> answers_;
  NearSide near_;
  FarSide far_;
};
}  // namespace

std::unique_ptr<Crossing> Crossing::Make(Loop& near, Loop& far, Service& service,
                                         std::size_t max_answer_bytes) {
  return std::make_unique<ThreadCrossing>(near, far, service, max_answer_bytes);
}
}  // namespace holdfast::gateway
