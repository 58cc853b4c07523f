#pragma once
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "core/api/service.h"
#include "core/auth/principal.h"
#include "core/auth/secrets.h"
#include "core/base/ids.h"

// The commands that log entries carry. Old logs must replay to the same state, so none of this may
// change its meaning: new behaviour takes a new Op or a new format.
namespace holdfast {
enum class Op : std::uint8_t {
  kPut = 1,
  kDeleteRange = 2,
  kTxn = 3,
  kCompact = 4,
  kLeaseGrant = 5,
  kLeaseRevoke = 6,
  kRenew = 7,
  kExpire = 8,
  kAlarm = 9,
  kOpenSession = 10,
  kAuthEnable = 11,
  kAuthDisable = 12,
  kUserAdd = 13,
  kUserDelete = 14,
  kUserChangePassword = 15,
  kUserGrantRole = 16,
  kUserRevokeRole = 17,
  kRoleAdd = 18,
  kRoleDelete = 19,
  kRoleGrantPermission = 20,
  kRoleRevokePermission = 21,
  kAuthInit = 22,
  kTenantAdd = 23,
  kTenantSet = 24,
  kTenantRemove = 25,
  kTokenCreate = 26,
  kTokenRevoke = 27,
  kProxyGrant = 28,
  kProxyRevoke = 29,
  kImport = 30,          // From feature level 3.
  kCompactUnowned = 31,  // From feature level 4. Compacts the keys that are no tenant's.
  kExtendLogins = 32,    // From feature level 4.
  // From feature level 5.
  kRevert = 33,
  kStageLoad = 34,
  kLoad = 35,
  kEnrol = 36,
  kHostRevoke = 37,
  kEnrolTokenCreate = 38,
  kEnrolTokenRevoke = 39,
  kAuthorityReplace = 40,
  kRecordAuthorities = 41,
  kTenantApply = 42,
  kTenantPut = 43,
  kTokenIssue = 44,
  kLogOut = 45,
  kLast = kLogOut,
};

// Its result depends on how many keys a tenant or the store has, so it waits for sliced deletions.
constexpr bool CountsAllKeys(Op op) {
  return (op >= Op::kTenantAdd && op <= Op::kTenantRemove) || op == Op::kImport;
}

// What the proposer allows a command to cost, so that every member judges it by the same numbers.
struct Limits {
  std::int64_t work = 0;  // These two are as in RequestCost.
  std::int64_t stored = 0;
  std::int64_t quota = 0;  // The proposer's --quota-backend-bytes, or 0 for none.
};

// The string views point into the log entry, or into whatever the proposer encodes it from.
struct Command {
  Op op{};
  Principal principal{};
  SessionStamp stamp{};
  // What the proposer adds: Secrets for a change to access, the prefix of a member's compaction, or
  // a RewritePlan.
  std::string_view extra{};
  std::string_view request{};  // As the caller sent it, but never with a password.
  // Every command has them from feature level 4, and is then applied by that level's rules.
  std::optional<Limits> limits{};
  // From feature level 5, with `limits`: the proposer's time since 1970, and where an anonymous
  // caller called from.
  Duration time{};
  std::string_view address{};
};

std::string EncodeCommand(const Command& command);
// Empty if it is malformed, or from a later release.
std::optional<Command> DecodeCommand(std::string_view data);

// The principal of the commands that a member proposes on its own behalf.
inline Principal MemberPrincipal() { return {Proof::kMember, {}, 0, {}}; }

// Values that the proposer computes, because they are random or slow. Each command uses the ones it
// needs.
struct Secrets {
  std::string password_hash;
  TokenPrint token;
  std::string signing_key;
  // The proposer's clock, in seconds since 1970. Every change to access has it from feature level
  // 5, and is then applied by that level's rules.
  std::optional<std::int64_t> time{};
};
std::string EncodeSecrets(const Secrets& secrets);
Secrets DecodeSecrets(std::string_view extra);

// The request of Op::kRenew is any number of these. Its answer has one Renewed for each.
struct Renewal {
  Principal principal;
  LeaseId lease{};
};
void AppendRenewal(std::string& out, const Principal& principal, LeaseId lease);
Renewal ReadRenewal(ByteReader& reader);

// The lease's TTL, 0 if there is no such lease, or empty if the caller may not renew it.
using Renewed = std::optional<std::int64_t>;
void AppendRenewed(std::string& out, Renewed renewed);
Renewed ReadRenewed(ByteReader& reader);

void AppendTime(std::string& out, ClusterTime time);
ClusterTime ReadTime(ByteReader& reader);
}  // namespace holdfast
