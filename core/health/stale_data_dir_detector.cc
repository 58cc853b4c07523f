#include "core/health/stale_data_dir_detector.h"

#include <algorithm>

namespace holdfast {
StaleDataDirDetector::StaleDataDirDetector(const raft::Raft& raft)
    : raft_(raft),
      // A damaged log is short, but knows by how much.
      at_start_(raft.term(),
                std::max(raft.log().last_index(), raft.hard_state().lost_through.index)),
      started_(raft.now()) {}

StaleDataDirDetector::Peer& StaleDataDirDetector::Find(MemberId id) {
  if (peers_.size() > kMaxPeers) {
    std::erase_if(peers_,
                  [&](const auto& item) { return raft_.membership().Find(item.first) == nullptr; });
  }
  return peers_[id];
}

void StaleDataDirDetector::Remember(MemberId id, std::uint64_t incarnation, Position position) {
  auto& runs = Find(id).runs;
  runs[incarnation] = std::max(runs[incarnation], position);
  if (runs.size() > 2)
    runs.erase(std::ranges::min_element(runs, {}, [](const auto& run) { return run.second; }));
}

bool StaleDataDirDetector::OnPing(MemberId from, const peer::Ping& ping) {
  const peer::DiskPosition& disk = ping.disk();
  Remember(from, disk.incarnation(), {Term(disk.term()), LogIndex(disk.index())});
  Peer& peer = Find(from);
  peer.pinged = true;
  if (std::exchange(peer.incarnation, disk.incarnation()) != disk.incarnation()) {
    peer.incarnation_heard = raft_.now();
    peer.latest_run = false;
  }
  if (ping.heard_incarnation() == raft_.incarnation()) {
    peer.latest_run |= Instant(Duration(ping.echo())) > peer.incarnation_heard;
    peer.log = {Term(ping.term()), {Term(ping.last_log_term()), LogIndex(ping.last_log_index())}};
    peer.members.assign(ping.members().begin(), ping.members().end());
  }
  bool rolled_back = false;
  for (const peer::DiskPosition& known : ping.receiver_disk()) {
    if (known.incarnation() == raft_.incarnation()) continue;
    remembered_term_ = std::max(remembered_term_, Term(known.term()));
    rolled_back |= Position(Term(known.term()), LogIndex(known.index())) > at_start_;
  }
  return rolled_back && !std::exchange(detected_, true);
}

bool StaleDataDirDetector::HasWaitedForVoters() const {
  return raft_.now() - started_ >= raft_.timing().election ||
         std::ranges::all_of(raft_.membership().members, [&](const MemberInfo& member) {
           const auto peer = peers_.find(member.id);
           return member.learner || member.id == raft_.self() ||
                  (peer != peers_.end() && (peer->second.pinged || peer->second.refused));
         });
}

bool StaleDataDirDetector::IsLatestRun(MemberId id, std::uint64_t incarnation) const {
  const auto peer = peers_.find(id);
  return peer != peers_.end() && peer->second.latest_run && peer->second.incarnation == incarnation;
}

bool StaleDataDirDetector::OnRaftMessage(const raft::Message& message) {
  // A voter that came back from an old copy votes by where this log ended when it asked. So what
  // its earlier run had synced must not count towards an early commit after that.
  if (const auto* response = std::get_if<raft::AppendResponse>(&message.body)) {
    // With nothing synced, its term may not be on its disk yet either.
    if (response->synced > LogIndex())
      Remember(message.peer, response->incarnation, {message.term, response->synced});
    return raft_.leading() != nullptr || IsLatestRun(message.peer, response->incarnation);
  }
  if (const auto* notice = std::get_if<raft::LeaderSynced>(&message.body)) {
    Remember(message.peer, notice->incarnation, {message.term, notice->synced});
    return IsLatestRun(message.peer, notice->incarnation);
  }
  const bool vote = std::holds_alternative<raft::RequestVote>(message.body) ||
                    std::holds_alternative<raft::RequestVoteResponse>(message.body);
  if (!vote) return true;
  Peer& peer = Find(message.peer);
  if (!peer.pinged && peer.votes_dropped < kMaxVotesDropped) {
    ++peer.votes_dropped;
    return false;
  }
  return HasWaitedForVoters();
}

void StaleDataDirDetector::FillPing(MemberId to, peer::Ping& ping) const {
  const auto write = [](std::uint64_t incarnation, Position position, peer::DiskPosition& out) {
    out.set_incarnation(incarnation);
    out.set_term(Raw(position.first));
    out.set_index(Raw(position.second));
  };
  write(raft_.incarnation(), raft_.SyncedInTerm(), *ping.mutable_disk());
  const EntryId end = raft_.abstaining()
                          ? raft_.log().last_id()
                          : std::max(raft_.log().last_id(), raft_.hard_state().lost_through);
  ping.set_term(Raw(raft_.term()));
  ping.set_last_log_term(Raw(end.term));
  ping.set_last_log_index(Raw(end.index));
  ping.clear_members();
  for (const MemberInfo& member : raft_.membership().members) {
    if (member.data_dir_id != 0) ping.add_members(Raw(member.id));
  }
  ping.clear_receiver_disk();
  ping.clear_heard_incarnation();
  const auto peer = peers_.find(to);
  if (peer == peers_.end()) return;
  ping.set_heard_incarnation(peer->second.incarnation);
  for (const auto& [incarnation, position] : peer->second.runs)
    write(incarnation, position, *ping.add_receiver_disk());
}

std::optional<StaleDataDirDetector::LostLog> StaleDataDirDetector::LogOf(MemberId id) const {
  const auto peer = peers_.find(id);
  return peer != peers_.end() ? peer->second.log : std::nullopt;
}

const StaleDataDirDetector::Peer* StaleDataDirDetector::NewestPeer() const {
  const Peer* newest = nullptr;
  for (const auto& [id, peer] : peers_) {
    if (peer.log && (newest == nullptr || peer.log->end >= newest->log->end)) newest = &peer;
  }
  return newest;
}

// The old copy's membership is out of date, so the newest log's is used. Its learners count too:
// with no leader the intact voters are a minority, and the rest may have promoted one without them.
MemberId StaleDataDirDetector::AwaitedMember() const {
  const Peer* newest = NewestPeer();
  if (newest == nullptr) return kNoMember;
  for (const std::uint64_t id : newest->members) {
    if (MemberId{id} != raft_.self() && !LogOf(MemberId{id})) return MemberId{id};
  }
  return kNoMember;
}

// Whatever this member helped to commit is in the leader's log, and in that of some other member.
std::optional<StaleDataDirDetector::LostLog> StaleDataDirDetector::KnownLoss(bool caught_up) const {
  if (!raft_.abstaining()) return std::nullopt;
  Term latest = remembered_term_;
  for (const auto& [id, peer] : peers_) {
    if (peer.log) latest = std::max(latest, peer.log->term);
  }
  if (const auto leader = peers_.find(raft_.leader());
      leader != peers_.end() && raft_.term() >= latest) {
    const Peer& peer = leader->second;
    if (peer.log && peer.log->term == raft_.term()) return peer.log;
    // The first release does not say where its log ends. But it stops counting an earlier run's
    // acknowledgements on hearing this run, and a ReadIndex has brought all that it had committed.
    if (peer.pinged && peer.incarnation == 0 && caught_up)
      return LostLog{raft_.term(), raft_.log().last_id()};
  }
  const Peer* newest = NewestPeer();
  if (newest == nullptr || AwaitedMember() != kNoMember) return std::nullopt;
  return LostLog{latest, newest->log->end};
}
}  // namespace holdfast
