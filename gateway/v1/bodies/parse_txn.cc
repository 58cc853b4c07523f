// Reads a transaction. Nothing is guessed or skipped: a mistyped condition must not become a write
// with no condition.
#include <absl/strings/str_join.h>

#include <vector>

#include "core/api/key_range.h"
#include "core/base/logger.h"
#include "gateway/common/base64.h"
#include "gateway/json/document.h"
#include "gateway/v1/bodies/json.h"

namespace holdfast::gateway {
namespace {
namespace json = boost::json;
namespace pb = etcdserverpb;

// Reads the members of a JSON object by name. It keeps the first error, which Finish returns.
class ObjectReader {
 public:
  ObjectReader(const json::object& object, std::string place)
      : object_(object), place_(std::move(place)) {}

  // Null counts as absent.
  const json::value* Take(std::string_view name) {
    known_.emplace_back(name);
    const json::value* found = nullptr;
    for (const json::key_value_pair& member : object_) {
      if (!IsSameName(member.key(), name) || member.value().is_null()) continue;
      if (std::exchange(found, &member.value()) != nullptr)
        Refuse(Quoted(name) + " is given twice");
    }
    return found;
  }

  std::optional<std::string> Text(std::string_view name) {
    const json::value* value = Take(name);
    if (value == nullptr || !Expect(value->is_string(), name, "a string", *value))
      return std::nullopt;
    return std::string(value->get_string());
  }

  // Reads bytes, as text under `name` or as base64 under NAME_base64.
  std::optional<std::string> Bytes(const std::string& name) {
    std::optional<std::string> text = Text(name);
    const std::optional<std::string> encoded = Text(name + "_base64");
    if (!encoded) return text;
    if (text) Refuse("give " + name + " or " + name + "_base64, not both");
    text = DecodeBase64(*encoded);
    if (!text) Refuse(name + "_base64 is not base64");
    return text;
  }

  std::optional<bool> Boolean(std::string_view name) {
    const json::value* value = Take(name);
    if (value == nullptr || !Expect(value->is_bool(), name, "true or false", *value))
      return std::nullopt;
    return value->get_bool();
  }

  std::optional<std::int64_t> Number(std::string_view name) {
    const json::value* value = Take(name);
    if (value == nullptr) return std::nullopt;
    const auto number = AsInteger<std::int64_t>(*value);
    Expect(number && *number >= 0, name, "a whole number, 0 or more", *value);
    return number;
  }

  // "0" is no lease.
  std::optional<LeaseId> Lease() {
    const json::value* value = Take("lease");
    if (value == nullptr) return std::nullopt;
    if (*value == "0") return kNoLease;
    const auto lease = value->is_string() ? ParseLease(value->get_string()) : std::nullopt;
    Expect(lease.has_value(), "lease", "a lease id, which is a string in hex", *value);
    return lease;
  }

  // Sets key and range_end from "key" and "prefix".
  template <typename Message>
  void Keys(Message& request) {
    const std::optional<std::string> key = Bytes("key");
    const bool prefix = Boolean("prefix").value_or(false);
    if (!key || (key->empty() && !prefix)) return RefuseMissingField("key");
    const KeyRange range = KeyRange::WithPrefix(*key);
    request.set_key(prefix ? range.WireKey() : *key);
    if (prefix) request.set_range_end(range.WireEnd());
  }

  // Calls `read` for the object under `name`, with its ObjectReader. False if there is none.
  template <typename Read>
  bool Object(std::string_view name, Read read) {
    const json::value* value = Take(name);
    if (value != nullptr) Enter(*value, std::string(name), read);
    return value != nullptr;
  }

  // The same for each object of a list.
  template <typename Read>
  void List(std::string_view name, Read read) {
    const json::value* value = Take(name);
    if (value == nullptr || !Expect(value->is_array(), name, "a list", *value)) return;
    const json::array& items = value->get_array();
    for (std::size_t i = 0; i < items.size() && status_.ok(); ++i) {
      Enter(items[i], std::string(name) + "[" + std::to_string(i) + "]", read);
    }
  }

  void RefuseMissingField(std::string_view name) { Refuse(Quoted(name) + " is missing or empty"); }
  void Refuse(const std::string& why) {
    if (status_.ok()) status_ = ErrorHere(why);
  }

  // An unknown name comes first, as it is the likely cause of any other mistake.
  Status Finish() {
    for (const json::key_value_pair& member : object_) {
      const auto matches = [&](const std::string& name) { return IsSameName(member.key(), name); };
      if (std::any_of(known_.begin(), known_.end(), matches)) continue;
      return ErrorHere("unknown field " + Quoted(member.key()) +
                       "; the fields here are: " + absl::StrJoin(known_, ", "));
    }
    return status_;
  }

 private:
  template <typename Read>
  void Enter(const json::value& value, const std::string& name, Read& read) {
    if (!Expect(value.is_object(), name, "an object", value)) return;
    ObjectReader inner(value.get_object(), place_.empty() ? name : place_ + "." + name);
    read(inner);
    if (status_.ok()) status_ = inner.Finish();
  }

