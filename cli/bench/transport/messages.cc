#include "cli/bench/transport/messages.h"

#include "core/api/wire_scan.h"

namespace holdfast::cli::bench {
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
  const bool whole = wire::ForEachField(
      range_response, [&](std::uint64_t field, std::string_view bytes, std::uint64_t number) {
        if (field == 1) page.revision = static_cast<std::int64_t>(wire::FindNumber(bytes, 3));
        if (field == 2) ++page.keys;
        if (field == 2) last = bytes;
        if (field == 3) page.more = number != 0;
        return true;
      });
  if (!whole) return Error(Code::kDataLoss, "the answer to a range cannot be decoded");
  page.last_key = wire::FindField(last, 1);
  return page;
}
}  // namespace holdfast::cli::bench
