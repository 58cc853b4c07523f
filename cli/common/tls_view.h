#pragma once
#include "core/api/node.pb.h"
#include "tls/context.h"

namespace holdfast::cli {
// Adds one of a process's TLS contexts to what the process reports of them all.
void AddToTlsView(tls::Use use, const tls::Context& context, holdfastpb::TlsView& view);
}  // namespace holdfast::cli
