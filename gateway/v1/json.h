#pragma once
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/api/etcd/kv.pb.h"
#include "core/base/ids.h"
#include "core/base/result.h"

namespace holdfastpb {
class DescribeResponse;
}  // namespace holdfastpb

// The JSON of /v1, which the command line uses too. Each result is one object with no line break.
// Keys and values are text, or under NAME_base64 if they are not UTF-8.
namespace holdfast::gateway {
// Formats a lease id in hex, as etcdctl does.
std::string LeaseText(LeaseId lease);
// Returns nothing for bad text, and for 0, which means no lease.
std::optional<LeaseId> ParseLease(std::string_view text);

std::string KeyValueJson(const mvccpb::KeyValue& kv);
// `cursor` is left out if it is empty.
std::string ListJson(const etcdserverpb::RangeResponse& range, bool with_values = true,
                     std::string_view cursor = {});
std::string DeletedJson(std::int64_t deleted, Revision revision);
// `more` says that the next event belongs to the same transaction.
std::string EventJson(const mvccpb::Event& event, bool more = false);
std::string StatusJson(const holdfastpb::DescribeResponse& status);
// Formats any other message, such as a holdfastpb.Tenant.
std::string MessageJson(const google::protobuf::Message& message);

// Reads {"if": [...], "then": [...], "else": [...]}. The error says where the mistake is.
Result<etcdserverpb::TxnRequest> ParseTxn(std::string_view json);
std::string TxnJson(const etcdserverpb::TxnRequest& request,
                    const etcdserverpb::TxnResponse& response);

// A position in a listing at one revision. Its text is safe in a URL.
struct Cursor {
  static std::optional<Cursor> Parse(std::string_view text);
  [[nodiscard]] std::string ToString() const;

  Revision revision;
  std::string after;  // The last key that was listed.
};
}  // namespace holdfast::gateway
