#pragma once
#include <list>
#include <map>

#include "core/freshness/refresh_schedule.h"
#include "core/server/auth/authenticator.h"
#include "core/server/reads/reader_link.h"
#include "core/state/machine/kv_state_machine.h"

namespace holdfast {
// The member's end of the links to its Readers. It sends them versions of the state, answers their
// questions, and keeps the rights of their callers up to date.
class VersionPublisher {
 public:
  VersionPublisher(LocalMember& member, const KvStateMachine& machine, Authenticator& authenticator)
      : member_(member), machine_(machine), authenticator_(authenticator) {}

  // Sends it the first version.
  void Add(std::shared_ptr<ReaderLink> link);
  // Returns whether there were any.
  bool AnswerQuestions();
  // Sends a ReadIndex request if one is due ahead of the reads that have a max_stale.
  void Refresh();
  [[nodiscard]] Instant next_refresh() const;
  // Sends a version, if anything has changed.
  void Publish();
  void OnCorruption();

  [[nodiscard]] ReaderLink::Load load() const;  // Of all Readers.
  void DescribeProxies(holdfastpb::DescribeResponse& out) const;

 private:
  // A caller that a Reader may still have.
  struct Registered {
    Principal principal;
    std::weak_ptr<Result<IdentityPtr>> current;
    Result<IdentityPtr> sent;
  };
  struct Linked {
    std::shared_ptr<ReaderLink> link;
    std::multimap<std::string, Registered> by_user{};
    std::size_t sweep_at = 0;
  };

  // Once it succeeds, every Reader learns how fresh that makes its copy.
  void ReadIndex(std::function<void(const Status&)> done);
  void Answer(Linked& reader, std::uint64_t id, Result<CallerPtr> caller);
  CallerPtr Register(Linked& reader, const Caller& caller);
  std::vector<StateVersion::NewRights> NewRights(Linked& reader) const;
  // These return whether it has changed.
  bool RefreshFacts();
  bool RefreshPin();
  [[nodiscard]] StateVersion Version() const;

  LocalMember& member_;
  const KvStateMachine& machine_;
  Authenticator& authenticator_;
  std::list<Linked> readers_;
  RefreshSchedule refreshes_;
  BootTime current_at_ = BootTime::min();

  // As last sent.
  std::shared_ptr<const MemberFacts> facts_;
  std::shared_ptr<const MvccStore::Pin> pin_;
  std::uint64_t compactions_ = 0;
  std::uint64_t deletions_finished_ = 0;
  std::uint64_t generation_ = 0;
  LogIndex applied_;
  Instant next_members_;
};
}  // namespace holdfast
