#pragma once
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>

#include "core/api/key_range.h"
#include "core/base/random.h"

namespace holdfast {
// A map from key ranges, which may overlap, that finds those holding a key in logarithmic time.
// Values keep their addresses. It is a treap in which each node knows the furthest end below it.
template <typename Value>
class RangeIndex {
 public:
  [[nodiscard]] std::size_t size() const { return size_; }

  Value* Find(const KeyRange& range) {
    Node* node = root_.get();
    while (node != nullptr && node->range != range) node = Toward(*node, range).get();
    return node == nullptr ? nullptr : &node->value;
  }

  // Adds a default value if the range is new.
  Value& operator[](const KeyRange& range) {
    if (Value* found = Find(range)) return *found;
    auto node = std::make_unique<Node>(range, priorities_.Next());
    Value& value = node->value;
    Insert(root_, std::move(node));
    ++size_;
    return value;
  }

  // The range must be present. It may be a reference into the value.
  void Erase(const KeyRange& range) {
    Remove(root_, range);
    --size_;
  }

  // Calls `visit(Value&)`, which must not change the index, in the order of the ranges.
  template <typename Visit>
  void ForEachHolding(std::string_view key, const Visit& visit) {
    Stab(root_.get(), key, visit);
  }
  template <typename Visit>
  void ForEachOverlapping(const KeyRange& range, const Visit& visit) {
    Overlapping(root_.get(), range, visit);
  }
  template <typename Visit>
  void ForEach(const Visit& visit) {
    Walk(root_.get(), visit);
  }

 private:
  struct Node;
  using Link = std::unique_ptr<Node>;
  struct Node {
    Node(KeyRange keys, std::uint64_t rank) : range(std::move(keys)), priority(rank) {}
    KeyRange range;
    std::uint64_t priority;
    std::string_view furthest = range.end;  // Empty for no bound.
    Link left;
    Link right;
    Value value{};
  };

  static Link& Toward(Node& node, const KeyRange& range) {
    return range < node.range ? node.left : node.right;
  }

  static void Update(Node& node) {
    node.furthest = node.range.end;
    for (const Node* child : {node.left.get(), node.right.get()}) {
      if (child == nullptr || node.furthest.empty()) continue;
      if (child->furthest.empty() || child->furthest > node.furthest) {
        node.furthest = child->furthest;
      }
    }
  }

  static void Split(Link tree, const KeyRange& at, Link& below, Link& above) {
    if (!tree) return;
    Node& node = *tree;
    if (node.range < at) {
      below = std::move(tree);
      Split(std::move(node.right), at, node.right, above);
    } else {
      above = std::move(tree);
      Split(std::move(node.left), at, below, node.left);
    }
    Update(node);
  }

  static Link Join(Link below, Link above) {
    if (!below) return above;
    if (!above) return below;
    if (below->priority > above->priority) {
      below->right = Join(std::move(below->right), std::move(above));
      Update(*below);
      return below;
    }
    above->left = Join(std::move(below), std::move(above->left));
    Update(*above);
    return above;
  }

  static void Insert(Link& tree, Link node) {
    if (tree && tree->priority >= node->priority) {
      Link& side = Toward(*tree, node->range);
      Insert(side, std::move(node));
    } else {
      Split(std::move(tree), node->range, node->left, node->right);
      tree = std::move(node);
    }
    Update(*tree);
  }

  static void Remove(Link& tree, const KeyRange& range) {
    if (tree->range == range) {
      const Link gone = std::move(tree);
      tree = Join(std::move(gone->left), std::move(gone->right));
    } else {
      Remove(Toward(*tree, range), range);
      Update(*tree);
    }
  }

  template <typename Visit>
  static void Stab(Node* node, std::string_view key, const Visit& visit) {
    while (node != nullptr && (node->furthest.empty() || key < node->furthest)) {
      Stab(node->left.get(), key, visit);
      if (key < node->range.begin) return;
      if (node->range.end.empty() || key < node->range.end) visit(node->value);
      node = node->right.get();
    }
  }

  template <typename Visit>
  static void Overlapping(Node* node, const KeyRange& range, const Visit& visit) {
    while (node != nullptr && (node->furthest.empty() || range.begin < node->furthest)) {
      Overlapping(node->left.get(), range, visit);
      if (!range.end.empty() && range.end <= node->range.begin) return;
      if (node->range.Overlaps(range)) visit(node->value);
      node = node->right.get();
    }
  }

  template <typename Visit>
  static void Walk(Node* node, const Visit& visit) {
    for (; node != nullptr; node = node->right.get()) {
      Walk(node->left.get(), visit);
      visit(node->value);
    }
  }

  Link root_;
  std::size_t size_ = 0;
  Random priorities_{1};
};
}  // namespace holdfast
