#pragma once
#include <absl/functional/function_ref.h>

#include <array>
#include <memory>
#include <mutex>
#include <optional>
#include <string_view>

#include "core/api/key_range.h"
#include "core/state/mvcc/key_versions.h"

namespace holdfast {
// Every key's versions, in key order. It is a B+ tree of our own because each node keeps the totals
// of its subtree. Counting a range for each page of a list, and checking a tenant's quota for each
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
  // Removes the key if `deletion` is its only version.
  void DropIfOnly(const Record& deletion);

  [[nodiscard]] const KeyVersions* Find(std::string_view key) const;
  // The two records between which a search for `key` ends. If a damaged key has misled the search,
  // it is one of them.
  [[nodiscard]] std::array<const Record*, 2> Around(std::string_view key) const;
  // Visits keys in order, until `visit` returns false. Returns whether it reached the end. It skips
  // whole nodes whose keys had all been deleted by `revision`, and so none for revision 0.
  bool Scan(const KeyRange& range, Revision revision,
            absl::FunctionRef<bool(const KeyVersions&)> visit) const;
  // The same, but it skips the nodes in which nothing has changed from `revision` on.
  bool ScanChanged(const KeyRange& range, Revision revision,
                   absl::FunctionRef<bool(const KeyVersions&)> visit) const;
  [[nodiscard]] const Totals& totals() const;
  [[nodiscard]] Totals Sum(const KeyRange& range) const;
  // How many keys of the range existed at `revision`. Nodes cache their counts for one past
  // revision, so that paging through that revision stays cheap while keys are added and deleted.
  [[nodiscard]] std::int64_t Count(const KeyRange& range, Revision revision) const;

  struct Counted {
    std::int64_t keys = 0;
    std::size_t budget;                      // How many more keys may be looked at one by one.
    std::optional<std::string_view> next{};  // The first key not counted, if the budget ran out.
  };
  // One slice of a Count. The first count at a past revision visits every node that has changed
  // since.
  [[nodiscard]] Counted CountSome(const KeyRange& range, Revision revision,
                                  std::size_t budget) const;

  struct Oldest {
    const Record* record = nullptr;
    bool complete = false;    // If not, the budget ran out and `record` means nothing.
    bool progressed = false;  // The next search will get further.
  };
  // Finds the key that was created first among those that exist at `revision`, or the first such
  // key. It looks at up to `budget` keys, and passes over those that `intact` refuses.
  //
  // Each node caches a bound on the age of its keys. A key that is added later is younger, so
  // writes need not maintain it, and a search visits only the nodes whose oldest key has gone.
  [[nodiscard]] Oldest FindOldest(const KeyRange& range, Revision revision, std::size_t budget,
                                  absl::FunctionRef<bool(const Record&)> intact) const;

  // Frees about `keys` keys, and returns whether none is left. No other method may be called
  // afterwards.
  bool FreeSome(std::size_t keys);

 private:
  struct Node;
  class Path;
  class OldestSearch;

  std::unique_ptr<Node> root_;
  mutable std::mutex counting_;  // Guards the nodes' caches, as several threads may read at once.
};
}  // namespace holdfast
