#include "gateway/v2/writes/plan.h"
#include "gateway/rpc/requests.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>

namespace holdfast::gateway::v2 {
namespace {
// A nested transaction may be as wide as what its parent leaves of 128 operations.
constexpr int kOperationsInGroup = 48;

// The lease that a directory's contents inherit. An id of 0 means none.
struct InheritedLease {
  std::int64_t lease = 0;
  WallTime ends = kNoExpiry;
};

InheritedLease LeaseInheritedFrom(const Node& directory) {
  if (directory.lease == 0 || directory.metadata.lease_ends == kNoExpiry) return {};
  return {directory.lease, directory.metadata.lease_ends};
}

class Planner {
 public:
  Planner(const KeysQuery& query, const PathState& state, const WriteContext& context)
      : query_(query), state_(state), context_(context) {}

  Plan Make() && {
    const Node* old = query_.in_order ? nullptr : state_.node();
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
    CompareModified(plan_.txn, MarkerOf(directory), state_.header.revision() + 1, pb::Compare::LESS)
        .set_range_end(DirectoryEnd(directory));
  }

  void Erase(std::string key, std::string end) {
    *operations().Add()->mutable_request_delete_range() =
        ForKeys<pb::DeleteRangeRequest>(std::move(key), std::move(end));
  }

  // Writes a node again with no change that v2 can see. Fails the transaction if it has gone.
  static void RewriteSilently(Operations& into, Node node) {
    node.metadata.action = Action::kSilent;
    AddPut(into, node.key(), {}, node.lease).set_ignore_value(true);
    AddPut(into, MetadataKeyOf(node.key()), node.metadata.ToString(), node.lease);
  }

  // Puts the node on its own lease, granted under `name`, unless the inherited one ends sooner.
  void AssignLease(Node& node, const InheritedLease& inherited, const std::string& name) {
    const WallTime expires = node.metadata.expires;
    if (expires == kNoExpiry || (inherited.lease != 0 && inherited.ends < expires)) {
      node.lease = inherited.lease;
      node.metadata.lease_ends = inherited.ends;
      return;
    }
    if (node.metadata.owns_lease()) return;
    node.metadata.lease_ends = expires;
    if (const auto granted = context_.leases.find(name); granted != context_.leases.end()) {
      node.lease = granted->second;
      plan_.used_leases.insert(node.lease);
    } else {
      plan_.wanted_leases[name] =
          std::max(std::chrono::ceil<std::chrono::seconds>(expires - context_.now), 1s);
    }
  }

  // Requires that the nearest marked ancestor is unchanged, and creates the markers below it.
  // Returns the lease that the node inherits.
  InheritedLease EnsureParents(std::span<const PathEntry> above) {
    const auto marked = std::ranges::find_if(above, &PathEntry::marked);
    InheritedLease inherited;
    if (marked != above.end() && marked->directory) {
      const Node& directory = *marked->directory;
      inherited = LeaseInheritedFrom(directory);
      // Its mod_revision is not compared, as each in-order key changes that.
      CompareCreated(plan_.txn, directory.key(), directory.create_revision);
      AddCompare(plan_.txn, directory.key(), pb::Compare::LEASE).set_lease(directory.lease);
    }
    for (const PathEntry& entry : std::span(above.begin(), marked)) {
      const std::string marker = MarkerOf(entry.path);
      CompareModified(plan_.txn, marker, 0);
      if (entry.file_seen && !entry.file) CompareModified(plan_.txn, entry.path, 0);
      if (plan_.markers == context_.markers) continue;
      ++plan_.markers;
      AddPut(operations(), marker, {}, inherited.lease);
      const Metadata metadata{.action = Action::kSilent, .lease_ends = inherited.ends};
      if (inherited.lease != 0)
        AddPut(operations(), MetadataKeyOf(marker), metadata.ToString(), inherited.lease);
    }
    return inherited;
  }

  // The name is one above the revision that was read. Each such write also rewrites its directory's
  // marker, which the next one must have seen, so names rise in commit order and never repeat.
  std::string TakeNameInOrder() {
    const PathEntry& entry = state_.entries.front();
    if (entry.directory && entry.marked()) {
      CompareModified(plan_.txn, entry.directory->key(), entry.directory->mod_revision);
      RewriteSilently(operations(), *entry.directory);
    }
    return fmt::format("{}{:020}", MarkerOf(entry.path), state_.header.revision() + 1);
  }

