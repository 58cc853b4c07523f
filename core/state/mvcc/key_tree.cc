#include "core/state/mvcc/key_tree.h"

#include <algorithm>
#include <array>
#include <boost/container/static_vector.hpp>
#include <iterator>
#include <limits>
#include <string>
#include <vector>

#include "core/state/mvcc/key_prefix_index.h"
#include "core/state/mvcc/work_counter.h"

namespace holdfast {
namespace {
constexpr std::size_t kFull = KeyPrefixIndex::kMaxKeys;  // A node of this size splits.
constexpr std::size_t kSparse =
    16;  // A smaller node is merged with a neighbour, if they fit in one.
constexpr std::size_t kMaxDepth = 12;
constexpr std::size_t kLookAhead = 4;  // A scan prefetches records this far ahead.

template <typename Items>
auto At(Items& items, std::size_t place) {
  return items.begin() + static_cast<std::ptrdiff_t>(place);
}

// Moves the items from `place` on to the end of `to`.
template <typename Items>
void MoveTail(Items& from, std::size_t place, Items& to) {
  to.insert(to.end(), std::make_move_iterator(At(from, place)),
            std::make_move_iterator(from.end()));
  from.erase(At(from, place), from.end());
  from.shrink_to_fit();
}

auto Counting(absl::FunctionRef<bool(const KeyVersions&)> visit) {
  return [visit](const KeyVersions& versions) {
    WorkCounter::Add(1);
    return visit(versions);
  };
}
}  // namespace

struct KeyTree::Node {
  Totals totals;
  // The last revision that created or deleted a key in this subtree. `totals.keys` holds from then
  // on.
  Revision key_set_changed;
  Revision changed;  // No version in this subtree is newer.
  // How many keys there were at one earlier revision.
  mutable Revision counted_at;
  mutable std::int64_t counted = 0;
  // From `oldest_from` on, no key that exists in this subtree was created before `oldest`.
  mutable Revision oldest;
  mutable Revision oldest_from;

  std::vector<std::unique_ptr<Node>> children;
  std::vector<std::string> bounds;  // bounds[i] is the lowest key that children[i + 1] may hold.
  KeyPrefixIndex index;             // Over the keys of a leaf, or the bounds of an inner node.
  // A leaf is one allocation, so that reaching its keys costs one cache miss and not three.
  boost::container::static_vector<KeyVersions, kFull> keys;

  [[nodiscard]] Node* PrefetchChild(std::size_t child) const {
    constexpr std::size_t kCacheLine = 64;
    Node* const node = children[child].get();
    for (std::size_t at = 0; at < sizeof(Node); at += kCacheLine)
      __builtin_prefetch(reinterpret_cast<const char*>(node) + at);
    return node;
  }

  [[nodiscard]] bool leaf() const { return children.empty(); }
  [[nodiscard]] std::size_t size() const { return leaf() ? keys.size() : children.size(); }

  [[nodiscard]] bool EmptyAt(Revision revision) const {
    return totals.keys == 0 && revision >= key_set_changed;
  }

  // One of a leaf's keys, or else one of the bounds.
  [[nodiscard]] std::string_view KeyAt(std::size_t place) const {
    return leaf() ? keys[place].key() : bounds[place];
  }

  struct Found {
    std::size_t place;  // The position of the first key that is not below the one sought.
    bool equal;
  };
  [[nodiscard]] Found Search(std::string_view key) const {
    auto [first, last] = index.Narrow(key);
    while (first < last) {
      const std::size_t middle = (first + last) / 2;
      const int order = KeyAt(middle).compare(key);
      if (order == 0) return {middle, true};
      if (order < 0) {
        first = middle + 1;
      } else {
        last = middle;
      }
    }
    return {first, false};
  }

  // The child that may hold `key`, or in a leaf the first key that is not below it.
  [[nodiscard]] std::size_t Place(std::string_view key) const {
    const auto [place, equal] = Search(key);
    return equal && !leaf() ? place + 1 : place;
  }

  void Reindex() {
    index.Rebuild(leaf() ? keys.size() : bounds.size(), [this](std::size_t i) { return KeyAt(i); });
  }
  void IndexInserted(std::size_t place) {
    if (!index.Insert(place, KeyAt(place))) Reindex();
  }

  [[nodiscard]] const Node& LeafFor(std::string_view key) const {
    const Node* node = this;
    while (!node->leaf()) node = node->PrefetchChild(node->Place(key));
    return *node;
  }

