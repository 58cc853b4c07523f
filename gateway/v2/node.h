#pragma once
#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/api/etcd/key_value.pb.h"

// A file or a directory of v2's tree, as it is read from v3's keys.
//
// Values are stored as they are, so both APIs share them. What v2 needs beyond that goes in a
// metadata key, written in the same revision and on the same lease. Metadata from any other
// revision is ignored, and a key without metadata reads as the result of a plain `set`.
namespace holdfast::gateway::v2 {
using KeyValues = google::protobuf::RepeatedPtrField<mvccpb::KeyValue>;

// The time since 1970, by the clock of the gateway that wrote it. It is only shown to clients:
// leases make keys expire.
using WallTime = std::chrono::milliseconds;
constexpr WallTime kNoExpiry{};
WallTime WallNow();

enum class Action : std::uint8_t {
  kSilent,  // A write that watchers do not hear of, such as a refresh.
  kGet,
  kSet,
  kCreate,
  kUpdate,
  kCompareAndSwap,
  kDelete,
  kCompareAndDelete,
  kExpire,
};
std::string_view NameOf(Action action);

struct Metadata {
  static std::optional<Metadata> Parse(std::string_view text);
  [[nodiscard]] std::string ToString() const;
  // A node is on the lease that ends first, of its own and those of the directories above it.
  [[nodiscard]] bool owns_lease() const { return expires != kNoExpiry && expires == lease_ends; }

  bool operator==(const Metadata&) const = default;

  Action action = Action::kSet;
  // v2's indexes. A stored 0 stands for the write's own revision, which its writer cannot know.
  std::int64_t created = 0;
  std::int64_t modified = 0;
  WallTime expires = kNoExpiry;
  WallTime lease_ends = kNoExpiry;
};

struct Node {
  // Returns nothing for a key that is not a path, such as a metadata key. `metadata` may be null.
  static std::optional<Node> From(const mvccpb::KeyValue& kv, const mvccpb::KeyValue* metadata);
  // A directory that has no marker, and exists because v3's clients put keys below it.
  static Node Implied(std::string_view path, std::int64_t index);

  [[nodiscard]] std::string key() const;
  // Fills in the indexes that stand for the revision of its write.
  void SetRevision(std::int64_t written);

  std::string path;
  bool dir = false;
  std::string value;
  Metadata metadata;
  // These are the v3 key's. All are 0 for an implied directory.
  std::int64_t lease = 0;
  std::int64_t create_revision = 0;
  std::int64_t mod_revision = 0;
};

// Both take keys in sorted order, in which each metadata key follows its node's key.
std::optional<Node> NodeAt(const KeyValues& kvs, int index);
std::vector<Node> NodesOf(const KeyValues& kvs);

// What a request did, or what a watcher is told.
struct Event {
  // Returns the event for a node that was removed in this revision.
  static Event Removal(Action action, Node gone, std::int64_t revision);
  [[nodiscard]] bool removes() const;

  Action action = Action::kGet;
  Node node;
  std::optional<Node> previous;
};
}  // namespace holdfast::gateway::v2
