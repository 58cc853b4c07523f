#pragma once
#include <openssl/ssl.h>

#include <memory>
#include <optional>
#include <string>

#include "core/base/cipher.h"
#include "tls/trust.h"

// One connection's TLS. Private to this module.
namespace holdfast::tls {
// Has the sessions of `context` ask their Trust about certificates.
void VerifyWithSessionTrust(SSL_CTX* context);

// Go ignores a leaf's key usage. In TLS 1.2, OpenSSL will not use an ECDSA certificate whose usage
// lacks digitalSignature. This makes it, if called before anything else looks at the certificate.
void IgnoreKeyUsage(X509* certificate);

// `dialled` is the host that was called; a session without one is the server's end.
std::unique_ptr<Cipher> NewSession(SSL_CTX* context, std::shared_ptr<const CurrentTrust> trust,
                                   std::optional<std::string> dialled);
}  // namespace holdfast::tls
