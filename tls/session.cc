#include "tls/session.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>

#include <array>
#include <ctime>
#include <utility>

#include "tls/names.h"
#include "tls/signing.h"

namespace holdfast::tls {
namespace {
constexpr char kAlertRecord = 21;
constexpr char kHandshakeRecord = 22;
constexpr std::string_view kPlainAnswer =
    "HTTP/1.0 400 Bad Request\r\nContent-Type: text/plain\r\nContent-Length: 40\r\n"
    "Connection: close\r\n\r\nplain HTTP on a TLS port: use https://\r\n";

std::string CauseOf(int reason) {
  switch (reason) {
    case SSL_R_PEER_DID_NOT_RETURN_A_CERTIFICATE:
      return "no certificate: the other side showed none, and one is required";
    case SSL_R_TLSV13_ALERT_CERTIFICATE_REQUIRED:
      return "no certificate: the other side requires one from us";
    case SSL_R_TLSV1_ALERT_UNKNOWN_CA:
    case SSL_R_TLSV1_ALERT_DECRYPT_ERROR:
      return "unknown CA: the other side does not trust the issuer of our certificate";
    case SSL_R_SSLV3_ALERT_CERTIFICATE_EXPIRED:
      return "the other side says that our certificate has expired";
    case SSL_R_SSLV3_ALERT_CERTIFICATE_REVOKED:
      return "the other side says that our certificate is revoked";
    case SSL_R_SSLV3_ALERT_UNSUPPORTED_CERTIFICATE:
      return "wrong use: the other side does not take our kind of certificate on this port";
    case SSL_R_SSLV3_ALERT_BAD_CERTIFICATE:
    case SSL_R_SSLV3_ALERT_CERTIFICATE_UNKNOWN:
      // Go sends this one alert whatever it disliked.
      return "the other side refused our certificate: wrong name, or a reason that its log gives";
    case SSL_R_SSLV3_ALERT_HANDSHAKE_FAILURE:
      return "the other side gave up: no certificate from us, or no cipher suite in common";
    case SSL_R_UNSUPPORTED_PROTOCOL:
    case SSL_R_TLSV1_ALERT_PROTOCOL_VERSION:
      return "the two sides allow no TLS version in common";
    case SSL_R_NO_SHARED_CIPHER:
      return "the two sides allow no cipher suite in common";
    default:
      return TakeOpenSslReason();
  }
}

// A connection outlives its certificate. But the cluster forgets a host 30 days after that has
// ended, and the proxy's name could then come to mean a user, or a proxy with other grants.
Verdict CheckNotForgotten(const X509* certificate) {
  constexpr Duration kLongestOverrun = 28 * 24h;
  if (RoleOf(certificate) != Role::kProxy ||
      std::time(nullptr) < SecondsOf(X509_get0_notAfter(certificate)) + kLongestOverrun / 1s)
    return std::nullopt;
  return Refusal{X509_V_ERR_CERT_HAS_EXPIRED,
                 "it was made with a certificate that ended four weeks ago"};
}

class Session final : public Cipher {
 public:
  Session(SSL_CTX* context, std::shared_ptr<const CurrentTrust> trust,
          std::optional<std::string> dialled)
      : ssl_(SSL_new(context)), trust_(std::move(trust)), dialled_(std::move(dialled)) {
    BIO* bio = BIO_new(Transport());
    HOLDFAST_CHECK(ssl_ != nullptr && bio != nullptr);
    BIO_set_data(bio, this);
    SSL_set_bio(ssl_.get(), bio, bio);
    SSL_set_app_data(ssl_.get(), this);
    if (!dialled_) {
      SSL_set_accept_state(ssl_.get());
      return;
    }
    SSL_set_connect_state(ssl_.get());
    if (!dialled_->empty() && !IsAddress(*dialled_)) {
      // Go hangs up on a name with a final dot.
      const std::string name = dialled_->substr(0, dialled_->find_last_not_of('.') + 1);
      SSL_set_tlsext_host_name(ssl_.get(), name.c_str());
    }
  }

