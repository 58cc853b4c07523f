#include "tests/sim/workload/admin_clients.h"

#include <fmt/core.h>

#include <memory>

#include "core/api/etcd/cluster.pb.h"
#include "core/api/etcd/maintenance.pb.h"
#include "core/member/restore.h"

namespace holdfast::sim {
namespace pb = etcdserverpb;

AdminClients::AdminClients(Cluster& cluster, Clients& clients, const Ledger& history)
    : cluster_(cluster), random_(cluster.scheduler.random), clients_(clients), history_(history) {
  ListMembers();
  SaveBackup();
}

// Tools wait for "not a learner" before they replace the next member.
void AdminClients::ListMembers() {
  pb::MemberListRequest request;
  request.set_linearizable(random_.Percent(50));
  const Instant since = request.linearizable() ? cluster_.scheduler.now() : Instant();
  const CredentialsPtr caller = random_.Percent(20) ? std::make_shared<Credentials>() : nullptr;
  clients_.Ask(
      clients_.Pick(), Method::kMemberList, request.SerializeAsString(),
      [this, since](const Result<std::string>& answer) {
        if (!answer.ok()) return;
        const auto response = Parse<pb::MemberListResponse>(*answer);
        for (const pb::Member& member : response.members()) {
          if (member.islearner()) {
            cluster_.scheduler.Count("learner listed");
          } else if (!cluster_.invariants.VotedSince(MemberId{member.id()}, since)) {
            cluster_.scheduler.Violation(
                fmt::format("MemberList shows {:x} as a voter, which it is not", member.id()));
          }
        }
      },
      caller);
  clients_.After(random_.Between(0ms, 200ms), [this] { ListMembers(); });
}

void AdminClients::SaveBackup() {
  Service& service = clients_.Pick();
  const auto bytes = std::make_shared<std::string>();
  clients_.Open(
      service, Method::kSnapshot, "",
      [bytes](const std::string& message) {
        *bytes += Parse<pb::SnapshotResponse>(message).blob();
      },
      [this, bytes, least = clients_.LeastStaleRevision(service)](const Status& status) {
        if (status.ok()) CheckBackup(*bytes, least);
      });
  clients_.After(random_.Between(0ms, 2s), [this] { SaveBackup(); });
}

void AdminClients::CheckBackup(const std::string& bytes, std::int64_t least_revision) {
  Backup backup;
  HOLDFAST_CHECK(backup.folder.Create(Backup::kName).value()->Write(0, bytes).ok());
  const Result<StateSummary> summary = ExamineBackup(backup.folder, Backup::kName);
  if (!summary.ok())
    return cluster_.scheduler.Violation("a backup cannot be read: " + summary.error().ToString());
  backup.revision = Raw(summary->revision);
  if (backup.revision < least_revision) {
    return cluster_.scheduler.Violation(
        fmt::format("a stale answer: a backup of revision {}, where {} was the least",
                    backup.revision, least_revision));
  }
  if (summary->keys != history_.Range({}, backup.revision).size())
    return cluster_.scheduler.Violation("a backup does not fit its revision");
  cluster_.scheduler.Count("backup saved");
  backup_ = std::move(backup);
}
}  // namespace holdfast::sim
