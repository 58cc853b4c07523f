#pragma once
#include <optional>
#include <string_view>

#include "core/api/methods.h"

namespace holdfast {
// A key and a range_end, as in etcd's requests.
struct RequestKeys {
  std::string_view key;
  std::string_view end;
  bool prefix = false;  // The keys are all that begin with `key`, and there is no `end`.
};

// The keys that an encoded request names, as its caller names them. For a transaction, those of its
// first operation, or else its first compare. The request may be any bytes.
std::optional<RequestKeys> KeysOfRequest(Method method, std::string_view request,
                                         std::string_view jail);

// The prefix under which use of these keys is counted. It ends at the first slash below `own`, if
// the keys are there, and otherwise at the second slash, not counting a leading one. A shorter
// prefix that is listed whole stands for itself.
std::string_view CountedPrefix(const RequestKeys& keys, std::string_view own);

// "10.0.0.7" for "10.0.0.7:4711". All the connections of one host count as one caller.
std::string_view WithoutPort(std::string_view address);
}  // namespace holdfast
