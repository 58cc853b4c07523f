#pragma once
#include <map>
#include <optional>
#include <string>

#include "core/base/bytes.h"
#include "core/base/ids.h"
#include "core/env/env.h"
#include "core/peer/peer.pb.h"
#include "core/raft/membership.h"
#include "core/raft/messages.h"

namespace holdfast {
namespace peer = holdfastpb::peer;

// A frame from a peer. The ids are zero where the sender has none, or does not know ours.
struct Envelope {
  ClusterId cluster{};
  MemberId from{};
  MemberId to{};
  std::optional<raft::Message> raft;
  peer::PeerMessage message;  // Empty for a Raft message.
  std::size_t bytes = 0;
};

// Nothing if it is malformed.
std::optional<Envelope> DecodeEnvelope(const SharedBytes& frame);

peer::PeerMessage MakeRefusal(peer::Refusal::Reason reason, const std::string& text);

// Addresses and sends a member's messages. Those for a member with no known URL are dropped.
class PeerTransport {
 public:
  // URLs learned from members that are not in our membership. At the limit the list starts afresh.
  static constexpr std::size_t kMaxUnlisted = 64;

  struct Traffic {
    std::uint64_t sent = 0;
    std::uint64_t received = 0;
  };

  PeerTransport(Network& network, ClusterId cluster, MemberId self)
      : network_(network), cluster_(cluster), self_(self) {}

  [[nodiscard]] ClusterId cluster() const { return cluster_; }
  [[nodiscard]] MemberId self() const { return self_; }

  void SetMembers(const Membership& membership);
  // Where a member says that it is, which may be news to a log that lags. A listed member is
  // always believed that it has turned TLS on, as it cannot be reached otherwise.
  void Learn(MemberId id, const std::string& url, bool even_if_listed = false);
  [[nodiscard]] MemberId MemberAt(const std::string& url) const;

  void Send(const raft::Message& message);
  void Send(MemberId to, const peer::PeerMessage& message);
  void SendTo(const std::string& url, MemberId to, const peer::PeerMessage& message);
  void SendToAny(const std::string& name, const peer::PeerMessage& message);
  // What this member has sent to itself.
  std::vector<peer::PeerMessage> TakeOwn() { return std::exchange(own_, {}); }
  [[nodiscard]] bool has_own() const { return !own_.empty(); }
  // Also moves on to the member's next URL, if it has several.
  void Reconnect(MemberId id);

  // In bytes, and kept only for members.
  void CountReceived(const Envelope& envelope);
  [[nodiscard]] Traffic TrafficWith(MemberId id) const;

 private:
  struct Address {
    std::vector<std::string> listed;  // In the membership.
    std::vector<std::string> urls;    // Those, or the one at which it says that it is.
    std::size_t attempts = 0;
    Traffic traffic{};
  };
  [[nodiscard]] const std::string* UrlOf(MemberId id) const;
  void BeginFrame(std::uint8_t kind, MemberId to);
  void MakeFrame(MemberId to, const peer::PeerMessage& message);
  void SendFrame(const std::string& url, MemberId to, bool bulk);

  Network& network_;
  ClusterId cluster_;
  MemberId self_;
  std::map<MemberId, Address> members_;
  std::map<MemberId, std::string> unlisted_;
  OutputQueue frame_;
  std::vector<peer::PeerMessage> own_;
};
}  // namespace holdfast
