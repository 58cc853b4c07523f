#include "core/state/mvcc/reads/range_answer.h"

#include <algorithm>
#include <limits>

#include "core/api/errors.h"
#include "core/api/etcd/kv.pb.h"
#include "core/api/parse.h"
#include "core/api/wire.h"

namespace holdfast {
namespace {
using etcdserverpb::RangeRequest;

// Of RangeResponse.
constexpr std::uint32_t kMoreField = 3;
constexpr std::uint32_t kCountField = 4;

bool Within(Revision revision, Revision low, Revision high) {
  return revision >= low && (high == Revision() || revision <= high);
}
}  // namespace

Result<RangeQuery> RangeQuery::From(const RangeRequest& request) {
  if (request.key().empty()) return errors::kEmptyKey;
  if (!RangeRequest::SortOrder_IsValid(request.sort_order()) ||
      !RangeRequest::SortTarget_IsValid(request.sort_target())) {
    return errors::kInvalidSort;
  }
  return RangeQuery{.range = KeyRange::FromWire(request.key(), request.range_end()),
                    .revision = Revision(std::max<std::int64_t>(request.revision(), 0)),
                    .limit = std::max<std::int64_t>(request.limit(), 0),
                    .sort_by = static_cast<Target>(request.sort_target()),
                    .descending = request.sort_order() == RangeRequest::DESCEND,
                    .serializable = request.serializable(),
                    .keys_only = request.keys_only(),
                    .count_only = request.count_only(),
                    .min_mod = Revision(request.min_mod_revision()),
                    .max_mod = Revision(request.max_mod_revision()),
                    .min_create = Revision(request.min_create_revision()),
                    .max_create = Revision(request.max_create_revision())};
}

// With one object to return, the query is never moved.
Result<RangeQuery> RangeQuery::Parse(std::string_view request) {
  RangeRequest message;
  const Status parsed = ParseMessage(request, message);
  Result<RangeQuery> query = parsed.ok() ? From(message) : Result<RangeQuery>(parsed.error());
  if (!query.ok() || message.separator().empty()) return query;
  if (!query->in_key_order() || query->filters() || query->count_only) {
    query = errors::kBadArgument.Because("a separator cannot go with a sort, a filter or a count");
    return query;
  }
  query->separator = message.separator();
  query->prefix_size = message.prefix_size();
  return query;
}

void AppendRecord(std::string& out, std::uint32_t field, const Record& record,
                  std::size_t prefix_size, bool with_value) {
  if (prefix_size == 0 && with_value) return wire::AppendBytes(out, field, record.encoded());
  Record::Fields fields = record.fields();
  fields.key.remove_prefix(prefix_size);
  if (!with_value) fields.value = {};
  wire::AppendBytes(out, field, Record::Make(fields)->encoded());
}

bool RangeAnswer::Passes(const Record& record) const {
  return Within(record.mod_revision(), query_.min_mod, query_.max_mod) &&
         Within(record.create_revision(), query_.min_create, query_.max_create);
}

bool RangeAnswer::Before(const Record& left, const Record& right) const {
  const std::strong_ordering order = [&] {
    switch (query_.sort_by) {
      case RangeQuery::Target::kVersion:
        return left.version() <=> right.version();
      case RangeQuery::Target::kCreate:
        return left.create_revision() <=> right.create_revision();
      case RangeQuery::Target::kMod:
        return left.mod_revision() <=> right.mod_revision();
      case RangeQuery::Target::kValue:
        return left.value() <=> right.value();
      case RangeQuery::Target::kKey:
        break;
    }
    return left.key() <=> right.key();
  }();
  if (std::is_eq(order)) return left.key() < right.key();
  return query_.descending ? std::is_gt(order) : std::is_lt(order);
}

void RangeAnswer::Add(const Record& record, std::string& out) {
  if (query_.filters() && !Passes(record)) return;
  more_ = ++taken_ > query_.limit && query_.limit > 0;
  if (!sorts()) {
    const bool with_value = !query_.keys_only && Folder(record).empty();
    if (!more_) AppendRecord(out, query_.records_field, record, prefix_size_, with_value);
    return;
  }
  const auto order = [this](const RecordPtr& left, const RecordPtr& right) {
    return query_.limit > 0 ? Before(*left, *right) : Before(*right, *left);
  };
  held_.emplace_back(&record);
  std::push_heap(held_.begin(), held_.end(), order);
  if (more_) {
    std::pop_heap(held_.begin(), held_.end(), order);
    held_.pop_back();
  }
}

bool RangeAnswer::Drain(std::string& out, std::size_t size) {
  const auto after = [this](const RecordPtr& left, const RecordPtr& right) {
    return Before(*right, *left);
  };
  if (!std::exchange(draining_, true) && query_.limit > 0) {
    std::make_heap(held_.begin(), held_.end(), after);
  }
  while (!held_.empty() && out.size() < size) {
    std::pop_heap(held_.begin(), held_.end(), after);
    AppendRecord(out, query_.records_field, *held_.back(), prefix_size_, !query_.keys_only);
    held_.pop_back();
  }
  return held_.empty();
}

void RangeAnswer::Finish(std::int64_t count, std::string& out) {
  Drain(out, std::numeric_limits<std::size_t>::max());
  wire::AppendNumber(out, kMoreField, more_);
  if (query_.separator.empty()) wire::AppendNumber(out, kCountField, count);
}
}  // namespace holdfast
