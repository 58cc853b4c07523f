#pragma once
#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "core/api/errors.h"
#include "core/api/etcd/kv.pb.h"
#include "core/api/key_range.h"

namespace holdfast {
// etcd's keys, as simply as they can be had: a whole copy for every revision.
struct Model {
  using Keys = std::map<std::string, mvccpb::KeyValue>;
  using RangeRequest = etcdserverpb::RangeRequest;
  using Compare = etcdserverpb::Compare;

  std::vector<Keys> revisions{{}, {}};
  std::set<std::int64_t> leases;
  std::vector<std::pair<std::string, std::int64_t>> compactions;  // A prefix, and its revision.
  Keys now;
  bool dirty = false;

  [[nodiscard]] std::int64_t revision() const { return std::ssize(revisions) - 1; }
  [[nodiscard]] std::int64_t latest() const { return revision() + (dirty ? 1 : 0); }
  void Commit() {
    if (std::exchange(dirty, false)) revisions.push_back(now);
  }
  void RollBack() {
    now = revisions.back();
    dirty = false;
  }

  template <typename Request>
  static std::vector<mvccpb::KeyValue> Select(const Keys& keys, const Request& request) {
    std::vector<mvccpb::KeyValue> found;
    for (const auto& [key, kv] : keys) {
      if (KeyRange::FromWire(request.key(), request.range_end()).Contains(key)) found.push_back(kv);
    }
    return found;
  }

  Status Run(const RangeRequest& request, etcdserverpb::RangeResponse& out) const {
    if (request.revision() > revision()) return errors::kFutureRevision;
    const KeyRange range = KeyRange::FromWire(request.key(), request.range_end());
    for (const auto& [prefix, floor] : compactions) {
      const bool touches = range.begin.starts_with(prefix) || range.Contains(prefix);
      if (touches && request.revision() > 0 && request.revision() < floor)
        return errors::kCompacted;
    }
    auto found = Select(request.revision() > 0 ? revisions[request.revision()] : now, request);
    out.set_count(std::ssize(found));
    if (request.count_only()) return {};
    std::erase_if(found, [&](const mvccpb::KeyValue& kv) {
      return kv.mod_revision() < request.min_mod_revision() ||
             (request.max_create_revision() > 0 &&
              kv.create_revision() > request.max_create_revision());
    });
    const auto rank = [&](const mvccpb::KeyValue& kv) {
      const std::pair<std::int64_t, std::string> ranks[]{{0, kv.key()},
                                                         {kv.version(), ""},
                                                         {kv.create_revision(), ""},
                                                         {kv.mod_revision(), ""},
                                                         {0, kv.value()}};
      return ranks[request.sort_target()];
    };
    std::stable_sort(found.begin(), found.end(), [&](const auto& a, const auto& b) {
      return request.sort_order() == RangeRequest::DESCEND ? rank(b) < rank(a) : rank(a) < rank(b);
    });
    out.set_more(request.limit() > 0 && std::ssize(found) > request.limit());
    if (out.more()) found.resize(request.limit());
    for (mvccpb::KeyValue& kv : found) {
      if (request.keys_only()) kv.clear_value();
      *out.add_kvs() = kv;
    }
    return {};
  }

  Status Run(const etcdserverpb::PutRequest& request, etcdserverpb::PutResponse& out) {
    const auto before = revisions.back().find(request.key());
    if ((request.ignore_value() || request.ignore_lease()) && before == revisions.back().end()) {
      return errors::kKeyNotFound;
    }
    if (request.lease() != 0 && !leases.contains(request.lease())) return errors::kLeaseNotFound;
    dirty = true;
    if (request.prev_kv() && now.contains(request.key()))
      *out.mutable_prev_kv() = now[request.key()];
    mvccpb::KeyValue& kv = now[request.key()];
    if (kv.version() == 0) kv.set_create_revision(latest());
    kv.set_key(request.key());
    kv.set_mod_revision(latest());
    kv.set_version(kv.version() + 1);
    kv.set_value(request.ignore_value() ? before->second.value() : request.value());
    kv.set_lease(request.ignore_lease() ? before->second.lease() : request.lease());
    return {};
  }

  Status Run(const etcdserverpb::DeleteRangeRequest& request,
             etcdserverpb::DeleteRangeResponse& out) {
    for (const mvccpb::KeyValue& kv : Select(now, request)) {
      dirty = true;
      now.erase(kv.key());
      out.set_deleted(out.deleted() + 1);
      if (request.prev_kv()) *out.add_prev_kvs() = kv;
    }
    return {};
  }

  [[nodiscard]] bool Holds(const Compare& compare) const {
    auto found = Select(revisions.back(), compare);
    if (found.empty() && compare.target() == Compare::VALUE) return false;
    if (found.empty()) found.emplace_back();
    return std::ranges::all_of(found, [&](const mvccpb::KeyValue& kv) {
      const std::strong_ordering orders[]{
          kv.version() <=> compare.version(), kv.create_revision() <=> compare.create_revision(),
          kv.mod_revision() <=> compare.mod_revision(), kv.value() <=> compare.value(),
          kv.lease() <=> compare.lease()};
      const std::strong_ordering order = orders[compare.target()];
      const bool results[]{std::is_eq(order), std::is_gt(order), std::is_lt(order),
                           std::is_neq(order)};
      return results[compare.result()];
    });
  }

  Status Run(const etcdserverpb::TxnRequest& request, etcdserverpb::TxnResponse& out) {
    out.set_succeeded(
        std::ranges::all_of(request.compare(), [&](auto& each) { return Holds(each); }));
    const auto run = [&](const auto& op, auto* response) {
      Status status = Run(op, *response);
      response->mutable_header()->set_revision(latest());
      return status;
    };
    for (const auto& op : out.succeeded() ? request.success() : request.failure()) {
      etcdserverpb::ResponseOp& response = *out.add_responses();
      if (op.has_request_range()) {
        HOLDFAST_TRY(run(op.request_range(), response.mutable_response_range()));
      } else if (op.has_request_put()) {
        HOLDFAST_TRY(run(op.request_put(), response.mutable_response_put()));
      } else if (op.has_request_delete_range()) {
        HOLDFAST_TRY(run(op.request_delete_range(), response.mutable_response_delete_range()));
      } else {
        HOLDFAST_TRY(run(op.request_txn(), response.mutable_response_txn()));
        response.mutable_response_txn()->mutable_header()->Clear();
      }
    }
    return {};
  }

  Status Revoke(std::int64_t lease) {
    if (leases.erase(lease) == 0) return errors::kLeaseNotFound;
    dirty = std::erase_if(now, [&](const auto& key) { return key.second.lease() == lease; }) > 0;
    return {};
  }

  Status Compact(const std::string& prefix, std::int64_t at) {
    for (const auto& [earlier, floor] : compactions) {
      if (prefix.starts_with(earlier) && at <= floor) return errors::kCompacted;
    }
    if (at > revision()) return errors::kFutureRevision;
    compactions.emplace_back(prefix, at);
    return {};
  }
};
}  // namespace holdfast
