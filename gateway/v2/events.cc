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

// A key's change, with that of its note.
struct NodeChange {
  // From changes in the order of their keys. Of two changes to a key, the last counts.
  NodeChange(const Changes& changes, std::string_view key)
      : change(Find(changes, key)), note(Find(changes, NoteKeyOf(key))) {}

  static const mvccpb::Event* Find(const Changes& changes, std::string_view key) {
    const auto after = std::ranges::upper_bound(changes, key, {}, KeyOf);
    return after != changes.begin() && KeyOf(after[-1]) == key ? after[-1] : nullptr;
  }

  [[nodiscard]] const mvccpb::KeyValue* new_note() const {
    return note != nullptr && !Deletes(*note) ? &note->kv() : nullptr;
  }

  // Nothing also at the very edge of a compaction.
  [[nodiscard]] std::optional<Node> Previous() const {
    if (change == nullptr || !change->has_prev_kv()) return std::nullopt;
    return Node::From(change->prev_kv(), note != nullptr ? &note->prev_kv() : nullptr);
  }

  const mvccpb::Event* change;
  const mvccpb::Event* note;
};

// A `set` may put a directory in a file's place, which is one event and not two.
bool BecameDirectory(const Changes& changes, std::string_view path) {
  const NodeChange file(changes, path);
  const NodeChange directory(changes, MarkerOf(path));
  return file.change != nullptr && Deletes(*file.change) && directory.change != nullptr &&
         !Deletes(*directory.change) && directory.new_note() != nullptr;
}

std::optional<Event> EventAt(const Changes& changes, std::string_view key, WallTime now) {
  const NodeChange own(changes, key);
  std::optional<Node> node = Node::From(own.change->kv(), own.new_note());
  if (!node || node->path == "/") return std::nullopt;
  const bool replaced = BecameDirectory(changes, node->path);
  std::optional<Node> previous =
      replaced ? NodeChange(changes, node->path).Previous() : own.Previous();
  if (!Deletes(*own.change)) {
    if (node->note.action == Action::kQuiet) return std::nullopt;
    return Event{node->note.action, std::move(*node), std::move(previous)};
  }
  if (replaced) return std::nullopt;
  Event event = RemovalOf(previous.value_or(*node), own.new_note(), node->mod_revision, now);
  if (!previous) event.previous.reset();
  return event;
}
}  // namespace

Event RemovalOf(Node gone, const mvccpb::KeyValue* note, std::int64_t revision, WallTime now) {
  Action action = Action::kDelete;
  if (note != nullptr && note->mod_revision() == revision) {
    const Action said = Note::Parse(note->value()).value_or(Note()).action;
    if (said == Action::kCompareAndDelete) action = said;
  } else if (gone.note.owns_lease() && gone.note.expires <= now + kClockSkew) {
    // A v3 client's delete of a whole prefix looks the same, but for the time.
    action = Action::kExpire;
  }
  return Event::Removal(action, std::move(gone), revision);
}

void ForEachEvent(Changes changes, WallTime now, const std::function<bool(Event)>& tell) {
  std::ranges::stable_sort(changes, {}, KeyOf);
  std::string_view last_key;
  std::string_view gone;  // The marker of the last directory that went.
  for (const mvccpb::Event* change : changes) {
    const std::string_view key = KeyOf(change);
    if (!gone.empty() && key.starts_with(gone) && Deletes(*change)) continue;
    if (std::exchange(last_key, key) == key) continue;
    std::optional<Event> event = EventAt(changes, key, now);
    if (!event) continue;
    if (event->removes() && event->node.dir) gone = key;
    if (!tell(std::move(*event))) return;
  }
}
}  // namespace holdfast::gateway::v2
