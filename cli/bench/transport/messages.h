#pragma once
#include <cstdint>
#include <string>
#include <string_view>

#include "core/base/result.h"

// The commonest messages of a benchmark, written and read without protobuf's copies: whatever the
// generator spends is taken from a server on the same machine.
namespace holdfast::cli::bench {
std::string PutMessage(std::string_view key, std::string_view value);
std::string GetMessage(std::string_view key, bool serializable);
// Adds a put to the success branch of a TxnRequest.
void AppendPut(std::string& txn, std::string_view put_message);

// What a RangeResponse says, without its values.
struct Page {
  std::int64_t revision = 0;
  std::int64_t keys = 0;
  std::string_view last_key;
  bool more = false;
};
Result<Page> ReadPage(std::string_view range_response);
}  // namespace holdfast::cli::bench
