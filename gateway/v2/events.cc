#include "gateway/v2/events.h"

#include <algorithm>
#include <map>

#include "core/base/instant.h"
#include "gateway/v2/path.h"

namespace holdfast::gateway::v2 {
namespace {
using Changes = std::map<std::string_view, const mvccpb::Event*>;

constexpr WallTime kClockSkew = 2s;

bool Deletes(const mvccpb::Event& change) { return change.type() == mvccpb::Event::DELETE; }

bool WentWithDirectory(const Changes& changes, std::string_view path) {
  for (path = ParentOf(path); path != "/"; path = ParentOf(path)) {
    const auto marker = changes.find(MarkerOf(path));
    if (marker != changes.end() && Deletes(*marker->second)) return true;
  }
  return false;
}

// A `set` may put a directory in a file's place, which is one event and not two.
std::optional<Node> TakeReplacedFile(std::vector<Event>& earlier, std::string_view path) {
  const auto removal = std::ranges::find_if(
      earlier, [&](const Event& event) { return event.removes() && event.node.path == path; });
  if (removal == earlier.end()) return std::nullopt;
  std::optional<Node> file = std::move(removal->previous);
  earlier.erase(removal);
  return file;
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

std::vector<Event> EventsOf(std::span<const mvccpb::Event* const> changes, WallTime now) {
  Changes by_key;
  for (const mvccpb::Event* change : changes) by_key[change->kv().key()] = change;
  std::vector<Event> events;
  for (const auto& [key, change] : by_key) {
    const auto found = by_key.find(NoteKeyOf(key));
    const mvccpb::Event* note = found != by_key.end() ? found->second : nullptr;
    const mvccpb::KeyValue* new_note = note != nullptr && !Deletes(*note) ? &note->kv() : nullptr;
    std::optional<Node> node = Node::From(change->kv(), new_note);
    if (!node || node->path == "/") continue;
    std::optional<Node> previous;
    if (change->has_prev_kv()) {
      previous = Node::From(change->prev_kv(), note != nullptr ? &note->prev_kv() : nullptr);
    }
    if (!Deletes(*change)) {
      if (node->dir && !previous) previous = TakeReplacedFile(events, node->path);
      if (node->note.action == Action::kQuiet) continue;
      events.push_back({node->note.action, std::move(*node), std::move(previous)});
    } else if (!WentWithDirectory(by_key, node->path)) {
      // At the very edge of a compaction, the previous value is gone.
      Event& event = events.emplace_back(
          RemovalOf(previous.value_or(*node), new_note, change->kv().mod_revision(), now));
      if (!previous) event.previous.reset();
    }
  }
  return events;
}
}  // namespace holdfast::gateway::v2
