#include "cli/import/cluster_client.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/api/errors.h"
#include "core/api/etcd/lease.pb.h"

namespace holdfast::cli::importing {
namespace {
// etcd counts all the remaining keys for every page, so small pages would take quadratic time.
constexpr std::int64_t kPageBytes = 8 << 20;
constexpr std::int64_t kMaxPageKeys = 20'000;
constexpr std::int64_t kPageGrowth = 4;
constexpr std::size_t kLeasesAtOnce = 128;
// An etcd that signs its tokens refuses them all after any change to its users or roles.
constexpr ErrorKind kAuthOldRevision{Code::kInvalidArgument,
                                     "etcdserver: revision of auth store is old"};
}  // namespace

Error ClusterClient::Annotate(Error error) const {
  error.detail =
      fmt::format("at the {}{}{}", name_, error.detail.empty() ? "" : ": ", error.detail);
  return error;
}

Result<std::string> ClusterClient::Call(Method method,
                                        const google::protobuf::MessageLite& request) {
  Result<std::string> answer = session_.client.Ask(method, request.SerializeAsString());
  if (!answer.ok() && answer.error() == kAuthOldRevision && session_.client.ForgetLogin()) {
    answer = session_.client.Ask(method, request.SerializeAsString());
  }
  if (!answer.ok()) return Annotate(answer.error());
  return answer;
}

Status ClusterClient::Send(Method method, const google::protobuf::MessageLite& request) {
  HOLDFAST_TRY(Call(method, request));
  return {};
}

Result<pb::ResponseHeader> ClusterClient::ReadHeader() {
  pb::RangeRequest probe;
  probe.set_key(std::string(kZeroKey));
  probe.set_count_only(true);
  HOLDFAST_ASSIGN(const auto answer, Ask<pb::RangeResponse>(Method::kRange, probe));
  return answer.header();
}

Result<bool> ClusterClient::HasRevision(std::int64_t revision, bool all_keys) {
  pb::RangeRequest probe;
  probe.set_key(std::string(kZeroKey));
  if (all_keys) probe.set_range_end(std::string(kZeroKey));
  probe.set_revision(revision);
  probe.set_count_only(true);
  const Status status = Send(Method::kRange, probe);
  if (!status.ok() && status.error() != errors::kCompacted) return status.error();
  return status.ok();
}

Result<pb::RangeResponse> KeyPages::Next() {
  pb::RangeRequest request;
  request.set_key(after_ + '\0');
  request.set_range_end(std::string(kZeroKey));
  request.set_revision(revision_);
  for (;;) {
    request.set_limit(limit_);
    auto page = cluster_.Ask<pb::RangeResponse>(Method::kRange, request);
    if (!page.ok()) {
      // Large values after small ones can make a page too large to send, or to send in time.
      const Code code = page.error().code;
      const bool too_large = code == Code::kResourceExhausted || code == Code::kDeadlineExceeded;
      if (!too_large || limit_ <= 16) return page;
      limit_ /= 16;
      continue;
    }
    if (page->kvs().empty()) return page;
    after_ = page->kvs().rbegin()->key();
    const auto bytes = static_cast<std::int64_t>(page->ByteSizeLong());
    limit_ = std::clamp<std::int64_t>(kPageBytes * page->kvs_size() / bytes, 1,
                                      std::min(limit_ * kPageGrowth, kMaxPageKeys));
    return page;
  }
}

Result<std::vector<std::int64_t>> ListLeases(ClusterClient& cluster) {
  const auto listed =
      cluster.Ask<pb::LeaseLeasesResponse>(Method::kLeaseLeases, pb::LeaseLeasesRequest());
  HOLDFAST_TRY(listed);
  std::vector<std::int64_t> ids;
  for (const pb::LeaseStatus& lease : listed->leases()) ids.push_back(lease.id());
  std::ranges::sort(ids);
  return ids;
}

Result<std::vector<LeaseInfo>> ReadLeases(ClusterClient& cluster,
                                          const std::vector<std::int64_t>& ids, bool with_keys) {
  Session& session = cluster.session();
  std::vector<LeaseInfo> leases(ids.size());
  Status failure;
  for (std::size_t next = 0; next < ids.size() && failure.ok();) {
    std::vector<std::unique_ptr<client::Client::Pending>> calls;
    std::size_t ended = 0;
    const auto on_end = [&](const Status& status) {
      if (!status.ok()) failure = status;
      if (++ended == calls.size()) session.loop.Stop();
    };
    for (; next < ids.size() && calls.size() < kLeasesAtOnce; ++next) {
      const auto on_answer = [&failure, &lease = leases[next]](std::string_view message) {
        pb::LeaseTimeToLiveResponse answer;
        if (const Status parsed = ParseMessage(message, answer); !parsed.ok()) failure = parsed;
        lease = {answer.id(),
                 answer.grantedttl(),
                 std::max<std::int64_t>(answer.ttl(), 0),
                 Now(),
                 {answer.keys().begin(), answer.keys().end()}};
        std::ranges::sort(lease.keys);
      };
      pb::LeaseTimeToLiveRequest request;
      request.set_id(ids[next]);
      request.set_keys(with_keys);
      calls.push_back(session.client.Start(Method::kLeaseTimeToLive, request.SerializeAsString(),
                                           session.options.timeout, {on_answer, on_end}));
    }
    while (ended < calls.size()) session.loop.Run();
  }
  if (!failure.ok()) return cluster.Annotate(failure.error());
  std::erase_if(leases, [](const LeaseInfo& lease) { return lease.ttl <= 0; });
  return leases;
}
}  // namespace holdfast::cli::importing
