#include "tests/sim/model/hosts.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace holdfast::model {
namespace {
Hosts::Log LogOf(const raft::Raft& raft) {
  const RaftLog& log = raft.log();
  Hosts::Log out{.vote_floor = std::max(log.last_id(), raft.hard_state().lost_through),
                 .quorum = log.membership().quorum(),
                 .may_campaign = !raft.has_lost_entries()};
  for (LogIndex index; index < log.last_index();)
    out.terms.push_back(static_cast<char>(Raw(log.At(++index).term)));
  for (const MemberInfo& member : log.membership().members)
    out.voters |= member.learner ? 0 : 1U << (Raw(member.id) - 1);
  return out;
}
}  // namespace

Hosts::Id Hosts::Start(MemberId self, const Membership& founders) {
  return HostId(NodeId(Node(self, founders)), {});
}

Hosts::Id Hosts::NodeId(Node node) {
  const auto [known, fresh] = node_ids_.try_emplace(node.Key(), nodes_.size());
  if (fresh) {
    Log memory = LogOf(node.raft());
    Log disk = LogOf(raft::Raft(node.raft().self(), 1, node.disk(), {}));
    nodes_.push_back({std::move(node), std::move(memory), std::move(disk)});
  }
  return known->second;
}

Hosts::Id Hosts::MessageId(MemberId from, raft::Message message) {
  // These bear on leases and on freeing memory, and would only multiply the states.
  if (auto* heartbeat = std::get_if<raft::Heartbeat>(&message.body)) {
    heartbeat->clock = {};
    heartbeat->needed_after = {};
  } else if (auto* append = std::get_if<raft::AppendEntries>(&message.body)) {
    for (LogEntry& entry : append->entries) entry.clock = {};
  }
  message.peer = from;
  OutputQueue encoded;
  raft::Encode(message, encoded);
  const std::string key = static_cast<char>(Raw(from)) + encoded.Joined();
  const auto [known, fresh] = message_ids_.try_emplace(key, messages_.size());
  if (fresh) messages_.push_back(std::move(message));
  return known->second;
}

Hosts::Id Hosts::HostId(Id node, std::vector<Id> inbox) {
  // Messages of past terms, and acknowledgements that say nothing new, count as lost.
  std::erase_if(inbox, [&](Id id) {
    const raft::Message& message = messages_[id];
    return message.term < nodes_[node].node.disk().hard_state.term ||
           (std::holds_alternative<raft::AppendResponse>(message.body) &&
            !Step(node, Event::kReceive, id));
  });
  const auto [known, fresh] = host_ids_.try_emplace({node, inbox}, hosts_.size());
  if (fresh) hosts_.push_back({node, std::move(inbox), {}});
  return known->second;
}

Hosts::Id Hosts::WithMessage(Id host, Id message) {
  if (const auto known = with_message_.find(std::pair(host, message)); known != with_message_.end())
    return known->second;
  std::vector<Id> inbox = hosts_[host].inbox;
  const auto place = std::ranges::lower_bound(inbox, message);
  if (place == inbox.end() || *place != message) inbox.insert(place, message);
  const Id next = HostId(hosts_[host].node, std::move(inbox));
  with_message_.emplace(std::pair(host, message), next);
  return next;
}

std::optional<raft::Ready> Hosts::Run(Node& node, Event event, Id message) const {
  switch (event) {
    case Event::kWrite:
      if (!node.raft().accepting()) return std::nullopt;
      return node.Propose(EntryKind::kCommand, {});
    case Event::kChangeMembers:
      if (!node.raft().may_change_membership()) return std::nullopt;
      return node.Propose(EntryKind::kMembership, changed_.Encode());
    case Event::kRead:
      return node.Read();
    case Event::kCampaign:
      return node.Campaign();
    case Event::kRestart:
    case Event::kRestartDamaged:
      return node.Restart(event == Event::kRestartDamaged);
    case Event::kSync:
      if (!node.writing()) return std::nullopt;
      return node.Sync();
    case Event::kReceive:
      return node.Receive(messages_[message]);
  }
  return std::nullopt;
}

const std::optional<Hosts::Move>& Hosts::Step(Id node, Event event, Id message) {
  const auto [known, fresh] = steps_.try_emplace({node, event, message});
  if (!fresh) return known->second;
  Node after = nodes_[node].node;
  std::optional<raft::Ready> ready = Run(after, event, message);
  if (!ready) return known->second;
  const MemberId self = after.raft().self();
  Move move{event, message, NodeId(std::move(after)), {}, {}};
  for (raft::Message& sent : ready->messages) {
    const std::size_t receiver = Raw(sent.peer) - 1;
    move.sent.emplace_back(receiver, MessageId(self, std::move(sent)));
  }
  if (!ready->read_indexes.empty()) move.read_index = ready->read_indexes.front().index;
  if (move.next != node || !move.sent.empty() || move.read_index) known->second = std::move(move);
  return known->second;
}

const std::vector<Hosts::Move>& Hosts::Moves(Id id) {
  Host& host = hosts_[id];
  if (host.moves) return *host.moves;
  std::vector<Move> moves;
  const auto add = [&](Event event, Id message) {
    std::optional<Move> move = Step(host.node, event, message);
    if (!move) return;
    std::vector<Id> inbox = host.inbox;
    if (event == Event::kReceive) std::erase(inbox, message);
    move->next = HostId(move->next, std::move(inbox));
    moves.push_back(std::move(*move));
  };
  for (int event = 0; event < static_cast<int>(Event::kReceive); ++event)
    add(static_cast<Event>(event), 0);
  for (const Id message : host.inbox) add(Event::kReceive, message);
  return host.moves.emplace(std::move(moves));
}

std::string Hosts::Describe(const Move& move) const {
  static constexpr std::array kEvents = {
      "appends a write", "appends a membership",        "begins a read", "campaigns",
      "restarts",        "restarts with a damaged log", "syncs"};
  static constexpr std::array kMessages = {
      "RequestVote",       "RequestVoteResponse", "AppendEntries", "Heartbeat",
      "AppendResponse",    "AppendReject",        "TimeoutNow",    "StepDown",
      "ReadIndexRequest",  "ReadIndexResponse",   "LeaderSynced",  "QuorumReadRequest",
      "QuorumReadResponse"};
  static_assert(kMessages.size() == std::variant_size_v<decltype(raft::Message::body)>);
  const raft::Raft& raft = state(move.next).node.raft();
  const std::string what =
      move.event == Event::kReceive
          ? fmt::format("gets {} from {}", kMessages.at(messages_[move.message].body.index()),
                        Raw(messages_[move.message].peer))
          : kEvents.at(static_cast<std::size_t>(move.event));
  return fmt::format("{} {}: term {}, last {}, synced {}, committed {}", Raw(raft.self()), what,
                     Raw(raft.term()), Raw(raft.log().last_index()), Raw(raft.synced()),
                     Raw(raft.committed()));
}
}  // namespace holdfast::model
