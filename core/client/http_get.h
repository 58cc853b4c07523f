#pragma once
#include <memory>
#include <string>
#include <string_view>

#include "core/base/result.h"
#include "core/base/url.h"
#include "core/io/loop.h"
#include "tls/context.h"

// One GET on a connection of its own, with no token or password. Each function runs the loop until
// the response ends, so no callback may call it.
namespace holdfast::client {
struct HttpGet {
  Url url;
  std::string_view path;
  std::shared_ptr<const tls::Context> tls;  // Needed for https. It must offer the version in use.
  Duration timeout;
  std::size_t max_bytes;  // Reading stops soon after this many.
};

// As much as arrived.
struct HttpResponse {
  std::string status;  // Such as "200". Empty if none came.
  std::string body;
  Status end;  // Why it is not whole.
};

HttpResponse GetOverHttp1(Loop& loop, const HttpGet& get);
HttpResponse GetOverHttp2(Loop& loop, const HttpGet& get);
}  // namespace holdfast::client
