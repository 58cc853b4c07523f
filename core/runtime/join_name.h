#pragma once
#include <string>
#include <vector>

#include "core/base/result.h"
#include "core/base/url.h"

namespace holdfast {
// Every address behind a --join name: those of HOST:PORT, or, for a name with no port, of each
// target of its SRV records. It blocks. At most kMaxJoinAddresses.
constexpr std::size_t kMaxJoinAddresses = 32;
Result<std::vector<Url>> ResolveJoinName(const std::string& name, bool tls);

// The targets and ports in a DNS answer.
std::vector<Url> ReadSrvAnswer(std::string_view answer);
}  // namespace holdfast