  Status Open(std::string_view received, std::string& plain, std::string& wire) override {
    if (failure_) return *failure_;
    if (!received.empty() && !std::exchange(heard_, true) && received[0] != kHandshakeRecord &&
        received[0] != kAlertRecord) {
      if (dialled_) return Fail("the other side speaks plain HTTP, not TLS: use http://");
      wire.append(kPlainAnswer);
      return Fail("plain HTTP on a TLS port: the other side must use https://");
    }
    input_ = received;
    output_ = &wire;
    ERR_clear_error();
    std::array<char, SSL3_RT_MAX_PLAIN_LENGTH> block;
    std::size_t size = 0;
    while (SSL_read_ex(ssl_.get(), block.data(), block.size(), &size) == 1) {
      plain.append(block.data(), size);
    }
    established_ = established_ || SSL_is_init_finished(ssl_.get()) == 1;
    used_ = used_ || !plain.empty();
    const int problem = SSL_get_error(ssl_.get(), 0);
    if (problem == SSL_ERROR_WANT_READ) return {};
    if (problem == SSL_ERROR_ZERO_RETURN)
      return Error(Code::kCancelled, "closed by the other side");
    return Fail(refusal_.empty() ? CauseOf(ERR_GET_REASON(ERR_peek_error())) : refusal_);
  }

  Status Seal(std::string_view plain, std::string& wire) override {
    if (failure_) return *failure_;
    if (plain.empty()) return {};
    output_ = &wire;
    ERR_clear_error();
    std::size_t size = 0;
    if (SSL_write_ex(ssl_.get(), plain.data(), plain.size(), &size) == 1) return {};
    return Fail(TakeOpenSslReason());
  }

  void Close(std::string& wire) override {
    if (failure_ || !established_) return;
    output_ = &wire;
    SSL_shutdown(ssl_.get());
    ERR_clear_error();
  }

  [[nodiscard]] bool established() const override { return established_; }

  [[nodiscard]] std::string peer_name() const override { return peer_name_; }
  [[nodiscard]] std::string_view enrolling_certificate() const override { return enrolling_; }

  Status Recheck() override {
    const std::shared_ptr<const Trust> trust = trust_->get();
    if (accepted_.empty()) return {};
    Verdict refusal = trust_->CheckName(accepted_[0].get());
    if (!refusal && accepted_by_.lock() != trust)
      refusal = trust->Recheck(accepted_, dialled_ ? End::kServer : End::kClient);
    if (!refusal && !dialled_) refusal = CheckNotForgotten(accepted_[0].get());
    if (refusal) {
      const bool revoked = refusal->code == X509_V_ERR_CERT_REVOKED;
      return Error(revoked ? Code::kUnauthenticated : Code::kUnavailable, "TLS session ended",
                   refusal->cause);
    }
    accepted_by_ = trust;
    return {};
  }

  static int Judge(X509_STORE_CTX* store, void* /*argument*/) {
    auto* ssl =
        static_cast<SSL*>(X509_STORE_CTX_get_ex_data(store, SSL_get_ex_data_X509_STORE_CTX_idx()));
    auto& session = *static_cast<Session*>(SSL_get_app_data(ssl));
    const std::shared_ptr<const Trust> trust = session.trust_->get();
    Chain shown = ToChain(X509_STORE_CTX_get0_untrusted(store));
    X509* leaf = shown.at(0).get();
    if (trust->use() != Use::kServer) IgnoreKeyUsage(leaf);
    if (session.dialled_ && trust->options().skip_verify) return 1;
    if (!session.dialled_ && session.AgreedToEnrol()) {
      // The handshake goes on to prove that the caller holds this key.
      session.enrolling_ = ToPem({shown[0]});
      return session.enrolling_.empty() ? 0 : 1;
    }
    Verdict refusal = trust->Judge(shown, session.dialled_);
    if (trust->enrols() && !session.AgreedToEnrol())
      refusal = {X509_V_ERR_INVALID_PURPOSE, "it is not a member that runs with --enrol"};
    if (!refusal) refusal = session.trust_->CheckName(leaf);
    if (refusal) {
      session.refusal_ = refusal->cause;
      X509_STORE_CTX_set_error(store, refusal->code);
      return 0;
    }
    if (!trust->options().ignore_names)
      session.peer_name_ = NameField(X509_get_subject_name(leaf), NID_commonName);
    session.accepted_ = std::move(shown);
    session.accepted_by_ = trust;
    return 1;
  }

