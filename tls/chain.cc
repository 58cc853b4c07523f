#include "tls/chain.h"

#include <fmt/core.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <array>
#include <set>
#include <utility>

#include "core/base/logger.h"
#include "tls/names.h"

namespace holdfast::tls {
namespace {
// For one handshake. They bound the work that a caller can ask for.
constexpr int kMaxSignatureChecks = 100;
constexpr int kMaxRsaBits = 8192;
// As with RSA keys of 2048 bits.
constexpr int kMinSecurityBits = 112;
constexpr int kKeyCertSignBit = 5;

constexpr std::array kMayBeCritical = {NID_key_usage,
                                       NID_ext_key_usage,
                                       NID_basic_constraints,
                                       NID_subject_alt_name,
                                       NID_name_constraints,
                                       NID_policy_constraints,
                                       NID_certificate_policies,
                                       NID_policy_mappings,
                                       NID_inhibit_any_policy,
                                       NID_crl_distribution_points};
constexpr std::array kCurves = {NID_secp224r1, NID_X9_62_prime256v1, NID_secp384r1, NID_secp521r1};
constexpr std::array kSignatures = {NID_sha256WithRSAEncryption,
                                    NID_sha384WithRSAEncryption,
                                    NID_sha512WithRSAEncryption,
                                    NID_ecdsa_with_SHA256,
                                    NID_ecdsa_with_SHA384,
                                    NID_ecdsa_with_SHA512,
                                    NID_ED25519};

void FreeList(STACK_OF(X509) * list) { sk_X509_free(list); }
void FreeListAndItems(STACK_OF(X509) * list) { sk_X509_pop_free(list, X509_free); }
void FreeObjects(STACK_OF(ASN1_OBJECT) * list) { sk_ASN1_OBJECT_free(list); }

Refusal Refuse(int code, std::string_view kind, const X509* certificate, std::string_view what) {
  return {code, fmt::format("{}: the certificate of {} {}", kind, Describe(certificate), what)};
}

std::string ObjectName(const ASN1_OBJECT* object) {
  std::array<char, 80> text{};
  OBJ_obj2txt(text.data(), text.size(), object, 0);
  return text.data();
}

std::string_view Encoding(const X509_NAME* name) {
  const unsigned char* bytes = nullptr;
  std::size_t size = 0;
  X509_NAME_get0_der(name, &bytes, &size);
  return {reinterpret_cast<const char*>(bytes), size};
}

auto BasicConstraints(const X509* certificate) {
  return Extension<BASIC_CONSTRAINTS, BASIC_CONSTRAINTS_free>(certificate, NID_basic_constraints);
}
auto KeyUsage(const X509* certificate) {
  return Extension<ASN1_BIT_STRING, ASN1_BIT_STRING_free>(certificate, NID_key_usage);
}
auto ExtendedUsage(const X509* certificate) {
  return Extension<EXTENDED_KEY_USAGE, EXTENDED_KEY_USAGE_free>(certificate, NID_ext_key_usage);
}

bool IsReadable(const X509* certificate, int nid) {
  switch (nid) {
    case NID_basic_constraints:
      return BasicConstraints(certificate) != nullptr;
    case NID_key_usage:
      return KeyUsage(certificate) != nullptr;
    case NID_ext_key_usage:
      return ExtendedUsage(certificate) != nullptr;
    case NID_subject_alt_name:
      return HasReadableNames(certificate);
    case NID_name_constraints:
      return HasReadableConstraints(certificate);
    default:
      return true;
  }
}

Verdict CheckExtensions(const X509* certificate) {
  const auto bad = [&](std::string_view what) {
    return Refuse(X509_V_ERR_INVALID_EXTENSION, "bad extension", certificate, what);
  };
  std::set<std::string> seen;
  for (int i = 0; i < X509_get_ext_count(certificate); ++i) {
    X509_EXTENSION* extension = X509_get_ext(certificate, i);
    const ASN1_OBJECT* object = X509_EXTENSION_get_object(extension);
    const int nid = OBJ_obj2nid(object);
    const std::string name = ObjectName(object);
    if (X509_get_version(certificate) != X509_VERSION_3) return bad("is too old to have one");
    if (!seen.insert(name).second) return bad("has " + name + " twice");
    if (X509_EXTENSION_get_critical(extension) == 1 && std::ranges::count(kMayBeCritical, nid) == 0)
      return bad("marks " + name + " as critical");
    if (!IsReadable(certificate, nid)) return bad("has " + name + " in an unsupported form");
  }
  return std::nullopt;
}

bool IsSupportedKey(const X509* certificate, const EVP_PKEY* key) {
  ASN1_OBJECT* kind = nullptr;
  X509_ALGOR* algorithm = nullptr;
  X509_PUBKEY_get0_param(&kind, nullptr, nullptr, &algorithm, X509_get_X509_PUBKEY(certificate));
  if (OBJ_obj2nid(kind) == NID_rsaEncryption) return EVP_PKEY_get_bits(key) <= kMaxRsaBits;
  if (OBJ_obj2nid(kind) != NID_X9_62_id_ecPublicKey) return OBJ_obj2nid(kind) == NID_ED25519;
  int type = 0;
  const void* curve = nullptr;
  X509_ALGOR_get0(nullptr, &type, &curve, algorithm);
  return type == V_ASN1_OBJECT &&
         std::ranges::count(kCurves, OBJ_obj2nid(static_cast<const ASN1_OBJECT*>(curve))) > 0;
}

Verdict CheckKey(const X509* certificate) {
  const EVP_PKEY* key = X509_get0_pubkey(certificate);
  if (key != nullptr && EVP_PKEY_get_security_bits(key) < kMinSecurityBits) {
    return Refuse(X509_V_ERR_EE_KEY_TOO_SMALL, "weak key", certificate,
                  fmt::format("has a key of only {} bits", EVP_PKEY_get_bits(key)));
  }
  if (key != nullptr && IsSupportedKey(certificate, key)) return std::nullopt;
  return Refuse(X509_V_ERR_EE_KEY_TOO_SMALL, "unsupported key", certificate,
                "needs RSA of 2048 to 8192 bits, ECDSA on a named NIST curve, or Ed25519");
}

Verdict CheckDates(const X509* certificate, std::time_t now) {
  const ASN1_TIME* begin = X509_get0_notBefore(certificate);
  const ASN1_TIME* end = X509_get0_notAfter(certificate);
  if (const int order = ASN1_TIME_cmp_time_t(begin, now); order != -1 && order != 0) {
    return Refusal{X509_V_ERR_CERT_NOT_YET_VALID,
                   fmt::format("the certificate of {} is not valid until {}; check the clocks",
                               Describe(certificate), Describe(begin))};
  }
  if (ASN1_TIME_cmp_time_t(end, now) >= 0) return std::nullopt;
  return Refusal{X509_V_ERR_CERT_HAS_EXPIRED, fmt::format("the certificate of {} expired on {}",
                                                          Describe(certificate), Describe(end))};
}

Verdict CheckSignatureAlgorithm(X509* certificate) {
  const int nid = X509_get_signature_nid(certificate);
  if (std::ranges::count(kSignatures, nid) > 0) return std::nullopt;
  // The flag says that the hash is SHA-256 or longer, and the salt as long as the hash.
  std::uint32_t flags = 0;
  if (nid == NID_rsassaPss &&
      X509_get_signature_info(certificate, nullptr, nullptr, nullptr, &flags) == 1 &&
      (flags & X509_SIG_INFO_TLS) != 0)
    return std::nullopt;
  return Refuse(X509_V_ERR_CA_MD_TOO_WEAK, "weak or unsupported signature", certificate,
                fmt::format("is signed with {}", OBJ_nid2ln(nid)));
}

// What must hold before a signature by `issuer` on `child` is worth checking.
Verdict CheckIssuer(const X509* issuer, bool anchor, const X509* child) {
  const auto unfit = [&](std::string_view what) {
    return Refuse(X509_V_ERR_INVALID_CA, "not a CA", issuer, what);
  };
  // A root of version 1 has no way to say that it is a CA.
  const auto basic = BasicConstraints(issuer);
  if (basic ? basic->ca == 0 : !anchor || X509_get_version(issuer) == X509_VERSION_3)
    return unfit("lacks basicConstraints=CA:TRUE");
  if (const auto usage = KeyUsage(issuer);
      usage && BytesOf(usage.get()).find_first_not_of('\0') != std::string::npos &&
      ASN1_BIT_STRING_get_bit(usage.get(), kKeyCertSignBit) == 0)
    return unfit("has a key usage without keyCertSign");
  if (Encoding(X509_get_subject_name(issuer)) != Encoding(X509_get_issuer_name(child))) {
    return Refuse(X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY, "unknown CA", child,
                  "spells or encodes its issuer's name in another way than the CA does");
  }
  return CheckKey(issuer);
}

// Policies matter only where a certificate demands or maps them (RFC 5280, 6.1).
Verdict CheckPolicies(const Chain& chain) {
  if (std::ranges::none_of(chain, [](const Certificate& certificate) {
        return HasExtension(certificate.get(), NID_policy_constraints) ||
               HasExtension(certificate.get(), NID_policy_mappings);
      }))
    return std::nullopt;
  const Owned<STACK_OF(X509), FreeList> list(sk_X509_new_null());
  for (const Certificate& link : chain) HOLDFAST_CHECK(sk_X509_push(list.get(), link.get()) > 0);
  const Owned<STACK_OF(ASN1_OBJECT), FreeObjects> any(sk_ASN1_OBJECT_new_null());
  HOLDFAST_CHECK(sk_ASN1_OBJECT_push(any.get(), OBJ_nid2obj(NID_any_policy)) > 0);
  X509_POLICY_TREE* tree = nullptr;
  int demanded = 0;
  const int outcome = X509_policy_check(&tree, &demanded, list.get(), any.get(), 0);
  X509_policy_tree_free(tree);
  if (outcome == X509_PCY_TREE_VALID) return std::nullopt;
  return Refuse(X509_V_ERR_NO_EXPLICIT_POLICY, "wrong policy", chain[0].get(),
                "lacks a certificate policy that its CA demands");
}

// `chain` runs from the leaf to the anchor, and each issuer and signature in it has been checked.
Verdict CheckChain(const Chain& chain, const ChainRules& rules) {
  for (std::size_t depth = 0; depth < chain.size(); ++depth) {
    X509* certificate = chain[depth].get();
    if (auto refusal = CheckCertificate(certificate, rules)) return refusal;
    if (depth + 1 < chain.size()) {
      if (auto refusal = CheckSignatureAlgorithm(certificate)) return refusal;
    }
    if (depth == 0) continue;
    if (const auto basic = BasicConstraints(certificate);
        basic && basic->pathlen != nullptr &&
        std::cmp_less(ASN1_INTEGER_get(basic->pathlen), depth - 1)) {
      return Refuse(X509_V_ERR_PATH_LENGTH_EXCEEDED, "path too long", certificate,
                    "does not allow so many CAs below it");
    }
    for (std::size_t below = 0; below < depth; ++below) {
      if (const auto name = FindForbiddenName(chain[below].get(), certificate)) {
        return Refuse(X509_V_ERR_PERMITTED_VIOLATION, "name constraint", certificate,
                      "may not vouch for " + *name);
      }
    }
  }
  return CheckPolicies(chain);
}

// Cross-signed certificates are one link, so that they cannot make a loop.
bool SameLink(const X509* one, const X509* other) {
  return X509_NAME_cmp(X509_get_subject_name(one), X509_get_subject_name(other)) == 0 &&
         BytesOf(X509_get0_pubkey_bitstr(one)) == BytesOf(X509_get0_pubkey_bitstr(other)) &&
         HostsOf(one) == HostsOf(other);
}

// Searches from the anchors down, so that only keys which a trusted CA has signed are ever used.
class ChainSearch {
 public:
  ChainSearch(const Chain& shown, X509_STORE* anchors, const ChainRules& rules,
              const std::function<Verdict(const Chain&)>& check)
      : shown_(shown), rules_(rules), check_(check), anchors_(X509_STORE_CTX_new()) {
    HOLDFAST_CHECK(anchors_ && X509_STORE_CTX_init(anchors_.get(), anchors, nullptr, nullptr) == 1);
  }

