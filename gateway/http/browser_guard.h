#pragma once
#include "gateway/common/options.h"
#include "gateway/http/client_connection.h"

// Keeps web pages from using a server that their visitor's machine can reach.
namespace holdfast::gateway {
// Returns false if it has answered the request itself, with a 403 or as a CORS preflight.
bool AdmitBrowser(const GatewayOptions& options, const ListenPort& port, bool check_host,
                  Exchange& exchange);
}  // namespace holdfast::gateway
