#pragma once
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "core/base/instant.h"

namespace holdfastpb {
class HostRow;
class StoredAuthorities;
class StoredEnrolToken;
class StoredHost;
}  // namespace holdfastpb

namespace holdfast {
// The enrolled hosts, the revoked names, the enrolment tokens and the certificates of the CAs. Rows
// are kept encoded and never change, so a snapshot shares them.
class HostTable {
 public:
  using Row = std::shared_ptr<const std::string>;  // A holdfastpb::HostRow.
  using Rows = std::map<std::string, Row, std::less<>>;

  static constexpr std::size_t kMaxHosts = 50'000;
  static constexpr std::size_t kMaxRefusedNames = 10'000;
  static constexpr std::size_t kMaxTokens = 10'000;
  static constexpr int kMaxAuthorities = 4;

  // Each replaces the row with the same name or id.
  void Put(const holdfastpb::StoredHost& host);
  void Put(const holdfastpb::StoredEnrolToken& token);
  void Put(const holdfastpb::StoredAuthorities& authorities);
  void EraseHost(const std::string& name);
  void EraseToken(const std::string& id);
  // Takes a row of a snapshot. Returns false if it is malformed.
  bool Restore(std::string_view row);

  [[nodiscard]] std::optional<holdfastpb::StoredHost> FindHost(std::string_view name) const;
  [[nodiscard]] std::optional<holdfastpb::StoredEnrolToken> FindToken(std::string_view id) const;
  [[nodiscard]] holdfastpb::StoredAuthorities authorities() const;
  [[nodiscard]] const Rows& hosts() const { return hosts_; }
  [[nodiscard]] const Rows& tokens() const { return tokens_; }
  static holdfastpb::HostRow Decode(const Row& row);

  [[nodiscard]] std::size_t refused_names() const { return refused_.size(); }
  // Whether the name is that of an enrolled member or proxy.
  [[nodiscard]] bool IsServer(std::string_view name) const;
  // Up to `limit` of the hosts whose `forget_at` has passed, the longest ago first.
  [[nodiscard]] std::vector<std::string> DueHosts(ClusterTime now, std::size_t limit) const;
  // Up to `limit` of the tokens that expired before this time.
  [[nodiscard]] std::vector<std::string> ExpiredTokens(std::int64_t time, std::size_t limit) const;

  // The encoded holdfastpb::Trust. It is the same object until it changes, and null until there
  // has been a CA or a revocation.
  [[nodiscard]] const Row& trust() const;
  [[nodiscard]] std::vector<Row> AllRows() const;
  // Zero while it is empty.
  [[nodiscard]] std::uint64_t digest() const { return digest_; }

 private:
  using ByTime = std::set<std::pair<std::int64_t, std::string>>;

  // Changes `place` to the encoding of `row`, or to null.
  void Set(Row& place, const holdfastpb::HostRow* row);
  // With `refused` empty, the name passes with every key.
  void SetRefusal(const std::string& name, const std::optional<std::string>& refused);

  Rows hosts_;
  Rows tokens_;
  Row authorities_;
  std::map<std::string, std::string> refused_;  // To the one key that passes, if there is one.
  ByTime hosts_by_due_;
  ByTime tokens_by_expiry_;
  std::uint64_t digest_ = 0;
  mutable Row trust_;
  mutable bool trust_stale_ = false;
};
}  // namespace holdfast
