#pragma once
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/api/state_machine.h"
#include "core/peer/peer_transport.h"

namespace holdfast {
using Digests = std::array<std::uint64_t, kTableNames.size()>;

// Compares this member's digests with those that the others report, and says what to do. A majority
// of the voters is right, even against the leader. Silence is not disagreement. A copied state has
// no say until it has matched a member other than its source, or else one wrong state could outvote
// the right ones.
class CorruptionChecker {
 public:
  struct View {
    Instant now;
    const Membership& membership;  // As applied.
    MemberId copied_from{};        // As in RaftNode.
  };
  struct Verdict {
    // Set if this member's state is wrong: why. Then `sound` are members that it can reload from.
    std::optional<std::string> corrupt;
    std::vector<MemberId> sound;
    // Replicas have differed for a while with no majority, or across different versions.
    bool split = false;
    bool agreed = false;
    bool copy_confirmed = false;
    std::optional<peer::PeerMessage> report;  // For every other member.
  };

  // `epoch` is random.
  CorruptionChecker(MemberId self, std::uint64_t epoch) : self_(self), epoch_(epoch) {}

  void Record(LogIndex index, bool scrub, const Digests& digests);
  void OnReport(MemberId from, const peer::DigestReport& report);
  // Takes back all that this member has said.
  void Retract();
  // Each heartbeat.
  Verdict Tick(const View& view);
  // Adds each listed member's digest, at the newest checkpoint that most of them have.
  void Describe(holdfastpb::DescribeResponse& out) const;

 private:
  static constexpr std::size_t kKept = 16;
  using Checkpoints = std::map<LogIndex, Digests>;
  struct Reporter {
    std::uint64_t epoch = 0;
    std::string version;
    MemberId copied_from{};
    std::array<Checkpoints, 2> checkpoints;  // Running, and from scrubs.
  };
  struct Entry {
    MemberId member{};
    const Reporter* reporter;
    Digests digests;
  };
  static void Keep(Checkpoints& checkpoints, LogIndex index, const Digests& digests);
  // The voters' digests at a recent checkpoint, and in `own` this member's.
  [[nodiscard]] std::vector<Entry> Newest(const Membership& membership, bool scrub,
                                          Digests& own) const;
  void Compare(const View& view, bool scrub, Verdict& verdict);
  peer::PeerMessage OwnReport(MemberId copied_from);

  MemberId self_;
  std::map<MemberId, Reporter> reporters_;  // This member too.
  std::uint64_t epoch_;
  Instant next_report_;
  Instant split_since_ = kNever;
};
}  // namespace holdfast
