#pragma once
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "core/api/key_range.h"
#include "core/api/record.h"
#include "core/base/result.h"

namespace etcdserverpb {
class RangeRequest;
}  // namespace etcdserverpb

namespace holdfast {
// A valid etcdserverpb.RangeRequest.
struct RangeQuery {
  enum class Target : std::uint8_t { kKey, kVersion, kCreate, kMod, kValue };

  // Fails with etcd's error for an empty key or an unknown sort option.
  static Result<RangeQuery> From(const etcdserverpb::RangeRequest& request);
  // Unlike From, which transactions use, it takes the separator too.
  static Result<RangeQuery> Parse(std::string_view request);

  [[nodiscard]] bool in_key_order() const { return sort_by == Target::kKey && !descending; }
  // Whether it asks who holds a lock or leads an election.
  [[nodiscard]] bool wants_oldest() const {
    return sort_by == Target::kCreate && !descending && limit == 1 && !count_only && !filters();
  }
  [[nodiscard]] bool reads_values() const {
    return !count_only && (!keys_only || sort_by == Target::kValue);
  }
  [[nodiscard]] bool filters() const {
    return (Raw(min_mod) | Raw(max_mod) | Raw(min_create) | Raw(max_create)) != 0;
  }

  KeyRange range;
  Revision revision;       // 0 for the newest.
  std::int64_t limit = 0;  // 0 for none.
  Target sort_by = Target::kKey;
  bool descending = false;
  bool serializable = false;
  bool keys_only = false;
  bool count_only = false;
  Revision min_mod, max_mod, min_create, max_create;  // 0 for no bound.
  std::uint32_t records_field = 2;  // That of a RangeResponse, unless they go in another message.
  std::string separator{};          // As in the request, and so is `prefix_size`.
  std::size_t prefix_size = 0;
};

// Appends `record` as a mvccpb.KeyValue in `field`, without the first `prefix_size` key bytes.
void AppendRecord(std::string& out, std::uint32_t field, const Record& record,
                  std::size_t prefix_size = 0, bool with_value = true);

// Filters, sorts and limits the records of a range, wherever they come from, into the fields of a
// RangeResponse that follow its header.
class RangeAnswer {
 public:
  // `query` must outlive it. `prefix_size` is the length of a jail's prefix.
  explicit RangeAnswer(const RangeQuery& query, std::size_t prefix_size = 0)
      : query_(query), prefix_size_(prefix_size) {}

  // Whether further records could change anything but the count.
  [[nodiscard]] bool wants_more() const { return !query_.count_only && (sorts() || !more_); }
  // Takes the live records of the range in key order, while wants_more() holds. Appends those whose
  // position in the answer is already known.
  void Add(const Record& record, std::string& out);
  // The folder that the record is in, or nothing. The reader adds only a folder's first record.
  [[nodiscard]] std::string_view Folder(const Record& record) const {
    return FolderOf(record.key(), prefix_size_ + query_.prefix_size, query_.separator);
  }
  // Says that the range has other records than those that were added.
  void NoteMore() { more_ = true; }
  // After the last Add: appends the records that were held back for sorting, until `out` has
  // reached `size`. Returns whether all are out.
  bool Drain(std::string& out, std::size_t size);
  // Drains, and ends the answer. `count` is of all live keys in the range.
  void Finish(std::int64_t count, std::string& out);

 private:
  [[nodiscard]] bool sorts() const { return !query_.in_key_order(); }
  [[nodiscard]] bool Passes(const Record& record) const;
  [[nodiscard]] bool Before(const Record& left, const Record& right) const;

  const RangeQuery& query_;
  std::size_t prefix_size_;
  std::int64_t taken_ = 0;
  bool more_ = false;
  // The records that wait to be sorted, as a heap, which spreads a large sort over many calls.
  // While a limit is being applied its top is the last record in order, and otherwise the first.
  std::vector<RecordPtr> held_;
  bool draining_ = false;
};
}  // namespace holdfast
