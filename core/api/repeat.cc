#include "core/api/repeat.h"

#include "core/api/wire_scan.h"

namespace holdfast {
namespace {
using wire::ForEachField;

// What it cannot make out counts as a write.
bool TxnOnlyReads(std::string_view txn, int depth) {
  const auto operation_reads = [depth](std::uint64_t kind, std::string_view body, std::uint64_t) {
    return kind == 1 || (kind == 4 && depth > 0 && TxnOnlyReads(body, depth - 1));
  };
  return ForEachField(txn, [&](std::uint64_t field, std::string_view bytes, std::uint64_t) {
    return field == 1 || ((field == 2 || field == 3) && ForEachField(bytes, operation_reads));
  });
}

bool AlarmOnlyReads(std::string_view alarm) {
  return ForEachField(alarm, [](std::uint64_t field, std::string_view, std::uint64_t action) {
    return field != 1 || action == 0;
  });
}
}  // namespace

Repeat RepeatOf(Method method, std::string_view request) {
  using enum Method;
  switch (method) {
    case kTxn:
      return TxnOnlyReads(request, /*depth=*/16) ? Repeat::kHarmless : Repeat::kWithStamp;
    case kAlarm:
      return AlarmOnlyReads(request) ? Repeat::kHarmless : Repeat::kWithStamp;
    case kRange:
    case kRangeStream:
    case kLeaseKeepAlive:
    case kLeaseTimeToLive:
    case kLeaseLeases:
    case kMemberList:
    case kStatus:
    case kDefragment:
    case kHash:
    case kHashKV:
    case kSnapshot:
    case kAuthStatus:
    case kAuthenticate:
    case kUserGet:
    case kUserList:
    case kRoleGet:
    case kRoleList:
    case kLeader:
    case kHealth:
    case kDescribe:
    case kEvents:
    case kMetrics:
    case kOpenSession:
    case kFetch:
    case kTenantGet:
    case kTenantList:
    case kTokenList:
    case kProxyGrants:
    case kExplain:
    case kWatch:
    case kVerify:
    case kDowngrade:
      return Repeat::kHarmless;
    case kMemberAdd:
    case kMemberRemove:
    case kMemberUpdate:
    case kMemberPromote:
    case kMoveLeader:
    case kResync:
    case kClusterInit:
      return Repeat::kNever;
    default:
      return Repeat::kWithStamp;
  }
}
}  // namespace holdfast
