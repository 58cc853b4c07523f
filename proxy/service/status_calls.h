#pragma once
#include "core/feed/server.h"
#include "proxy/upstream/upstream_connection.h"

// What a proxy says about itself. Those that return a call need the upstream's answer first: the
// call is to be forwarded, and its end answers the client's.
namespace holdfast::proxy {
// Names this proxy as the only member, at its advertised URLs.
void AnswerMemberList(Call& call, const Env& env, const UpstreamConnection& upstream);
// Null if it has answered already.
CallPtr AnswerHealth(const CallPtr& call, const UpstreamConnection& upstream);
CallPtr AnswerDescribe(const CallPtr& call, const Env& env, const UpstreamConnection& upstream,
                       const feed::Server& feeds);
}  // namespace holdfast::proxy
