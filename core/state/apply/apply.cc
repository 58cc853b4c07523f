#include "core/state/apply/apply.h"

#include <array>
#include <type_traits>

#include "core/api/errors.h"
#include "core/api/etcd/maintenance.pb.h"
#include "core/api/parse.h"
#include "core/api/wire.h"
#include "core/auth/permission_check.h"
#include "core/state/apply/handlers.h"
#include "core/state/apply/host_commands.h"

namespace holdfast {
namespace {
namespace pb = etcdserverpb;

template <typename Request>
Status ParseAndCall(ApplyContext& context, Status (*apply)(ApplyContext&, Request&)) {
  std::remove_const_t<Request> request;
  HOLDFAST_TRY(ParseMessage(context.command.request, request));
  return apply(context, request);
}

// Adapts a handler that takes its request as a message.
template <auto kApply>
Status Parsed(ApplyContext& context) {
  return ParseAndCall(context, kApply);
}

Status ApplyAlarm(ApplyContext& context, const pb::AlarmRequest& request) {
  if (request.alarm() != pb::NOSPACE && request.alarm() != pb::CORRUPT) return {};
  auto& alarms = context.store.alarms;
  const std::pair alarm{static_cast<Alarm>(request.alarm()), MemberId{request.memberid()}};
  auto& manual = context.store.manual_alarms;
  const bool by_member = context.command.principal.proof == Proof::kMember;
  if (request.action() == pb::AlarmRequest::ACTIVATE) {
    if (alarms.insert(alarm).second) manual.erase(alarm);
    if (context.command.limits && !by_member && alarm.first == Alarm::kNoSpace) {
      manual.insert(alarm);
    }
  } else {
    if (request.action() != pb::AlarmRequest::DEACTIVATE || (by_member && manual.contains(alarm))) {
      return {};
    }
    manual.erase(alarm);
    if (alarms.erase(alarm) == 0) return {};
  }
  pb::AlarmResponse response;
  pb::AlarmMember& member = *response.add_alarms();
  member.set_memberid(request.memberid());
  member.set_alarm(request.alarm());
  context.body = response.SerializeAsString();
  return {};
}

Status ApplyOpenSession(ApplyContext& context) {
  const std::uint64_t id = Raw(context.entry.index);
  HOLDFAST_TRY(
      context.store.sessions.Open(id, context.who.user, context.who.root, context.entry.clock));
  wire::AppendNumber(context.body, 2, id);
  return {};
}

Status ApplyExtendLogins(ApplyContext& context) {
  context.store.logins.Extend(context.command.request);
  return {};
}

struct Handler {
  Op op;
  std::optional<Method> method;  // Empty for a command that only members propose.
  Status (*apply)(ApplyContext&);
  bool touches_keys = false;  // If so, the CORRUPT alarm refuses it.
};

constexpr std::array kHandlers{
    Handler{Op::kPut, Method::kPut, ApplyPut, true},
    Handler{Op::kDeleteRange, Method::kDeleteRange, ApplyDeleteRange, true},
    Handler{Op::kTxn, Method::kTxn, ApplyTxn, true},
    Handler{Op::kCompact, Method::kCompact, Parsed<ApplyCompact>, true},
    Handler{Op::kLeaseGrant, Method::kLeaseGrant, Parsed<ApplyLeaseGrant>, true},
    Handler{Op::kLeaseRevoke, Method::kLeaseRevoke, Parsed<ApplyLeaseRevoke>, true},
    Handler{Op::kRenew, std::nullopt, ApplyRenew},
    Handler{Op::kExpire, std::nullopt, ApplyExpire},
    Handler{Op::kAlarm, Method::kAlarm, Parsed<ApplyAlarm>},
    Handler{Op::kOpenSession, Method::kOpenSession, ApplyOpenSession},
    Handler{Op::kAuthEnable, Method::kAuthEnable, ApplyAuthEnable},
    Handler{Op::kAuthDisable, Method::kAuthDisable, ApplyAuthDisable},
    Handler{Op::kUserAdd, Method::kUserAdd, Parsed<ApplyUserAdd>},
    Handler{Op::kUserDelete, Method::kUserDelete, Parsed<ApplyUserDelete>},
    Handler{Op::kUserChangePassword, Method::kUserChangePassword, Parsed<ApplyUserChangePassword>},
    Handler{Op::kUserGrantRole, Method::kUserGrantRole, Parsed<ApplyUserGrantRole>},
    Handler{Op::kUserRevokeRole, Method::kUserRevokeRole, Parsed<ApplyUserRevokeRole>},
    Handler{Op::kRoleAdd, Method::kRoleAdd, Parsed<ApplyRoleAdd>},
    Handler{Op::kRoleDelete, Method::kRoleDelete, Parsed<ApplyRoleDelete>},
    Handler{Op::kRoleGrantPermission, Method::kRoleGrantPermission,
            Parsed<ApplyRoleGrantPermission>},
    Handler{Op::kRoleRevokePermission, Method::kRoleRevokePermission,
            Parsed<ApplyRoleRevokePermission>},
    Handler{Op::kAuthInit, Method::kAuthInit, ApplyAuthInit},
    Handler{Op::kTenantAdd, Method::kTenantAdd, Parsed<ApplyTenantAdd>},
    Handler{Op::kTenantSet, Method::kTenantSet, Parsed<ApplyTenantSet>},
    Handler{Op::kTenantRemove, Method::kTenantRemove, Parsed<ApplyTenantRemove>, true},
    Handler{Op::kTokenCreate, Method::kTokenCreate, Parsed<ApplyTokenCreate>},
    Handler{Op::kTokenRevoke, Method::kTokenRevoke, Parsed<ApplyTokenRevoke>},
    Handler{Op::kProxyGrant, Method::kProxyGrant, Parsed<ApplyProxyGrant>},
    Handler{Op::kProxyRevoke, Method::kProxyRevoke, Parsed<ApplyProxyRevoke>},
    Handler{Op::kImport, Method::kImport, Parsed<ApplyImport>, true},
    Handler{Op::kCompactUnowned, std::nullopt, Parsed<ApplyCompactUnowned>, true},
    Handler{Op::kExtendLogins, std::nullopt, ApplyExtendLogins},
    Handler{Op::kRevert, Method::kRevert, Parsed<ApplyRewrite>, true},
    Handler{Op::kStageLoad, Method::kStageLoad, Parsed<ApplyStageLoad>, true},
    Handler{Op::kLoad, Method::kLoad, Parsed<ApplyRewrite>, true},
    Handler{Op::kEnrol, std::nullopt, ApplyEnrol},
    Handler{Op::kHostRevoke, Method::kHostRevoke, ApplyHostRevoke},
    Handler{Op::kEnrolTokenCreate, Method::kEnrolTokenCreate, ApplyEnrolTokenCreate},
    Handler{Op::kEnrolTokenRevoke, Method::kEnrolTokenRevoke, ApplyEnrolTokenRevoke},
    Handler{Op::kAuthorityReplace, Method::kAuthorityReplace, ApplyAuthorityReplace},
    Handler{Op::kRecordAuthorities, std::nullopt, ApplyRecordAuthorities},
    Handler{Op::kTenantApply, Method::kTenantApply, Parsed<ApplyTenantApply>},
    Handler{Op::kTenantPut, Method::kTenantPut, Parsed<ApplyTenantPut>},
    Handler{Op::kTokenIssue, Method::kTokenIssue, Parsed<ApplyTokenCreate>},
    Handler{Op::kLogOut, Method::kLogOut, ApplyLogOut},
};

constexpr bool InOpOrder() {
  for (std::size_t i = 0; i < kHandlers.size(); ++i) {
    if (static_cast<std::size_t>(kHandlers[i].op) != i + 1) return false;
  }
  return kHandlers.back().op == Op::kLast;
}
static_assert(InOpOrder());

// Renewals wait for the end of an import too: the source cluster may still end the lease.
bool RefusedDuringImport(const Handler& handler) {
  if (handler.op == Op::kImport || handler.op == Op::kCompact || handler.op == Op::kCompactUnowned)
    return false;
  return handler.touches_keys || handler.op == Op::kRenew;
}

holdfastpb::Author::Kind AuthorKindOf(const Command& command) {
  using holdfastpb::Author;
  if (command.op == Op::kImport) return Author::IMPORT;
  switch (command.principal.proof) {
    case Proof::kPassword:
      return Author::PASSWORD;
    case Proof::kToken:
      return Author::TOKEN;
    case Proof::kCertificate:
      return Author::CERTIFICATE;
    case Proof::kMember:
      return Author::EXPIRY;
    default:
      return Author::ANONYMOUS;
  }
}

// Once revisions have stamps, all do. A proposer that has yet to hear of the level gives no time.
void StampRevisions(MvccStore& keys, Revision before, const Command& command) {
  using holdfastpb::Author;
  if (keys.revision() == before || std::max(command.time, keys.summary().time) == Duration())
    return;
  thread_local std::string author;  // Reused, to spare its allocation.
  author.clear();
  const Principal& principal = command.principal;
  wire::AppendNumber(author, Author::kKindFieldNumber, AuthorKindOf(command));
  if (!principal.user.empty()) wire::AppendBytes(author, Author::kUserFieldNumber, principal.user);
  if (principal.proof == Proof::kToken) {
    wire::AppendNumber(author, Author::kTokenIdFieldNumber, principal.serial);
  }
  if (!command.address.empty()) {
    wire::AppendBytes(author, Author::kAddressFieldNumber, command.address);
  }
  keys.Stamp(before, command.time, author);
}

Result<Outcome> Run(ApplyContext context) {
  const Command& command = context.command;
  const Handler& handler = kHandlers.at(static_cast<std::size_t>(command.op) - 1);
  if (handler.method) {
    HOLDFAST_TRY(Authorize(context.who, *handler.method, command.request));
  } else if (command.principal.proof != Proof::kMember) {
    return errors::kPermissionDenied;
  }
  if (handler.touches_keys && context.store.Alarmed(Alarm::kCorrupt)) return errors::kCorrupt;
  if (context.store.importing && RefusedDuringImport(handler)) return errors::kImporting;
  if (context.store.keys->deleting() && CountsAllKeys(command.op))
    return errors::kDeletionUnfinished;
  const MvccStore* const keys = context.store.keys.get();
  const Revision before = keys->revision();
  HOLDFAST_TRY(handler.apply(context));
  context.store.keys->Commit();
  // The copy that an import swaps in has no history.
  if (context.store.keys.get() == keys) StampRevisions(*context.store.keys, before, command);
  return Outcome{context.store.keys->revision(), std::move(context.body), false,
                 std::move(context.large), context.partial};
}
}  // namespace

Result<Outcome> ApplyCommand(Store& store, const Command& command, EntryInfo entry, bool wanted) {
  const Result<IdentityPtr> who = store.access.Identify(command.principal);
  HOLDFAST_TRY(who);
  const bool stamped = command.stamp.session != 0;
  const std::size_t kept = stamped ? SessionTable::kMaxAnswerBytes + 1 : 0;
  const auto run = [&] {
    return Run({store, command, **who, entry, wanted ? kWholeAnswer : kept, {}});
  };
  return stamped ? store.sessions.Once(command.stamp, (*who)->user, entry.clock, run) : run();
}

std::optional<Op> OpOf(Method method) {
  for (const Handler& handler : kHandlers) {
    if (handler.method == method) return handler.op;
  }
  return std::nullopt;
}
}  // namespace holdfast
