#pragma once
#include <cstdint>
#include <span>
#include <string_view>

#include "core/feed/server.h"
#include "proxy/uplink.h"

// What a proxy says about itself. Those that return a call need the upstream's word first: the
// call is to be forwarded, and its end answers the client's.
namespace holdfast::proxy {
struct Figure {
  std::string_view name;  // After "holdfast_proxy_". A counter's ends in "_total".
  std::string_view help;
  std::uint64_t value;
};

void AnswerMetrics(Call& call, const Uplink& uplink, std::span<const Figure> figures);
// Names this proxy as the only member, at its advertised URLs.
void AnswerMemberList(Call& call, const Context& context, const Uplink& uplink);
// Null if it has answered already.
CallPtr AnswerHealth(const CallPtr& call, const Uplink& uplink);
CallPtr AnswerDescribe(const CallPtr& call, const Context& context, const Uplink& uplink,
                       const feed::Server& feeds);
}  // namespace holdfast::proxy
