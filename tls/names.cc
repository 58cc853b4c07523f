#include "tls/names.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <arpa/inet.h>
#include <openssl/x509v3.h>

#include <algorithm>
#include <array>

#include "core/base/logger.h"

namespace holdfast::tls {
namespace {
using namespace std::string_view_literals;

// Of one certificate's names with one CA's constraints.
constexpr std::size_t kMaxComparisons = 250'000;

struct Name {
  int type;           // GEN_DNS, GEN_IPADD, GEN_EMAIL or GEN_URI.
  std::string value;  // An address is 4 or 16 bytes, and in a constraint its mask follows.
};

std::optional<Name> ReadName(const GENERAL_NAME* name) {
  int type = 0;
  const void* value = GENERAL_NAME_get0_value(name, &type);
  if (type != GEN_DNS && type != GEN_IPADD && type != GEN_EMAIL && type != GEN_URI) return {};
  return Name{type, BytesOf(static_cast<const ASN1_STRING*>(value))};
}

std::vector<Name> AlternativeNames(const X509* certificate) {
  const auto all = Extension<GENERAL_NAMES, GENERAL_NAMES_free>(certificate, NID_subject_alt_name);
  std::vector<Name> names;
  for (int i = 0; i < sk_GENERAL_NAME_num(all.get()); ++i) {
    if (auto name = ReadName(sk_GENERAL_NAME_value(all.get(), i))) names.push_back(*name);
  }
  return names;
}

// Moves the constraints on the four kinds of name out of `subtrees`.
std::vector<Name> TakeConstraints(STACK_OF(GENERAL_SUBTREE) * subtrees) {
  std::vector<Name> names;
  for (int i = sk_GENERAL_SUBTREE_num(subtrees) - 1; i >= 0; --i) {
    if (auto name = ReadName(sk_GENERAL_SUBTREE_value(subtrees, i)->base)) {
      names.push_back(*name);
      GENERAL_SUBTREE_free(sk_GENERAL_SUBTREE_delete(subtrees, i));
    }
  }
  return names;
}

struct Constraints {
  explicit Constraints(const X509* authority)
      : others(Extension<NAME_CONSTRAINTS, NAME_CONSTRAINTS_free>(authority, NID_name_constraints)),
        permitted(TakeConstraints(others ? others->permittedSubtrees : nullptr)),
        excluded(TakeConstraints(others ? others->excludedSubtrees : nullptr)) {}

  [[nodiscard]] bool has_others() const {
    return others && (sk_GENERAL_SUBTREE_num(others->permittedSubtrees) > 0 ||
                      sk_GENERAL_SUBTREE_num(others->excludedSubtrees) > 0);
  }