  Verdict Run() {
    const X509* leaf = shown_[0].get();
    for (const Certificate& anchor : AnchorsNamed(X509_get_subject_name(leaf))) {
      if (X509_cmp(anchor.get(), leaf) == 0 && Accepts({shown_[0]})) return std::nullopt;
    }
    for (const Certificate& child : shown_) {
      for (const Certificate& anchor : AnchorsNamed(X509_get_issuer_name(child.get()))) {
        if (Extend({anchor}, child)) return std::nullopt;
      }
    }
    if (refusal_) return refusal_;
    const std::string issuer = NameField(X509_get_issuer_name(leaf), NID_commonName);
    return Refuse(X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY, "unknown CA", leaf,
                  "is from " + Quoted(issuer) + ", which is not trusted here");
  }

 private:
  Chain AnchorsNamed(const X509_NAME* name) {
    const Owned<STACK_OF(X509), FreeListAndItems> found(
        X509_STORE_CTX_get1_certs(anchors_.get(), name));
    return ToChain(found.get());
  }

  // Puts `child` below `chain`. Returns whether that leads to a chain which is accepted.
  bool Extend(Chain chain, const Certificate& child) {
    const X509* issuer = chain[0].get();
    if (signature_checks_ >= kMaxSignatureChecks ||
        X509_NAME_cmp(X509_get_subject_name(issuer), X509_get_issuer_name(child.get())) != 0 ||
        std::ranges::any_of(chain, [&](auto& link) { return SameLink(link.get(), child.get()); }))
      return false;
    ++signature_checks_;
    if (Verdict unfit = CheckIssuer(issuer, chain.size() == 1, child.get())) {
      if (!refusal_) refusal_ = std::move(unfit);
      return false;
    }
    if (X509_verify(child.get(), X509_get0_pubkey(issuer)) != 1) return false;
    chain.insert(chain.begin(), child);
    if (child == shown_[0]) return Accepts(chain);
    return std::ranges::any_of(shown_, [&](const auto& next) { return Extend(chain, next); });
  }

