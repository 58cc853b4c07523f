#pragma once
#include <boost/smart_ptr/intrusive_ptr.hpp>
#include <cstdint>
#include <string_view>

#include "core/base/ids.h"

namespace holdfast {
class Record;
// The count is not atomic: records stay on the thread that made them.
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
  // From an encoded mvccpb.KeyValue; null if it is malformed.
  static RecordPtr Decode(std::string_view encoded);

  [[nodiscard]] std::string_view encoded() const { return {bytes(), size_}; }
  [[nodiscard]] std::string_view key() const { return {bytes() + key_offset_, key_size_}; }
  [[nodiscard]] std::string_view value() const { return {bytes() + value_offset_, value_size_}; }
  [[nodiscard]] Revision create_revision() const { return create_revision_; }
  [[nodiscard]] Revision mod_revision() const { return mod_revision_; }
  [[nodiscard]] std::int64_t version() const { return version_; }
  [[nodiscard]] LeaseId lease() const { return lease_; }
  [[nodiscard]] bool deleted() const { return version_ == 0; }
  [[nodiscard]] Fields fields() const {
    return {key(), value(), create_revision_, mod_revision_, version_, lease_};
  }

 private:
  Record() = default;
  [[nodiscard]] const char* bytes() const { return reinterpret_cast<const char*>(this + 1); }
  friend void intrusive_ptr_add_ref(const Record* record) { ++record->references_; }
  friend void intrusive_ptr_release(const Record* record) {
    if (--record->references_ == 0) Free(record);
  }
  static void Free(const Record* record);

  Revision create_revision_;
  Revision mod_revision_;
  std::int64_t version_ = 0;
  LeaseId lease_{};
  mutable std::uint32_t references_ = 0;
  std::uint32_t size_ = 0;
  std::uint32_t key_offset_ = 0;
  std::uint32_t key_size_ = 0;
  std::uint32_t value_offset_ = 0;
  std::uint32_t value_size_ = 0;
};
}  // namespace holdfast