  // Covers [begin, end) in order with as few whole nodes and single keys as it can, until a visitor
  // returns false. An empty bound is no bound.
  template <typename Whole, typename Each>
  bool Cover(std::string_view begin, std::string_view end, const Whole& whole,
             const Each& each) const {
    const std::size_t first = begin.empty() ? 0 : Place(begin);
    if (leaf()) {
      const std::size_t last = end.empty() ? keys.size() : Place(end);
      for (std::size_t i = first; i < last; ++i) {
        if (i + kLookAhead < last) __builtin_prefetch(&keys[i + kLookAhead].newest());
        if (!each(keys[i])) return false;
      }
      return true;
    }
    const std::size_t last = end.empty() ? bounds.size() : Place(end);
    for (std::size_t i = first; i <= last; ++i) {
      const std::string_view low = i == first ? begin : std::string_view();
      const std::string_view high = i == last ? end : std::string_view();
      const Node& child = *children[i];
      if (!(low.empty() && high.empty() ? whole(child) : child.Cover(low, high, whole, each))) {
        return false;
      }
    }
    return true;
  }

  bool Scan(std::string_view begin, std::string_view end, Revision revision,
            absl::FunctionRef<bool(const KeyVersions&)> visit) const {
    const auto whole = [&](const Node& node) {
      return node.EmptyAt(revision) || node.Scan({}, {}, revision, visit);
    };
    return Cover(begin, end, whole, visit);
  }

  bool ScanChanged(std::string_view begin, std::string_view end, Revision revision,
                   absl::FunctionRef<bool(const KeyVersions&)> visit) const {
    const auto whole = [&](const Node& node) { return node.ScanChanged({}, {}, revision, visit); };
    return changed < revision || Cover(begin, end, whole, visit);
  }

  // These two add to `so_far`, and return false if its budget ran out.
  bool Count(std::string_view begin, std::string_view end, Revision revision,
             Counted& so_far) const {
    return Cover(
        begin, end, [&](const Node& node) { return node.CountAll(revision, so_far); },
        [&](const KeyVersions& versions) {
          if (so_far.budget == 0) {
            so_far.next = versions.key();
            return false;
          }
          --so_far.budget;
          WorkCounter::Add(1);
          so_far.keys += versions.At(revision) != nullptr ? 1 : 0;
          return true;
        });
  }

  bool CountAll(Revision revision, Counted& so_far) const {
    if (revision >= key_set_changed || revision == counted_at) {
      so_far.keys += revision >= key_set_changed ? totals.keys : counted;
      return true;
    }
    const std::int64_t before = so_far.keys;
    if (!Count({}, {}, revision, so_far)) return false;
    counted = so_far.keys - before;
    counted_at = revision;
    return true;
  }

  // Frees leaves from the last on, while `budget` lasts. Returns whether nothing is left.
  bool FreeSome(std::size_t& budget) {
    budget -= std::min(budget, keys.size());
    keys.clear();
    while (!children.empty() && budget > 0) {
      if (children.back()->FreeSome(budget)) children.pop_back();
    }
    return children.empty();
  }

  // Recomputes the totals after keys or children have moved in or out.
  void RecomputeTotals() {
    totals = {};
    counted_at = oldest = oldest_from = {};
    for (const KeyVersions& versions : keys) totals += versions.totals();
    for (const auto& child : children) totals += child->totals;
  }

  void SplitChild(std::size_t place) {
    Node& left = *children[place];
    auto right = std::make_unique<Node>();
    const std::size_t half = left.size() / 2;
    std::string bound;
    if (left.leaf()) {
      MoveTail(left.keys, half, right->keys);
      // This is the shortest bound that separates the two leaves.
      const std::string_view low = left.keys.back().key();
      const std::string_view high = right->keys.front().key();
      bound.assign(high.begin(), std::ranges::mismatch(low, high).in2 + 1);
    } else {
      MoveTail(left.children, half, right->children);
      MoveTail(left.bounds, half, right->bounds);
      bound = std::move(left.bounds.back());
      left.bounds.pop_back();
    }
    right->key_set_changed = left.key_set_changed;
    right->changed = left.changed;
    right->RecomputeTotals();
    left.totals = left.totals - right->totals;
    left.counted_at = {};
    left.Reindex();
    right->Reindex();
    bounds.insert(At(bounds, place), std::move(bound));
    IndexInserted(place);
    children.insert(At(children, place + 1), std::move(right));
  }

