#pragma once
#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <variant>
#include <vector>

#include "core/api/node.pb.h"
#include "core/server/base/serving_view.h"
#include "core/state/mvcc/mvcc_view.h"
#include "core/watch/watch_hub.h"

// All that passes between the member's thread and a Reader's.
namespace holdfast {
// What a Reader needs to know of the member, and that seldom changes.
struct MemberFacts {
  ServerOptions options;
  Logger* audit = nullptr;
  std::shared_ptr<SharedUsage> usage;
  MemberStatus status;  // Without its log indexes.
  bool auth_enabled = false;
  bool over_quota = false;  // So far that writes wait.
  ClusterId imported_from{};
  std::size_t feeds = 0;  // Of all Readers.
  std::string zone;
  std::vector<std::string> member_urls;  // Their client URLs.
  std::vector<MemberId> sound_members{};
  std::function<BootTime()> boot_clock{};
  std::shared_ptr<const std::string> trust{};  // As HostTable::trust.
};

// The member's state as of one moment.
struct StateVersion {
  struct NewRights {
    std::weak_ptr<Result<IdentityPtr>> place;  // A Caller::current.
    Result<IdentityPtr> rights;
  };

  MvccView keys;
  std::uint64_t deletions_finished = 0;
  LogIndex applied;
  ClusterTime clock;
  Instant taken;
  std::shared_ptr<const MemberFacts> facts;
  // Set if users, roles or tokens changed at this very revision.
  std::optional<std::vector<NewRights>> rights{};
};

struct ReaderQuestion {
  // The first three are as in Consensus and CallerSource. The others get no answer: kWake asks for
  // a turn, to notice damage, and kBoundedRead tells of a read with a `max_stale`.
  enum class Kind : std::uint8_t { kReadIndex, kIdentify, kCatchUp, kWake, kBoundedRead };
  Kind kind;
  std::uint64_t id = 0;
  std::shared_ptr<const Credentials> credentials{};
  Duration max_stale{};
};

// It comes after a version that is as new as the state that gave it.
struct ReaderAnswer {
  std::uint64_t id;
  Result<CallerPtr> caller;  // Null unless the question was kIdentify.
};

// The state has been found wrong, so what was read from it may be wrong too.
struct StateCorrupt {};

// Two queues, which any thread may use. Each is bounded by the calls that wait for its answers, as
// a version replaces the one before it unless rights changed there.
class ReaderLink {
 public:
  using Message = std::variant<StateVersion, ReaderAnswer, StateCorrupt>;
  struct Load {
    WatchHub::Counts watches;
    std::size_t feeds = 0;
    // Whether it must be woken for every version. If not, it takes the latest when it next runs.
    bool following = false;
  };

  // Each of these asks for a turn of its side.
  ReaderLink(std::function<void()> wake_reader, std::function<void()> wake_member)
      : wake_reader_(std::move(wake_reader)), wake_member_(std::move(wake_member)) {}

  // For the member's thread.
  void Send(Message message);
  // Sends each its version at one moment, so that no Reader serves a state that another has yet to
  // be sent.
  static void SendAll(std::vector<std::pair<ReaderLink*, StateVersion>>& versions, bool urgent);
  std::vector<ReaderQuestion> TakeQuestions();
  // The versions sent so far hold every write that was acknowledged before this time.
  void set_current_at(BootTime time) { current_at_ = time; }
  [[nodiscard]] Load load() const;
  void DescribeProxies(holdfastpb::DescribeResponse& out) const;

  // For the Reader's thread.
  void Ask(ReaderQuestion question);
  // Replaces `messages`.
  void Receive(std::vector<Message>& messages);
  // It holds for the versions that a later Receive brings.
  [[nodiscard]] BootTime current_at() const { return current_at_; }
  // Returns whether it follows, and messages are waiting.
  bool Report(const Load& load);
  void ReportProxies(holdfastpb::DescribeResponse proxies);

 private:
  // Returns whether the Reader must be woken.
  bool Push(Message message, bool urgent);

  const std::function<void()> wake_reader_;
  const std::function<void()> wake_member_;
  std::atomic<BootTime> current_at_ = BootTime::min();
  mutable std::mutex mutex_;
  std::vector<Message> messages_;
  bool reader_woken_ = false;
  std::vector<ReaderQuestion> questions_;
  Load load_;
  holdfastpb::DescribeResponse proxies_;
};
}  // namespace holdfast
