// The protocol is one datagram, which is not worth loading libsystemd and its libraries for.
#include "core/io/notify.h"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstddef>
#include <cstdlib>

namespace holdfast {
namespace {
std::string_view SocketName() {
  const char* name = std::getenv("NOTIFY_SOCKET");
  return name != nullptr ? name : "";
}
}  // namespace

bool HasServiceManager() {
  const std::string_view name = SocketName();
  return (name.starts_with('/') || name.starts_with('@')) &&
         name.size() <= sizeof(sockaddr_un::sun_path);
}

bool NotifyServiceManager(std::string_view lines) {
  if (!HasServiceManager()) return false;
  sockaddr_un address{};
  address.sun_family = AF_UNIX;
  const std::size_t size = SocketName().copy(address.sun_path, sizeof(address.sun_path));
  if (address.sun_path[0] == '@') address.sun_path[0] = '\0';  // An abstract name.
  const int socket = ::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (socket < 0) return false;
  const ssize_t sent = sendto(socket, lines.data(), lines.size(), MSG_NOSIGNAL,
                              reinterpret_cast<sockaddr*>(&address),
                              static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + size));
  close(socket);
  return sent >= 0;
}
}  // namespace holdfast
