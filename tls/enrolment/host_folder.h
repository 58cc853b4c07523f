#pragma once
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "core/base/enrolment/signer.h"
#include "tls/context.h"

namespace holdfast::tls {
struct EnrolledHost {
  std::string stem;  // DIR/NAME, as for --tls.
  std::string role;
  std::vector<std::string> hosts{};  // Where a member is dialled.
  // What the host is to trust, and the id of the token that says so. Both are empty without one.
  std::string pin{};
  std::string token_id{};

  [[nodiscard]] std::string name() const;
  [[nodiscard]] std::string folder() const;
};

// What a host's files hold. Times are in seconds since 1970.
struct Holdings {
  // Whether it has a certificate for its role and hosts, from a CA of its bundle, and in date.
  [[nodiscard]] bool UsableAt(std::int64_t now) const {
    return fit && now >= valid_from && now < expires_at;
  }

  bool fit = false;  // All that, but for the dates.
  std::int64_t valid_from = 0;
  std::int64_t expires_at = 0;
  Duration lifetime{};
  std::string issuer;                    // These are fingerprints.
  std::vector<std::string> authorities;  // The newest last.
  bool can_sign = false;                 // It is a member, and holds the key of one of those.
  bool holds_newest_key = false;
  bool new_token = false;  // It has a token that it has not enrolled or renewed with yet.
};

// The files of a host that enrols: NAME.key, NAME.crt, NAME.token-id and ca.crt, and for a member
// ca.key. Every method but signer() blocks, and they must not run at the same time.
class HostFolder {
 public:
  // Makes the folder and the key if need be. `crl_file` need not exist.
  static Result<std::unique_ptr<HostFolder>> Open(EnrolledHost host, const std::string& crl_file);
  virtual ~HostFolder() = default;

  // Null unless it is a member's.
  virtual Signer* signer() = 0;
  virtual Result<Holdings> Read() = 0;
  // A token's pin counts only until the token has been used, as that CA may be replaced later.
  virtual Result<std::shared_ptr<Context>> Dialler(Logger& log) = 0;
  // Takes the texts of an EnrolResponse, unless the certificate would not work here.
  virtual Status Store(const std::string& chain, const std::string& authorities,
                       const std::string& authority_keys) = 0;
  // For a member that can_sign: issues its own certificate, without the cluster.
  virtual Status SignOwn() = 0;
};
}  // namespace holdfast::tls