  bool Expect(bool holds, std::string_view name, std::string_view what, const json::value& value) {
    if (!holds) Refuse(WrongType(name, what, value).message);
    return holds;
  }

  [[nodiscard]] Error ErrorHere(const std::string& why) const {
    return {Code::kInvalidArgument, place_.empty() ? why : "in " + place_ + ": " + why};
  }

  const json::object& object_;
  std::string place_;
  std::vector<std::string> known_;
  Status status_;
};

void ReadCondition(ObjectReader& in, pb::Compare& out) {
  in.Keys(out);
  const std::optional<std::string> op = in.Text("op");
  if (op == "!=") out.set_result(pb::Compare::NOT_EQUAL);
  if (op == "<") out.set_result(pb::Compare::LESS);
  if (op == ">") out.set_result(pb::Compare::GREATER);
  if (op && op != "=" && op != "==" && out.result() == pb::Compare::EQUAL) {
    in.Refuse(R"("op" must be one of "=", "!=", "<" and ">")");
  }
  int targets = 0;
  const auto target = [&](pb::Compare::CompareTarget which) -> pb::Compare& {
    ++targets;
    out.set_target(which);
    return out;
  };
  if (const auto value = in.Bytes("value")) target(pb::Compare::VALUE).set_value(*value);
  if (const auto n = in.Number("mod_revision")) target(pb::Compare::MOD).set_mod_revision(*n);
  if (const auto n = in.Number("create_revision"))
    target(pb::Compare::CREATE).set_create_revision(*n);
  if (const auto n = in.Number("version")) target(pb::Compare::VERSION).set_version(*n);
  if (const auto lease = in.Lease()) target(pb::Compare::LEASE).set_lease(Raw(*lease));
  if (const auto exists = in.Boolean("exists")) {
    if (op) in.Refuse(R"("exists" takes no "op")");
    target(pb::Compare::CREATE).set_create_revision(0);
    out.set_result(*exists ? pb::Compare::GREATER : pb::Compare::EQUAL);
  }
  if (targets != 1) {
    in.Refuse(
        "a condition needs exactly one of exists, value, mod_revision, create_revision, version "
        "and lease");
  }
}

void ReadPut(ObjectReader& in, pb::PutRequest& out) {
  out.set_key(in.Bytes("key").value_or(""));
  if (out.key().empty()) in.RefuseMissingField("key");
  const std::optional<std::string> value = in.Bytes("value");
  value ? out.set_value(*value) : in.Refuse(R"("value" is missing)");
  const std::optional<LeaseId> lease = in.Lease();
  out.set_lease(Raw(lease.value_or(kNoLease)));
  out.set_ignore_lease(in.Boolean("ignore_lease").value_or(false));
  if (lease && out.ignore_lease()) in.Refuse("give lease or ignore_lease, not both");
}

void ReadGet(ObjectReader& in, pb::RangeRequest& out) {
  in.Keys(out);
  out.set_keys_only(in.Boolean("keys").value_or(false));
  out.set_limit(in.Number("limit").value_or(0));
}

void ReadDelete(ObjectReader& in, pb::DeleteRangeRequest& out) {
  in.Keys(out);
  const bool everything = out.key() == std::string(1, '\0') && out.range_end() == out.key();
  if (in.Boolean("all").value_or(false) != everything) {
    in.Refuse(everything ? R"(this would delete every key; add "all": true if you mean it)"
                         : R"("all" goes only with an empty key and "prefix": true)");
  }
}

void ReadTxn(ObjectReader& in, pb::TxnRequest& out);

void ReadOperation(ObjectReader& in, pb::RequestOp& out) {
  int kinds = 0;
  kinds += in.Object("put", [&](ObjectReader& put) { ReadPut(put, *out.mutable_request_put()); });
  kinds += in.Object("get", [&](ObjectReader& get) { ReadGet(get, *out.mutable_request_range()); });
  kinds += in.Object(
      "delete", [&](ObjectReader& del) { ReadDelete(del, *out.mutable_request_delete_range()); });
  kinds += in.Object("txn", [&](ObjectReader& txn) { ReadTxn(txn, *out.mutable_request_txn()); });
  if (kinds != 1) in.Refuse("an operation needs exactly one of put, get, delete and txn");
}

void ReadTxn(ObjectReader& in, pb::TxnRequest& out) {
  in.List("if", [&](ObjectReader& condition) { ReadCondition(condition, *out.add_compare()); });
  in.List("then", [&](ObjectReader& operation) { ReadOperation(operation, *out.add_success()); });
  in.List("else", [&](ObjectReader& operation) { ReadOperation(operation, *out.add_failure()); });
}
}  // namespace

Result<pb::TxnRequest> ParseTxn(std::string_view json) {
  JsonDocument document;
  HOLDFAST_TRY(document.Parse(json));
  HOLDFAST_TRY(document.RefuseRepeatedNames(json));
  ObjectReader members(document.root(), "");
  pb::TxnRequest txn;
  ReadTxn(members, txn);
  HOLDFAST_TRY(members.Finish());
  return txn;
}
}  // namespace holdfast::gateway
