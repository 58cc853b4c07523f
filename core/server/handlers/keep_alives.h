#pragma once
#include <map>
#include <memory>
#include <vector>

#include "core/server/auth/authorizer.h"
#include "core/server/base/local_member.h"

namespace holdfast {
// Serves LeaseKeepAlive. The renewals of all streams in one turn become one command, and each is
// answered once that has been applied, with a TTL that holds: see core/api/lease_ttl.h.
class KeepAlives {
 public:
  // A stream with more unanswered renewals than this is ended as too many requests.
  static constexpr std::size_t kMaxQueued = 1 << 17;
  static constexpr std::size_t kMaxInCommand = 4096;

  KeepAlives(LocalMember& member, Authorizer& authorizer)
      : member_(member), authorizer_(authorizer) {}
  ~KeepAlives();

  // Authorises the call itself, as it must listen for messages before the caller is known.
  void Serve(const CallPtr& call);
  // Answers a LeaseGrant that was proposed at `proposed`. If that is too long ago for its TTL to
  // hold, the lease is renewed first.
  void AnswerGrant(const Request& request, const Outcome& outcome, Instant proposed);
  // Answers the renewals that have been applied, and proposes those that wait.
  void Turn();
  void RedirectAll(const std::string& reason);

 private:
  class Stream;
  using StreamPtr = std::shared_ptr<Stream>;
  struct Queued {
    LeaseId id;
    bool repeated = false;  // Its first answer came too late to be sent.
  };
  struct Batch {
    std::vector<std::pair<StreamPtr, std::vector<Queued>>> parts;
    Instant proposed;
  };

  StreamPtr Open(const CallPtr& call);
  void End(Stream& stream, const std::string& reason);
  void Schedule(const StreamPtr& stream);
  void Propose(Batch batch, std::string_view renewals);
  void Answer(const Batch& batch, const Outcome& outcome);
  void Deny(Stream& stream, LeaseId id);

  LocalMember& member_;
  Authorizer& authorizer_;
  std::map<std::uint64_t, std::weak_ptr<Stream>> streams_;
  std::uint64_t opened_ = 0;
  std::vector<StreamPtr> ready_;
  // Answered in the next turn, whose reading of the clock includes any pause in this one.
  std::vector<std::pair<Batch, Outcome>> applied_;
};
}  // namespace holdfast
