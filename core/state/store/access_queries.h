#pragma once
#include <string>
#include <string_view>

#include "core/api/tenant.pb.h"
#include "core/state/store/store.h"

namespace holdfast {
// Answers a method of etcd's Auth or of holdfastpb.Access that only reads. A long list comes in
// slices, each from the tables as they are then, so a row that exists throughout is listed once.
class AccessQuery {
 public:
  // The most rows in a slice. A tenant counts as several.
  static constexpr std::size_t kRowsPerStep = 2048;

  // `request` must outlive this.
  AccessQuery(Method method, std::string_view request) : method_(method), request_(request) {}

  // The next slice of the answer. Joined, the slices are the answer without its header.
  Result<std::string> Step(const Store& store, ClusterTime now);
  [[nodiscard]] bool done() const { return done_; }

 private:
  // Visits the elements from `next` on, until `visit` has returned a slice's worth of rows.
  template <typename Table, typename Key, typename Visit>
  void VisitSlice(const Table& table, Key& next, const Visit& visit);
  Result<std::string> ListTokens(const Access& access, ClusterTime now);
  Result<std::string> ExportTenants(const AccessTables& tables);

  Method method_;
  std::string_view request_;
  std::string next_name_;
  std::uint64_t next_token_ = 0;
  ProxyGrant next_grant_;
  bool done_ = false;
};

// The tenant must exist. Sessions keep a command's answer, so this part of the description is the
// same on every member and in every release.
void DescribeTenantForLog(const Store& store, const std::string& name, ClusterTime now,
                          holdfastpb::Tenant& out);
// The whole description.
holdfastpb::Tenant DescribeTenant(const Store& store, const std::string& name, ClusterTime now);
holdfastpb::Token DescribeToken(std::uint64_t id, const Token& token, ClusterTime now);
// A ProxyGrantsResponse without its header.
std::string ListProxyGrants(const AccessTables& tables);
Error NoSuchTenant(std::string_view name);
}  // namespace holdfast
