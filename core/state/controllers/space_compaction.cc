#include "core/state/controllers/space_compaction.h"

#include <algorithm>

#include "core/state/store/tenant_quota.h"

namespace holdfast {
namespace {
constexpr std::size_t kChangesPerStep = 16 << 10;
constexpr std::size_t kTenantsPerStep = 512;
// A compaction frees this part of the quota beyond what is needed, so that compactions are rare.
constexpr std::int64_t kHeadroomDivisor = 16;

// The memory that compacting past a change frees.
std::int64_t BytesFreedBy(const Change& change) {
  const std::int64_t own = change.record->deleted() ? MemorySize(*change.record) : 0;
  const bool replaces = change.previous != nullptr && !change.previous->deleted();
  return own + (replaces ? MemorySize(*change.previous) : 0);
}
}  // namespace

void SpaceCompaction::Survey::Weigh(const std::string& tenant, const std::string& prefix,
                                    std::int64_t history, Revision compacted) {
  // The deletions of the newest revision outlast every compaction.
  if (history <= 0 || (all_freed && compacted >= keys->revision())) return;
  ++owners;
  all_history += history;
  if (!largest || history > largest->wanted) {
    largest = Search{keys, tenant, prefix, compacted, all_freed, history};
  }
}

bool SpaceCompaction::Survey::Step(const Store& store) {
  const auto add_unowned = [this](const KeyRange& range) {
    if (range.empty()) return;
    unowned_history += keys->tree().Sum(range).history();
    unowned_compacted = std::min(unowned_compacted, keys->compact_revisions().Lowest(range));
  };
  const Access::TenantsByPrefix& tenants = store.access.tenants_by_prefix();
  bool keys_left = true;
  std::size_t budget = kTenantsPerStep;
  for (auto next = tenants.lower_bound(next_key); next != tenants.end(); ++next) {
    if (budget-- == 0) return false;
    const auto& [name, tenant] = *next->second;
    const KeyRange range = KeyRange::WithPrefix(next->first);
    add_unowned({next_key, range.begin});
    if (next->first == tenant.prefix) {
      Revision compacted = keys->revision();
      for (const std::string_view own : tenant.prefixes()) {
        compacted =
            std::min(compacted, keys->compact_revisions().Lowest(KeyRange::WithPrefix(own)));
      }
      Weigh(name, tenant.prefix, UsageOf(store, tenant).history(), compacted);
    }
    next_key = range.end;
    keys_left = !range.end.empty();
  }
  if (keys_left) add_unowned({next_key, {}});
  Weigh({}, {}, unowned_history, unowned_compacted);
  return true;
}

SpaceCompaction::Decision SpaceCompaction::Step(const Store& store, std::int64_t quota,
                                                std::int64_t incoming) {
  using enum Decision::Kind;
  const MvccStore& keys = *store.keys;
  if (!search_ || search_->keys != &keys) {
    if (!survey_ || survey_->keys != &keys) {
      survey_ = Survey{&keys, keys.garbage_collected({}), keys.revision()};
    }
    if (!survey_->Step(store)) return {kSearching};
    Survey survey = std::move(*survey_);
    survey_.reset();
    search_ = std::move(survey.largest);
    if (!search_) return {keys.garbage_collected({}) ? kExhausted : kFreeing};
    const std::int64_t needed = store.bytes() + incoming - quota + quota / kHeadroomDivisor;
    const std::int64_t share =
        std::max<std::int64_t>(survey.all_history - needed, 0) / survey.owners;
    search_->wanted = std::min(needed, search_->wanted - share);
  }

  Search& search = *search_;
  Revision revision = keys.revision();
  std::size_t budget = kChangesPerStep;
  const Revision from = search.all_freed ? search.compacted : Revision();
  search.resume = keys.ScanChanges(from, search.resume, [&](const Change& change) {
    if (budget-- == 0) return false;
    const Access::NamedTenant* owner = store.access.TenantOwning(change.record->key());
    const bool owned = owner == nullptr ? search.tenant.empty() : owner->first == search.tenant;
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
