#pragma once
#include <atomic>
#include <boost/smart_ptr/intrusive_ptr.hpp>
#include <cstdint>
#include <string_view>

#include "core/base/bytes.h"
#include "core/base/ids.h"

namespace holdfast {
class Record;
using RecordPtr = boost::intrusive_ptr<const Record>;

// One version of one key, or its deletion. It is immutable, takes one allocation, and is shared by
// the index, the history and the watchers. It holds its own mvccpb.KeyValue encoding, so answers
// and snapshots copy it as it is.
class Record {
 public:
  struct Fields {
    std::string_view key;
    std::string_view value;
    Revision create_revision;
    Revision mod_revision;
    std::int64_t version = 0;  // 0 for a deletion.
    LeaseId lease{};
  };

  static RecordPtr Make(const Fields& fields);
  static RecordPtr MakeDeletion(std::string_view key, Revision revision);
  // Parses an encoded mvccpb.KeyValue. Returns null if it is malformed.
  static RecordPtr Decode(std::string_view encoded);

  [[nodiscard]] std::string_view encoded() const { return {bytes(), size_}; }
  [[nodiscard]] std::string_view key() const {
    return {bytes() + 1 + VarintSize(key_size_), key_size_};
  }
  [[nodiscard]] Revision mod_revision() const { return mod_revision_; }
  [[nodiscard]] std::size_t value_size() const { return value_size_; }
  [[nodiscard]] bool deleted() const { return deleted_ != 0; }
  // The other fields are parsed from the encoding, which keeps a record small.
  [[nodiscard]] Fields fields() const;
  [[nodiscard]] std::string_view value() const { return fields().value; }
  [[nodiscard]] Revision create_revision() const { return fields().create_revision; }
  [[nodiscard]] std::int64_t version() const { return fields().version; }
  [[nodiscard]] LeaseId lease() const { return fields().lease; }

  // Its place among the changes of its MvccStore, which sets it. It is 0 if it has none.
  [[nodiscard]] std::uint64_t position() const { return position_; }
  void set_position(std::uint64_t position) const { position_ = position; }

  // The checksum that the encoding had when the record was made.
  [[nodiscard]] std::uint64_t checksum() const { return checksum_; }
  // Whether the record still matches its checksum. It does not if its memory has been corrupted.
  [[nodiscard]] bool intact() const;
  // The same for all but the value, in a time that does not depend on the value's size.
  [[nodiscard]] bool metadata_intact() const;

 private:
  Record() = default;
  [[nodiscard]] const char* bytes() const { return reinterpret_cast<const char*>(this + 1); }
  friend void intrusive_ptr_add_ref(const Record* record) { ++record->references_; }
  friend void intrusive_ptr_release(const Record* record) {
    if (--record->references_ == 0) Free(record);
  }
  static void Free(const Record* record);

  Revision mod_revision_;
  std::uint64_t checksum_ = 0;
  mutable std::uint64_t position_ = 0;
  mutable std::atomic<std::uint32_t> references_ = 0;
  std::uint32_t size_ = 0;
  std::uint32_t key_size_ = 0;
  std::uint32_t value_size_ : 31 = 0;
  std::uint32_t deleted_ : 1 = 0;
};
}  // namespace holdfast
