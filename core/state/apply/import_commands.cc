// The steps of an import. core/api/import.proto says what each is for.
#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "core/api/errors.h"
#include "core/api/parse.h"
#include "core/base/logger.h"
#include "core/state/apply/handlers.h"

namespace holdfast {
namespace {
using Step = holdfastpb::ImportRequest;

// A bound on imported revisions and versions, far above real ones and far below an overflow.
constexpr std::int64_t kMaxCount = std::int64_t{1} << 62;
// The TTL of a lease that a key names before the importer has sent the lease itself.
constexpr std::int64_t kUnknownTtl = 60;

void Attach(ApplyContext& context, LeaseId lease, std::string_view key) {
  if (lease == kNoLease) return;
  LeaseTable& leases = context.store.leases;
  if (leases.Find(lease) == nullptr) {
    leases.Add(lease, {kUnknownTtl, context.entry.clock + kUnknownTtl * 1s, {}, {}});
  }
  leases.Attach(lease, key);
}

// Clients that have read the present keys must be told that those were compacted, and must not
// watch on from them. So the copy may not be at the very next revision, unless nothing has ever
// been written.
Status CheckBase(const Store& store, Revision base) {
  const Revision present = store.keys->revision();
  if (base < Revision(1) || Raw(base) > kMaxCount) {
    return errors::kBadArgument.Because("the copy's revision is out of range");
  }
  if (present == Revision(1) || base > present + 1) return {};
  return errors::kCannotImport.Because(
      fmt::format("the target has reached revision {}, and the source's {} is not ahead of it; "
                  "start the target with empty data directories",
                  Raw(present), Raw(base)));
}

Status CheckNoSpaceAlarm(const Store& store) {
  return store.Alarmed(Alarm::kNoSpace) ? Status(errors::kNoSpace) : Status();
}

Status Begin(Store& store, std::uint64_t run, const Step::Begin& begin) {
  const std::int64_t keys = store.keys->tree().totals().keys;
  if (!store.importing && (keys > 0 || !store.leases.all().empty())) {
    return errors::kCannotImport.Because(fmt::format(
        "the target is not empty: it has {} keys and {} leases", keys, store.leases.all().size()));
  }
  const Revision base(begin.revision());
  HOLDFAST_TRY(CheckBase(store, base));
  if (!store.importing) {
    store.importing = Import();
    store.importing->run = run;
    store.importing->source = begin.source();
    store.importing->follows = begin.follows();
  }
  store.importing->base = base;
  store.importing->copy.emplace(base);
  return {};
}

Status TakeOver(Import& importing, std::uint64_t run, const Step::TakeOver& take_over) {
  if (take_over.source() != importing.source) {
    return errors::kCannotImport.Because(
        fmt::format("the import under way is from cluster {:x}, and this source is cluster {:x}",
                    importing.source, take_over.source()));
  }
  importing.run = run;
  importing.follows |= take_over.follows();
  importing.partial_step = {};
  return {};
}

// The copy becomes the store's keys, in place of any earlier one. Leases keep their times.
void Install(ApplyContext& context) {
  Store& store = context.store;
  const ImportedKeys& copy = *store.importing->copy;
  std::shared_ptr<MvccStore> old_keys = std::exchange(store.keys, copy.keys());
  store.keys->TakeReplaced(std::move(old_keys));
  const LeaseTable old_leases = std::exchange(store.leases, {});
  for (const auto& [id, lease] : old_leases.all()) {
    store.leases.Add(id, {lease.ttl, lease.deadline, {}, {}});
  }
  for (const Record* record : copy.leased()) {
    if (store.keys->VerifyChecksum(*record)) Attach(context, record->lease(), record->key());
  }
  store.importing->copy.reset();
}

Status Copy(ApplyContext& context, const Step::Copy& page) {
  Import& importing = *context.store.importing;
  if (!importing.copy || Revision(page.revision()) != importing.base ||
      page.after() != importing.copy->last_key()) {
    return errors::kImportOutOfStep;
  }
  HOLDFAST_TRY(CheckNoSpaceAlarm(context.store));
  // A restore from a backup may have moved the revision on since the copy began.
  HOLDFAST_TRY(CheckBase(context.store, importing.base));
  std::vector<RecordPtr> records;
  std::string_view previous = page.after();
  for (const mvccpb::KeyValue& kv : page.keys()) {
    records.push_back(
        Record::Make({kv.key(), kv.value(), Revision(kv.create_revision()),
                      Revision(kv.mod_revision()), kv.version(), LeaseId{kv.lease()}}));
    if (!importing.copy->Fits(*records.back(), previous) || kv.version() > kMaxCount) {
      return errors::kBadArgument.Because(
          fmt::format("key {} is out of order, or its revisions are impossible", Quoted(kv.key())));
    }
    previous = kv.key();
  }
  for (RecordPtr& record : records) importing.copy->Add(std::move(record));
  if (page.last()) Install(context);
  return {};
}

// Checks that writing the changes here would give them the very revisions and versions that they
// have at the source. Anything else means that the two hold different keys.
Status CheckChanges(const MvccStore& keys, const Step::Replay& replay) {
  struct KeyState {
    std::int64_t created = 0;
    std::int64_t version = 0;  // 0 while the key does not exist.
  };
  std::map<std::string_view, KeyState> touched;
  std::int64_t revision = Raw(keys.revision());
  for (const mvccpb::Event& change : replay.changes()) {
    const mvccpb::KeyValue& kv = change.kv();
    if (kv.key().empty()) return errors::kEmptyKey;
    const bool same_revision = !touched.empty() && kv.mod_revision() == revision;
    if (!same_revision && kv.mod_revision() != ++revision) return errors::kImportOutOfStep;
    const auto [entry, first] = touched.try_emplace(kv.key());
    KeyState& state = entry->second;
    if (const Record* held = first ? keys.Get(kv.key()) : nullptr) {
      state = {Raw(held->create_revision()), held->version()};
    }
    bool follows = state.version > 0;
    if (change.type() == mvccpb::Event::DELETE) {
      state = {};
    } else {
      state = {state.version > 0 ? state.created : revision, state.version + 1};
      follows = kv.create_revision() == state.created && kv.version() == state.version;
    }
    if (follows) continue;
    return errors::kCannotImport.Because(
        fmt::format("the source's change to key {} at revision {} does not follow from what was "
                    "copied, so the source is not the one that the import began with",
                    Quoted(kv.key()), revision));
  }
  return {};
}

// The copy has no record of what its own revision deleted, so history starts at the next.
void CompactBase(Store& store) {
  const Revision base = store.importing->base;
  if (base == Revision(1)) return;
  if (store.keys->revision() == base) return store.keys->Rebase(1);
  // Compact fails only if everything is compacted that far already.
  static_cast<void>(store.keys->Compact({}, base + 1));
}

Status Replay(ApplyContext& context, const Step::Replay& replay) {
  Store& store = context.store;
  MvccStore& keys = *store.keys;
  if (store.importing->copy) return errors::kImportOutOfStep;
  HOLDFAST_TRY(CheckNoSpaceAlarm(store));
  HOLDFAST_TRY(CheckChanges(keys, replay));
  for (const mvccpb::Event& change : replay.changes()) {
    const mvccpb::KeyValue& kv = change.kv();
    if (Revision(kv.mod_revision()) > keys.latest()) keys.Commit();
    if (const Record* held = keys.Get(kv.key())) store.leases.Detach(held->lease(), kv.key());
    if (change.type() == mvccpb::Event::DELETE) {
      keys.Delete(kv.key());
    } else {
      keys.Put(kv.key(), kv.value(), LeaseId{kv.lease()});
      Attach(context, LeaseId{kv.lease()}, kv.key());
    }
  }
  keys.Commit();
  if (!replay.changes().empty()) CompactBase(store);
  return {};
}

Status SetLeases(ApplyContext& context, const Step::Leases& update) {
  LeaseTable& leases = context.store.leases;
  const ClusterTime now = context.entry.clock;
  for (const holdfastpb::ImportedLease& lease : update.live()) {
    if (lease.id() == 0 || lease.ttl() < 1 || lease.ttl() > kMaxLeaseTtl) {
      return errors::kBadArgument.Because("a lease needs an id, and a TTL that etcd would grant");
    }
  }
  for (const holdfastpb::ImportedLease& lease : update.live()) {
    const LeaseId id{lease.id()};
    if (leases.Find(id) == nullptr) leases.Add(id, {});
    leases.Set(id, lease.ttl(), now + std::clamp<std::int64_t>(lease.left(), 0, lease.ttl()) * 1s);
  }
  for (const std::int64_t id : update.gone()) {
    // A lease that still has keys stays, because the changes that delete them are still to come.
    const Lease* lease = leases.Find(LeaseId{id});
    if (lease != nullptr && lease->keys.empty()) leases.Remove(LeaseId{id});
  }
  return {};
}

void EndImport(ApplyContext& context) {
  Store& store = context.store;
  if (context.command.limits && !store.importing->copy) {
    store.imported_from = ClusterId{store.importing->source};
  }
  store.importing.reset();
}

Status Finish(ApplyContext& context, const Step::Finish& finish) {
  Store& store = context.store;
  if (store.importing->copy || store.keys->revision() != Revision(finish.revision())) {
    return errors::kImportOutOfStep;
  }
  CompactBase(store);
  EndImport(context);
  return {};
}

// The leases' deadlines are as old as the importer's last report of them, so each lease is renewed.
void Abandon(ApplyContext& context) {
  Store& store = context.store;
  // As in CompactBase, a copy that no change has followed needs a later revision.
  const Revision revision = store.keys->revision();
  if (revision > Revision(1) && revision == store.keys->compacted()) store.keys->Rebase(1);
  // If no copy was finished, the cluster is left empty, and fit for another import.
  if (store.importing->copy && store.keys->tree().totals().keys == 0) store.leases = {};
  for (const auto& [id, lease] : store.leases.all()) store.leases.Renew(id, context.entry.clock);
  EndImport(context);
}

Status Run(ApplyContext& context, const Step& step) {
  Store& store = context.store;
  if (step.has_begin() && !store.importing) return Begin(store, step.run(), step.begin());
  if (!store.importing) return errors::kImportTakenOver.Because("no import is under way");
  if (step.has_take_over()) return TakeOver(*store.importing, step.run(), step.take_over());
  if (step.run() != store.importing->run && !step.has_abandon()) return errors::kImportTakenOver;
  switch (step.step_case()) {
    case Step::kBegin:
      return Begin(store, step.run(), step.begin());
    case Step::kCopy:
      return Copy(context, step.copy());
    case Step::kReplay:
      return Replay(context, step.replay());
    case Step::kLeases:
      return SetLeases(context, step.leases());
    case Step::kNames:
      store.importing->users.insert(step.names().users().begin(), step.names().users().end());
      store.importing->roles.insert(step.names().roles().begin(), step.names().roles().end());
      return {};
    case Step::kFinish:
      return Finish(context, step.finish());
    case Step::kAbandon:
      Abandon(context);
      return {};
    default:
      return errors::kBadArgument.Because("that is no step of an import");
  }
}

Status AddPart(ApplyContext& context, std::uint64_t run, const Step::Part& part) {
  std::optional<Import>& importing = context.store.importing;
  if (!importing || importing->run != run) return errors::kImportTakenOver;
  if (part.offset() != 0 && part.offset() != importing->partial_step.bytes()) {
    return errors::kImportOutOfStep;
  }
  if (part.data().empty() || part.offset() + part.data().size() > PartialStep::kMaxBytes) {
    return errors::kBadArgument.Because("a part is empty, or its step has more than 1 GiB");
  }
  HOLDFAST_TRY(CheckNoSpaceAlarm(context.store));
  if (part.offset() == 0) importing->partial_step = {};
  importing->partial_step.Add(part.data());
  if (!part.last()) return {};
  std::string whole;
  for (const std::string& each : importing->partial_step.parts()) whole += each;
  importing->partial_step = {};  // Even if the step then fails.
  Step step;
  HOLDFAST_TRY(ParseMessage(whole, step));
  return Run(context, step);
}
}  // namespace

Status ApplyImport(ApplyContext& context, const Step& step) {
  return step.has_part() ? AddPart(context, step.run(), step.part()) : Run(context, step);
}
}  // namespace holdfast
