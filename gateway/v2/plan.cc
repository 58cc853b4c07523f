#include "gateway/v2/plan.h"
#include "gateway/rpc/requests.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>

namespace holdfast::gateway::v2 {
namespace {
// A nested transaction may be as wide as what its parent leaves of 128 operations.
constexpr int kOperationsInGroup = 48;

// The lease that a directory hands down. An id of 0 is none.
struct Cover {
  std::int64_t lease = 0;
  WallTime ends = kNoExpiry;
};

Cover CoverOf(const Node& directory) {
  if (directory.lease == 0 || directory.note.lease_ends == kNoExpiry) return {};
  return {directory.lease, directory.note.lease_ends};
}

class Planner {
 public:
  Planner(const Query& query, const Sight& sight, const Means& means)
      : query_(query), sight_(sight), means_(means) {}

  Plan Make() && {
    const Node* old = query_.in_order ? nullptr : sight_.node();
    plan_.event.action = query_.action;
    if (old != nullptr && plan_.event.removes()) {
      Remove(*old);
    } else {
      Write(old);
    }
    return std::move(plan_);
  }

 private:
  Operations& operations() { return *plan_.txn.mutable_success(); }

  void RequireNothingNewIn(const std::string& directory) {
    CompareModified(plan_.txn, MarkerOf(directory), sight_.header.revision() + 1, pb::Compare::LESS)
        .set_range_end(DirectoryEnd(directory));
  }

  void Erase(std::string key, std::string end) {
    *operations().Add()->mutable_request_delete_range() =
        ForKeys<pb::DeleteRangeRequest>(std::move(key), std::move(end));
  }

  // Writes a node again with no change that v2 can see. Fails the transaction if it has gone.
  static void Restate(Operations& into, Node node) {
    node.note.action = Action::kQuiet;
    AddPut(into, node.key(), {}, node.lease).set_ignore_value(true);
    AddPut(into, NoteKeyOf(node.key()), node.note.ToString(), node.lease);
  }

  // Puts the node on its own lease, which is granted under `name`, unless the cover ends sooner.
  void Shelter(Node& node, const Cover& cover, const std::string& name) {
    const WallTime expires = node.note.expires;
    if (expires == kNoExpiry || (cover.lease != 0 && cover.ends < expires)) {
      node.lease = cover.lease;
      node.note.lease_ends = cover.ends;
      return;
    }
    if (node.note.owns_lease()) return;
    node.note.lease_ends = expires;
    if (const auto granted = means_.leases.find(name); granted != means_.leases.end()) {
      node.lease = granted->second;
      plan_.used_leases.insert(node.lease);
    } else {
      plan_.wanted_leases[name] =
          std::max(std::chrono::ceil<std::chrono::seconds>(expires - means_.now), 1s);
    }
  }

  // Holds the nearest marker in place, and marks the directories below it. Returns its cover.
  Cover Ground(std::span<const Level> above) {
    const auto marked = std::ranges::find_if(above, &Level::marked);
    Cover cover;
    if (marked != above.end() && marked->directory) {
      const Node& directory = *marked->directory;
      cover = CoverOf(directory);
      // Not its mod_revision, which each in-order key moves.
      CompareCreated(plan_.txn, directory.key(), directory.create_revision);
      AddCompare(plan_.txn, directory.key(), pb::Compare::LEASE).set_lease(directory.lease);
    }
    for (const Level& level : std::span(above.begin(), marked)) {
      const std::string marker = MarkerOf(level.path);
      CompareModified(plan_.txn, marker, 0);
      if (level.file_seen && !level.file) CompareModified(plan_.txn, level.path, 0);
      if (plan_.markers == means_.markers) continue;
      ++plan_.markers;
      AddPut(operations(), marker, {}, cover.lease);
      const Note note{.action = Action::kQuiet, .lease_ends = cover.ends};
      if (cover.lease != 0) AddPut(operations(), NoteKeyOf(marker), note.ToString(), cover.lease);
    }
    return cover;
  }

  // The name is the revision after the look. Each such write also moves its directory's marker,
  // which the next one must have seen, so names rise in the order of the commits and never repeat.
  std::string TakeNameInOrder() {
    const Level& level = sight_.levels.front();
    if (level.directory && level.marked()) {
      CompareModified(plan_.txn, level.directory->key(), level.directory->mod_revision);
      Restate(operations(), *level.directory);
    }
    return fmt::format("{}{:020}", MarkerOf(level.path), sight_.header.revision() + 1);
  }

