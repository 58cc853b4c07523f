#include "core/state/store/login_table.h"

#include "core/base/bytes.h"
#include "core/base/checksum.h"
#include "core/state/command/command.h"

namespace holdfast {
LoginTable::Map::Image LoginTable::Encode(std::uint64_t id, const Row& row) {
  Map::Image image;
  AppendFixed(image.bytes, id);
  AppendSized(image.bytes, row.user);
  AppendTime(image.bytes, row.deadline);
  return image;
}

bool LoginTable::Extend(std::string_view rows) {
  for (ByteReader reader(rows); !reader.empty();) {
    const auto id = reader.Fixed<std::uint64_t>();
    Row row{std::string(reader.Sized()), ReadTime(reader)};
    if (!reader.ok()) return false;
    if (row.deadline <= DeadlineOf(id)) continue;
    if (rows_.Find(id) != nullptr) Remove(id);
    Add(id, std::move(row));
  }
  return true;
}

void LoginTable::Expire(ClusterTime time, std::size_t limit) {
  for (; limit > 0 && AnyDue(time); --limit) Remove(by_deadline_.begin()->second);
}

ClusterTime LoginTable::DeadlineOf(std::uint64_t id) const {
  const Row* row = rows_.Find(id);
  return row != nullptr ? row->deadline : ClusterTime();
}

void LoginTable::Add(std::uint64_t id, Row row) {
  if (size() >= kMaxLogins) return;
  std::size_t& count = count_by_user_[row.user];
  if (count >= kMaxLoginsOfUser) return;
  ++count;
  digest_ += Checksum(Encode(id, row).bytes);
  by_deadline_.emplace(row.deadline, id);
  rows_.Add(id, std::move(row));
}

void LoginTable::Remove(std::uint64_t id) {
  const Row row = rows_.Remove(id);
  by_deadline_.erase({row.deadline, id});
  digest_ -= Checksum(Encode(id, row).bytes);
  if (--count_by_user_.at(row.user) == 0) count_by_user_.erase(row.user);
}
}  // namespace holdfast
