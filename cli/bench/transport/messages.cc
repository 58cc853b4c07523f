#include "cli/bench/transport/messages.h"

#include "core/api/wire.h"

namespace holdfast::cli::bench {
namespace {
struct Field {
  std::uint64_t id = 0;
  std::uint64_t number = 0;
  std::string_view bytes;
};

// etcd's messages have only varints and sized fields.
Field ReadField(ByteReader& reader) {
  const std::uint64_t tag = reader.Varint();
  Field field;
  field.id = tag >> 3;
  if ((tag & 7) == 0) {
    field.number = reader.Varint();
  } else if ((tag & 7) == 2) {
    field.bytes = reader.Sized();
  } else {
    reader.Fail();
  }
  return field;
}

Field Find(std::string_view message, std::uint64_t id) {
  for (ByteReader reader(message); !reader.empty();) {
    if (const Field field = ReadField(reader); field.id == id) return field;
  }
  return {};
}
}  // namespace

std::string PutMessage(std::string_view key, std::string_view value) {
  std::string message;
  message.reserve(key.size() + value.size() + 32);
  wire::AppendBytes(message, 1, key);
  wire::AppendBytes(message, 2, value);
  return message;
}

std::string GetMessage(std::string_view key, bool serializable) {
  std::string message;
  wire::AppendBytes(message, 1, key);
  wire::AppendNumber(message, 7, serializable);
  return message;
}

void AppendPut(std::string& txn, std::string_view put_message) {
  wire::AppendTag(txn, 2, 1 + VarintSize(put_message.size()) + put_message.size());
  wire::AppendBytes(txn, 2, put_message);
}

Result<Page> ReadPage(std::string_view range_response) {
  Page page;
  std::string_view last;
  ByteReader reader(range_response);
  while (!reader.empty()) {
    const Field field = ReadField(reader);
    if (field.id == 1) {
      page.revision = static_cast<std::int64_t>(Find(field.bytes, 3).number);
    } else if (field.id == 2) {
      ++page.keys;
      last = field.bytes;
    } else if (field.id == 3) {
      page.more = field.number != 0;
    }
  }
  if (!reader.ok()) return Error(Code::kDataLoss, "the answer to a range cannot be decoded");
  page.last_key = FirstField(last);
  return page;
}

std::string_view FirstField(std::string_view message) { return Find(message, 1).bytes; }
}  // namespace holdfast::cli::bench
