#include "gateway/v2/node.h"

#include <algorithm>
#include <array>

#include "core/base/text.h"
#include "gateway/v2/path.h"

namespace holdfast::gateway::v2 {
namespace {
// Indexed by Action. Stored metadata holds these words, so they must never change.
constexpr std::array<std::string_view, 9> kActions{
    "quiet", "get", "set", "create", "update", "compareAndSwap", "delete", "compareAndDelete",
    "expire"};

// Any v3 client may write a metadata key, so its numbers are bounded against overflow.
constexpr std::int64_t kLargestNumber = std::int64_t{1} << 62;
}  // namespace

WallTime WallNow() {
  return std::chrono::floor<WallTime>(std::chrono::system_clock::now().time_since_epoch());
}

std::string_view NameOf(Action action) { return kActions.at(static_cast<std::size_t>(action)); }

std::optional<Metadata> Metadata::Parse(std::string_view text) {
  constexpr std::size_t kLongest = 256;
  const std::vector<std::string_view> words = SplitList(text.substr(0, kLongest), ' ');
  std::array<std::int64_t, 4> numbers{};
  // Further words are for later versions.
  if (words.size() <= numbers.size()) return std::nullopt;
  const auto* const action = std::find(kActions.begin(), kActions.end(), words[0]);
  if (action == kActions.end()) return std::nullopt;
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    numbers[i] = ParseInteger<std::int64_t>(words[i + 1]).value_or(-1);
    if (numbers[i] < 0 || numbers[i] > kLargestNumber) return std::nullopt;
  }
  return Metadata{static_cast<Action>(action - kActions.begin()), numbers[0], numbers[1],
                  WallTime(numbers[2]), WallTime(numbers[3])};
}

std::string Metadata::ToString() const {
  std::string text(NameOf(action));
  for (const std::int64_t number : {created, modified, expires.count(), lease_ends.count()}) {
    AppendInteger(text += ' ', number);
  }
  return text;
}

std::optional<Node> Node::From(const mvccpb::KeyValue& kv, const mvccpb::KeyValue* metadata) {
  Node node;
  node.dir = kv.key().ends_with('/');
  node.path = kv.key();
  if (node.dir && node.path != "/") node.path.pop_back();
  if (!IsPath(node.path) || node.key() != kv.key()) return std::nullopt;
  if (node.dir) {
    // The parent directories that a write creates cause no events.
    node.metadata = {Action::kSilent, kv.create_revision(), kv.create_revision()};
  } else {
    node.value = kv.value();
  }
  if (metadata != nullptr && metadata->mod_revision() == kv.mod_revision()) {
    node.metadata = Metadata::Parse(metadata->value()).value_or(node.metadata);
  }
  node.lease = kv.lease();
  node.create_revision = kv.create_revision();
  node.SetRevision(kv.mod_revision());
  return node;
}

Node Node::Implied(std::string_view path, std::int64_t index) {
  Node node;
  node.path = path;
  node.dir = true;
  node.metadata = {Action::kSilent, index, index};
  return node;
}

std::string Node::key() const { return dir ? MarkerOf(path) : path; }

void Node::SetRevision(std::int64_t written) {
  mod_revision = written;
  if (metadata.created == 0) metadata.created = written;
  if (metadata.modified == 0) metadata.modified = written;
}

std::optional<Node> NodeAt(const KeyValues& kvs, int index) {
  const int next = index + 1;
  const bool has_metadata = next < kvs.size() && kvs[next].key() == MetadataKeyOf(kvs[index].key());
  return Node::From(kvs[index], has_metadata ? &kvs[next] : nullptr);
}

std::vector<Node> NodesOf(const KeyValues& kvs) {
  std::vector<Node> nodes;
  for (int i = 0; i < kvs.size(); ++i) {
    if (std::optional<Node> node = NodeAt(kvs, i)) nodes.push_back(std::move(*node));
  }
  return nodes;
}

Event Event::Removal(Action action, Node gone, std::int64_t revision) {
  Node node;
  node.path = gone.path;
  node.dir = gone.dir;
  node.metadata = {action, gone.metadata.created, revision};
  return {action, std::move(node), std::move(gone)};
}

bool Event::removes() const {
  return action == Action::kDelete || action == Action::kCompareAndDelete ||
         action == Action::kExpire;
}
}  // namespace holdfast::gateway::v2
