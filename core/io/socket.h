#pragma once
// For core/io alone: Asio is slow to compile.
#include "core/io/loop_impl.h"

#include <boost/asio/generic/stream_protocol.hpp>

#include "core/io/connection.h"

namespace holdfast {
using Socket = boost::asio::generic::stream_protocol::socket;
using Endpoint = boost::asio::generic::stream_protocol::endpoint;

// The address of a Unix socket, or of a host given in numbers. Empty if it takes a name lookup.
Result<std::vector<Endpoint>> LiteralEndpoints(const Url& url);
Error SystemError(int number);
// Only the host and the port are set.
Url UrlOf(const Endpoint& endpoint);
std::unique_ptr<Connection> Adopt(Loop& loop, Socket socket, const Endpoint& remote);
}  // namespace holdfast