  bool Accepts(const Chain& chain) {
    refusal_ = CheckChain(chain, rules_);
    if (!refusal_) refusal_ = check_(chain);
    return !refusal_;
  }

  const Chain& shown_;
  const ChainRules& rules_;
  const std::function<Verdict(const Chain&)>& check_;
  Owned<X509_STORE_CTX, X509_STORE_CTX_free> anchors_;
  int signature_checks_ = 0;
  Verdict refusal_;  // That of a whole chain takes the place of that of one link.
};
}  // namespace

bool MayBeUsedAt(const X509* certificate, End end) {
  const auto uses = ExtendedUsage(certificate);
  const int wanted = end == End::kServer ? NID_server_auth : NID_client_auth;
  for (int i = 0; i < sk_ASN1_OBJECT_num(uses.get()); ++i) {
    const int nid = OBJ_obj2nid(sk_ASN1_OBJECT_value(uses.get(), i));
    if (nid == wanted || nid == NID_anyExtendedKeyUsage) return true;
  }
  return sk_ASN1_OBJECT_num(uses.get()) <= 0;
}

Verdict CheckCertificate(const X509* certificate, const ChainRules& rules) {
  if (auto refusal = CheckExtensions(certificate)) return refusal;
  if (auto refusal = CheckKey(certificate)) return refusal;
  if (auto refusal = rules.now ? CheckDates(certificate, *rules.now) : std::nullopt) return refusal;
  if (MayBeUsedAt(certificate, rules.end)) return std::nullopt;
  return Refuse(X509_V_ERR_INVALID_PURPOSE, "wrong use", certificate,
                rules.end == End::kServer ? "is not for servers: it lacks serverAuth"
                                          : "is not for clients: it lacks clientAuth");
}

Verdict VerifyChain(const Chain& shown, X509_STORE* anchors, const ChainRules& rules,
                    const std::function<Verdict(const Chain&)>& check) {
  HOLDFAST_CHECK(!shown.empty());
  return ChainSearch(shown, anchors, rules, check).Run();
}
}  // namespace holdfast::tls
