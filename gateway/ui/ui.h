#pragma once
#include <string_view>

#include "gateway/http/exchange.h"

// The console at /ui. Its files are the same for everybody and hold no data, so they need no
// credentials. All that it shows, the browser fetches from /v1 with the viewer's own.
namespace holdfast::gateway {
bool IsUiPath(std::string_view path);
// Answers a GET or HEAD at once.
void ServeUi(Exchange& exchange);
}  // namespace holdfast::gateway
