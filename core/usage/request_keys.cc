#include "core/usage/request_keys.h"

#include "core/api/wire_scan.h"

namespace holdfast {
namespace {
constexpr std::size_t kMaxCountedPrefixBytes = 128;

// The key is field 1 of every message that has one. `end_field` is zero if it has no range.
RequestKeys KeysIn(std::string_view message, std::uint64_t end_field) {
  RequestKeys keys;
  wire::ForEachField(message, [&](std::uint64_t field, std::string_view bytes, std::uint64_t) {
    if (field == 1) keys.key = bytes;
    if (field == end_field && field != 0) keys.end = bytes;
    return true;
  });
  return keys;
}

// Fields 1 to 3 of a TxnRequest are its compares and its two lists. Those of a RequestOp are a
// range, a put and a deletion.
RequestKeys KeysOfTxn(std::string_view txn) {
  constexpr std::uint64_t kEndOfCompare = 64;
  RequestKeys keys;
  wire::ForEachField(txn, [&](std::uint64_t field, std::string_view part, std::uint64_t) {
    if (field == 1) {
      if (keys.key.empty()) keys = KeysIn(part, kEndOfCompare);
      return true;
    }
    wire::ForEachField(part, [&](std::uint64_t kind, std::string_view op, std::uint64_t) {
      if (kind <= 3) keys = KeysIn(op, kind == 2 ? 0 : 2);
      return false;
    });
    return false;
  });
  return keys;
}

// A FetchRequest has the store's own keys.
RequestKeys KeysOfFetch(std::string_view fetch, std::string_view jail) {
  RequestKeys keys = KeysIn(wire::FindField(fetch, 1), 2);
  if (!keys.key.starts_with(jail)) return {};
  keys.key.remove_prefix(jail.size());
  const bool bounded = !keys.end.empty() && keys.end.starts_with(jail);
  keys.end = bounded ? keys.end.substr(jail.size()) : std::string_view("\0", 1);
  return keys;
}

// Field 2 of these requests says whether the key is a prefix. A load's steps always have one.
RequestKeys KeysOfHistoryCall(Method method, std::string_view request) {
  RequestKeys keys = KeysIn(request, 0);
  keys.prefix = method == Method::kStageLoad || wire::FindNumber(request, 2) != 0;
  return keys;
}

bool IsPrefixRange(const RequestKeys& keys) {
  if (keys.prefix) return true;
  const std::string_view key = keys.key;
  const std::string_view end = keys.end;
  return !key.empty() && key.size() == end.size() &&
         key.starts_with(end.substr(0, end.size() - 1)) &&
         static_cast<unsigned char>(key.back()) + 1 == static_cast<unsigned char>(end.back());
}
}  // namespace

std::optional<RequestKeys> KeysOfRequest(Method method, std::string_view request,
                                         std::string_view jail) {
  using enum Method;
  RequestKeys keys;
  switch (method) {
    case kRange:
    case kRangeStream:
    case kDeleteRange:
      keys = KeysIn(request, 2);
      break;
    case kPut:
      keys = KeysIn(request, 0);
      break;
    case kTxn:
      keys = KeysOfTxn(request);
      break;
    case kFetch:
      keys = KeysOfFetch(request, jail);
      break;
    case kListChanges:
    case kRevisionAt:
    case kPlanRevert:
    case kRevert:
    case kStageLoad:
    case kLoad:
      keys = KeysOfHistoryCall(method, request);
      break;
    default:
      break;
  }
  if (keys.key.empty() && keys.end.empty() && !keys.prefix) return std::nullopt;
  return keys;
}

std::string_view CountedPrefix(const RequestKeys& keys, std::string_view own) {
  const std::string_view key = keys.key.substr(0, kMaxCountedPrefixBytes);
  const bool owned = !own.empty() && key.starts_with(own);
  std::size_t size = owned ? own.size() : 0;
  for (int levels = owned ? 1 : 2; levels > 0; --levels) {
    const std::size_t slash = key.find('/', size + 1);
    if (slash == std::string_view::npos) return IsPrefixRange(keys) ? key : key.substr(0, size);
    size = slash + 1;
  }
  return key.substr(0, size);
}

std::string_view WithoutPort(std::string_view address) {
  std::size_t size = address.size();
  while (size > 0 && address[size - 1] >= '0' && address[size - 1] <= '9') --size;
  return size > 0 && address[size - 1] == ':' ? address.substr(0, size - 1) : address;
}
}  // namespace holdfast
