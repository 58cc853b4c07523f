#pragma once
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/cipher.h"
#include "core/base/logger.h"
#include "core/base/result.h"

// TLS 1.2 and up, as filters of bytes. A Context holds what its files last said when they were
// whole and valid, and makes a Cipher for each connection. It is safe to use from any thread.
namespace holdfast::tls {
enum class Use : std::uint8_t {
  kServer,  // The client port of a member or a proxy. Offers h2 and http/1.1.
  kClient,  // Dials such a port.
  kPeer,    // Both ends of the links between members.
};

enum class Version : std::uint8_t { kTls12, kTls13 };

// etcd's settings for one port. Every file is PEM; a CRL may be DER too.
struct Options {
  std::string cert_file;
  std::string key_file;
  // Shown when dialling, in place of the pair above.
  std::string client_cert_file;
  std::string client_key_file;
  // When dialling without one, the system's roots are trusted.
  std::string trusted_ca_file;
  std::string crl_file;
  bool crl_may_be_absent = false;  // Until it first appears.
  // Refuses a caller without a trusted certificate. Without it, a certificate is optional, and is
  // verified if there is a trusted_ca_file.
  bool client_cert_auth = false;
  // A certificate admits its holder, but Cipher::peer_name does not say who that is.
  bool ignore_names = false;
  // If either is not empty, the other side's certificate must have one of these common names, or
  // be valid for one of these hosts.
  std::vector<std::string> allowed_names;
  std::vector<std::string> allowed_hosts;
  // A peer's certificate must be from a CA that `holdfast cert` made, whatever else is trusted.
  bool own_authority_only = false;
  // Encrypts without asking who was dialled, as auto-TLS must.
  bool skip_verify = false;
  bool http1 = false;  // A client then does not ask for HTTP/2.
  // Our own certificate is from auto-TLS, so nobody is expected to verify it.
  bool self_signed = false;
  // Our certificate is short-lived, so it counts as expiring only in the last quarter of its life.
  bool renews_itself = false;
  // A server lets in callers who come to enrol: see Cipher::enrolling_certificate.
  bool takes_enrolment = false;
  // Where we are dialled, as far as that is known. A new certificate must not lose any of these.
  std::vector<std::string> own_hosts;
  Version min_version = Version::kTls12;
  Version max_version = Version::kTls13;
  std::vector<std::string> cipher_suites;  // IANA's names, as etcd takes them.
};

// What an operator should know of a context's files. Each text is empty while all is well.
struct Report {
  // The first end among its certificates and trusted CAs, in seconds since 1970, or else zero.
  std::int64_t expires_at = 0;
  std::string expiring;      // Whose that is, once it is within 30 days or overdue for renewal.
  std::string unfit;         // Why the other side will refuse our certificate.
  std::string not_reloaded;  // Why a file that has changed is not in force.
  // Digests that do not depend on order, by which nodes can be compared. Empty for none.
  std::string authorities;
  std::string revocations;
  std::uint32_t revoked = 0;
  bool takes_revocations = false;  // A list is named, though it may not exist yet.
};

// Common names whose certificates are refused, each with the fingerprint of the one key that passes
// all the same, if there is one.
using RevokedNames = std::map<std::string, std::string>;

// For dialling a member in order to enrol. The texts are PEM.
struct EnrolmentDialling {
  std::string certificate;  // Any that is for our key.
  std::string key;
  std::string authorities;  // May be empty.
  std::string pin;          // The fingerprint of a further CA, which the member must show.
};

class Context {
 public:
  // The error names the file and what is wrong with it. `log` must outlive the context.
  static Result<std::shared_ptr<Context>> Load(Use use, Options options, Logger& log);
  // Its connections accept any member, whatever its host and the clock, and nobody else.
  static Result<std::shared_ptr<Context>> ForEnrolment(const EnrolmentDialling& dialling,
                                                       Logger& log);
  virtual ~Context() = default;

  // For a connection that was accepted. A Cipher may outlive its context.
  [[nodiscard]] virtual std::unique_ptr<Cipher> Accept() const = 0;
  // For a connection dialled to `host`, a name or an address, which its certificate must cover.
  // Between peers, an empty one stands for any member.
  [[nodiscard]] virtual std::unique_ptr<Cipher> Connect(std::string_view host) const = 0;
  // What Connect shows, as PEM. Empty if it has no certificate.
  [[nodiscard]] virtual std::string client_certificate() const = 0;
  // Whether one of its own certificates has this common name.
  [[nodiscard]] virtual bool Shows(const std::string& name) const = 0;
  // Replaces the names that the cluster has revoked. It does not block.
  virtual void Revoke(std::shared_ptr<const RevokedNames> names) = 0;

  // Reads the files again, so it blocks: call it on a worker, about once a second. Files that are
  // bad or half written leave the old ones in force, with one line in the log. So does a
  // certificate that cannot do what the old one does. It also warns of certificates near their end.
  virtual void Reload() = 0;
  // As of the last Reload.
  [[nodiscard]] virtual Report report() const = 0;
  // Rises each time that Reload takes new files, and with each Revoke. Whoever holds connections
  // looks at it on a timer, and calls Cipher::Recheck on each of them when it has changed.
  [[nodiscard]] virtual std::uint64_t generation() const = 0;
};
}  // namespace holdfast::tls