  // Joins the children at `place` and after it, if they fit in one.
  bool MergeChildren(std::size_t place) {
    if (place + 1 >= children.size()) return false;
    Node& left = *children[place];
    Node& right = *children[place + 1];
    if (left.size() + right.size() >= kFull) return false;
    if (!left.leaf()) left.bounds.push_back(std::move(bounds[place]));
    MoveTail(right.keys, 0, left.keys);
    MoveTail(right.children, 0, left.children);
    MoveTail(right.bounds, 0, left.bounds);
    left.key_set_changed = std::max(left.key_set_changed, right.key_set_changed);
    left.changed = std::max(left.changed, right.changed);
    left.RecomputeTotals();
    left.Reindex();
    bounds.erase(At(bounds, place));
    index.Erase(place);
    children.erase(At(children, place + 1));
    return true;
  }
};

// The nodes from the root to where a key is, or would be inserted.
class KeyTree::Path {
 public:
  Path(std::unique_ptr<Node>& root, std::string_view key) : root_(root) {
    for (leaf_ = root.get(); !leaf_->leaf(); ++depth_) {
      const std::size_t place = leaf_->Place(key);
      steps_.at(depth_) = {leaf_, place};
      leaf_ = leaf_->PrefetchChild(place);
    }
    const auto [place, equal] = leaf_->Search(key);
    place_ = place;
    if (equal) found_ = &leaf_->keys[place];
  }

  [[nodiscard]] KeyVersions* found() const { return found_; }

  void Account(const Totals& change, Revision revision) {
    const auto account = [&](Node& node) {
      node.totals += change;
      node.changed = std::max(node.changed, revision);
      // A sliced rewrite adds keys that are older than some which are there.
      if (change.keys > 0) node.oldest = std::min(node.oldest, revision);
      if (change.keys != 0) node.key_set_changed = std::max(node.key_set_changed, revision);
    };
    account(*leaf_);
    for (std::size_t i = 0; i < depth_; ++i) account(*steps_[i].node);
  }

  void Insert(KeyVersions versions) {
    Account(versions.totals(), versions.newest().mod_revision());
    leaf_->keys.insert(At(leaf_->keys, place_), std::move(versions));
    leaf_->IndexInserted(place_);
    for (std::size_t i = depth_; i-- > 0;) {
      const auto [parent, place] = steps_[i];
      if (parent->children[place]->size() < kFull) return;
      parent->SplitChild(place);
    }
    if (root_->size() < kFull) return;
    auto above = std::make_unique<Node>();
    above->totals = root_->totals;
    above->key_set_changed = root_->key_set_changed;
    above->changed = root_->changed;
    above->children.push_back(std::move(root_));
    above->SplitChild(0);
    root_ = std::move(above);
  }

  void Erase() {
    Account(Totals() - found_->totals(), {});
    leaf_->keys.erase(At(leaf_->keys, place_));
    leaf_->index.Erase(place_);
    for (std::size_t i = depth_; i-- > 0;) {
      const auto [parent, place] = steps_[i];
      if (parent->children[place]->size() >= kSparse) break;
      if (!parent->MergeChildren(place) && place > 0) parent->MergeChildren(place - 1);
    }
    while (root_->children.size() == 1) root_ = std::move(root_->children.front());
  }

 private:
  struct Step {
    Node* node;
    std::size_t place;
  };

  std::unique_ptr<Node>& root_;
  std::array<Step, kMaxDepth> steps_{};
  std::size_t depth_ = 0;
  Node* leaf_;
  std::size_t place_;
  KeyVersions* found_ = nullptr;
};

// Branch and bound over the nodes' `oldest`, which it raises as it goes.
class KeyTree::OldestSearch {
 public:
  OldestSearch(Revision revision, std::size_t budget, absl::FunctionRef<bool(const Record&)> intact)
      : revision_(revision), budget_(budget), intact_(intact) {}

  // Returns a revision before which none of these keys was created, or nothing if the budget ran
  // out. An empty bound is no bound.
  std::optional<Revision> Visit(const Node& node, std::string_view begin, std::string_view end) {
    const std::optional<Revision> least =
        node.leaf() ? VisitKeys(node, begin, end) : VisitChildren(node, begin, end);
    if (least && begin.empty() && end.empty() && *least > node.oldest) {
      node.oldest = *least;
      node.oldest_from = std::min(node.key_set_changed, revision_);
      found.progressed = true;
    }
    return least;
  }

  Oldest found;

 private:
  [[nodiscard]] Revision BoundOf(const Node& node) const {
    return revision_ >= node.oldest_from ? node.oldest : Revision();
  }

  std::optional<Revision> VisitKeys(const Node& leaf, std::string_view begin,
                                    std::string_view end) {
    Revision least = revision_;
    const auto age = [](const Record& record) {
      return std::pair(record.create_revision(), record.key());
    };
    const auto each = [&](const KeyVersions& versions) {
      if (budget_ == 0) return false;
      --budget_;
      WorkCounter::Add(1);
      const Record* record = versions.At(revision_);
      if (record == nullptr || !intact_(*record)) return true;
      least = std::min(least, record->create_revision());
      if (found.record == nullptr || age(*record) < age(*found.record)) found.record = record;
      return true;
    };
    const bool all = leaf.Cover(
        begin, end, [](const Node& /*child*/) { return true; }, each);
    return all ? std::optional(least) : std::nullopt;
  }

