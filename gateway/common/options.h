#pragma once
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/base/instant.h"
#include "core/base/url.h"

namespace holdfast {
struct GatewayOptions {
  std::vector<Url> listen_urls;
  // These serve /metrics, /health, /livez, /readyz and /version, and nothing else.
  std::vector<Url> metrics_urls;
  bool reuse_port = false;
  // For Unix sockets; see ListenOptions.
  std::optional<std::uint32_t> socket_mode;
  std::string socket_owner;
  // Stands in for the credentials of a caller who shows none, on loopback and Unix sockets.
  std::string default_token;
  // If set, says from any thread why clients will refuse our certificate. /readyz then fails.
  std::function<std::string()> certificate_problem;
  // Threads for connections, TLS and encoding. With 0, the Service's thread does that work.
  std::size_t io_threads = 0;
  bool enable_v2 = false;  // etcd's v2 API.
  bool enable_ui = true;   // The console at /ui.

  // etcd's --max-request-bytes. The Service enforces it; the gateway refuses, without buffering
  // it, a message that is more than 512 KiB larger.
  std::size_t max_request_bytes = std::size_t{1536} * 1024;
  // The limit for each HTTP/2 connection. A client holds further calls back, as HTTP/2 requires.
  std::uint32_t max_concurrent_streams = 100'000;
  // Connections beyond this are refused. 0 means as many as the limit on open files allows.
  std::size_t max_connections = 0;
  // The memory for requests that are arriving or waiting, over all connections. Beyond it, large
  // requests are refused.
  std::size_t max_buffered_bytes = std::size_t{512} * 1024 * 1024;
  // The memory for unread answers, over all connections. Beyond it, each connection may leave only
  // 1 MiB unread.
  std::size_t max_unsent_bytes = std::size_t{1024} * 1024 * 1024;

  // Origins whose pages may call us, as "https://host:port" or "*".
  std::vector<std::string> cors;
  // Host names that plain-text listeners answer to besides localhost and addresses, or "*". While
  // it is empty only loopback listeners look at the name.
  std::vector<std::string> host_whitelist;
  // The hosts in the URLs that this server advertises, which it always answers to.
  std::vector<std::string> advertised_hosts;

  // An HTTP/2 client that has been silent for the interval is pinged, and must then be heard within
  // the timeout. With zero for either, none is pinged.
  Duration keepalive_interval = 2h;
  Duration keepalive_timeout = 20s;
  // A client that keeps pinging more often than this, with nothing sent to it, is disconnected.
  Duration keepalive_min_time{};

  // The time for each request's headers. For the first, it includes the TLS handshake.
  Duration header_timeout = 10s;
  // The time for the whole body of a request that is not a stream.
  Duration body_timeout = 60s;
  // How long a connection with no open call is kept.
  Duration idle_timeout = 30min;
  // How often a quiet watch under /v1 sends a progress line.
  Duration progress_interval = 10s;
  // How long Drain waits for calls in flight.
  Duration drain_timeout = 5s;
};
}  // namespace holdfast
