#include "core/state/mvcc/rewrite.h"

#include <algorithm>

#include "core/state/mvcc/mvcc_store.h"
#include "core/state/mvcc/work_counter.h"

namespace holdfast {
namespace {
std::optional<KeyEdit> Difference(const MvccStore& keys, const KeyEdit& edit, bool with_lease) {
  if (edit.from == edit.to) return std::nullopt;
  for (const Record* record : {edit.from, edit.to}) {
    if (record != nullptr && !keys.VerifyChecksum(*record)) return std::nullopt;
  }
  if (edit.from == nullptr || edit.to == nullptr) return edit;
  const Record::Fields from = edit.from->fields();
  const Record::Fields to = edit.to->fields();
  const bool same = from.value == to.value && (!with_lease || from.lease == to.lease);
  return same ? std::nullopt : std::optional(edit);
}

std::optional<KeyEdit> EditToLoad(const MvccStore& keys, const Record& loaded, Revision at) {
  WorkCounter::Add(1);
  const KeyVersions* versions = keys.tree().Find(loaded.key());
  return Difference(keys, {versions != nullptr ? versions->At(at) : nullptr, &loaded}, false);
}

std::optional<KeyEdit> EditToRevert(const MvccStore& keys, const KeyVersions& versions, Revision at,
                                    Revision to) {
  return Difference(keys, {versions.At(at), versions.At(to)}, /*with_lease=*/true);
}
}  // namespace

Totals KeyEdit::growth() const {
  if (to == nullptr) return {};
  const std::int64_t attached = lease() != kNoLease ? std::ssize(key()) + Totals::kOverhead : 0;
  return {from == nullptr ? 1 : 0, std::max<std::int64_t>(net_bytes(), 0),
          MemorySize(*to) + attached};
}

std::optional<KeyEdit> Rewrite::EditOf(const MvccStore& keys, std::string_view key,
                                       Revision at) const {
  const KeyVersions* versions = (loaded ? *loaded : keys).tree().Find(key);
  if (versions == nullptr) return std::nullopt;
  return loaded ? EditToLoad(keys, versions->newest(), at) : EditToRevert(keys, *versions, at, to);
}

std::optional<std::string> Rewrite::Scan(const MvccStore& keys, const KeyRange& range, Revision at,
                                         std::size_t work, Visit visit) const {
  const std::uint64_t start = WorkCounter::count();
  std::optional<std::string> next;
  bool first = true;
  const auto each = [&](const KeyVersions& versions) {
    if (!std::exchange(first, false) && WorkCounter::count() - start > work) {
      next = versions.key();
      return false;
    }
    const std::optional<KeyEdit> edit =
        loaded ? EditToLoad(keys, versions.newest(), at) : EditToRevert(keys, versions, at, to);
    if (edit) visit(*edit);
    return true;
  };
  loaded ? loaded->tree().Scan(range, Revision(), each)
         : keys.tree().ScanChanged(range, to + 1, each);
  return next;
}
}  // namespace holdfast
