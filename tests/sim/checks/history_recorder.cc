#include "tests/sim/checks/history_recorder.h"

#include <algorithm>
#include <string>
#include <utility>

namespace holdfast::sim {
namespace {
Version VersionIn(const Record& record) {
  const Record::Fields fields = record.fields();
  return {std::string(fields.key),  std::string(fields.value),
          Raw(fields.mod_revision), Raw(fields.create_revision),
          fields.version,           Raw(fields.lease)};
}
}  // namespace

std::vector<Version> KeysOf(Host& host) {
  const MvccStore& store = *host.store().keys;
  std::vector<Version> keys;
  store.Scan({}, store.revision(), [&](const Record& record) {
    keys.push_back(VersionIn(record));
    return true;
  });
  return keys;
}

void HistoryRecorder::AfterTurn(Host& host) {
  if (!host.view() || cluster_.InOtherCluster(host)) return;
  const MvccStore& store = *host.store().keys;
  const std::int64_t previous = std::exchange(recorded_[&host], Raw(store.revision()));
  if (previous >= Raw(store.revision()) || store.damage()) return;
  const std::int64_t after =
      std::max({previous, history_.base(), Raw(store.compact_revisions().Highest({}))});
  std::vector<Version> changes;
  const auto record_revision = [&] {
    if (changes.empty()) return;
    const Problem problem = history_.Record(changes[0].revision, changes, cluster_.scheduler.now());
    if (problem) cluster_.scheduler.Violation(*problem);
    changes.clear();
  };
  store.ScanChanges(Revision(after + 1), 0, [&](const Change& change) {
    const Record& record = *change.record;
    if (!changes.empty() && changes[0].revision != Raw(record.mod_revision())) record_revision();
    changes.push_back(VersionIn(record));
    return true;
  });
  record_revision();
}
}  // namespace holdfast::sim
