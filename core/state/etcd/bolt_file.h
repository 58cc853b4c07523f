#pragma once
#include <absl/functional/function_ref.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "core/storage/file_system.h"

namespace holdfast::etcd {
// Reads a bbolt database, the B+tree in which etcd keeps its state. It maps nothing, and holds one
// value and a page for each level of the tree. The file may be damaged in any way: what is not a
// well-formed tree fails with Code::kDataLoss, and no scan reads more than the file has.
class BoltFile {
 public:
  enum class Order : std::uint8_t { kAscending, kDescending };
  using Visit = absl::FunctionRef<Status(std::string_view key, std::string_view value)>;

  // Whether a file with these first bytes is meant to be one.
  static bool Recognises(std::string_view start);
  // `file` must outlive the result. Errors call it `name`.
  static Result<BoltFile> Open(storage::File& file, std::string name);

  // Visits every pair of a top-level bucket. One that does not exist has none.
  Status Scan(std::string_view bucket, Visit visit, Order order = Order::kAscending) const;
  [[nodiscard]] Result<bool> Has(std::string_view bucket) const;
  [[nodiscard]] Error Damage(std::string_view what) const;

 private:
  class Walk;

  BoltFile(storage::File& file, std::string name) : file_(&file), name_(std::move(name)) {}

  storage::File* file_;
  std::string name_;
  std::uint64_t page_bytes_ = 0;
  std::uint64_t pages_ = 0;
  std::uint64_t root_ = 0;
};
}  // namespace holdfast::etcd
