#pragma once
#include <string>
#include <string_view>
#include <vector>

#include "core/api/etcd/kv.pb.h"
#include "core/api/key_range.h"
#include "core/base/result.h"

// Transactions as etcdctl's users write them: `value("k") = "v"`, `put k v`, `del k --prefix`.
// Quotes are needed only around white space and = ! < > ( ), and double ones take C's escapes.
namespace holdfast::cli {
// Points a request at one key, or at every key with that prefix.
template <typename Request>
void Select(Request& request, const std::string& key, bool prefix) {
  const KeyRange range = KeyRange::WithPrefix(key);
  request.set_key(prefix ? range.WireKey() : key);
  if (prefix) request.set_range_end(range.WireEnd());
}

struct TxnLines {
  std::vector<std::string> conditions;
  std::vector<std::string> success;
  std::vector<std::string> failure;
};

Result<etcdserverpb::TxnRequest> ParseTxn(const TxnLines& lines);
// Those three parts, each ended by an empty line; or the JSON that /v1/txn takes.
Result<etcdserverpb::TxnRequest> ParseTxn(std::string_view text);
}  // namespace holdfast::cli
