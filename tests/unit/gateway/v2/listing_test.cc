#include "gateway/v2/listing.h"

#include <gtest/gtest.h>

#include <set>

#include "core/base/random.h"

namespace holdfast::gateway::v2 {
namespace {
struct Listed {
  std::string json;
  std::size_t most_held = 0;
  std::size_t keys_read = 0;
};

// Lists /d as a client of the store would, in pages.
Listed List(const std::set<std::string>& keys, std::size_t value_bytes, std::size_t page_keys,
            bool recursive = true) {
  Listed listed;
  Listing listing(Node::Implied("/d", 1), recursive, listed.json);
  while (const Listing::Span* span = listing.NextSpan()) {
    auto key = keys.lower_bound(span->begin);
    const auto end = keys.lower_bound(span->end);
    for (std::size_t read = 0; key != end && read < page_keys && !listing.full(); ++read, ++key) {
      mvccpb::KeyValue kv;
      kv.set_key(*key);
      kv.set_value(std::string(value_bytes, 'v'));
      if (const std::optional<Node> node = Node::From(kv, nullptr)) listing.Add(*node);
      listed.most_held = std::max(listed.most_held, listing.held_bytes());
      ++listed.keys_read;
    }
    key == end ? listing.AddedAll() : listing.AddedBefore(*key);
  }
  return listed;
}

// The paths, with brackets around those of a directory's nodes.
std::string Outline(const std::string& json) {
  std::string outline;
  for (std::size_t at = 0; (at = json.find_first_of("/[]", at)) != std::string::npos;) {
    const std::size_t size = json[at] == '/' ? json.find('"', at) - at : 1;
    outline.append(json, at, size) += ' ';
    at += size;
  }
  return outline;
}

// The same, from a tree that is sorted by name.
struct Tree {
  void Add(std::string_view rest) {
    if (rest.empty() || rest[0] == '_') return;
    const std::size_t slash = rest.find('/');
    const bool dir = slash != std::string_view::npos;
    std::unique_ptr<Tree>& child = children[{std::string(rest.substr(0, slash)), dir}];
    if (!child) child = std::make_unique<Tree>();
    if (dir) child->Add(rest.substr(slash + 1));
  }
  [[nodiscard]] std::string Outline(const std::string& path, int depth) const {
    std::string outline = path + ' ';
    if (children.empty() || depth == 0) return outline;
    outline += "[ ";
    for (const auto& [name, child] : children) {
      outline += child->Outline(path + '/' + name.first, depth - 1);
    }
    return outline + "] ";
  }

  std::map<std::pair<std::string, bool>, std::unique_ptr<Tree>> children;
};

std::string Expected(const std::set<std::string>& keys, bool recursive = true) {
  Tree tree;
  for (const std::string& key : keys) tree.Add(std::string_view(key).substr(3));
  return tree.Outline("/d", recursive ? -1 : 1);
}

TEST(ListingTest, KeepsItsOrderWhateverItHoldsAndReadsOutOfTurn) {
  Random random(1);
  for (int round = 0; round < 40; ++round) {
    std::set<std::string> keys;
    while (keys.size() < 40) {
      std::string key = "/d/a";
      for (std::size_t left = random.Below(6); left > 0; --left) {
        key += std::array{"a", "-", "-", "+", "0", "/a", "/-", "/_"}[random.Below(8)];
      }
      keys.insert(random.Percent(15) ? key + '/' : key);
    }
    const bool recursive = round % 4 != 0;
    const std::size_t value_bytes = round % 3 == 0 ? 400'000 : 1;
    const Listed listed = List(keys, value_bytes, 1 + random.Below(9), recursive);
    ASSERT_EQ(Outline(listed.json), Expected(keys, recursive));
  }
}

TEST(ListingTest, HoldsLittleThoughTheFirstNodeHasTheLastKey) {
  std::set<std::string> keys{"/d/host/x"};
  for (int number = 0; number < 1500; ++number) keys.insert("/d/host-a-" + std::to_string(number));
  const Listed listed = List(keys, 8000, 100);
  EXPECT_EQ(Outline(listed.json), Expected(keys));
  EXPECT_LT(listed.most_held, 3 << 20);
  EXPECT_EQ(listed.keys_read, keys.size());
}

TEST(ListingTest, WithoutRecursionPassesOverTheKeysOfDirectories) {
  std::set<std::string> keys;
  for (const char* directory : {"/d/_a/", "/d/a-b/", "/d/c/"}) {
    for (int number = 0; number < 500; ++number) keys.insert(directory + std::to_string(number));
  }
  const Listed listed = List(keys, 1, 10, /*recursive=*/false);
  EXPECT_EQ(Outline(listed.json), "/d [ /d/a-b /d/c ] ");
  EXPECT_EQ(listed.keys_read, 30);
}
}  // namespace
}  // namespace holdfast::gateway::v2
