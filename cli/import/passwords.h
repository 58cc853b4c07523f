#pragma once
#include "cli/import/accounts.h"

namespace holdfast::cli::importing {
// Gives the target's users the passwords that they have at the source, and names on standard error
// those for whom it cannot. etcd's API does not tell the hashes, so they are read from a snapshot,
// which passes through a temporary file. The user as whom the import has logged in to the target
// keeps its password there.
Status CopyPasswords(const Accounts& wanted, ClusterClient& source, ClusterClient& target);
}  // namespace holdfast::cli::importing