  Owned<NAME_CONSTRAINTS, NAME_CONSTRAINTS_free> others;  // Such as those on directory names.
  std::vector<Name> permitted;
  std::vector<Name> excluded;
};

// Empty unless `host` is an address.
std::string AddressBytes(const std::string& host) {
  std::array<char, 16> bytes{};
  if (inet_pton(AF_INET, host.c_str(), bytes.data()) == 1) return {bytes.data(), 4};
  if (inet_pton(AF_INET6, host.c_str(), bytes.data()) == 1) return {bytes.data(), 16};
  return {};
}

// ::ffff:10.0.0.1 is 10.0.0.1.
std::string_view Unmapped(std::string_view address) {
  const bool mapped = address.size() == 16 && address.starts_with("\0\0\0\0\0\0\0\0\0\0\xff\xff"sv);
  return mapped ? address.substr(12) : address;
}

std::string NameText(const Name& name) {
  if (name.type != GEN_IPADD) return name.value;
  std::array<char, INET6_ADDRSTRLEN> text{};
  if (name.value.size() == 4 || name.value.size() == 16) {
    inet_ntop(name.value.size() == 4 ? AF_INET : AF_INET6, name.value.data(), text.data(),
              text.size());
  }
  return text.data();
}

bool IsAscii(const std::string& text) { return std::ranges::all_of(text, absl::ascii_isascii); }

template <typename Predicate>
bool AllLabels(const std::string& domain, Predicate good) {
  const std::vector<std::string> labels = absl::StrSplit(domain, '.');
  return std::ranges::all_of(labels, [&](const auto& one) { return !one.empty() && good(one); });
}

bool IsHostName(const std::string& name) {
  return AllLabels(name, [](const std::string& label) {
    return label[0] != '-' && std::ranges::all_of(label, [](char c) {
             return absl::ascii_isalnum(c) || c == '-' || c == '_';
           });
  });
}

bool IsDomain(const std::string& name) {
  return AllLabels(
      name, [](const auto& label) { return std::ranges::all_of(label, absl::ascii_isgraph); });
}

std::string WithoutFirstLabel(const std::string& name) {
  const std::size_t dot = name.find('.');
  return dot == std::string::npos ? "" : name.substr(dot + 1);
}

// Wildcards and a final dot have their meaning only between well-formed names.
bool MatchesHost(const std::string& pattern, const std::string& host) {
  const std::string bare(absl::StripSuffix(host, "."));
  const bool wild = pattern.starts_with("*.");
  const std::string fixed = wild ? pattern.substr(2) : pattern;
  if (!IsHostName(bare) || !IsHostName(fixed))
    return !bare.empty() && absl::EqualsIgnoreCase(pattern, host);
  return absl::EqualsIgnoreCase(fixed, wild ? WithoutFirstLabel(bare) : bare);
}

// The part that a constraint applies to. Empty if the name has none that can be compared.
std::string DomainOf(const Name& name) {
  std::string domain = name.value;
  if (name.type == GEN_EMAIL) {
    const std::size_t at = domain.rfind('@');
    domain = at == 0 || at == std::string::npos ? "" : domain.substr(at + 1);
  } else if (name.type == GEN_URI) {
    const std::size_t colon = domain.find_first_of(":/?#");
    if (colon == std::string::npos || domain.compare(colon, 3, "://") != 0) return {};
    domain = domain.substr(colon + 3);
    domain = domain.substr(0, domain.find_first_of("/?#"));
    domain = domain.substr(domain.rfind('@') + 1);
    domain = domain.substr(0, domain.find(':'));
    if (IsAddress(domain) || domain.find_first_of("[%") != std::string::npos) return {};
  }
  return IsDomain(domain) ? domain : "";
}

// "example.com" holds itself and all below it, and ".example.com" only what is below.
bool InDomain(const std::string& domain, const std::string& constraint) {
  return constraint.empty() || absl::EqualsIgnoreCase(domain, constraint) ||
         absl::EndsWithIgnoreCase(domain, constraint[0] == '.' ? constraint : "." + constraint);
}

bool InNetwork(const std::string& address, const std::string& network) {
  if (network.size() != 2 * address.size()) return false;
  for (std::size_t i = 0; i < address.size(); ++i) {
    if (((address[i] ^ network[i]) & network[address.size() + i]) != 0) return false;
  }
  return true;
}

bool IsAllowed(const Name& name, const Constraints& constraints) {
  const auto same_type = [&](const Name& constraint) { return constraint.type == name.type; };
  const bool restricted = std::ranges::any_of(constraints.permitted, same_type);
  if (!restricted && std::ranges::none_of(constraints.excluded, same_type)) return true;
  const std::string domain = DomainOf(name);
  if (name.type != GEN_IPADD && domain.empty()) return false;

  const auto holds = [&](const Name& constraint) {
    const std::string& value = constraint.value;
    if (!same_type(constraint)) return false;
    if (name.type == GEN_IPADD) return InNetwork(name.value, value);
    const std::size_t at = name.type == GEN_EMAIL ? value.rfind('@') : std::string::npos;
    if (at == std::string::npos) return InDomain(domain, value);
    return name.value.starts_with(value.substr(0, at + 1)) &&
           absl::EqualsIgnoreCase(name.value, value);
  };
  // A wildcard, or an address in its other form, would be valid for a host that is excluded.
  const auto overlaps = [&](const Name& constraint) {
    if (!same_type(constraint)) return false;
    if (name.type == GEN_IPADD && InNetwork(std::string(Unmapped(name.value)), constraint.value))
      return true;
    return holds(constraint) || (name.type == GEN_DNS && MatchesHost(domain, constraint.value));
  };
  return std::ranges::none_of(constraints.excluded, overlaps) &&
         (!restricted || std::ranges::any_of(constraints.permitted, holds));
}
}  // namespace

bool IsAddress(const std::string& host) { return !AddressBytes(host).empty(); }

std::vector<std::string> HostsOf(const X509* certificate) {
  std::vector<std::string> hosts;
  for (const Name& name : AlternativeNames(certificate)) {
    if (name.type == GEN_DNS || name.type == GEN_IPADD) hosts.push_back(NameText(name));
  }
  return hosts;
}

bool Covers(const X509* certificate, const std::string& host) {
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  const std::string address = AddressBytes(bracketed ? host.substr(1, host.size() - 2) : host);
  return std::ranges::any_of(AlternativeNames(certificate), [&](const Name& name) {
    return address.empty() ? name.type == GEN_DNS && MatchesHost(name.value, host)
                           : name.type == GEN_IPADD && Unmapped(name.value) == Unmapped(address);
  });
}

bool HasReadableNames(const X509* certificate) {
  if (!HasExtension(certificate, NID_subject_alt_name)) return true;
  const std::vector<Name> names = AlternativeNames(certificate);
  if (names.empty()) {
    return !IsCritical(certificate, NID_subject_alt_name) &&
           Extension<GENERAL_NAMES, GENERAL_NAMES_free>(certificate, NID_subject_alt_name);
  }
  return std::ranges::all_of(names, [](const Name& name) {
    return name.type == GEN_IPADD ? !NameText(name).empty() : IsAscii(name.value);
  });
}

bool HasReadableConstraints(const X509* authority) {
  if (!HasExtension(authority, NID_name_constraints)) return true;
  const Constraints constraints(authority);
  if (constraints.has_others() ? IsCritical(authority, NID_name_constraints)
                               : constraints.permitted.empty() && constraints.excluded.empty())
    return false;
  const auto readable = [](const Name& name) {
    if (name.type == GEN_IPADD) return name.value.size() == 8 || name.value.size() == 32;
    return name.value.empty() || IsDomain(std::string(absl::StripPrefix(name.value, ".")));
  };
  return std::ranges::all_of(constraints.permitted, readable) &&
         std::ranges::all_of(constraints.excluded, readable);
}

std::optional<std::string> FindForbiddenName(X509* certificate, const X509* authority) {
  const Constraints constraints(authority);
  if (!constraints.others) return std::nullopt;
  const std::vector<Name> names = AlternativeNames(certificate);
  if (names.size() * (constraints.permitted.size() + constraints.excluded.size()) > kMaxComparisons)
    return "so many names";
  for (const Name& name : names) {
    if (!IsAllowed(name, constraints)) return Quoted(NameText(name));
  }
  // Go ignores these, which lets a CA that is confined to one subject name any user.
  if (constraints.has_others() &&
      NAME_CONSTRAINTS_check(certificate, constraints.others.get()) != X509_V_OK)
    return "that subject";
  return std::nullopt;
}
}  // namespace holdfast::tls
