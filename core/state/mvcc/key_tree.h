#pragma once
#include <absl/functional/function_ref.h>

#include <array>
#include <memory>
#include <optional>
#include <string_view>

#include "core/api/key_range.h"
#include "core/state/mvcc/key_versions.h"

namespace holdfast {
// Every key's versions, in key order. It is a B+ tree of our own because each node keeps sums of
// what lies below it: counting a range for each page of a list, and weighing a tenant for each
// write, then take logarithmic time.
class KeyTree {
 public:
  KeyTree();
  ~KeyTree();

  // Adds the version that `make` builds from the key's newest one, which is null for a new key and
  // may be a deletion.
  void Add(std::string_view key, absl::FunctionRef<RecordPtr(const Record*)> make);
  // Returns false unless the key has more than one version.
  bool DropOldest(std::string_view key);
  // Forgets the key if `deletion` is all that is left of it.
  void DropIfOnly(const Record& deletion);

  [[nodiscard]] const KeyVersions* Find(std::string_view key) const;
  // The records between which a search for `key` ends. If a damaged key has misled it, it is one.
  [[nodiscard]] std::array<const Record*, 2> Around(std::string_view key) const;
  // Visits keys in order, until `visit` returns false. Returns whether it reached the end. It skips
  // whole nodes whose keys had all been deleted by `revision`, and so none for revision 0.
  bool Scan(const KeyRange& range, Revision revision,
            absl::FunctionRef<bool(const KeyVersions&)> visit) const;
  [[nodiscard]] const Totals& totals() const;
  [[nodiscard]] Totals Sum(const KeyRange& range) const;
  // How many keys of the range existed at `revision`. It remembers partial counts of the past, so
  // that paging through one revision stays cheap while keys come and go.
  [[nodiscard]] std::int64_t Count(const KeyRange& range, Revision revision) const;

  struct Counted {
    std::int64_t keys = 0;
    std::size_t budget;                      // How many more keys may be looked at one by one.
    std::optional<std::string_view> next{};  // The first key not counted, if the budget ran out.
  };
  // A slice of a Count, whose first for a revision looks at every node that has changed since.
  [[nodiscard]] Counted CountSome(const KeyRange& range, Revision revision,
                                  std::size_t budget) const;

  // Frees about `keys` keys, and returns whether none is left. After it, only it may be called.
  bool Dismantle(std::size_t keys);

 private:
  struct Node;
  class Path;

  std::unique_ptr<Node> root_;
};
}  // namespace holdfast
