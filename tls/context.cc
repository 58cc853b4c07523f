#include "tls/context.h"

#include <fmt/core.h>
#include <openssl/err.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <ctime>
#include <functional>
#include <thread>

#include "core/base/checksum.h"
#include "core/base/instant.h"
#include "tls/fitness.h"
#include "tls/session.h"
#include "tls/signing.h"

namespace holdfast::tls {
namespace {
using SslContext = std::shared_ptr<SSL_CTX>;
using Texts = std::vector<std::string>;

constexpr std::time_t kDay = std::time_t{24} * 60 * 60;
constexpr std::time_t kExpiryNotice = 30 * kDay;
constexpr std::time_t kInspectionPeriod = 10;
// A bundle that is cut off between two certificates looks whole, so a change must hold still.
constexpr Duration kSettleTime = 50ms;
constexpr std::string_view kHttp2 = "\2h2";
constexpr std::string_view kProtocols = "\2h2\10http/1.1";
constexpr std::string_view kProtocolsWithEnrolment = "\16holdfast-enrol\2h2\10http/1.1";
static_assert(kProtocolsWithEnrolment.substr(1, 016) == kEnrolmentProtocol);

// Files that change together. Each group reloads alone, so a bad key cannot hold up a revocation.
struct Source {
  std::vector<std::string> paths;
  std::function<Status(const Texts&, Material&)> parse;
  bool guarded = true;         // A change is refused if our own certificate would then do less.
  bool may_be_absent = false;  // Until it first appears.
  Texts in_force = {};
  std::string complaint = {};
};

Result<Texts> Read(const Source& source) {
  Texts texts;
  if (source.may_be_absent && source.in_force.empty() &&
      access(source.paths[0].c_str(), F_OK) != 0 && errno == ENOENT) {
    return texts;
  }
  for (const std::string& path : source.paths) {
    HOLDFAST_ASSIGN(auto text, ReadFile(path));
    texts.push_back(std::move(text));
  }
  return texts;
}

// Empty if the files are those in force, or are still changing.
Result<std::optional<Texts>> ReadChange(const Source& source) {
  HOLDFAST_ASSIGN(auto texts, Read(source));
  if (texts == source.in_force) return std::optional<Texts>();
  std::this_thread::sleep_for(kSettleTime);
  const Result<Texts> again = Read(source);
  return again.ok() && *again == texts ? std::optional(std::move(texts)) : std::nullopt;
}

template <typename T>
Status Assign(T& target, Result<T> result) {
  HOLDFAST_TRY(result);
  target = std::move(*result);
  return {};
}

Source IdentitySource(const std::string& certificate, const std::string& key,
                      Identity Material::*field) {
  return {
      {certificate, key}, [=](const Texts& texts, Material& material) -> Status {
        HOLDFAST_TRY(Assign(material.*field, ParseIdentity(texts[0], certificate, texts[1], key)));
        IgnoreKeyUsage((material.*field).chain[0].get());
        return {};
      }};
}

// Whom to refuse is the operator's word, so revocations and bundles are taken as they are. The
// exception is the peers' bundle: without our own CA, it would cut every link of the cluster.
std::vector<Source> SourcesOf(Use use, const Options& options) {
  std::vector<Source> sources;
  if (!options.cert_file.empty()) {
    sources.push_back(IdentitySource(options.cert_file, options.key_file, &Material::identity));
  }
  if (!options.client_cert_file.empty()) {
    sources.push_back(IdentitySource(options.client_cert_file, options.client_key_file,
                                     &Material::dialling_identity));
  }
  if (const std::string& path = options.crl_file; !path.empty()) {
    const auto parse = [path](const Texts& texts, Material& material) {
      material.trust.reset();
      return Assign(material.crls, ParseCrls(texts[0], path));
    };
    sources.push_back({{path}, parse, /*guarded=*/false, options.crl_may_be_absent});
  }
  if (const std::string& path = options.trusted_ca_file; !path.empty()) {
    const auto parse = [path](const Texts& texts, Material& material) {
      material.trust.reset();
      return Assign(material.authorities, ParseCertificates(texts[0], path));
    };
    sources.push_back({{path}, parse, /*guarded=*/use == Use::kPeer});
  }
  return sources;
}

Error Unusable(std::string_view what) {
  return {Code::kInvalidArgument, fmt::format("{}: {}", what, TakeOpenSslReason())};
}

Status SetCipherSuites(SSL_CTX* context, const std::vector<std::string>& suites) {
  std::string tls12;
  std::string tls13;
  for (const std::string& suite : suites) {
    // Go has long had these two under a shorter name.
    const std::string iana = suite.ends_with("CHACHA20_POLY1305") ? suite + "_SHA256" : suite;
    const std::string name = OPENSSL_cipher_name(iana.c_str());
    if (name == "(NONE)" || name.find("NULL") != std::string::npos ||
        iana.find("_anon_") != std::string::npos) {
      return Invalid(
          fmt::format("{} is not a usable cipher suite; names look like "
                      "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256",
                      Quoted(suite)));
    }
    std::string& list = name == iana ? tls13 : tls12;
    list += (list.empty() ? "" : ":") + name;
  }
  if (tls12.empty() && !tls13.empty()) SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
  // AES-128 first, as it is the quickest.
  if (tls12.empty()) tls12 = "ECDHE+AES128+AESGCM:ECDHE+AESGCM:ECDHE+CHACHA20";
  if (tls13.empty()) {
    tls13 = "TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256";
  }
  if (SSL_CTX_set_cipher_list(context, tls12.c_str()) != 1 ||
      SSL_CTX_set_ciphersuites(context, tls13.c_str()) != 1) {
    return Unusable("the cipher suites cannot be used");
  }
  return {};
}

Status SetIdentity(SSL_CTX* context, const Identity& identity) {
  if (identity.chain.empty()) return {};
  bool ok = SSL_CTX_use_certificate(context, identity.chain[0].get()) == 1 &&
            SSL_CTX_use_PrivateKey(context, identity.key.get()) == 1;
  for (std::size_t i = 1; i < identity.chain.size(); ++i) {
    ok = ok && SSL_CTX_add1_chain_cert(context, identity.chain[i].get()) == 1;
  }
  if (ok) return {};
  return Unusable("the certificate of " + Describe(identity.chain[0].get()) + " cannot be used");
}

const unsigned char* Unsigned(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

int ChooseProtocol(SSL* /*ssl*/, const unsigned char** chosen, unsigned char* size,
                   const unsigned char* offered, unsigned offered_size, void* ours) {
  const std::string_view protocols = *static_cast<const std::string_view*>(ours);
  return SSL_select_next_proto(const_cast<unsigned char**>(chosen), size, Unsigned(protocols),
                               protocols.size(), offered, offered_size) == OPENSSL_NPN_NEGOTIATED
             ? SSL_TLSEXT_ERR_OK
             : SSL_TLSEXT_ERR_NOACK;
}

Result<SslContext> Build(const Material& material, bool dials) {
  const Trust& trust = *material.trust;
  const Options& options = trust.options();
  const SslContext owner(SSL_CTX_new(TLS_method()), SSL_CTX_free);
  SSL_CTX* context = owner.get();
  if (context == nullptr) return Unusable("OpenSSL cannot start");
  const auto number = [](Version v) {
    return v == Version::kTls12 ? TLS1_2_VERSION : TLS1_3_VERSION;
  };
  SSL_CTX_set_min_proto_version(context, number(options.min_version));
  SSL_CTX_set_max_proto_version(context, number(options.max_version));
  // Some systems default to a level that lets us show a weak key.
  SSL_CTX_set_security_level(context, std::max(2, SSL_CTX_get_security_level(context)));
  // A resumed session would skip the check of its certificate against today's files.
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_num_tickets(context, 0);
  SSL_CTX_set_options(context,
                      SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION | SSL_OP_CIPHER_SERVER_PREFERENCE);
  SSL_CTX_set_mode(context, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
  HOLDFAST_TRY(SetCipherSuites(context, options.cipher_suites));
  HOLDFAST_TRY(SetIdentity(context, material.identity_at(dials ? End::kClient : End::kServer)));

  VerifyWithSessionTrust(context);
  if (dials) {
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
  } else if (!material.authorities.empty()) {
    const int required = options.client_cert_auth ? SSL_VERIFY_FAIL_IF_NO_PEER_CERT : 0;
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER | required, nullptr);
  }
  if (trust.use() == Use::kServer) {
    const std::string_view* ours = options.takes_enrolment ? &kProtocolsWithEnrolment : &kProtocols;
    SSL_CTX_set_alpn_select_cb(context, ChooseProtocol, const_cast<std::string_view*>(ours));
  }
  if (trust.use() == Use::kClient && !options.http1) {
    const std::string_view offered = trust.enrols() ? kProtocolsWithEnrolment : kHttp2;
    SSL_CTX_set_alpn_protos(context, Unsigned(offered), offered.size());
  }
  return owner;
}

// Returns a notice if the certificate ends soon. Puts its end in `report` if that is the first.
std::string NoteExpiry(const X509* certificate, const std::string& path, std::time_t now,
                       std::time_t ahead, Report& report) {
  const ASN1_TIME* time = X509_get0_notAfter(certificate);
  const std::time_t end = SecondsOf(time);
  if (end == 0) return {};
  std::string notice;
  if (end <= now + ahead) {
    notice = fmt::format("the certificate of {} in {} {} on {}", Describe(certificate),
                         Quoted(path), end >= now ? "expires" : "expired", Describe(time));
  }
  const bool first = report.expires_at == 0 || end < report.expires_at;
  if (first) report.expires_at = end;
  if (!notice.empty() && (first || report.expiring.empty())) report.expiring = notice;
  return notice;
}

std::string DigestOf(const std::set<std::string>& items) {
  std::uint64_t digest = 0;
  for (const std::string& item : items) digest = Checksum(item, digest);
  return items.empty() ? "" : fmt::format("{:016x}", digest);
}

class FileContext final : public Context {
 public:
  FileContext(Use use, Options options, Logger& log)
      : use_(use), options_(std::move(options)), log_(log) {}

  Status Load() {
    Material material;
    for (Source& source : sources_) {
      HOLDFAST_TRY(Assign(source.in_force, Read(source)));
      if (!source.in_force.empty()) HOLDFAST_TRY(source.parse(source.in_force, material));
    }
    MakeTrust(material);
    HOLDFAST_TRY(Install(std::move(material)));
    Inspect();
    return {};
  }

  Status LoadForEnrolment(const EnrolmentDialling& dialling) {
    Material material;
    HOLDFAST_TRY(Assign(material.identity, ParseIdentity(dialling.certificate, "the certificate",
                                                         dialling.key, "the key")));
    if (!dialling.authorities.empty())
      HOLDFAST_TRY(Assign(material.authorities, ParseCertificates(dialling.authorities, "ca.crt")));
    material.trust =
        std::make_shared<Trust>(use_, options_, material.authorities, material.crls, dialling.pin);
    return Install(std::move(material));
  }

  [[nodiscard]] std::unique_ptr<Cipher> Accept() const override {
    const std::lock_guard lock(mutex_);
    return NewSession(accepting_.get(), trust_, std::nullopt);
  }

  [[nodiscard]] std::unique_ptr<Cipher> Connect(std::string_view host) const override {
    const std::lock_guard lock(mutex_);
    return NewSession(dialling_.get(), trust_, std::string(host));
  }

  [[nodiscard]] std::string client_certificate() const override {
    const std::lock_guard lock(mutex_);
    return ToPem(material_.identity_at(End::kClient).chain);
  }

  [[nodiscard]] bool Shows(const std::string& name) const override {
    const std::lock_guard lock(mutex_);
    return std::ranges::any_of(std::array{End::kServer, End::kClient}, [&](End end) {
      const Chain& chain = material_.identity_at(end).chain;
      return !chain.empty() &&
             NameField(X509_get_subject_name(chain[0].get()), NID_commonName) == name;
    });
  }

  void Revoke(std::shared_ptr<const RevokedNames> names) override {
    trust_->set_revoked(std::move(names));
    ++generation_;
  }

  void Reload() override {
    const std::lock_guard lock(reload_mutex_);
    // A new CA and the certificate from it may be of use only together.
    std::vector<Change> guarded;
    for (Source& source : sources_) {
      const Result<std::optional<Texts>> texts = ReadChange(source);
      if (!texts.ok() || !*texts) {
        Complain(source, texts.ok() ? Status() : texts.error());
      } else if (source.guarded) {
        guarded.push_back({&source, **texts});
      } else {
        Complain(source, Apply({{&source, **texts}}));
      }
    }
    const bool together = guarded.size() > 1 && Apply(guarded).ok();
    for (const Change& change : guarded)
      Complain(*change.source, together ? Status() : Apply({change}));
    // Time alone can end a connection: see Session::Recheck.
    if (const std::time_t now = std::time(nullptr); now >= next_recheck_) {
      next_recheck_ = now + kDay;
      ++generation_;
    }
    Inspect();
  }

  [[nodiscard]] Report report() const override {
    const std::lock_guard lock(mutex_);
    return report_;
  }

  [[nodiscard]] std::uint64_t generation() const override { return generation_; }

 private:
  struct Change {
    Source* source;
    Texts texts;
  };

  void Complain(Source& source, const Status& status) {
    const std::string complaint = status.ok() ? "" : status.error().ToString();
    if (std::exchange(source.complaint, complaint) == complaint) return;
    next_inspection_ = 0;
    if (!status.ok()) log_.Warn(fmt::format("TLS: {}; keeping the old one", complaint));
  }

  Status Apply(const std::vector<Change>& changes) {
    Material next = material_;
    for (const auto& [source, texts] : changes) HOLDFAST_TRY(source->parse(texts, next));
    MakeTrust(next);
    const Source& first = *changes[0].source;
    if (const std::string loss = first.guarded ? FindLoss(material_, next) : ""; !loss.empty())
      return Invalid(fmt::format("{} would not work: {}", Quoted(first.paths[0]), loss));
    HOLDFAST_TRY(Install(std::move(next)));
    next_inspection_ = next_expiry_warning_ = 0;
    for (const auto& [source, texts] : changes) {
      source->in_force = texts;
      log_.Info(fmt::format("TLS: reloaded {}", Quoted(source->paths[0])));
    }
    return {};
  }

  void MakeTrust(Material& material) const {
    if (material.trust) return;
    material.trust = std::make_shared<Trust>(use_, options_, material.authorities, material.crls);
  }

  Status Install(Material material) {
    SslContext accepting;
    SslContext dialling;
    if (use_ != Use::kClient) HOLDFAST_TRY(Assign(accepting, Build(material, false)));
    if (use_ != Use::kServer) HOLDFAST_TRY(Assign(dialling, Build(material, true)));
    trust_->set(material.trust);
    const std::lock_guard lock(mutex_);
    accepting_ = std::move(accepting);
    dialling_ = std::move(dialling);
    material_ = std::move(material);
    ++generation_;
    return {};
  }

  // Brings report_ up to date, and logs what is new in it.
  void Inspect() {
    const std::time_t now = std::time(nullptr);
    const std::uint64_t generation = generation_;
    if (std::exchange(inspected_generation_, generation) == generation && now < next_inspection_)
      return;
    Report report;
    const bool warn = now >= next_expiry_warning_;
    const auto note = [&](const Chain& certificates, const std::string& path,
                          std::time_t ahead = kExpiryNotice) {
      for (const Certificate& certificate : certificates) {
        const std::string notice = NoteExpiry(certificate.get(), path, now, ahead, report);
        if (warn && !notice.empty()) log_.Warn("TLS: " + notice);
      }
    };
    const Chain& own = material_.identity.chain;
    if (options_.renews_itself && !own.empty()) {
      note({own[0]}, options_.cert_file, LifetimeOf(own[0].get()) / 4 / 1s);
    } else {
      note(own, options_.cert_file);
    }
    note(material_.dialling_identity.chain, options_.client_cert_file);
    note(material_.authorities, options_.trusted_ca_file);
    if (warn) next_expiry_warning_ = now + kDay;

    report.unfit = FindUnfitness(material_);
    if (const Verdict revoked = own.empty() ? std::nullopt : trust_->CheckName(own[0].get()))
      report.unfit = revoked->cause;
    if (!report.unfit.empty() && report.unfit != report_.unfit)
      log_.Warn("TLS: others will refuse our certificate: " + report.unfit);
    for (const Source& source : sources_) {
      if (report.not_reloaded.empty()) report.not_reloaded = source.complaint;
    }
    std::set<std::string> authorities;
    for (const Certificate& one : material_.authorities) authorities.insert(ToPem({one}));
    report.authorities = DigestOf(authorities);
    report.revocations = DigestOf(material_.trust->revoked_serials());
    report.revoked = static_cast<std::uint32_t>(material_.trust->revoked_serials().size());
    report.takes_revocations = !options_.crl_file.empty();

    next_inspection_ = now + kInspectionPeriod;
    if (report.expires_at >= now)
      next_inspection_ = std::min<std::time_t>(next_inspection_, report.expires_at + 1);
    const std::lock_guard lock(mutex_);
    report_ = std::move(report);
  }

  const Use use_;
  const Options options_;
  std::mutex reload_mutex_;  // Held across file reads, so connections never wait on it.
  std::vector<Source> sources_ = SourcesOf(use_, options_);
  std::time_t next_inspection_ = 0;
  std::uint64_t inspected_generation_ = 0;
  std::time_t next_expiry_warning_ = 0;
  std::time_t next_recheck_ = std::time(nullptr) + kDay;
  const std::shared_ptr<CurrentTrust> trust_ = std::make_shared<CurrentTrust>();
  Logger& log_;
  mutable std::mutex mutex_;
  Material material_;  // With report_, written under both locks.
  Report report_;
  SslContext accepting_;
  SslContext dialling_;
  std::atomic<std::uint64_t> generation_ = 0;
};

Status Validate(Use use, const Options& options) {
  if (options.cert_file.empty() != options.key_file.empty() ||
      options.client_cert_file.empty() != options.client_key_file.empty()) {
    return Invalid("a certificate file and its key file must be given together");
  }
  if (options.min_version > options.max_version) {
    return Invalid("the lowest TLS version is above the highest");
  }
  if (use == Use::kClient) return {};
  if (options.cert_file.empty()) return Invalid("serving TLS needs a certificate and its key");
  const bool judges_callers = options.client_cert_auth || !options.crl_file.empty() ||
                              !options.allowed_names.empty() || !options.allowed_hosts.empty();
  if (judges_callers && options.trusted_ca_file.empty()) {
    return Invalid("checking callers' certificates needs a trusted CA file");
  }
  return {};
}
}  // namespace

Result<std::shared_ptr<Context>> Context::Load(Use use, Options options, Logger& log) {
  HOLDFAST_TRY(Validate(use, options));
  const auto context = std::make_shared<FileContext>(use, std::move(options), log);
  HOLDFAST_TRY(context->Load());
  return std::shared_ptr<Context>(context);
}

Result<std::shared_ptr<Context>> Context::ForEnrolment(const EnrolmentDialling& dialling,
                                                       Logger& log) {
  Options options;
  options.own_authority_only = true;
  options.min_version = Version::kTls13;
  const auto context = std::make_shared<FileContext>(Use::kClient, std::move(options), log);
  HOLDFAST_TRY(context->LoadForEnrolment(dialling));
  return std::shared_ptr<Context>(context);
}
}  // namespace holdfast::tls
