#pragma once
#include <functional>

#include "core/api/service.h"

namespace holdfast::proxy {
// Serves a LeaseKeepAlive stream by forwarding each renewal alone, so that the stream outlives any
// one upstream. All the renewals of a turn travel in one message. Answers keep their order. A
// stream with 65,536 of them unanswered or unread is ended.
//
// `forward` must only queue the renewal that it is given.
void ServeKeepAlive(const CallPtr& call, std::function<void(CallPtr)> forward);
}  // namespace holdfast::proxy
