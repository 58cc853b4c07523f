#pragma once
#include <openssl/ssl.h>

#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "tls/context.h"
#include "tls/pem.h"

// Which certificates a context accepts. Private to this module.
namespace holdfast::tls {
// Why a certificate was refused.
struct Refusal {
  int code;  // An X509_V_ERR value, which chooses the alert that the other side gets.
  std::string cause;
};

// Shared by a context and its sessions, from any thread.
class Trust {
 public:
  Trust(Use use, Options options) : use_(use), options_(std::move(options)) {}

  [[nodiscard]] Use use() const { return use_; }
  [[nodiscard]] const Options& options() const { return options_; }
  void set_crls(std::vector<Crl> crls);

  // Judges the other side's certificate. `dialled` is the host that we called, if we did.
  [[nodiscard]] std::optional<Refusal> Judge(X509_STORE_CTX* store,
                                             const std::optional<std::string>& dialled) const;
  [[nodiscard]] std::optional<Refusal> FindRevoked(const STACK_OF(X509) * chain) const;
  // The same two, for a server's chain that came as PEM.
  Status JudgeChain(X509_STORE* anchors, std::string_view pem, const std::string& host) const;
  Status RecheckChain(std::string_view pem) const;

 private:
  [[nodiscard]] std::optional<Refusal> CheckAllowed(X509* certificate) const;
  [[nodiscard]] std::optional<Refusal> CheckPeer(const STACK_OF(X509) * chain) const;

  Use use_;
  Options options_;
  mutable std::mutex mutex_;
  std::vector<Crl> crls_;
};

bool IsAddress(const std::string& host);
}  // namespace holdfast::tls
