#pragma once
#include <string>
#include <string_view>
#include <vector>

#include "core/api/etcd/kv.pb.h"
#include "core/base/result.h"

// Transactions as etcdctl's users write them: `value("k") = "v"`, `put k v`, `del k --prefix`.
// Quotes are needed only around white space and = ! < > ( ), and double ones take C's escapes.
namespace holdfast::cli {
struct TxnLines {
  std::vector<std::string> conditions;
  std::vector<std::string> success;
  std::vector<std::string> failure;
};

Result<etcdserverpb::TxnRequest> ParseTxn(const TxnLines& lines);
// Those three parts, each ended by an empty line; or the JSON that /v1/txn takes.
Result<etcdserverpb::TxnRequest> ParseTxn(std::string_view text);
}  // namespace holdfast::cli
