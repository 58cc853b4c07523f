#pragma once
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "core/api/etcd/kv.pb.h"
#include "core/api/etcd/lease.pb.h"
#include "core/api/etcd/watch.pb.h"

// Builds the parts of etcd's requests that several APIs need.
namespace holdfast::gateway {
namespace pb = etcdserverpb;
using Operations = google::protobuf::RepeatedPtrField<pb::RequestOp>;

inline pb::Compare& AddCompare(pb::TxnRequest& txn, std::string key,
                               pb::Compare::CompareTarget target) {
  pb::Compare& compare = *txn.add_compare();
  compare.set_key(std::move(key));
  compare.set_target(target);
  return compare;
}

// In both compares, a key that does not exist has revision 0.
inline void CompareCreated(pb::TxnRequest& txn, std::string key, std::int64_t revision) {
  AddCompare(txn, std::move(key), pb::Compare::CREATE).set_create_revision(revision);
}
inline pb::Compare& CompareModified(pb::TxnRequest& txn, std::string key, std::int64_t revision,
                                    pb::Compare::CompareResult result = pb::Compare::EQUAL) {
  pb::Compare& compare = AddCompare(txn, std::move(key), pb::Compare::MOD);
  compare.set_mod_revision(revision);
  compare.set_result(result);
  return compare;
}

inline pb::PutRequest& AddPut(Operations& operations, std::string key, std::string value,
                              std::int64_t lease) {
  pb::PutRequest& put = *operations.Add()->mutable_request_put();
  put.set_key(std::move(key));
  put.set_value(std::move(value));
  put.set_lease(lease);
  return put;
}

// Parses what a FieldVisitor is given, as the message that the fields are from.
inline bool ParseFields(std::string_view fields, google::protobuf::MessageLite& message) {
  return message.ParseFromArray(fields.data(), static_cast<int>(fields.size()));
}

// Returns a RangeRequest or the like, for the keys from `key` up to `end`.
template <typename Message = pb::RangeRequest>
Message ForKeys(std::string key, std::string end = {}) {
  Message request;
  request.set_key(std::move(key));
  request.set_range_end(std::move(end));
  return request;
}

// Asks for only the first key of each folder under `prefix`. etcd and older members ignore it.
inline void SetLevel(pb::RangeRequest& request, std::string_view prefix, std::string separator) {
  if (separator.empty()) return;
  request.set_separator(std::move(separator));
  request.set_prefix_size(static_cast<std::uint32_t>(prefix.size()));
}

inline pb::RangeRequest& AddRange(Operations& operations, std::string key, std::string end = {}) {
  return *operations.Add()->mutable_request_range() = ForKeys(std::move(key), std::move(end));
}

inline pb::WatchRequest CreateWatch(std::string key, std::string end, std::int64_t start_revision,
                                    bool prev_kv = false) {
  pb::WatchRequest request;
  pb::WatchCreateRequest& create = *request.mutable_create_request();
  create = ForKeys<pb::WatchCreateRequest>(std::move(key), std::move(end));
  create.set_start_revision(start_revision);
  create.set_prev_kv(prev_kv);
  return request;
}
}  // namespace holdfast::gateway