 private:
  [[nodiscard]] bool AgreedToEnrol() const {
    const unsigned char* name = nullptr;
    unsigned size = 0;
    SSL_get0_alpn_selected(ssl_.get(), &name, &size);
    return std::string_view(reinterpret_cast<const char*>(name), size) == kEnrolmentProtocol;
  }

  Error Fail(const std::string& cause) {
    ERR_clear_error();
    // A TLS 1.3 client hears that it was refused only after its own handshake is over.
    failure_.emplace(Code::kUnauthenticated, used_ ? "TLS failed" : "TLS handshake failed", cause);
    return *failure_;
  }

  // Reads and writes the caller's own buffers. OpenSSL's memory BIOs would copy each byte once more
  // and hold on to the largest size that they ever had.
  static const BIO_METHOD* Transport() {
    static const BIO_METHOD* const method = [] {
      BIO_METHOD* made = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "holdfast");
      BIO_meth_set_read_ex(made, Read);
      BIO_meth_set_write_ex(made, Write);
      BIO_meth_set_ctrl(made, [](BIO*, int command, long, void*) -> long {
        return command == BIO_CTRL_FLUSH ? 1 : 0;
      });
      return made;
    }();
    return method;
  }

  static int Read(BIO* bio, char* data, std::size_t room, std::size_t* size) {
    std::string_view& input = static_cast<Session*>(BIO_get_data(bio))->input_;
    BIO_clear_retry_flags(bio);
    *size = input.copy(data, room);
    input.remove_prefix(*size);
    if (*size > 0) return 1;
    BIO_set_retry_read(bio);
    return 0;
  }

  static int Write(BIO* bio, const char* data, std::size_t size, std::size_t* written) {
    static_cast<Session*>(BIO_get_data(bio))->output_->append(data, size);
    *written = size;
    return 1;
  }

  Owned<SSL, SSL_free> ssl_;
  std::shared_ptr<const CurrentTrust> trust_;
  std::weak_ptr<const Trust> accepted_by_;
  Chain accepted_;  // What the other side showed, once it has passed.
  std::string peer_name_;
  std::string enrolling_;
  std::optional<std::string> dialled_;
  std::string_view input_;  // With output_, valid during one call.
  std::string* output_ = nullptr;
  std::string refusal_;
  std::optional<Error> failure_;
  bool heard_ = false;
  bool established_ = false;
  bool used_ = false;
};
}  // namespace

// OpenSSL reads the extensions once and remembers them, so it is shown the list without that one.
// The encoding, which is what is sent and verified, stays as it was.
void IgnoreKeyUsage(X509* certificate) {
  const int at = X509_get_ext_by_NID(certificate, NID_key_usage, -1);
  if (at < 0) return;
  auto* list = const_cast<STACK_OF(X509_EXTENSION)*>(X509_get0_extensions(certificate));
  X509_EXTENSION* usage = sk_X509_EXTENSION_delete(list, at);
  ERR_set_mark();
  X509_check_purpose(certificate, -1, 0);
  ERR_pop_to_mark();
  HOLDFAST_CHECK(sk_X509_EXTENSION_insert(list, usage, at) > 0);
}

void VerifyWithSessionTrust(SSL_CTX* context) {
  SSL_CTX_set_cert_verify_callback(context, Session::Judge, nullptr);
}

std::unique_ptr<Cipher> NewSession(SSL_CTX* context, std::shared_ptr<const CurrentTrust> trust,
                                   std::optional<std::string> dialled) {
  return std::make_unique<Session>(context, std::move(trust), std::move(dialled));
}
}  // namespace holdfast::tls
