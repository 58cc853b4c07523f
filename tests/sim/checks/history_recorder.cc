#include "tests/sim/checks/history_recorder.h"

#include <algorithm>
#include <string>
#include <utility>

#include "tests/sim/member_inspector.h"

namespace holdfast::sim {
namespace {
Version VersionIn(const Record& record) {
  const Record::Fields fields = record.fields();
  return {std::string(fields.key),  std::string(fields.value),
          Raw(fields.mod_revision), Raw(fields.create_revision),
          fields.version,           Raw(fields.lease)};
}

Version VersionAfter(const KeyEdit& edit, Revision revision) {
  if (edit.to == nullptr) return VersionIn(*Record::MakeDeletion(edit.key(), revision));
  const bool created = edit.from == nullptr;
  return VersionIn(*Record::Make({edit.key(), edit.to->value(),
                                  created ? revision : edit.from->create_revision(), revision,
                                  created ? 1 : edit.from->version() + 1, edit.lease()}));
}

// The changes after a revision, by position. Those that sliced deletions have yet to write are
// worked out here, and so are checked against what other members and watchers later have.
std::map<std::uint64_t, Version> ChangesAfter(const MvccStore& store, Revision after) {
  std::map<std::uint64_t, Version> changes;
  store.ScanChanges(after + 1, 0, [&](const Change& change) {
    changes.emplace(change.record->position(), VersionIn(*change.record));
    return true;
  });
  for (const SlicedDeletion& deletion : MvccInspector::DeletionsOf(store)) {
    if (deletion.finished() || deletion.revision <= after) continue;
    std::uint64_t position = deletion.next;
    if (deletion.rewrite) {
      deletion.rewrite->Scan(store, deletion.rest, deletion.revision - 1, SIZE_MAX,
                             [&](const KeyEdit& edit) {
                               if (deletion.rewrite->Skips(edit)) return;
                               changes.emplace(position++, VersionAfter(edit, deletion.revision));
                             });
      continue;
    }
    const auto add = [&](const Record& record) {
      const auto same = [&](const auto& change) {
        return change.second.revision == Raw(deletion.revision) &&
               change.second.key == record.key();
      };
      if (deletion.keys ? deletion.keys->contains(record.key())
                        : std::ranges::none_of(changes, same))
        changes.emplace(position++,
                        VersionIn(*Record::MakeDeletion(record.key(), deletion.revision)));
      return true;
    };
    // A deletion reads no values, so it also deletes a key whose value has a flipped bit.
    store.Scan(deletion.rest, deletion.revision - 1, add, RecordPart::kMetadata);
  }
  return changes;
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
  if (previous >= Raw(store.revision())) return;
  const std::int64_t after =
      std::max({previous, history_.base(), Raw(store.compact_revisions().Highest({}))});
  // The first turn reads the history from before the run, where a bit may have flipped by now.
  bool damaged = false;
  store.ScanChanges(Revision(after + 1), 0, [&](const Change& change) {
    damaged = damaged || !change.record->intact();
    return !damaged;
  });
  std::vector<Version> changes;
  const auto record_revision = [&] {
    if (changes.empty()) return;
    const std::int64_t revision = changes[0].revision;
    Instant when = cluster_.scheduler.now();
    if (damaged || store.damage()) {  // ChangesAfter may be the first to find it.
      unconfirmed_.try_emplace(revision, changes, when);
    } else {
      const auto earlier = unconfirmed_.extract(revision);
      if (earlier && (earlier.mapped().first.empty() || earlier.mapped().first == changes))
        when = earlier.mapped().second;
      if (const Problem problem = history_.Record(revision, changes, when))
        cluster_.scheduler.Violation(*problem);
    }
    changes.clear();
  };
  for (auto& [position, change] : ChangesAfter(store, Revision(after))) {
    if (!changes.empty() && changes[0].revision != change.revision) record_revision();
    changes.push_back(std::move(change));
  }
  if (store.deleting()) cluster_.scheduler.Count("sliced deletion");
  record_revision();
  // Damage can stop a sliced deletion that has its revision, before any of its changes can be read.
  if (store.damage())
    unconfirmed_.try_emplace(Raw(store.revision()), std::vector<Version>(),
                             cluster_.scheduler.now());
}
}  // namespace holdfast::sim
