#pragma once
#include "cli/common/dial_config.h"
#include "core/io/loop.h"

namespace holdfast::cli::importing {
// etcd keeps v2 keys in a store of their own, which no import can copy in full, as the v2 API does
// not list hidden keys. This asks each endpoint for them. It fails if there are any, or if they
// need a login, unless `skip` is set. Whatever it lets pass in doubt, it says on standard error.
Status CheckV2Keys(Loop& loop, const DialConfig& source, bool skip);
}  // namespace holdfast::cli::importing
