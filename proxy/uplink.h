#pragma once
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "core/feed/link.h"
#include "proxy/etcd_pulse.h"
#include "proxy/scout.h"

namespace holdfast::proxy {
// Keeps the proxy joined to one upstream. It looks for another when that one dies, goes mute or
// loses its leader, and now and then for a better one. It lets go only once it has found one.
class Uplink {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;
    // Adds what is to go on from the last feed to the opening of a new one.
    virtual void OnOpening(feed::Link& link) = 0;
    // Each message goes to these in turn, and header() moves on between them. An error must leave
    // all as it was, and ends the feed.
    virtual Status OnChanges(const holdfastpb::FeedDown& down) = 0;
    virtual void OnNotices(const holdfastpb::FeedDown& down, bool first) = 0;
    // The connections are about to be closed.
    virtual void OnLost() = 0;
    // What the proxy has been told so far is not the past of the cluster that it will now talk to.
    virtual void OnReset() = 0;
    // Whether leaving now would break a call.
    [[nodiscard]] virtual bool anchored() const = 0;
  };

  Uplink(Context& context, Listener& listener);
  ~Uplink();

  // These begin and end a turn. `waiting` says that clients need the upstream.
  void Receive();
  void Send(bool waiting);

  // The feed, or null until it is open.
  [[nodiscard]] feed::Link* feed() const { return link_ && link_->open() ? link_.get() : nullptr; }
  // Rises with each feed.
  [[nodiscard]] std::uint64_t generation() const { return generation_; }
  // A second connection to the same upstream, for large answers. Only while there is a feed.
  Service& bulk();
  void CloseBulk() { bulk_.reset(); }
  // The connection, or null unless it is to etcd.
  [[nodiscard]] Service* etcd() const { return pulse_ ? service_.get() : nullptr; }
  // The upstream, or the last one. Empty before the first.
  [[nodiscard]] const std::optional<Finding>& upstream() const { return upstream_; }

  [[nodiscard]] bool responsive() const { return (feed() != nullptr || pulse_) && !mute_; }
  // Responsive, and in touch with a majority.
  [[nodiscard]] bool healthy() const { return responsive() && upstream_->problem.empty(); }
  // Unhealthy for longer than a failover takes, so that calls should no longer wait.
  [[nodiscard]] bool outage() const { return outage_; }
  [[nodiscard]] std::string Trouble() const;
  // What a call gets that cannot be served in an outage.
  [[nodiscard]] Error OutageError(const Call& call) const;
  // How old the proxy's copy may be; zero while it is kept current.
  [[nodiscard]] Duration staleness() const;

  // The revision is that through which every subscribed change has arrived.
  [[nodiscard]] const wire::Header& header() const { return header_; }
  [[nodiscard]] const holdfastpb::FeedState& state() const { return state_; }
  [[nodiscard]] const std::vector<ClusterId>& ancestors() const {
    return scout_.binding().ancestors();
  }
  [[nodiscard]] LogIndex applied() const { return applied_; }
  // The newest revision that a client has been shown. It can be ahead of the feed's.
  [[nodiscard]] Revision shown() const { return std::max(shown_, header_.revision); }
  void Show(Revision revision);
  // Has the feed say soon that it has come as far as this.
  void Await(Revision revision) { awaited_ = std::max(awaited_, revision); }

  struct Totals {
    std::uint64_t connections = 0;
    std::uint64_t bytes_sent = 0;
    std::uint64_t bytes_received = 0;
  };
  [[nodiscard]] Totals totals() const;

 private:
  Status TakeIn(const holdfastpb::FeedDown& down, bool first);
  [[nodiscard]] Instant owed_since() const;
  void Drop(const Error& why);
  void Reset();
  void Connect(const Finding& finding);
  void JudgeSilence(bool waiting);
  void JudgeHealth();
  void Search(bool waiting);
  void Review();
  Instant NextReview();

  Context& context_;
  Listener& listener_;
  Scout scout_;
  std::optional<Finding> upstream_;
  std::unique_ptr<Service> service_;
  std::unique_ptr<Service> bulk_;
  std::unique_ptr<feed::Link> link_;
  std::unique_ptr<EtcdPulse> pulse_;
  holdfastpb::FeedDown down_;  // Reused, to spare allocations.
  std::uint64_t generation_ = 0;
  Totals totals_;

  wire::Header header_;
  holdfastpb::FeedState state_;
  LogIndex applied_;
  Revision shown_;
  Revision awaited_;
  Instant next_nudge_;
  Instant bulk_used_;

  bool mute_ = false;
  bool outage_ = false;
  int suspicions_ = 0;   // Lately. Each doubles the patience.
  int short_links_ = 0;  // In a row. Each doubles the pause before the next.
  int reviews_ = 0;      // Since the last move. Each doubles the time to the next.
  Instant overdue_at_ = kNever;
  Instant suspected_at_;
  Instant connected_at_;
  Instant fresh_at_;
  Instant troubled_since_ = kNever;
  Instant search_at_;          // While troubled,
  Instant hurried_search_at_;  // and the same for when clients are waiting.
  Instant review_at_ = kNever;
  Instant review_ends_ = kNever;
  std::string last_loss_;
};
}  // namespace holdfast::proxy
