#include "tests/sim/proxy/outsider.h"

#include "core/api/etcd/maintenance.pb.h"
#include "core/api/wire_scan.h"
#include "core/member/restore.h"

namespace holdfast::sim {
namespace {
// It has the name and the URLs of the simulated cluster's first member.
MemberOptions OutsiderOptions() {
  MemberOptions options;
  options.name = "m0";
  options.peer_urls = {"http://m0:2380"};
  options.client_urls = {"http://m0:2379"};
  options.initial_cluster = {{options.name, options.peer_urls}};
  return options;
}
}  // namespace

Outsider::Outsider(Cluster& cluster, const std::string& backup)
    : network_(cluster.scheduler),
      host_(cluster.scheduler, network_.AddPort(), OutsiderOptions(), {}) {
  network_.Attach(host_);
  if (!backup.empty()) {
    FakeDisk folder;
    HOLDFAST_CHECK(folder.Create("backup").ok());
    folder.Overwrite("backup", backup);
    const std::uint64_t id = cluster.scheduler.random.Next();
    HOLDFAST_CHECK(SeedFromBackup(folder, "backup", host_.disk, id, kRevisionJump).ok());
  }
  HOLDFAST_CHECK(host_.Start());
  cluster.scheduler.RunFor(5s);
}

Result<std::string> TakeBackup(Cluster& cluster, Service& server) {
  const auto backup = std::make_shared<std::string>();
  const auto end = std::make_shared<std::optional<Status>>();
  const auto call = std::make_shared<SimCall>(cluster.scheduler, Method::kSnapshot, "");
  call->on_message = [backup](const std::string& message) {
    *backup += wire::FindField(message, etcdserverpb::SnapshotResponse::kBlobFieldNumber);
  };
  call->on_finish = [end](const Status& status) { *end = status; };
  server.Serve(call);
  cluster.scheduler.RunUntil([&] { return end->has_value(); }, 20s);
  HOLDFAST_TRY(end->value_or(Error(Code::kDeadlineExceeded, "the backup did not end")));
  return *backup;
}
}  // namespace holdfast::sim
