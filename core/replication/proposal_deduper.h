#pragma once
#include <absl/container/btree_set.h>

#include <functional>
#include <map>

#include "core/replication/context.h"

namespace holdfast {
// The leader's door for proposals. A member may send one any number of times, to any number of
// leaders, and it enters the log once.
//
// That needs no replicated table. Whatever can still commit from earlier terms is in this leader's
// log, so it looks there, from the index that the sender has applied, and from then on remembers
// what it takes itself.
class ProposalDeduper {
 public:
  struct Sender {
    MemberId member{};
    std::uint64_t process = 0;
    LogIndex applied;
    std::uint64_t floor = 0;
  };
  // Takes a membership change to be judged and made later. False if there is no room for it.
  using ChangeSink = std::function<bool(MemberId, Origin, std::string_view)>;

  ProposalDeduper(Context& context, ChangeSink changes)
      : context_(context), changes_(std::move(changes)) {}

  // Whether that sender's proposals can be taken now. If so, Take may follow at once.
  bool Open(const Sender& sender);
  void Take(std::uint64_t number, EntryKind kind, SharedBytes data);
  // Both of those, for a follower's message.
  void OnForward(MemberId from, peer::Forward& forward);

 private:
  struct Record {
    Term term;
    Sender sender;  // As first seen, but for its floor.
    absl::btree_set<std::uint64_t> taken;
  };

  Context& context_;
  ChangeSink changes_;
  std::map<MemberId, Record> records_;
  Record* open_ = nullptr;
};
}  // namespace holdfast
