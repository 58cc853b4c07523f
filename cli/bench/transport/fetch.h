#pragma once
#include <string>
#include <string_view>

#include "core/client/client.h"

namespace holdfast::cli::bench {
// The body of an HTTP GET, of at most 16 MiB, with the client's certificate and timeout. It sends
// no token or password. It runs the loop, so no callback may call it.
Result<std::string> Fetch(Loop& loop, const client::ClientOptions& options, const Url& url,
                          std::string_view path);
}  // namespace holdfast::cli::bench
