// What a stranger shows in order to enrol: any certificate, a name, hosts and a token.
#include <absl/strings/escaping.h>

#include <fstream>
#include <sstream>

#include "core/auth/secrets.h"
#include "core/base/enrolment/token.h"
#include "tests/fuzz/target.h"
#include "tls/authority.h"
#include "tls/enrolment/host_folder.h"

namespace holdfast::fuzz {
namespace {
constexpr std::string_view kPemBegin = "-----BEGIN CERTIFICATE-----\n";
constexpr std::string_view kPemEnd = "\n-----END CERTIFICATE-----\n";

// Of a member whose folder has a CA, and certificates for the proxy "web" and the client "app".
Signer& MembersSigner() {
  static const std::unique_ptr<tls::HostFolder> folder = [] {
    const std::string path = ScratchPath("tls");
    HOLDFAST_CHECK(tls::CreateAuthority(path, 3650 * 24h).ok());
    HOLDFAST_CHECK(tls::Issue(path, {"web", tls::Role::kProxy, {"*.example", "::1"}}).ok());
    HOLDFAST_CHECK(tls::Issue(path, {"app", tls::Role::kClient, {}}).ok());
    auto made = tls::HostFolder::Open({path + "/m1", "member"}, path + "/ca.crl").value();
    HOLDFAST_CHECK(made->Read().ok());
    return made;
  }();
  return *folder->signer();
}

// The parts are a certificate in DER, a name, and hosts.
void FuzzApplicant(std::string_view input) {
  const Signer& signer = MembersSigner();
  static const Authority authority = signer.OwnAuthorities().value().back();
  const Texts parts = Split(input);
  const std::string shown =
      std::string(kPemBegin) + absl::Base64Escape(parts[0]) + std::string(kPemEnd);
  const Result<Applicant> applicant = signer.Examine(shown, authority);
  if (!applicant.ok()) return;
  const std::optional<CertificateTerms>& certified = applicant->certified;
  HOLDFAST_CHECK(!certified || (certified->name == "web" && certified->role == kProxyRole) ||
                 (certified->name == "app" && certified->role == kClientRole));
  if (parts.size() < 2 || parts[1].empty()) return;

  const CertificateTerms terms{parts[1], "proxy", {parts.begin() + 2, parts.end()}, 1h};
  if (!signer.CheckNames(terms.name, terms.hosts).ok()) return;
  const Result<std::string> chain = signer.Sign(shown, terms, authority);
  if (!chain.ok()) return;
  const Result<Applicant> issued = signer.Examine(*chain, authority);
  HOLDFAST_CHECK(issued.ok() && issued->key == applicant->key);
  const std::optional<CertificateTerms>& given = issued->certified;
  HOLDFAST_CHECK(!given || (given->name == terms.name && given->role == kProxyRole));
}

const Target applicant("enrol_certificate", FuzzApplicant, [] {
  MembersSigner();
  Texts seeds;
  for (const std::string name : {"web", "app", "ca"}) {
    std::ostringstream file;
    file << std::ifstream(ScratchPath("tls/" + name + ".crt")).rdbuf();
    const std::string pem = file.str();
    std::string der;
    HOLDFAST_CHECK(absl::Base64Unescape(
        pem.substr(kPemBegin.size(), pem.find(kPemEnd) - kPemBegin.size()), &der));
    seeds.push_back(Join({der, "db7", "*.a.example", "192.0.2.1"}));
  }
  return seeds;
});

void FuzzEnrolToken(std::string_view input) {
  const std::optional<EnrolTokenText> token = EnrolTokenText::Parse(input);
  if (!token) return;
  HOLDFAST_CHECK(token->ToString() == input);
  if (const std::optional<TokenPrint> print = PrintOf(token->secret))
    HOLDFAST_CHECK(!print->hash.empty());
}

const Target enrol_token("enrol_token", FuzzEnrolToken, [] {
  const EnrolTokenText token{std::string(EnrolTokenText::kFingerprintDigits, 'a'),
                             MakeToken(std::string(kTokenRandomBytes, 'r'))};
  return Texts{token.ToString()};
});
}  // namespace
}  // namespace holdfast::fuzz
