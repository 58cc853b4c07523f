#include "core/state/controllers/space_compaction.h"

#include <algorithm>

namespace holdfast {
namespace {
constexpr std::size_t kChangesPerStep = 16 << 10;
// A compaction frees this part of the quota beyond what is needed, so that compactions are rare.
constexpr std::int64_t kHeadroomDivisor = 16;

// The memory that compacting past a change frees.
std::int64_t BytesFreedBy(const Change& change) {
  const std::int64_t own = change.record->deleted() ? MemorySize(*change.record) : 0;
  const bool replaces = change.previous != nullptr && !change.previous->deleted();
  return own + (replaces ? MemorySize(*change.previous) : 0);
}
}  // namespace

std::optional<SpaceCompaction::Search> SpaceCompaction::Begin(const Store& store,
                                                              std::int64_t quota,
                                                              std::int64_t incoming) {
  const MvccStore& keys = *store.keys;
  const bool all_freed = keys.garbage_collected({});
  std::optional<Search> largest;
  std::int64_t owners = 0;
  std::int64_t all_history = 0;
  const auto weigh = [&](const std::string& tenant, const std::string& prefix, std::int64_t history,
                         Revision compacted) {
    // The deletions of the newest revision outlast every compaction.
    if (history <= 0 || (all_freed && compacted >= keys.revision())) return;
    ++owners;
    all_history += history;
    if (!largest || history > largest->wanted) {
      largest = Search{&keys, tenant, prefix, compacted, all_freed, history};
    }
  };

  std::int64_t unowned = keys.tree().totals().history();
  for (const auto& [name, tenant] : store.access.tables().tenants) {
    const KeyRange range = KeyRange::WithPrefix(tenant.prefix);
    const std::int64_t history = keys.tree().Sum(range).history();
    unowned -= history;
    weigh(name, tenant.prefix, history, keys.compact_revisions().Lowest(range));
  }
  Revision compacted = keys.revision();
  for (const KeyRange& range : store.access.UnownedRanges()) {
    compacted = std::min(compacted, keys.compact_revisions().Lowest(range));
  }
  weigh({}, {}, unowned, compacted);
  if (!largest) return std::nullopt;

  const std::int64_t needed = store.bytes() + incoming - quota + quota / kHeadroomDivisor;
  const std::int64_t share = std::max<std::int64_t>(all_history - needed, 0) / owners;
  largest->wanted = std::min(needed, largest->wanted - share);
  return largest;
}

SpaceCompaction::Decision SpaceCompaction::Step(const Store& store, std::int64_t quota,
                                                std::int64_t incoming) {
  using enum Decision::Kind;
  const MvccStore& keys = *store.keys;
  if (!search_ || search_->keys != &keys) search_ = Begin(store, quota, incoming);
  if (!search_) return {keys.garbage_collected({}) ? kExhausted : kFreeing};

  Search& search = *search_;
  Revision revision = keys.revision();
  std::size_t budget = kChangesPerStep;
  const Revision from = search.all_freed ? search.compacted : Revision();
  search.resume = keys.ScanChanges(from, search.resume, [&](const Change& change) {
    if (budget-- == 0) return false;
    const std::string_view key = change.record->key();
    const bool owned = search.tenant.empty() ? store.access.TenantOwning(key) == nullptr
                                             : key.starts_with(search.prefix);
    if (owned) search.wanted -= BytesFreedBy(change);
    if (search.wanted <= 0) revision = change.record->mod_revision();
    return search.wanted > 0;
  });
  if (search.wanted > 0 && search.resume != 0) return {kSearching};

  // What is left at the compaction revision itself is deletions, which go with the next revision.
  if (search.all_freed) revision = std::max(revision, search.compacted + 1);
  Decision decision{revision > search.compacted ? kCompact : kFreeing, std::move(search.tenant),
                    std::move(search.prefix), revision};
  search_.reset();
  return decision;
}
}  // namespace holdfast
