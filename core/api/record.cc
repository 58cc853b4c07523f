#include "core/api/record.h"

#include <algorithm>
#include <cstring>
#include <new>

#include "core/base/checksum.h"

namespace holdfast {
namespace {
// The tags of mvccpb.KeyValue's fields.
constexpr std::uint8_t kKey = 1 << 3 | 2;
constexpr std::uint8_t kCreateRevision = 2 << 3;
constexpr std::uint8_t kModRevision = 3 << 3;
constexpr std::uint8_t kVersion = 4 << 3;
constexpr std::uint8_t kValue = 5 << 3 | 2;
constexpr std::uint8_t kLease = 6 << 3;

// A record with a larger value has a second checksum, of the rest, stored after its encoding.
constexpr std::size_t kSmallValueBytes = 512;

std::uint64_t ChecksumAround(std::string_view encoded, std::string_view value) {
  const auto start = static_cast<std::size_t>(value.data() - encoded.data());
  return Checksum(encoded.substr(start + value.size()), Checksum(encoded.substr(0, start)));
}

bool Describes(const Record::Fields& fields, const Record& record) {
  return fields.key.size() == record.key().size() && fields.value.size() == record.value_size() &&
         fields.mod_revision == record.mod_revision() && (fields.version == 0) == record.deleted();
}

std::size_t FieldSize(std::int64_t number) {
  return number == 0 ? 0 : 1 + VarintSize(static_cast<std::uint64_t>(number));
}

char* WriteField(char* out, std::uint8_t tag, std::int64_t number) {
  if (number == 0) return out;
  *out++ = static_cast<char>(tag);
  auto rest = static_cast<std::uint64_t>(number);
  for (; rest >= 0x80; rest >>= 7) *out++ = static_cast<char>(rest | 0x80);
  *out++ = static_cast<char>(rest);
  return out;
}

bool ReadFields(std::string_view encoded, Record::Fields& fields) {
  ByteReader reader(encoded);
  const auto number = [&] { return static_cast<std::int64_t>(reader.Varint()); };
  while (!reader.empty()) {
    switch (reader.Varint()) {
      case kKey:
        fields.key = reader.Sized();
        break;
      case kCreateRevision:
        fields.create_revision = Revision(number());
        break;
      case kModRevision:
        fields.mod_revision = Revision(number());
        break;
      case kVersion:
        fields.version = number();
        break;
      case kValue:
        fields.value = reader.Sized();
        break;
      case kLease:
        fields.lease = LeaseId{number()};
        break;
      default:
        return false;
    }
  }
  return reader.ok();
}
}  // namespace

RecordPtr Record::Make(const Fields& fields) {
  const std::size_t size = FieldSize(std::ssize(fields.key)) + fields.key.size() +
                           FieldSize(Raw(fields.create_revision)) +
                           FieldSize(Raw(fields.mod_revision)) + FieldSize(fields.version) +
                           FieldSize(std::ssize(fields.value)) + fields.value.size() +
                           FieldSize(Raw(fields.lease));
  const std::size_t trailer = fields.value.size() > kSmallValueBytes ? sizeof(std::uint64_t) : 0;
  auto* record = new (::operator new(sizeof(Record) + size + trailer)) Record;
  record->mod_revision_ = fields.mod_revision;
  record->deleted_ = fields.version == 0 ? 1 : 0;
  record->size_ = static_cast<std::uint32_t>(size);
  record->key_size_ = static_cast<std::uint32_t>(fields.key.size());
  record->value_size_ = static_cast<std::uint32_t>(fields.value.size());

  char* const start = reinterpret_cast<char*>(record + 1);
  char* out = WriteField(start, kKey, std::ssize(fields.key));
  out = std::copy(fields.key.begin(), fields.key.end(), out);
  out = WriteField(out, kCreateRevision, Raw(fields.create_revision));
  out = WriteField(out, kModRevision, Raw(fields.mod_revision));
  out = WriteField(out, kVersion, fields.version);
  out = WriteField(out, kValue, std::ssize(fields.value));
  const std::string_view value(out, fields.value.size());
  out = std::copy(fields.value.begin(), fields.value.end(), out);
  out = WriteField(out, kLease, Raw(fields.lease));
  record->checksum_ = Checksum(record->encoded());
  if (trailer > 0) {
    const std::uint64_t checksum = ChecksumAround(record->encoded(), value);
    std::memcpy(out, &checksum, trailer);
  }
  return record;
}

RecordPtr Record::MakeDeletion(std::string_view key, Revision revision) {
  return Make({key, /*value=*/{}, /*create_revision=*/{}, revision});
}

RecordPtr Record::Decode(std::string_view encoded) {
  Fields fields;
  return ReadFields(encoded, fields) ? Make(fields) : nullptr;
}

Record::Fields Record::fields() const {
  Fields fields;
  ReadFields(encoded(), fields);
  return fields;
}

bool Record::intact() const {
  Fields read;
  return ReadFields(encoded(), read) && Describes(read, *this) && Checksum(encoded()) == checksum_;
}

bool Record::metadata_intact() const {
  if (value_size_ <= kSmallValueBytes) return intact();
  Fields read;
  if (!ReadFields(encoded(), read) || !Describes(read, *this)) return false;
  const std::uint64_t checksum = ChecksumAround(encoded(), read.value);
  return std::memcmp(bytes() + size_, &checksum, sizeof checksum) == 0;
}

void Record::Free(const Record* record) { ::operator delete(const_cast<Record*>(record)); }
}  // namespace holdfast
