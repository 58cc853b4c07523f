#pragma once
#include <string>
#include <string_view>

#include "core/state/mvcc/mvcc_iterator.h"
#include "core/state/store/store.h"

// The snapshot format of the state: a series of chunks, each made of whole rows.
namespace holdfast {
// Writes the state as it was at construction, however it changes or is replaced afterwards. The
// tables that have no history are copied at once, and the keys are pinned.
class StateWriter {
 public:
  explicit StateWriter(const Store& store);
  // `tables_left_` points into this object.
  StateWriter(const StateWriter&) = delete;
  StateWriter& operator=(const StateWriter&) = delete;

  // Appends about `size` bytes. Returns false, and appends nothing, at the end. It ends
  // early, and so cannot be loaded, if the state is damaged.
  bool Next(std::size_t size, std::string& chunk);

 private:
  std::string tables_;
  ByteReader tables_left_{{}};
  ImportedKeysIterator copy_;
  std::optional<MvccIterator> keys_;
  std::uint64_t digest_;
};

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
  void UpdateLeaseOf(const Change& change);

  Store built_;
  bool begun_ = false;
  std::size_t leased_keys_ = 0;  // Whose newest record so far names a lease.
  std::optional<std::uint64_t> digest_;
};
}  // namespace holdfast
