#include "gateway/v2/rules.h"

#include <fmt/core.h>

namespace holdfast::gateway::v2 {
namespace {
using Verdict = std::optional<Failure>;

Verdict ToComparison(const Query& query, const Node& node) {
  if (node.dir) return Failure(kNotFile, node.path == "/" ? "" : node.path);
  std::string cause;
  if (!query.prev_value.empty() && query.prev_value != node.value) {
    cause = fmt::format("[{} != {}]", query.prev_value, node.value);
  }
  if (query.prev_index != 0 && std::cmp_not_equal(query.prev_index, node.note.modified)) {
    cause +=
        fmt::format("{}[{} != {}]", cause.empty() ? "" : " ", query.prev_index, node.note.modified);
  }
  return cause.empty() ? Verdict() : Failure(kCompareFailed, cause);
}

// A marker, or nothing but notes that have lost their keys.
bool IsEmpty(const Sight& sight, const Node& directory) {
  const std::vector<Node> nodes = NodesOf(sight.contents.kvs());
  return !sight.contents.more() && nodes.size() == 1 && nodes.front().path == directory.path;
}

Verdict ToDeleting(const Query& query, const Sight& sight, const Node& node) {
  if (!node.dir || query.recursive) return {};
  if (!query.dir) return Failure(kNotFile, node.path);
  return IsEmpty(sight, node) ? Verdict() : Failure(kNotEmpty, node.path);
}

Verdict ToUpdating(const Query& query, const Sight& sight, const Node& node) {
  if (!node.dir) return {};
  if (!query.value.empty()) return Failure(kNotFile, node.path);
  const bool moves = query.ttl || node.note.expires != kNoExpiry;
  if (moves &&
      (sight.contents.more() || NodesOf(sight.contents.kvs()).size() > kMaxMovedNodes + 1)) {
    return Failure(kInvalidField,
                   fmt::format("a directory's TTL can change only while it holds at most {} nodes",
                               kMaxMovedNodes));
  }
  return {};
}

Verdict ToAbsence(const Query& query, const Sight& sight) {
  Failure absence = sight.Absence();
  const bool makes =
      query.action == Action::kCreate || (query.action == Action::kSet && !query.refresh);
  return makes && absence.kind.code == kKeyNotFound.code ? Verdict() : std::move(absence);
}
}  // namespace

std::optional<Failure> Objection(const Query& query, const Sight& sight) {
  if (query.in_order) return ToAbsence(query, sight);
  if (query.path == "/" && query.action != Action::kCompareAndDelete) {
    return Failure(kRootReadOnly, "/");
  }
  const Node* node = sight.node();
  if (node == nullptr) return ToAbsence(query, sight);
  switch (query.action) {
    case Action::kCreate:
      return Failure(kKeyExists, node->path);
    case Action::kSet:
      return node->dir ? Failure(kNotFile, node->path) : Verdict();
    case Action::kUpdate:
      return ToUpdating(query, sight, *node);
    case Action::kDelete:
      return ToDeleting(query, sight, *node);
    default:
      return ToComparison(query, *node);
  }
}
}  // namespace holdfast::gateway::v2
