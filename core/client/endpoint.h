#pragma once
#include <cstddef>
#include <memory>

#include "core/api/errors.h"
#include "core/api/service.h"
#include "core/base/instant.h"
#include "core/base/result.h"
#include "core/base/url.h"
#include "core/io/loop.h"
#include "tls/context.h"

// Calls a member, a proxy or etcd over gRPC. One endpoint is one Service with one connection of its
// own; choosing between endpoints and retrying are the caller's business.
namespace holdfast::client {
struct EndpointOptions {
  Url url;
  // A context for tls::Use::kClient; needed if url.tls. Each new connection takes its latest files.
  std::shared_ptr<const tls::Context> tls;
  Duration connect_timeout = 2s;
  std::size_t max_unsent_bytes = 256 << 20;  // Over all calls. A feed stays well below it.
};

// A Service for the loop's thread, which answers from the loop and never inside Serve.
//
// - It connects on the first call, and again on the first call after a failure, with no back-off.
//   Calls wait for that attempt, and fail with errors::kNotSent if it fails.
// - The token, or else the user and password, travel as metadata, as do the deadline and
//   require_leader. A passed deadline ends the call with errors::kDeadlineExceeded.
// - It reads a stream only while the call HasRoom(), and at most 4 MiB ahead.
// - A call that takes parts gets a message of over 1 MiB in parts, as it arrives and at the same
//   pace. If the call is unary and has no room for a minute, it fails. Its deadline is left to its
//   own transport, which may lift it once the answer has begun.
// - Messages given to Call::Deliver queue in order. One that finds `max_unsent_bytes` waiting ends
//   its call with errors::kTooManyRequests.
// - While calls are open it pings after 10 s of silence, and gives up after 10 s more.
// - Destroying it ends its open calls at once, with errors::kNotSent or errors::kConnectionLost,
//   and closes the connection. That may be done from inside one of its callbacks.
//
// The loop must outlive the endpoint.
std::unique_ptr<Service> OpenEndpoint(Loop& loop, EndpointOptions options);
}  // namespace holdfast::client