  void Write(const Node* old) {
    Node& node = plan_.event.node;
    const bool replaces = query_.action == Action::kSet || query_.action == Action::kCreate;
    const bool file_seen = query_.in_order || sight_.levels.front().file_seen;
    plan_.reads_previous = IsBlind(query_);
    if (plan_.reads_previous) AddRange(operations(), query_.path, NoteEnd(query_.path));

    node.path = query_.in_order ? TakeNameInOrder() : query_.path;
    node.dir = replaces || old == nullptr ? query_.dir : old->dir;
    if (!node.dir) node.value = query_.refresh && old != nullptr ? old->value : query_.value;
    node.note.action = query_.refresh ? Action::kQuiet : query_.action;
    if (old != nullptr && !replaces) node.note.created = old->note.created;
    if (query_.ttl) node.note.expires = means_.now + *query_.ttl;
    Shelter(node, Ground(std::span(sight_.levels).subspan(query_.in_order ? 0 : 1)), "");
    if (old != nullptr) plan_.event.previous = *old;

    if (old != nullptr && old->dir) {
      CompareModified(plan_.txn, old->key(), old->mod_revision);
      if (node.note.expires != kNoExpiry || old->note.expires != kNoExpiry)
        MoveContents(node, *old);
    } else {
      RequireNothingNewIn(node.path);
      if (file_seen && !plan_.reads_previous) {
        CompareModified(plan_.txn, node.path, old != nullptr ? old->mod_revision : 0);
      }
      if (old != nullptr && node.dir) Erase(node.path, NoteEnd(node.path));
    }
    AddPut(operations(), node.key(), node.value, node.lease);
    if (node.dir || node.note != Note()) {
      AddPut(operations(), NoteKeyOf(node.key()), node.note.ToString(), node.lease);
    } else {
      Erase(NoteKeyOf(node.key()), {});
    }
  }

  // What a directory holds must go when it does, so all of it follows to the new lease.
  void MoveContents(const Node& directory, const Node& before) {
    RequireNothingNewIn(directory.path);
    std::vector<Node> open{directory};  // The directories around the next node, outermost first.
    Operations* group = nullptr;
    for (Node& node : NodesOf(sight_.contents.kvs())) {
      // A key that a v3 client has put on a lease of its own stays there.
      const bool foreign =
          node.lease != 0 && node.lease != before.lease && node.note.lease_ends == kNoExpiry;
      if (node.path == directory.path || foreign) continue;
      while (!IsBelow(node.path, open.back().path)) open.pop_back();
      const std::int64_t lease = node.lease;
      Shelter(node, {open.back().lease, open.back().note.lease_ends}, node.key());
      if (node.dir) open.push_back(node);
      if (node.lease == lease) continue;
      if (group == nullptr || group->size() >= kOperationsInGroup) {
        group = operations().Add()->mutable_request_txn()->mutable_success();
      }
      Restate(*group, std::move(node));
    }
  }

  void Remove(const Node& old) {
    const std::string key = old.key();
    plan_.event = Event::Removal(query_.action, old, 0);
    CompareModified(plan_.txn, key, old.mod_revision);
    if (old.dir && !query_.recursive) RequireNothingNewIn(old.path);
    const std::string end = old.dir ? DirectoryEnd(old.path) : NoteEnd(key);
    // Without a note, watchers would take this for a plain delete, or for an expiry.
    const bool needs_note = query_.action == Action::kCompareAndDelete || old.note.owns_lease();
    if (!needs_note || !means_.may_put) return Erase(key, end);
    plan_.last_note = NoteKeyOf(key);
    Erase(key, plan_.last_note);
    Erase(plan_.last_note + '\0', end);
    AddPut(operations(), plan_.last_note, Note{query_.action}.ToString(), 0);
  }

  const Query& query_;
  const Sight& sight_;
  const Means& means_;
  Plan plan_;
};
}  // namespace

bool IsBlind(const Query& query) {
  return query.action == Action::kSet && !query.dir && !query.refresh;
}

Plan MakePlan(const Query& query, const Sight& sight, const Means& means) {
  return Planner(query, sight, means).Make();
}
}  // namespace holdfast::gateway::v2
