#pragma once
#include <optional>
#include <string>
#include <vector>

#include "tls/pem.h"

// The names that a certificate claims, matched by Go's rules and so by etcd's. Only alternative
// names count, never the common name. Private to this module.
namespace holdfast::tls {
bool IsAddress(const std::string& host);

// Its DNS names and its addresses, as text.
std::vector<std::string> HostsOf(const X509* certificate);
// Whether it is valid for this name or address.
bool Covers(const X509* certificate, const std::string& host);

// Whether each DNS name, address, mailbox and URI in it has the right form, and there is one if the
// extension is critical.
bool HasReadableNames(const X509* certificate);
// Whether the CA's name constraints, if any, can be read, and if critical are only of those kinds.
bool HasReadableConstraints(const X509* authority);
// Describes the first name in `certificate` that the name constraints of `authority` forbid.
std::optional<std::string> FindForbiddenName(X509* certificate, const X509* authority);
}  // namespace holdfast::tls