  void Write(const Node* old) {
    Node& node = plan_.event.node;
    const bool replaces = query_.action == Action::kSet || query_.action == Action::kCreate;
    const bool file_seen = query_.in_order || state_.entries.front().file_seen;
    plan_.reads_previous = IsUnconditionalSet(query_);
    if (plan_.reads_previous) AddRange(operations(), query_.path, MetadataEnd(query_.path));

    node.path = query_.in_order ? TakeNameInOrder() : query_.path;
    node.dir = replaces || old == nullptr ? query_.dir : old->dir;
    if (!node.dir) node.value = query_.refresh && old != nullptr ? old->value : query_.value;
    node.metadata.action = query_.refresh ? Action::kSilent : query_.action;
    if (old != nullptr && !replaces) node.metadata.created = old->metadata.created;
    if (query_.ttl) node.metadata.expires = context_.now + *query_.ttl;
    AssignLease(node, EnsureParents(std::span(state_.entries).subspan(query_.in_order ? 0 : 1)),
                "");
    if (old != nullptr) plan_.event.previous = *old;

    if (old != nullptr && old->dir) {
      CompareModified(plan_.txn, old->key(), old->mod_revision);
      if (node.metadata.expires != kNoExpiry || old->metadata.expires != kNoExpiry)
        MoveContents(node, *old);
    } else {
      RequireNothingNewIn(node.path);
      if (file_seen && !plan_.reads_previous) {
        CompareModified(plan_.txn, node.path, old != nullptr ? old->mod_revision : 0);
      }
      if (old != nullptr && node.dir) Erase(node.path, MetadataEnd(node.path));
    }
    AddPut(operations(), node.key(), node.value, node.lease);
    if (node.dir || node.metadata != Metadata()) {
      AddPut(operations(), MetadataKeyOf(node.key()), node.metadata.ToString(), node.lease);
    } else {
      Erase(MetadataKeyOf(node.key()), {});
    }
  }

  // A directory's contents must expire with it, so they all move to its new lease.
  void MoveContents(const Node& directory, const Node& before) {
    RequireNothingNewIn(directory.path);
    std::vector<Node> open{directory};  // The directories around the next node, outermost first.
    Operations* group = nullptr;
    for (Node& node : NodesOf(state_.contents.kvs())) {
      // A key that a v3 client has put on a lease of its own stays there.
      const bool foreign =
          node.lease != 0 && node.lease != before.lease && node.metadata.lease_ends == kNoExpiry;
      if (node.path == directory.path || foreign) continue;
      while (!IsBelow(node.path, open.back().path)) open.pop_back();
      const std::int64_t lease = node.lease;
      AssignLease(node, {open.back().lease, open.back().metadata.lease_ends}, node.key());
      if (node.dir) open.push_back(node);
      if (node.lease == lease) continue;
      if (group == nullptr || group->size() >= kOperationsInGroup) {
        group = operations().Add()->mutable_request_txn()->mutable_success();
      }
      RewriteSilently(*group, std::move(node));
    }
  }

  void Remove(const Node& old) {
    const std::string key = old.key();
    plan_.event = Event::Removal(query_.action, old, 0);
    CompareModified(plan_.txn, key, old.mod_revision);
    if (old.dir && !query_.recursive) RequireNothingNewIn(old.path);
    const std::string end = old.dir ? DirectoryEnd(old.path) : MetadataEnd(key);
    // Without a metadata key, watchers would take this for a plain delete, or for an expiry.
    const bool needs_metadata =
        query_.action == Action::kCompareAndDelete || old.metadata.owns_lease();
    if (!needs_metadata || !context_.may_put) return Erase(key, end);
    plan_.leftover_key = MetadataKeyOf(key);
    Erase(key, plan_.leftover_key);
    Erase(plan_.leftover_key + '\0', end);
    AddPut(operations(), plan_.leftover_key, Metadata{query_.action}.ToString(), 0);
  }

  const KeysQuery& query_;
  const PathState& state_;
  const WriteContext& context_;
  Plan plan_;
};
}  // namespace

bool IsUnconditionalSet(const KeysQuery& query) {
  return query.action == Action::kSet && !query.dir && !query.refresh;
}

Plan MakePlan(const KeysQuery& query, const PathState& state, const WriteContext& context) {
  return Planner(query, state, context).Make();
}
}  // namespace holdfast::gateway::v2
