#pragma once
#include <memory>
#include <optional>
#include <string>

#include "core/base/cipher.h"
#include "tls/trust.h"

// One connection's TLS. Private to this module.
namespace holdfast::tls {
// Has the sessions of `context` ask their Trust about certificates.
void VerifyWithSessionTrust(SSL_CTX* context);

// `dialled` is the host that was called; a session without one is the server's end.
std::unique_ptr<Cipher> NewSession(SSL_CTX* context, std::shared_ptr<const Trust> trust,
                                   std::optional<std::string> dialled);
}  // namespace holdfast::tls
