#pragma once
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "tls/chain.h"
#include "tls/context.h"
#include "tls/pem.h"

// Which certificates a context accepts. Private to this module.
namespace holdfast::tls {
// The ALPN name by which both ends agree that a connection is for enrolment.
constexpr std::string_view kEnrolmentProtocol = "holdfast-enrol";

// One version of the CA bundle and the revocation lists. It never changes, and suits any thread.
class Trust {
 public:
  // A context that dials, and has no `authorities`, trusts the system's roots. With a `pin`, which
  // may be empty, it is one for enrolment and does not.
  Trust(Use use, Options options, const Chain& authorities, std::vector<Crl> crls,
        std::optional<std::string> pin = {});

  [[nodiscard]] Use use() const { return use_; }
  [[nodiscard]] const Options& options() const { return options_; }
  [[nodiscard]] bool enrols() const { return pin_.has_value(); }

  // Judges what the other side showed. `dialled` is the host that we called, if we did.
  [[nodiscard]] Verdict Judge(const Chain& shown, const std::optional<std::string>& dialled) const;
  // For a connection that an earlier Trust let in. Dates do not count, or else no connection could
  // outlive a renewal.
  [[nodiscard]] Verdict Recheck(const Chain& shown, End end) const;
  // Judges our own certificate as the other side would, if it had the same settings.
  [[nodiscard]] Verdict JudgeOwn(const Chain& own, End end) const;
  [[nodiscard]] const std::set<std::string>& revoked_serials() const { return revoked_serials_; }

 private:
  [[nodiscard]] Verdict Verify(const Chain& shown, const ChainRules& rules) const;
  [[nodiscard]] Verdict CheckAllowed(const X509* certificate) const;
  [[nodiscard]] Verdict CheckPeer(const Chain& chain) const;
  [[nodiscard]] Verdict JudgeIssuer(const Chain& shown) const;

  Use use_;
  Options options_;
  Owned<X509_STORE, X509_STORE_free> anchors_;
  std::vector<Crl> crls_;
  std::set<std::string> revoked_serials_;
  std::optional<std::string> pin_;
};

// The Trust that is in force. A context shares it with its sessions, on any thread.
class CurrentTrust {
 public:
  [[nodiscard]] std::shared_ptr<const Trust> get() const {
    const std::lock_guard lock(mutex_);
    return trust_;
  }
  void set(std::shared_ptr<const Trust> trust) {
    const std::lock_guard lock(mutex_);
    trust_ = std::move(trust);
  }
  void set_revoked(std::shared_ptr<const RevokedNames> names) {
    const std::lock_guard lock(mutex_);
    revoked_ = std::move(names);
  }
  // The names are kept apart from the Trust, so that checking every connection is quick.
  [[nodiscard]] Verdict CheckName(const X509* certificate) const;

 private:
  mutable std::mutex mutex_;
  std::shared_ptr<const Trust> trust_;
  std::shared_ptr<const RevokedNames> revoked_;
};
}  // namespace holdfast::tls
