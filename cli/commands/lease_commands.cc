#include <fmt/core.h>

#include "cli/client/lease_renewer.h"
#include "cli/commands/commands.h"
#include "conf/units.h"
#include "core/api/errors.h"
#include "core/api/etcd/lease.pb.h"

namespace holdfast::cli {
namespace {
// Sends a request about the lease that the command names.
template <typename Response, typename Request>
Result<Response> AskAbout(Session& session, Method method, Request request) {
  HOLDFAST_ASSIGN(const auto id, ParseLease(session.words[0]));
  request.set_id(id);
  return session.Ask<Response>(method, request);
}

Outcome ShowLease(Session& session, std::int64_t id, std::int64_t ttl) {
  Grid grid{{"LEASE", "TTL"}, {{LeaseText(id)}}};
  if (session.format == Format::kTable) grid.rows[0].push_back(conf::FormatDuration(ttl * 1s));
  return session.Show(grid, fmt::format(R"({{"id":"{}","ttl":{}}})", LeaseText(id), ttl));
}

Outcome Grant(Session& session) {
  const std::string& word = session.words[0];
  const auto ttl = conf::ParseDuration(conf::ParseNumber(word) ? word + "s" : word);
  if (!ttl) return UsageError(Quoted(word) + " is neither seconds nor a duration such as 5m");
  pb::LeaseGrantRequest request;
  request.set_ttl(Seconds(*ttl));
  const auto lease = session.Ask<pb::LeaseGrantResponse>(Method::kLeaseGrant, request);
  HOLDFAST_TRY(lease);
  return ShowLease(session, lease->id(), lease->ttl());
}

Outcome Revoke(Session& session) {
  const auto answer =
      AskAbout<pb::LeaseRevokeResponse>(session, Method::kLeaseRevoke, pb::LeaseRevokeRequest());
  HOLDFAST_TRY(answer);
  return session.Say("OK", fmt::format(R"({{"revision":{}}})", answer->header().revision()));
}

Outcome TimeToLive(Session& session) {
  pb::LeaseTimeToLiveRequest request;
  request.set_keys(true);
  const auto lease =
      AskAbout<pb::LeaseTimeToLiveResponse>(session, Method::kLeaseTimeToLive, request);
  HOLDFAST_TRY(lease);
  if (lease->ttl() < 0) return errors::kLeaseNotFound;
  Row row{LeaseText(lease->id()), std::to_string(lease->ttl()),
          std::to_string(lease->grantedttl())};
  row.insert(row.end(), lease->keys().begin(), lease->keys().end());
  return session.Show({{"LEASE", "SECONDS LEFT", "GRANTED", "KEYS"}, {row}}, MessageJson(*lease));
}

Outcome ListLeases(Session& session) {
  HOLDFAST_ASSIGN(const auto list, session.Ask<pb::LeaseLeasesResponse>(Method::kLeaseLeases));
  Grid grid{{"LEASE"}, {}};
  for (const pb::LeaseStatus& lease : list.leases()) grid.rows.push_back({LeaseText(lease.id())});
  return session.Show(grid, MessageJson(list));
}

Outcome KeepAlive(Session& session) {
  const auto lease = AskAbout<pb::LeaseKeepAliveResponse>(session, Method::kLeaseKeepAlive,
                                                          pb::LeaseKeepAliveRequest());
  HOLDFAST_TRY(lease);
  if (lease->ttl() <= 0) return errors::kLeaseNotFound;
  HOLDFAST_TRY(ShowLease(session, lease->id(), lease->ttl()));
  if (session.values.Switch("once")) return Exit::kOk;
  const LeaseRenewer renewer(
      session, lease->id(), lease->ttl() * 1s, [](BootTime) {},
      [&](const Error& error) { session.Finish(error); });
  return session.RunUntilFinished().error();
}
}  // namespace

// clang-format off
std::vector<Command> LeaseCommands() { return {
  {"lease grant", "TTL", 1, 1, "Make a lease, and print its id.",
   "lease=$(holdfast lease grant 30s)\nholdfast put app/alive yes --lease $lease",
   InSession<Grant>},
  {"lease keep-alive", "ID", 1, 1, "Renew a lease until stopped. Exit 3 if it ends.",
   "holdfast lease keep-alive $lease", InSession<KeepAlive>,
   {{"once", Kind::kSwitch, "false", "Renew it once, and exit."}}},
  {"lease timetolive", "ID", 1, 1, "Show the time that a lease has left, and its keys.",
   "holdfast lease timetolive $lease", InSession<TimeToLive>},
  {"lease list", "", 0, 0, "List leases.", "holdfast lease list", InSession<ListLeases>},
  {"lease revoke", "ID", 1, 1, "End a lease, and delete its keys.",
   "holdfast lease revoke $lease", InSession<Revoke>},
  {"lock", "NAME [-- COMMAND...]", 1, kAnyNumber,
   "Run a command under a lock. If the lock is lost, stop it and exit 8.",
   "holdfast lock jobs/backup -- ./backup.sh\n"
   "holdfast lock jobs/backup --wait 1s -- sh -c 'echo $HOLDFAST_FENCING_TOKEN'",
   InSession<RunUnderLock>,
   {{"ttl", Kind::kDuration, "10s", "How long the lock outlives this process, should it die."},
    {"wait", Kind::kDuration, "", "Exit 4 if the lock is not free within this time; 0s only tries."},
    {"hold", Kind::kDuration, "",
     "Keep the lock for at least this long, even if the command and this process end sooner."}}},
}; }
// clang-format on
}  // namespace holdfast::cli