  std::optional<Revision> VisitChildren(const Node& node, std::string_view begin,
                                        std::string_view end) {
    const std::size_t first = begin.empty() ? 0 : node.Place(begin);
    const std::size_t last = end.empty() ? node.bounds.size() : node.Place(end);
    boost::container::static_vector<std::pair<Revision, std::size_t>, kFull> children;
    for (std::size_t i = first; i <= last; ++i) {
      const Node& child = *node.children[i];
      if (!child.EmptyAt(revision_)) children.emplace_back(BoundOf(child), i);
    }
    std::ranges::sort(children);
    Revision least = revision_;
    for (const auto& [bound, i] : children) {
      if (found.record != nullptr && bound > found.record->create_revision()) {
        return std::min(least, bound);
      }
      const std::optional<Revision> below =
          Visit(*node.children[i], i == first ? begin : std::string_view(),
                i == last ? end : std::string_view());
      if (!below) return std::nullopt;
      least = std::min(least, *below);
    }
    return least;
  }

  const Revision revision_;
  std::size_t budget_;
  const absl::FunctionRef<bool(const Record&)> intact_;
};

KeyTree::KeyTree() : root_(std::make_unique<Node>()) {}
KeyTree::~KeyTree() = default;

void KeyTree::Add(std::string_view key, absl::FunctionRef<RecordPtr(const Record*)> make) {
  WorkCounter::Add(1);
  Path path(root_, key);
  KeyVersions* versions = path.found();
  if (versions == nullptr) return path.Insert(KeyVersions(make(nullptr)));
  const Totals before = versions->totals();
  versions->Add(make(&versions->newest()));
  path.Account(versions->totals() - before, versions->newest().mod_revision());
}

bool KeyTree::DropOldest(std::string_view key) {
  Path path(root_, key);
  KeyVersions* versions = path.found();
  if (versions == nullptr || versions->single()) return false;
  const Totals before = versions->totals();
  versions->DropOldest();
  path.Account(versions->totals() - before, {});
  return true;
}

void KeyTree::DropIfOnly(const Record& deletion) {
  Path path(root_, deletion.key());
  const KeyVersions* versions = path.found();
  if (versions != nullptr && versions->single() && &versions->newest() == &deletion) path.Erase();
}

const KeyVersions* KeyTree::Find(std::string_view key) const {
  const Node& leaf = root_->LeafFor(key);
  const auto [place, equal] = leaf.Search(key);
  return equal ? &leaf.keys[place] : nullptr;
}

std::array<const Record*, 2> KeyTree::Around(std::string_view key) const {
  const Node& leaf = root_->LeafFor(key);
  const std::size_t place = leaf.Place(key);
  return {place > 0 ? &leaf.keys[place - 1].newest() : nullptr,
          place < leaf.keys.size() ? &leaf.keys[place].newest() : nullptr};
}

bool KeyTree::Scan(const KeyRange& range, Revision revision,
                   absl::FunctionRef<bool(const KeyVersions&)> visit) const {
  if (!range.single()) {
    return range.empty() || root_->Scan(range.begin, range.end, revision, Counting(visit));
  }
  const KeyVersions* versions = Find(range.begin);
  return versions == nullptr || visit(*versions);
}

bool KeyTree::ScanChanged(const KeyRange& range, Revision revision,
                          absl::FunctionRef<bool(const KeyVersions&)> visit) const {
  return range.empty() || root_->ScanChanged(range.begin, range.end, revision, Counting(visit));
}

const Totals& KeyTree::totals() const { return root_->totals; }

Totals KeyTree::Sum(const KeyRange& range) const {
  Totals sum;
  if (range.empty()) return sum;
  root_->Cover(
      range.begin, range.end,
      [&](const Node& node) {
        sum += node.totals;
        return true;
      },
      [&](const KeyVersions& versions) {
        sum += versions.totals();
        return true;
      });
  return sum;
}

std::int64_t KeyTree::Count(const KeyRange& range, Revision revision) const {
  return CountSome(range, revision, std::numeric_limits<std::size_t>::max()).keys;
}

KeyTree::Counted KeyTree::CountSome(const KeyRange& range, Revision revision,
                                    std::size_t budget) const {
  const std::lock_guard lock(counting_);
  Counted counted{.budget = budget};
  if (!range.empty()) root_->Count(range.begin, range.end, revision, counted);
  return counted;
}

KeyTree::Oldest KeyTree::FindOldest(const KeyRange& range, Revision revision, std::size_t budget,
                                    absl::FunctionRef<bool(const Record&)> intact) const {
  const std::lock_guard lock(counting_);
  OldestSearch search(revision, budget, intact);
  search.found.complete = range.empty() || search.Visit(*root_, range.begin, range.end);
  return search.found;
}

bool KeyTree::FreeSome(std::size_t keys) { return root_->FreeSome(keys); }
}  // namespace holdfast
