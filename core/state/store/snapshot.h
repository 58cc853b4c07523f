#pragma once
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "core/state/mvcc/mvcc_iterator.h"
#include "core/state/store/store.h"

// The snapshot format of the state: a series of chunks, each made of whole rows.
namespace holdfast {
// Writes the state as it was at construction, however it changes or is replaced afterwards. Each
// table is pinned, and read in slices.
class StateWriter {
 public:
  explicit StateWriter(const Store& store);

  // Appends about `size` bytes. Returns false, and appends nothing, at the end. It ends
  // early, and so cannot be loaded, if the state is damaged.
  bool Next(std::size_t size, std::string& chunk);

  using TakeChunk = absl::FunctionRef<Status(std::string_view)>;
  using TakeRecord = absl::FunctionRef<Status(const Record&)>;
  // In place of Next, for a store whose records are not in memory. Writes all of it, with the
  // records that `records` gives, and with the digest that it would have if it held them.
  Status WriteWithRecords(std::size_t size, absl::FunctionRef<Status(TakeRecord)> records,
                          std::uint64_t digest, TakeChunk take);

 private:
  // Each does a slice of its part, and returns false if that part is done already.
  bool AppendAccess(std::size_t size, std::string& chunk);
  bool AppendHosts(std::size_t size, std::string& chunk);
  static bool AppendCopied(std::deque<std::string>& rows, std::size_t size, std::string& chunk);
  bool AppendTables(std::size_t size, std::string& chunk);
  bool AppendLoads(std::size_t size, std::string& chunk);
  static bool AppendKeys(MvccIterator& keys, std::size_t size, std::string& chunk);

  std::shared_ptr<const MvccStore> mvcc_;
  std::deque<std::string> begin_;
  std::vector<AccessPage> access_pages_;
  std::size_t next_access_page_ = 0;
  std::string access_row_;
  std::deque<std::string> alarms_;
  LeaseTable::Map::Reader leases_;
  SessionTable::Map::Reader sessions_;
  LoginTable::Map::Reader logins_;
  std::vector<HostTable::Row> hosts_;
  std::deque<std::string> import_;
  ImportedKeysIterator copy_;
  LoadTable::Reader loads_;
  std::optional<MvccIterator> keys_;
  std::uint64_t digest_;
};

// That digest. `live_sum` is the sum of the checksums of the live records.
std::uint64_t DigestWithRecords(const Store& store, std::uint64_t live_sum);

// The users and roles, if they are in this chunk. They come before all keys.
std::optional<AccessTables> AccessInChunk(std::string_view chunk);

// Builds a state from chunks, which may be damaged.
class StateBuilder {
 public:
  Status Add(std::string_view chunk);
  // Checks that it is complete, and has the digest that its writer had.
  Status Finish();
  // After Finish.
  void MoveInto(Store& store);

 private:
  Status AddRow(std::uint64_t kind, std::string_view row);
  Status AddStamps(std::string_view row, bool marks);
  void UpdateLeaseOf(const Change& change);

  Store built_;
  bool begun_ = false;
  std::int64_t leased_keys_ = 0;  // Whose newest record so far names a lease.
  std::optional<std::uint64_t> digest_;
};
}  // namespace holdfast
