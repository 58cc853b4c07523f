#include "gateway/v2/events.h"

#include <algorithm>

#include "core/base/instant.h"
#include "gateway/v2/path.h"

namespace holdfast::gateway::v2 {
namespace {
using Changes = std::vector<const mvccpb::Event*>;

constexpr WallTime kClockSkew = 2s;

bool Deletes(const mvccpb::Event& change) { return change.type() == mvccpb::Event::DELETE; }

std::string_view KeyOf(const mvccpb::Event* change) { return change->kv().key(); }

// The change to a node's key, with the change to its metadata key.
struct NodeChange {
  // `changes` is sorted by key. Of two changes to one key, the last counts.
  NodeChange(const Changes& changes, std::string_view key)
      : change(Find(changes, key)), metadata(Find(changes, MetadataKeyOf(key))) {}

  static const mvccpb::Event* Find(const Changes& changes, std::string_view key) {
    const auto after = std::ranges::upper_bound(changes, key, {}, KeyOf);
    return after != changes.begin() && KeyOf(after[-1]) == key ? after[-1] : nullptr;
  }

  [[nodiscard]] const mvccpb::KeyValue* new_metadata() const {
    return metadata != nullptr && !Deletes(*metadata) ? &metadata->kv() : nullptr;
  }

  // Returns nothing for a new node, and also if its previous value has been compacted.
  [[nodiscard]] std::optional<Node> Previous() const {
    if (change == nullptr || !change->has_prev_kv()) return std::nullopt;
    return Node::From(change->prev_kv(), metadata != nullptr ? &metadata->prev_kv() : nullptr);
  }

  const mvccpb::Event* change;
  const mvccpb::Event* metadata;
};

// A `set` may put a directory in a file's place, which is one event and not two.
bool BecameDirectory(const Changes& changes, std::string_view path) {
  const NodeChange file(changes, path);
  const NodeChange directory(changes, MarkerOf(path));
  return file.change != nullptr && Deletes(*file.change) && directory.change != nullptr &&
         !Deletes(*directory.change) && directory.new_metadata() != nullptr;
}

std::optional<Event> EventAt(const Changes& changes, std::string_view key, WallTime now) {
  const NodeChange own(changes, key);
  std::optional<Node> node = Node::From(own.change->kv(), own.new_metadata());
  if (!node || node->path == "/") return std::nullopt;
  const bool replaced = BecameDirectory(changes, node->path);
  std::optional<Node> previous =
      replaced ? NodeChange(changes, node->path).Previous() : own.Previous();
  if (!Deletes(*own.change)) {
    if (node->metadata.action == Action::kSilent) return std::nullopt;
    return Event{node->metadata.action, std::move(*node), std::move(previous)};
  }
  if (replaced) return std::nullopt;
  Event event = RemovalOf(previous.value_or(*node), own.new_metadata(), node->mod_revision, now);
  if (!previous) event.previous.reset();
  return event;
}
}  // namespace

Event RemovalOf(Node gone, const mvccpb::KeyValue* metadata, std::int64_t revision, WallTime now) {
  Action action = Action::kDelete;
  if (metadata != nullptr && metadata->mod_revision() == revision) {
    const Action said = Metadata::Parse(metadata->value()).value_or(Metadata()).action;
    if (said == Action::kCompareAndDelete) action = said;
  } else if (gone.metadata.owns_lease() && gone.metadata.expires <= now + kClockSkew) {
    // Only the time tells an expiry from a v3 client's delete of a whole prefix.
    action = Action::kExpire;
  }
  return Event::Removal(action, std::move(gone), revision);
}

void ForEachEvent(Changes changes, WallTime now, std::string& gone,
                  const std::function<bool(Event)>& visit) {
  std::ranges::stable_sort(changes, {}, KeyOf);
  std::string_view last_key;
  for (const mvccpb::Event* change : changes) {
    const std::string_view key = KeyOf(change);
    if (!gone.empty() && key.starts_with(gone) && Deletes(*change)) continue;
    if (std::exchange(last_key, key) == key) continue;
    std::optional<Event> event = EventAt(changes, key, now);
    if (!event) continue;
    if (event->removes() && event->node.dir) gone = key;
    if (!visit(std::move(*event))) return;
  }
}
}  // namespace holdfast::gateway::v2
