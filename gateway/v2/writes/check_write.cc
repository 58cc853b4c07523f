// The errors with which v2 refuses a write.
#include <fmt/core.h>

#include "gateway/v2/writes/plan.h"

namespace holdfast::gateway::v2 {
namespace {
using MaybeFailure = std::optional<Failure>;

MaybeFailure CheckComparison(const KeysQuery& query, const Node& node) {
  if (node.dir) return Failure(kNotFile, node.path == "/" ? "" : node.path);
  std::string cause;
  if (!query.prev_value.empty() && query.prev_value != node.value) {
    cause = fmt::format("[{} != {}]", query.prev_value, node.value);
  }
  if (query.prev_index != 0 && std::cmp_not_equal(query.prev_index, node.metadata.modified)) {
    cause += fmt::format("{}[{} != {}]", cause.empty() ? "" : " ", query.prev_index,
                         node.metadata.modified);
  }
  return cause.empty() ? MaybeFailure() : Failure(kCompareFailed, cause);
}

// An empty directory holds its marker, and perhaps metadata keys whose nodes have gone.
bool IsEmpty(const PathState& state, const Node& directory) {
  const std::vector<Node> nodes = NodesOf(state.contents.kvs());
  return !state.contents.more() && nodes.size() == 1 && nodes.front().path == directory.path;
}

MaybeFailure CheckDelete(const KeysQuery& query, const PathState& state, const Node& node) {
  if (!node.dir || query.recursive) return {};
  if (!query.dir) return Failure(kNotFile, node.path);
  return IsEmpty(state, node) ? MaybeFailure() : Failure(kNotEmpty, node.path);
}

MaybeFailure CheckUpdate(const KeysQuery& query, const PathState& state, const Node& node) {
  if (!node.dir) return {};
  if (!query.value.empty()) return Failure(kNotFile, node.path);
  const bool moves = query.ttl || node.metadata.expires != kNoExpiry;
  if (moves &&
      (state.contents.more() || NodesOf(state.contents.kvs()).size() > kMaxMovedNodes + 1)) {
    return Failure(kInvalidField,
                   fmt::format("a directory's TTL can change only while it holds at most {} nodes",
                               kMaxMovedNodes));
  }
  return {};
}

MaybeFailure CheckMissingNode(const KeysQuery& query, const PathState& state) {
  Failure absence = state.NotFoundFailure();
  const bool makes =
      query.action == Action::kCreate || (query.action == Action::kSet && !query.refresh);
  return makes && absence.kind.code == kKeyNotFound.code ? MaybeFailure() : std::move(absence);
}
}  // namespace

std::optional<Failure> CheckWrite(const KeysQuery& query, const PathState& state) {
  if (query.in_order) return CheckMissingNode(query, state);
  if (query.path == "/" && query.action != Action::kCompareAndDelete) {
    return Failure(kRootReadOnly, "/");
  }
  const Node* node = state.node();
  if (node == nullptr) return CheckMissingNode(query, state);
  switch (query.action) {
    case Action::kCreate:
      return Failure(kKeyExists, node->path);
    case Action::kSet:
      return node->dir ? Failure(kNotFile, node->path) : MaybeFailure();
    case Action::kUpdate:
      return CheckUpdate(query, state, *node);
    case Action::kDelete:
      return CheckDelete(query, state, *node);
    default:
      return CheckComparison(query, *node);
  }
}
}  // namespace holdfast::gateway::v2
