#pragma once
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/api/node.pb.h"
#include "core/feed/feed_subscriptions.h"
#include "core/usage/proxy_reports.h"

// The inside of feed::Server.
namespace holdfast::feed {
// Whether a proxy may send this method on a caller's behalf.
bool IsForwardable(const MethodInfo* method);
// Fails if the proxy takes the host for a member of another cluster. Zero expects none.
Status CheckCluster(Host& host, std::uint64_t expected);

// One proxy's feed: its opening, its forwarded calls and its ReadIndex requests.
class ServedFeed : public CallListener, public std::enable_shared_from_this<ServedFeed> {
 public:
  ServedFeed(FeedServerState& server, std::uint64_t number, CallPtr call);

  void OnMessage(std::string_view message) override;
  void OnHalfClose() override { Fail(Error(Code::kCancelled, "holdfast: the proxy left")); }
  void OnRoom() override { Schedule(); }
  void OnCancel() override { Schedule(); }

  // Everything in the history must have been dispatched.
  void Run(std::int64_t& budget);
  // `serial` tells changes apart, as several subscriptions may lead to the same one.
  void Offer(const Change& change, std::uint64_t serial, std::int64_t& budget);
  void FallBehind(Revision dispatched) {
    sender_.FallBehind(dispatched);
    Schedule();
  }
  // Tells the proxy of changed rights, and ends the subscriptions that no caller may have.
  void Recheck();
  void ReviewSubscriptions();
  void Schedule();
  // Ends it in its next run.
  void Fail(const Error& error);
  // Whether the proxy has said nothing since the last time that this was asked.
  bool WasSilent() { return !std::exchange(heard_, false); }
  // Cancels its calls, and never touches the server again.
  void Close();

  [[nodiscard]] Call& call() const { return *call_; }
  void Describe(holdfastpb::ProxyView& out) const;

 private:
  class Forwarded;
  enum class Phase : std::uint8_t { kNew, kOpening, kWaiting, kIdentifying, kSubscribing, kOpen };

  Status Take(holdfastpb::FeedUp& up);
  Status OnHello(const holdfastpb::FeedHello& hello);
  void OnUsage(std::string_view report);
  [[nodiscard]] bool CaughtUp() const;
  void Open();
  // Queues all that the proxy has yet to be told, to go after the changes through `revision`.
  void QueueNotices(Revision revision);
  Status Forward(holdfastpb::FeedUp& up);
  void Answer(std::uint64_t id, std::string_view body, const Status& status, bool use_relay);
  // `size` is that of the whole answer with the first part, and otherwise 0.
  void AnswerInPart(std::uint64_t id, std::string_view part, std::size_t size);
  // `head` is an encoded FeedReply up to the bytes of its body.
  void AddReply(std::string_view head, std::string_view body);
  void RequestReadIndex(std::uint64_t number);
  // Takes a call out of calls_. Null if it is not there.
  std::shared_ptr<Forwarded> Release(std::uint64_t id);
  // Brings unsent_bytes_, and the server's total, up to date.
  void CountUnsent();
  [[nodiscard]] bool congested() const;

  FeedServerState* server_;  // Null once closed.
  std::uint64_t number_;
  CallPtr call_;
  FeedSender sender_;
  holdfastpb::FeedHello hello_;
  std::string tls_;  // As in FeedUp.
  Phase phase_ = Phase::kNew;
  bool catching_up_ = false;  // The opening waits for a ReadIndex.

  std::string notices_;                 // Not yet queued.
  std::optional<FeedCallers> callers_;  // These two are empty once it is closed.
  std::optional<FeedSubscriptions> subscriptions_;
  std::optional<UsageReportReader> usage_;  // From its first report until it is closed.
  std::map<std::uint64_t, std::shared_ptr<Forwarded>> calls_;
  std::vector<std::shared_ptr<Forwarded>> answered_;

  std::size_t unsent_bytes_ = 0;
  std::uint64_t passed_read_ = 0;
  std::uint64_t failed_read_ = 0;
  std::size_t pending_reads_ = 0;
  std::uint64_t state_sent_ = 0;
  std::shared_ptr<const std::string> trust_sent_;
  std::uint64_t last_offer_ = 0;
  std::optional<Error> error_;
  bool pinged_ = false;
  bool heard_ = true;
  bool scheduled_ = false;
};
}  // namespace holdfast::feed
