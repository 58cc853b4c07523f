#pragma once
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/api/state_machine.h"
#include "core/replication/context.h"

namespace holdfast {
using Digests = std::array<std::uint64_t, kTableNames.size()>;

// Swaps digests with the other members, and judges by them. A majority of the voters is right, even
// against the leader. Silence is not disagreement. A copied state has no say until it has matched a
// member other than its source, or else one wrong state could outvote the right ones.
class CorruptionChecker {
 public:
  struct Verdict {
    // Set if this member is the odd one out. Then `sound` are members that it can reload from.
    std::optional<std::string> odd;
    std::vector<MemberId> sound;
    // Replicas have differed for a while with no majority, or across different versions.
    bool split = false;
    bool agreed = false;
  };

  explicit CorruptionChecker(Context& context) : context_(context), epoch_(context.process) {}

  void Record(LogIndex index, bool scrub, const Digests& digests);
  void OnTestimony(MemberId from, const peer::Testimony& testimony);
  // Takes back all that this member has said.
  void Recant();
  // Each heartbeat. It also sends this member's testimony when that is due.
  Verdict Review();
  // Adds each listed member's digest, at the newest checkpoint that most of them have.
  void Describe(holdfastpb::DescribeResponse& out) const;

 private:
  static constexpr std::size_t kKept = 16;
  using Checkpoints = std::map<LogIndex, Digests>;
  struct Witness {
    std::uint64_t epoch = 0;
    std::string version;
    MemberId copied_from{};
    std::array<Checkpoints, 2> checkpoints;  // Running, and from scrubs.
  };
  struct Statement {
    MemberId member{};
    const Witness* witness;
    Digests digests;
  };
  static void Keep(Checkpoints& checkpoints, LogIndex index, const Digests& digests);
  // The voters' statements at a recent checkpoint, and in `own` this member's.
  [[nodiscard]] std::vector<Statement> Newest(bool scrub, Digests& own) const;
  void Judge(bool scrub, Verdict& verdict);
  void Testify();

  Context& context_;
  std::map<MemberId, Witness> witnesses_;  // This member too.
  std::uint64_t epoch_;
  Instant next_testimony_;
  Instant split_since_ = kNever;
};
}  // namespace holdfast
