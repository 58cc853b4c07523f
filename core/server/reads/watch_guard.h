#pragma once
#include <memory>

#include "core/server/reads/reader_view.h"
#include "core/watch/watch_permit.h"

namespace holdfast {
// Decides which watches one stream may have, when they are created and whenever access changes.
// `member` must outlive the hub.
std::unique_ptr<WatchGuard> MakeWatchGuard(ReaderView& member, const CallInfo& call);
}  // namespace holdfast
