#pragma once
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "core/feed/feed_client.h"
#include "proxy/upstream/etcd_health_checker.h"
#include "proxy/upstream/upstream_selector.h"

namespace holdfast::proxy {
// Keeps the proxy joined to one upstream. It looks for another when that one dies, goes
// unresponsive or loses its leader, and now and then for a better one. It lets go only once it has
// found one.
class UpstreamConnection {
 public:
  class Listener {
   public:
    virtual ~Listener() = default;
    // Adds what is to go on from the last feed to the opening of a new one.
    virtual void OnOpening(feed::FeedClient& client) = 0;
    // Each message goes to these in turn, and header() moves on between them. An error must leave
    // all as it was, and ends the feed.
    virtual Status OnChanges(const holdfastpb::FeedDown& down) = 0;
    virtual void OnNotices(const holdfastpb::FeedDown& down, bool first) = 0;
    // The connections are about to be closed.
    virtual void OnLost() = 0;
    // What the proxy has been told so far is not the past of the cluster that it will now talk to.
    virtual void OnReset() = 0;
    // Whether leaving now would break a call.
    [[nodiscard]] virtual bool has_unmovable_call() const = 0;
  };

  UpstreamConnection(const Env& env, Listener& listener);

  // These begin and end a turn. `waiting` says that clients need the upstream.
  void Receive();
  void Send(bool waiting);

  // The feed, or null until it is open.
  [[nodiscard]] feed::FeedClient* feed() const {
    return feed_ && feed_->open() ? feed_.get() : nullptr;
  }
  // How many upstreams have been chosen so far, so it rises with each feed.
  [[nodiscard]] std::uint64_t generation() const { return generation_; }
  // A second connection to the same upstream, for large answers. Only while there is a feed.
  Service& bulk();
  void CloseBulk() { bulk_.reset(); }
  // The connection, or null unless it is to etcd.
  [[nodiscard]] Service* etcd() const { return etcd_health_ ? service_.get() : nullptr; }
  // The upstream, or the last one. Empty before the first.
  [[nodiscard]] const std::optional<UpstreamStatus>& server() const { return server_; }

  [[nodiscard]] bool responsive() const {
    return (feed() != nullptr || etcd_health_) && !unresponsive_;
  }
  // Responsive, and in touch with a majority.
  [[nodiscard]] bool healthy() const { return responsive() && server_->problem.empty(); }
  // Unhealthy for longer than a failover takes, so that calls should no longer wait.
  [[nodiscard]] bool outage() const { return outage_; }
  [[nodiscard]] std::string DescribeProblem() const;
  // What a call gets that cannot be served in an outage.
  [[nodiscard]] Error OutageError(const Call& call) const;
  // How old the proxy's copy may be; zero while it is kept current.
  [[nodiscard]] Duration staleness() const;

  // The revision is that through which every subscribed change has arrived.
  [[nodiscard]] const wire::Header& header() const { return header_; }
  [[nodiscard]] const holdfastpb::FeedState& state() const { return state_; }
  // As in feed::Host.
  [[nodiscard]] const std::shared_ptr<const std::string>& trust() const { return trust_; }
  [[nodiscard]] const std::vector<ClusterId>& ancestors() const {
    return selector_.binding().ancestors();
  }
  [[nodiscard]] LogIndex applied() const { return applied_; }
  // The newest revision that a client has been shown. It can be ahead of the feed's.
  [[nodiscard]] Revision shown() const { return std::max(shown_, header_.revision); }
  void Show(Revision revision);
  // Has the feed say soon that it has come as far as this.
  void Await(Revision revision) { awaited_ = std::max(awaited_, revision); }

  [[nodiscard]] const feed::Traffic& traffic() const { return traffic_; }

 private:
  Status OnMessage(const holdfastpb::FeedDown& down, bool first);
  [[nodiscard]] Instant awaiting_since() const;
  void Drop(const Error& why);
  void Reset();
  void Connect(const UpstreamStatus& server);
  void CheckResponsive(bool waiting);
  void CheckHealth();
  void SendTls();
  void Search(bool waiting);
  void Rebalance();
  Instant NextRebalance();
  Instant NextReturn();
  // Whether it is outside its zone or, with none, much farther from its upstream than `nearest`.
  [[nodiscard]] bool Away(Duration nearest) const;

  const Env& env_;
  Listener& listener_;
  feed::Traffic traffic_;
  UpstreamSelector selector_;
  std::optional<UpstreamStatus> server_;
  std::unique_ptr<Service> service_;
  std::unique_ptr<Service> bulk_;
  std::unique_ptr<feed::FeedClient> feed_;
  std::unique_ptr<EtcdHealthChecker> etcd_health_;
  holdfastpb::FeedDown down_;  // Reused, to spare allocations.
  std::uint64_t generation_ = 0;

  wire::Header header_;
  holdfastpb::FeedState state_;
  std::shared_ptr<const std::string> trust_;
  LogIndex applied_;
  Revision shown_;
  // An upstream may be damaged and the cluster sound, so the next one must still catch up to this.
  // If the cluster never had it, that upstream says so, and the second reset forgets it.
  Revision shown_before_reset_;
  Revision awaited_;
  Instant next_ping_;
  Instant bulk_used_;
  std::string sent_tls_;
  Instant next_tls_check_;

  bool unresponsive_ = false;
  bool outage_ = false;
  int timeouts_ = 0;           // Lately. Each doubles the timeout.
  int short_connections_ = 0;  // In a row. Each doubles the pause before the next.
  int rebalances_ = 0;         // Since the last move. Each doubles the time to the next.
  Duration nearest_ = 1h;      // The shortest round trip to any upstream that it has had.
  Instant overdue_at_ = kNever;
  Instant timed_out_at_;
  Instant connected_at_;
  Instant fresh_at_;
  Instant unhealthy_since_ = kNever;
  Instant search_at_;         // While unhealthy,
  Instant urgent_search_at_;  // and the same for when clients are waiting.
  Instant rebalance_at_ = kNever;
  Instant rebalance_ends_ = kNever;
  std::string last_loss_;
};
}  // namespace holdfast::proxy
