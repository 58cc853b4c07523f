#pragma once
#include <array>
#include <map>
#include <memory>
#include <vector>

#include "core/env/env.h"
#include "core/runtime/join_dialer.h"

namespace holdfast {
// All of a member's peer links. Those that go unused for a sweep or two are closed.
class PeerNetwork : public Network {
 public:
  // A further connection takes the place of one that is not a member's, or is closed, and further
  // destinations get nothing. Each is less where it would take over an eighth of the open files
  // allowed.
  static constexpr std::size_t kMaxInbound = 512;
  static constexpr std::size_t kMaxDestinations = 256;
  static constexpr Duration kSweepInterval = 30s;

  // `tls` is for a --join name that has no scheme.
  PeerNetwork(LinkEnv env, bool tls);

  Status ListenOn(const Url& url);
  void Recheck();

  void Send(const std::string& url, PeerChannel channel, const OutputQueue& frame) override;
  void SendToAny(const std::string& name, std::string_view frame) override {
    joins_.Send(name, frame);
  }
  void Flush() override;
  void Reconnect(const std::string& url) override;

 private:
  struct Inbound {
    std::unique_ptr<InboundLink> link;
    std::uint64_t number = 0;  // In order of arrival.
    int idle_sweeps = 0;
  };
  void Accept(std::unique_ptr<Connection> connection, bool tls);
  bool DropNonMember();
  void Sweep();

  LinkEnv env_;
  const std::size_t descriptors_ = RaiseDescriptorLimit() / 8;  // For each direction.
  std::uint64_t accepted_ = 0;
  std::vector<std::unique_ptr<Listener>> listeners_;
  std::map<InboundLink*, Inbound> inbound_;
  std::map<std::string, std::array<std::unique_ptr<OutboundLink>, 2>> outbound_;  // By channel.
  JoinDialer joins_;
  Timer sweep_;
};
}  // namespace holdfast
