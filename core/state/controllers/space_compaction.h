#pragma once
#include <cstdint>
#include <optional>
#include <string>

#include "core/state/store/store.h"

namespace holdfast {
// Chooses the history to drop when writes need room. Each tenant owns the history of its prefixes,
// and all other keys count as one more owner. The owners have equal shares of the room that the
// live keys leave. The one furthest beyond its share loses its oldest history, down to that share
// at most.
class SpaceCompaction {
 public:
  struct Decision {
    enum class Kind : std::uint8_t {
      kCompact,    // The history of `tenant` before `revision`.
      kSearching,  // Ask again in the next turn.
      kFreeing,    // Enough has been compacted already, and is being freed.
      kExhausted,  // No compaction can free anything.
    };
    Kind kind{};
    std::string tenant{};  // Empty for the keys of no tenant.
    std::string prefix{};  // The tenant's first, which stands for them all.
    Revision revision{};
  };

  // Does a bounded slice of the search. The store and `incoming` more bytes must exceed `quota`.
  [[nodiscard]] Decision Step(const Store& store, std::int64_t quota, std::int64_t incoming);
  // Drops the search under way, as its room is not needed after all.
  void Reset() {
    survey_.reset();
    search_.reset();
  }

 private:
  // A scan of the changes, oldest first, for the revision that frees enough of one owner's.
  struct Search {
    const MvccStore* keys = nullptr;
    std::string tenant;
    std::string prefix;
    Revision compacted;        // The owner's compaction revision.
    bool all_freed = false;    // No memory below it was waiting to be freed.
    std::int64_t wanted = 0;   // Bytes still to be found.
    std::uint64_t resume = 0;  // As in MvccStore::ScanChanges.
  };

  // A pass over the owners, in key order, for the one with the most history.
  struct Survey {
    const MvccStore* keys = nullptr;
    bool all_freed = false;
    Revision unowned_compacted;
    std::int64_t unowned_history = 0;
    std::string next_key{};
    std::optional<Search> largest{};
    std::int64_t owners = 0;
    std::int64_t all_history = 0;

    // Does a slice, and returns whether the pass is complete.
    bool Step(const Store& store);
    void Weigh(const std::string& tenant, const std::string& prefix, std::int64_t history,
               Revision compacted);
  };

  std::optional<Survey> survey_;
  std::optional<Search> search_;
};
}  // namespace holdfast
