#pragma once
#include <cstdint>
#include <optional>

#include "tests/sim/fake_disk.h"
#include "tests/sim/workload/clients.h"

namespace holdfast::sim {
struct Backup {
  static constexpr const char* kName = "backup";

  FakeDisk folder;
  std::int64_t revision = 0;
};

// Lists the members and saves backups, at any member, and checks both answers.
class AdminClients {
 public:
  AdminClients(Cluster& cluster, Clients& clients, const Ledger& history);

  [[nodiscard]] const std::optional<Backup>& last_backup() const { return backup_; }

 private:
  void ListMembers();
  void SaveBackup();
  void CheckBackup(const std::string& bytes, std::int64_t least_revision);

  Cluster& cluster_;
  Random& random_;
  Clients& clients_;
  const Ledger& history_;
  std::optional<Backup> backup_;
};
}  // namespace holdfast::sim
