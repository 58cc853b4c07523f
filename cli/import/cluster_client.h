#pragma once
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "cli/client/invocation.h"
#include "core/api/etcd/kv.pb.h"

// Reading either cluster of an import, through etcd's API.
namespace holdfast::cli::importing {
// A client of the source or of the target. Its errors say which of the two failed.
class ClusterClient {
 public:
  ClusterClient(std::string_view name, Session& session) : name_(name), session_(session) {}

  template <typename Response>
  Result<Response> Ask(Method method, const google::protobuf::MessageLite& request) {
    return Parsed<Response>(Call(method, request));
  }
  // For a call whose answer says nothing.
  Status Send(Method method, const google::protobuf::MessageLite& request);

  // The header has the revision of the latest write that has been acknowledged.
  Result<etcdserverpb::ResponseHeader> ReadHeader();
  // Whether the cluster can still be read at `revision`. Asking that of all keys costs etcd a scan,
  // and makes a difference only where tenants compact their own.
  Result<bool> HasRevision(std::int64_t revision, bool all_keys);

  [[nodiscard]] Error Annotate(Error error) const;
  Session& session() { return session_; }

 private:
  Result<std::string> Call(Method method, const google::protobuf::MessageLite& request);

  std::string_view name_;
  Session& session_;
};

// As a range's start it is the least key, and as its end it means no end.
constexpr std::string_view kZeroKey{"\0", 1};

// All keys after one, in order, in pages of some megabytes.
class KeyPages {
 public:
  // With revision 0, each page is of the newest.
  KeyPages(ClusterClient& cluster, std::int64_t revision, std::string after = {})
      : cluster_(cluster), revision_(revision), after_(std::move(after)) {}

  // Its `count` is of all keys that were left, and `more` is false on the last page.
  Result<etcdserverpb::RangeResponse> Next();

 private:
  ClusterClient& cluster_;
  std::int64_t revision_;
  std::string after_;
  std::int64_t limit_ = 16;  // It follows the size of the keys that have come.
};

struct LeaseInfo {
  std::int64_t id = 0;
  std::int64_t ttl = 0;   // As granted, in seconds.
  std::int64_t left = 0;  // In seconds, rounded down.
  Instant read;
  std::vector<std::string> keys;  // Sorted, if they were asked for.
};

// Returns the ids in ascending order.
Result<std::vector<std::int64_t>> ListLeases(ClusterClient& cluster);
// In the order of `ids`. One that no longer exists is left out.
Result<std::vector<LeaseInfo>> ReadLeases(ClusterClient& cluster,
                                          const std::vector<std::int64_t>& ids, bool with_keys);
}  // namespace holdfast::cli::importing
