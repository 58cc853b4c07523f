#pragma once
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/base/instant.h"
#include "core/base/result.h"

// A certificate authority that lives in one folder: ca.crt, ca.key, ca.crl once something has been
// revoked, and NAME.crt with NAME.key for each holder. Keys are P-256, readable by their owner
// only.
namespace holdfast::tls {
// Only a member's certificate passes as a peer, and a client's cannot serve.
enum class Role : std::uint8_t { kMember, kProxy, kClient };

// What is left out is as in the holder's last certificate.
struct Holder {
  std::string name;  // The common name, and so the user; also the stem of the two files.
  // For a new holder: a member if it has hosts, and otherwise a client.
  std::optional<Role> role;
  // The names and addresses at which it is dialled. For a new proxy: those of loopback.
  std::vector<std::string> hosts;
  Duration lifetime = 24h * 365;
  bool new_key = false;
};

struct Issued {
  Role role = Role::kClient;
  std::vector<std::string> hosts;
  bool renewed = false;  // The name had a certificate before.
  bool new_key = false;
};

// Makes the folder if need be. Never replaces an authority.
Status CreateAuthority(const std::string& folder, Duration lifetime);
// Renews if the holder exists. That keeps its key, which need not be in the folder, so that only
// one file changes under a running server. A holder that is revoked or changes its role gets a new
// key.
Result<Issued> Issue(const std::string& folder, const Holder& holder);
// Adds every certificate that this folder has issued under the name to ca.crl.
Status Revoke(const std::string& folder, const std::string& name);
// Whether the file holds only authorities that CreateAuthority made.
bool IsOwnAuthority(const std::string& ca_file);

// For auto-TLS: makes the two files unless they hold a pair that has not expired.
Status EnsureSelfSigned(const std::string& cert_file, const std::string& key_file,
                        const std::vector<std::string>& hosts, Duration lifetime);
}  // namespace holdfast::tls
