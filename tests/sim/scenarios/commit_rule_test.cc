// In a file of its own, as it is also built with the bug that it guards against.
#include <algorithm>

#include "core/peer/peer_transport.h"
#include "tests/sim/scenarios/story.h"

namespace holdfast::sim {
namespace {
class CommitRule : public Story {
 protected:
  // Drops each AppendEntries that carries an entry of that term or a later one.
  void DropEntriesFrom(Term term) {
    network().filter = [term](std::size_t, std::size_t, std::string& frame) {
      const std::optional<Envelope> envelope = DecodeEnvelope(SharedBytes(frame));
      const auto* append =
          envelope->raft ? std::get_if<raft::AppendEntries>(&envelope->raft->body) : nullptr;
      return append == nullptr || append->entries.empty() || append->entries.back().term < term;
    };
  }
};

// Figure 8 of the Raft paper, which is figure 3.7 of the thesis.
TEST_F(CommitRule, AnEntryOfAnEarlierTermIsNotCommittedByCountingItsCopies) {
  Begin(3);
  const std::size_t first = leader();
  const Term first_term = raft(first).term();

  // The first leader alone stores a write. It fills an AppendEntries, and so travels by itself.
  DropEntriesFrom(first_term);
  etcdserverpb::PutRequest put;
  put.set_key("k");
  put.set_value(std::string(raft::Raft::kMaxAppendBytes, 'v'));
  cluster().Ask(host(first), Method::kPut, put.SerializeAsString(), 1s, [](const auto&) {});
  Pass(20ms);
  LogIndex write = raft(first).log().last_index();
  while (raft(first).log().At(write).kind != EntryKind::kCommand) write = write - 1;
  host(first).Kill();

  // The second leader alone stores an entry of a later term, in the write's place.
  ASSERT_TRUE(Within(5s, [&] { return cluster().leader().has_value(); }));
  const std::size_t second = leader();
  const std::size_t third = 3 - first - second;
  Pass(20ms);
  host(second).Kill();

  // The first leads again, and brings the write to a majority, but not an entry of its new term.
  DropEntriesFrom(first_term + 1);
  host(first).Start();
  ASSERT_TRUE(Within(10s, [&] { return raft(third).synced() >= write; }));
  Pass(20ms);
  EXPECT_LT(raft(first).committed(), write);
  host(first).Kill();

  // The second can still be elected, and overwrites it.
  network().filter = nullptr;
  host(second).Start();
  ASSERT_TRUE(cluster().Settle());
  EXPECT_EQ(leader(), second);
  EXPECT_EQ(Get(third, "k"), "none");
}
}  // namespace
}  // namespace holdfast::sim
