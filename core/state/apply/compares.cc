#include "core/state/apply/compares.h"

#include <algorithm>

namespace holdfast {
namespace {
namespace pb = etcdserverpb;

bool Satisfies(const pb::Compare& compare, const Record::Fields& fields) {
  std::strong_ordering order = std::strong_ordering::equal;
  switch (compare.target()) {
    case pb::Compare::VERSION:
      order = fields.version <=> compare.version();
      break;
    case pb::Compare::CREATE:
      order = Raw(fields.create_revision) <=> compare.create_revision();
      break;
    case pb::Compare::MOD:
      order = Raw(fields.mod_revision) <=> compare.mod_revision();
      break;
    case pb::Compare::VALUE:
      order = fields.value <=> std::string_view(compare.value());
      break;
    case pb::Compare::LEASE:
      order = Raw(fields.lease) <=> compare.lease();
      break;
    default:
      break;
  }
  switch (compare.result()) {
    case pb::Compare::EQUAL:
      return std::is_eq(order);
    case pb::Compare::NOT_EQUAL:
      return std::is_neq(order);
    case pb::Compare::GREATER:
      return std::is_gt(order);
    case pb::Compare::LESS:
      return std::is_lt(order);
    default:
      return false;
  }
}

KeyRange RangeOf(const Identity& who, const pb::Compare& compare) {
  return who.Locate(KeyRange::FromWire(compare.key(), compare.range_end()));
}

RecordPart PartOf(const pb::Compare& compare) {
  return compare.target() == pb::Compare::VALUE ? RecordPart::kWhole : RecordPart::kMetadata;
}

// A missing key has zeros, but no value that could be compared.
bool HoldsWithoutKeys(const pb::Compare& compare) {
  return compare.target() != pb::Compare::VALUE && Satisfies(compare, {});
}

void ListRangeCompares(const pb::TxnRequest& txn, std::vector<const pb::Compare*>& out) {
  for (const pb::Compare& compare : txn.compare()) {
    if (!compare.range_end().empty()) out.push_back(&compare);
  }
  for (const auto* branch : {&txn.success(), &txn.failure()}) {
    for (const pb::RequestOp& op : *branch) {
      if (op.has_request_txn()) ListRangeCompares(op.request_txn(), out);
    }
  }
}
}  // namespace

bool CompareHolds(const Store& store, const Identity& who, const pb::Compare& compare) {
  bool any = false;
  const auto holds = [&](const Record& record) {
    any = true;
    return Satisfies(compare, record.fields());
  };
  const MvccStore& keys = *store.keys;
  const bool all = keys.Scan(RangeOf(who, compare), keys.revision(), holds, PartOf(compare));
  return any ? all : HoldsWithoutKeys(compare);
}

std::optional<RangeVerdicts> CheckRangeCompares(const Store& store, const Identity& who,
                                                const pb::TxnRequest& txn,
                                                std::vector<RangeCheck>& checks) {
  std::vector<const pb::Compare*> compares;
  ListRangeCompares(txn, compares);
  checks.resize(compares.size());
  // Looking at a key is quicker than deleting it.
  std::size_t budget = 2 * std::min<std::size_t>(store.slice_keys, 1 << 30);
  RangeVerdicts verdicts;
  for (std::size_t i = 0; i < compares.size(); ++i) {
    const pb::Compare& compare = *compares[i];
    const auto holds = [&](const Record& record) { return Satisfies(compare, record.fields()); };
    const std::optional<bool> all =
        checks[i].Step(store.keys, RangeOf(who, compare), PartOf(compare), holds, budget);
    if (!all) return std::nullopt;
    verdicts.emplace(&compare, *all);
  }
  for (auto& [compare, verdict] : verdicts) {
    if (store.keys->tree().Sum(RangeOf(who, *compare)).keys == 0) {
      verdict = HoldsWithoutKeys(*compare);
    }
  }
  return verdicts;
}
}  // namespace holdfast
