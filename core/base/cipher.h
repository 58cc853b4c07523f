#pragma once
#include <string>
#include <string_view>

#include "core/base/result.h"

namespace holdfast {
// One TLS session as a filter of bytes. It lets `tls` know no sockets, and `core/io` no OpenSSL.
// Every call may append to `wire` bytes that must reach the other side, on an error too.
class Cipher {
 public:
  virtual ~Cipher() = default;

  // Takes bytes from the other side and appends what they held to `plain`. A client calls it once
  // with no bytes to begin the handshake. An error names its cause and ends the session.
  virtual Status Open(std::string_view received, std::string& plain, std::string& wire) = 0;
  // Only once established().
  virtual Status Seal(std::string_view plain, std::string& wire) = 0;
  virtual void Close(std::string& wire) = 0;

  [[nodiscard]] virtual bool established() const = 0;
  // The common name of the other side's verified certificate; empty if it showed none.
  [[nodiscard]] virtual std::string peer_name() const = 0;
  // Not empty if the other side came to enrol, which is then all that it may do: the certificate,
  // in PEM, whose key it has proved to hold. Nothing else in that certificate has been verified.
  [[nodiscard]] virtual std::string_view enrolling_certificate() const = 0;
  // Judges that certificate against today's trust. Fails with Code::kUnauthenticated once it has
  // been revoked, and with Code::kUnavailable once its CA is no longer trusted.
  virtual Status Recheck() = 0;
};
}  // namespace holdfast
