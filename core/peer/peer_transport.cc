#include "core/peer/peer_transport.h"

#include <algorithm>

#include "core/peer/peer_urls.h"

namespace holdfast {
namespace {
constexpr std::uint8_t kRaftFrame = 1;
constexpr std::uint8_t kMessageFrame = 2;
}  // namespace

std::optional<Envelope> DecodeEnvelope(const SharedBytes& frame) {
  ByteReader reader(frame.view());
  const auto kind = reader.Fixed<std::uint8_t>();
  Envelope envelope;
  envelope.bytes = frame.view().size();
  envelope.cluster = reader.Fixed<ClusterId>();
  envelope.from = reader.Fixed<MemberId>();
  envelope.to = reader.Fixed<MemberId>();
  const std::string_view body = reader.rest();
  if (!reader.ok()) return std::nullopt;
  if (kind == kRaftFrame) {
    envelope.raft = raft::Decode(frame.Slice(body), envelope.from);
    if (envelope.raft) return envelope;
  } else if (kind == kMessageFrame) {
    if (envelope.message.ParseFromArray(body.data(), static_cast<int>(body.size())))
      return envelope;
  }
  return std::nullopt;
}

peer::PeerMessage MakeRefusal(peer::Refusal::Reason reason, const std::string& text) {
  peer::PeerMessage message;
  message.mutable_refusal()->set_reason(reason);
  message.mutable_refusal()->set_text(text);
  return message;
}

void PeerTransport::SetMembers(const Membership& membership) {
  // One that has just been removed must still be told so.
  for (const auto& [id, address] : std::exchange(members_, {})) {
    const MemberInfo* member = membership.Find(id);
    if (member == nullptr) {
      Learn(id, address.urls.front());
    } else if (!member->peer_urls.empty()) {
      members_[id].traffic = address.traffic;
    }
  }
  for (const MemberInfo& member : membership.members) {
    if (!member.peer_urls.empty())
      members_[member.id].urls = members_[member.id].listed = member.peer_urls;
  }
}

void PeerTransport::Learn(MemberId id, const std::string& url, bool even_if_listed) {
  if (url.empty()) return;
  if (const auto it = members_.find(id); it != members_.end()) {
    Address& address = it->second;
    if (std::ranges::count(address.urls, url) > 0) return;
    const auto leads_there = [&](const std::string& listed) {
      return listed == url || MovedToTls(listed, url);
    };
    if (even_if_listed || std::ranges::any_of(address.listed, leads_there)) address.urls = {url};
    return;
  }
  if (unlisted_.size() >= kMaxUnlisted) unlisted_.clear();
  unlisted_[id] = url;
}

MemberId PeerTransport::MemberAt(const std::string& url) const {
  for (const auto& [id, address] : members_) {
    if (*UrlOf(id) == url) return id;
  }
  return kNoMember;
}

const std::string* PeerTransport::UrlOf(MemberId id) const {
  if (const auto it = members_.find(id); it != members_.end()) {
    return &it->second.urls[it->second.attempts % it->second.urls.size()];
  }
  const auto it = unlisted_.find(id);
  return it == unlisted_.end() ? nullptr : &it->second;
}

void PeerTransport::BeginFrame(std::uint8_t kind, MemberId to) {
  frame_.AppendWith([&](std::string& head) {
    AppendFixed(head, kind);
    AppendFixed(head, cluster_);
    AppendFixed(head, self_);
    AppendFixed(head, to);
  });
}

void PeerTransport::MakeFrame(MemberId to, const peer::PeerMessage& message) {
  BeginFrame(kMessageFrame, to);
  frame_.AppendWith([&](std::string& body) { static_cast<void>(message.AppendToString(&body)); });
}

void PeerTransport::SendFrame(const std::string& url, MemberId to, bool bulk) {
  if (const auto it = members_.find(to); it != members_.end())
    it->second.traffic.sent += frame_.size();
  network_.Send(url, bulk ? PeerChannel::kBulk : PeerChannel::kControl, frame_);
  frame_.Drop(frame_.size());
}

void PeerTransport::CountReceived(const Envelope& envelope) {
  if (const auto it = members_.find(envelope.from); it != members_.end())
    it->second.traffic.received += envelope.bytes;
}

PeerTransport::Traffic PeerTransport::TrafficWith(MemberId id) const {
  const auto it = members_.find(id);
  return it == members_.end() ? Traffic() : it->second.traffic;
}

void PeerTransport::Send(const raft::Message& message) {
  const std::string* url = UrlOf(message.peer);
  if (url == nullptr) return;
  BeginFrame(kRaftFrame, message.peer);
  raft::Encode(message, frame_);
  // LeaderSynced must not overtake the entries that it is about.
  const bool bulk = std::holds_alternative<raft::AppendEntries>(message.body) ||
                    std::holds_alternative<raft::LeaderSynced>(message.body);
  SendFrame(*url, message.peer, bulk);
}

void PeerTransport::Send(MemberId to, const peer::PeerMessage& message) {
  if (to == self_) return own_.push_back(message);
  if (const std::string* url = UrlOf(to)) SendTo(*url, to, message);
}

void PeerTransport::SendToAny(const std::string& name, const peer::PeerMessage& message) {
  MakeFrame(kNoMember, message);
  network_.SendToAny(name, std::exchange(frame_, {}).Joined());
}

void PeerTransport::SendTo(const std::string& url, MemberId to, const peer::PeerMessage& message) {
  MakeFrame(to, message);
  const bool bulk = message.has_forward() || message.has_install_snapshot() || message.has_rows() ||
                    message.has_status_response();
  SendFrame(url, to, bulk);
}

void PeerTransport::Reconnect(MemberId id) {
  const auto it = members_.find(id);
  if (it == members_.end()) return;
  network_.Reconnect(*UrlOf(id));
  ++it->second.attempts;
}
}  // namespace holdfast
