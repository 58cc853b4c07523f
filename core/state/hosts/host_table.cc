#include "core/state/hosts/host_table.h"

#include <utility>

#include "core/base/checksum.h"
#include "core/base/enrolment/signer.h"
#include "core/state/hosts/stored.pb.h"

namespace holdfast {
namespace {
std::vector<std::string> NamesBefore(const std::set<std::pair<std::int64_t, std::string>>& index,
                                     std::int64_t time, std::size_t limit) {
  std::vector<std::string> names;
  for (const auto& [due, name] : index) {
    if (due >= time || names.size() == limit) break;
    names.push_back(name);
  }
  return names;
}
}  // namespace

holdfastpb::HostRow HostTable::Decode(const Row& row) {
  holdfastpb::HostRow decoded;
  HOLDFAST_CHECK(row == nullptr || decoded.ParseFromString(*row));
  return decoded;
}

void HostTable::Set(Row& place, const holdfastpb::HostRow* row) {
  if (place) digest_ -= Checksum(*place);
  place = row == nullptr ? nullptr : std::make_shared<const std::string>(row->SerializeAsString());
  if (place) digest_ += Checksum(*place);
}

void HostTable::SetRefusal(const std::string& name, const std::optional<std::string>& refused) {
  const auto old = refused_.find(name);
  if (old == refused_.end() ? !refused : refused == old->second) return;
  trust_stale_ = true;
  if (refused) {
    refused_[name] = *refused;
  } else {
    refused_.erase(old);
  }
}

void HostTable::Put(const holdfastpb::StoredHost& host) {
  const std::string& name = host.host().name();
  Row& place = hosts_[name];
  hosts_by_due_.erase({Decode(place).host().forget_at(), name});
  holdfastpb::HostRow row;
  *row.mutable_host() = host;
  Set(place, &row);
  std::optional<std::string> refused;
  if (host.replaced()) refused = host.host().key();
  if (host.host().revoked()) refused = "";
  SetRefusal(name, refused);
  if (!refused || !host.permanent()) hosts_by_due_.emplace(host.forget_at(), name);
}

void HostTable::Put(const holdfastpb::StoredEnrolToken& token) {
  EraseToken(token.token().id());
  holdfastpb::HostRow row;
  *row.mutable_token() = token;
  Set(tokens_[token.token().id()], &row);
  tokens_by_expiry_.emplace(token.token().expires_at(), token.token().id());
}

void HostTable::Put(const holdfastpb::StoredAuthorities& authorities) {
  holdfastpb::HostRow row;
  *row.mutable_authorities() = authorities;
  Set(authorities_, &row);
  trust_stale_ = true;
}

void HostTable::EraseHost(const std::string& name) {
  auto node = hosts_.extract(name);
  if (node.empty()) return;
  hosts_by_due_.erase({Decode(node.mapped()).host().forget_at(), name});
  SetRefusal(name, std::nullopt);
  Set(node.mapped(), nullptr);
}

void HostTable::EraseToken(const std::string& id) {
  auto node = tokens_.extract(id);
  if (node.empty()) return;
  tokens_by_expiry_.erase({Decode(node.mapped()).token().token().expires_at(), id});
  Set(node.mapped(), nullptr);
}

bool HostTable::Restore(std::string_view row) {
  holdfastpb::HostRow decoded;
  if (!decoded.ParseFromString(std::string(row))) return false;
  if (decoded.has_host()) Put(decoded.host());
  if (decoded.has_token()) Put(decoded.token());
  if (decoded.has_authorities()) Put(decoded.authorities());
  return decoded.row_case() != holdfastpb::HostRow::ROW_NOT_SET;
}

std::optional<holdfastpb::StoredHost> HostTable::FindHost(std::string_view name) const {
  const auto found = hosts_.find(name);
  if (found == hosts_.end()) return std::nullopt;
  return Decode(found->second).host();
}

std::optional<holdfastpb::StoredEnrolToken> HostTable::FindToken(std::string_view id) const {
  const auto found = tokens_.find(id);
  if (found == tokens_.end()) return std::nullopt;
  return Decode(found->second).token();
}

holdfastpb::StoredAuthorities HostTable::authorities() const {
  return Decode(authorities_).authorities();
}

bool HostTable::IsServer(std::string_view name) const {
  const auto found = FindHost(name);
  return found && (found->host().role() == kMemberRole || found->host().role() == kProxyRole);
}

std::vector<std::string> HostTable::DueHosts(ClusterTime now, std::size_t limit) const {
  return NamesBefore(hosts_by_due_, now.time_since_epoch().count(), limit);
}

std::vector<std::string> HostTable::ExpiredTokens(std::int64_t time, std::size_t limit) const {
  return NamesBefore(tokens_by_expiry_, time, limit);
}

const HostTable::Row& HostTable::trust() const {
  if (!std::exchange(trust_stale_, false)) return trust_;
  holdfastpb::Trust trust;
  trust.set_present(true);
  for (const auto& [name, key] : refused_) {
    holdfastpb::Trust::Revoked& revoked = *trust.add_revoked();
    revoked.set_name(name);
    revoked.set_except_key(key);
  }
  const holdfastpb::StoredAuthorities all = authorities();
  for (const auto& authority : all.list()) trust.add_authorities(authority.fingerprint());
  return trust_ = std::make_shared<const std::string>(trust.SerializeAsString());
}

std::vector<HostTable::Row> HostTable::AllRows() const {
  std::vector<Row> rows;
  if (authorities_) rows.push_back(authorities_);
  for (const Rows* table : {&hosts_, &tokens_}) {
    for (const auto& [name, row] : *table) rows.push_back(row);
  }
  return rows;
}
}  // namespace holdfast
