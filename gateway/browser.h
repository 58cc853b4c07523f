#pragma once
#include "gateway/http/link.h"
#include "gateway/options.h"

// Keeps web pages from using a server that their visitor's machine can reach.
namespace holdfast::gateway {
// Whether the request may go on. If not it has been answered: with a 403, or as a preflight.
bool AdmitBrowser(const GatewayOptions& options, const Port& port, bool check_host,
                  Exchange& exchange);
}  // namespace holdfast::gateway
