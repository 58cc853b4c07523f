#include "core/state/store/load_table.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/api/errors.h"
#include "core/base/checksum.h"
#include "core/state/command/command.h"

namespace holdfast {
namespace {
// The key must not be in the load's tree yet.
void WidenSpan(StagedLoad& load, std::string_view key) {
  const bool first = load.totals().keys == 0;
  if (first || key < load.span.begin) load.span.begin = key;
  if (first || key >= load.span.end) load.span.end.assign(key).push_back('\0');
}

std::string EncodeLoad(std::uint64_t id, const StagedLoad& load) {
  std::string out;
  AppendVarint(out, id);
  AppendSized(out, load.owner);
  AppendSized(out, load.prefix);
  AppendTime(out, load.deadline);
  AppendFixed(out, Raw(load.keys->revision()));
  AppendFixed(out, load.keys->summary().chain);
  return out;
}
}  // namespace

void StagedLoad::Add(std::string_view key, std::string_view value) {
  WidenSpan(*this, key);
  keys->Put(key, value, kNoLease);
}

LoadTable::Reader::Reader(const LoadTable& table) {
  for (const auto& [id, load] : table.loads_) {
    left_.emplace_back(EncodeLoad(id, load), MvccIterator(load.keys, load.keys->revision()));
  }
}

bool LoadTable::Reader::Step(std::size_t size, absl::FunctionRef<void(std::string_view)> on_load,
                             absl::FunctionRef<void(const Record&)> on_record) {
  if (left_.empty()) return false;
  auto& [row, records] = left_.front();
  if (!row.empty()) on_load(std::exchange(row, {}));
  if (!records.Step(size, on_record)) left_.pop_front();
  return true;
}

Status LoadTable::CheckRoomFor(std::string_view user) const {
  const auto own = static_cast<std::size_t>(
      std::ranges::count_if(loads_, [&](const auto& load) { return load.second.owner == user; }));
  if (own < kMaxLoadsOfUser && loads_.size() < kMaxLoads) return {};
  return errors::kTooManyRequests.Because(
      fmt::format("a user may have {} loads under way, and the cluster {}; one that was cut off "
                  "ends after two minutes",
                  kMaxLoadsOfUser, kMaxLoads));
}

StagedLoad* LoadTable::Find(std::uint64_t id) {
  const auto found = loads_.find(id);
  return found != loads_.end() ? &found->second : nullptr;
}

const StagedLoad* LoadTable::Find(std::uint64_t id) const {
  const auto found = loads_.find(id);
  return found != loads_.end() ? &found->second : nullptr;
}

std::shared_ptr<MvccStore> LoadTable::Remove(std::uint64_t id) {
  const auto row = loads_.extract(id);
  HOLDFAST_CHECK(!row.empty());
  return row.mapped().keys;
}

void LoadTable::Expire(ClusterTime time, MvccStore& keys) {
  for (auto next = loads_.begin(); next != loads_.end();) {
    const auto load = next++;
    if (load->second.deadline <= time) keys.Discard(Remove(load->first));
  }
}

bool LoadTable::AnyDue(ClusterTime time) const {
  return std::ranges::any_of(loads_,
                             [&](const auto& load) { return load.second.deadline <= time; });
}

std::int64_t LoadTable::bytes() const {
  std::int64_t all = 0;
  for (const auto& [id, load] : loads_) all += load.totals().held;
  return all;
}

std::int64_t LoadTable::BytesOf(std::string_view user) const {
  std::int64_t all = 0;
  for (const auto& [id, load] : loads_) all += load.owner == user ? load.totals().held : 0;
  return all;
}

std::uint64_t LoadTable::digest() const {
  std::uint64_t sum = 0;
  for (const auto& [id, load] : loads_) sum += Checksum(EncodeLoad(id, load), load.keys->digest());
  return sum;
}

bool LoadTable::RestoreLoad(std::string_view row) {
  ByteReader reader(row);
  const std::uint64_t id = reader.Varint();
  StagedLoad load{std::string(reader.Sized()), std::string(reader.Sized()), ReadTime(reader)};
  MvccStore::Summary summary;
  summary.revision = Revision(reader.Fixed<std::int64_t>());
  summary.chain = reader.Fixed<std::uint64_t>();
  load.keys = std::make_shared<MvccStore>(std::move(summary));
  if (!reader.ok() || (!loads_.empty() && id <= loads_.rbegin()->first)) return false;
  Add(id, std::move(load));
  return true;
}

bool LoadTable::RestoreRecord(std::string_view encoded) {
  const RecordPtr record = Record::Decode(encoded);
  if (record == nullptr || record->deleted() || loads_.empty()) return false;
  StagedLoad& load = loads_.rbegin()->second;
  WidenSpan(load, record->key());
  return load.keys->Restore(record).has_value();
}
}  // namespace holdfast
