#include "core/runtime/initial_cluster.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "core/base/logger.h"
#include "core/base/text.h"
#include "core/runtime/directory.h"
#include "core/storage/files.h"

namespace holdfast {
namespace {
bool SharesAddress(const Dns& dns, const Url& left, const Url& right) {
  if (left.tls != right.tls || left.port != right.port) return false;
  if (EqualsIgnoringCase(left.host, right.host)) return true;
  const std::vector<Url> addresses = dns.addresses(left);
  return std::ranges::find_first_of(addresses, dns.addresses(right)) != addresses.end();
}
}  // namespace

Result<std::vector<Founder>> ParseInitialCluster(const std::vector<std::string>& entries) {
  std::vector<Founder> founders;
  std::vector<Url> seen;
  for (const std::string& entry : entries) {
    const auto parts = SplitList(entry, '=');
    if (parts.size() != 2) {
      return Invalid("--initial-cluster: " + Quoted(entry) + " is not of the form NAME=URL");
    }
    const auto url = ParseUrl(parts[1]);
    if (!url.ok()) return Invalid("--initial-cluster: " + url.error().message);
    if (std::count(seen.begin(), seen.end(), *url) > 0) {
      return Invalid("--initial-cluster has " + url->ToString() + " twice");
    }
    seen.push_back(*url);
    auto founder = std::find_if(founders.begin(), founders.end(),
                                [&](const Founder& other) { return other.name == parts[0]; });
    if (founder == founders.end()) founder = founders.insert(founder, {std::string(parts[0]), {}});
    founder->peer_urls.push_back(url->ToString());
  }
  return founders;
}

Result<std::vector<Founder>> ReadRestoredCluster(const std::string& data_dir) {
  for (const char* name : {storage::kSeedName, kRestoredClusterName}) {
    std::error_code ignored;
    if (!std::filesystem::exists(std::filesystem::path(data_dir) / name, ignored)) {
      return std::vector<Founder>();
    }
  }
  HOLDFAST_ASSIGN(const auto files, OpenDirectory(data_dir, DirectoryUse::kRead));
  HOLDFAST_ASSIGN(const std::string text, storage::ReadWhole(*files, kRestoredClusterName));
  const auto lines = SplitList(text, '\n');
  return ParseInitialCluster({lines.begin(), lines.end()});
}

Result<std::vector<Url>> DiscoverUrls(const Dns& dns, std::string_view service,
                                      const SrvDomain& where) {
  const auto name = [&](bool tls) {
    return fmt::format("_{}{}{}{}._tcp.{}", service, tls ? "-ssl" : "",
                       where.suffix.empty() ? "" : "-", where.suffix, where.domain);
  };
  std::vector<Url> urls;
  for (const bool tls : {true, false}) {
    for (const Url& target : dns.srv(name(tls))) {
      // DNS ignores case, so two members may be told one name in two ways.
      const Url url{tls, false, Lowered(target.host), target.port};
      const auto same = [&](const Url& other) { return other.Address() == url.Address(); };
      if (!url.host.empty() && std::ranges::none_of(urls, same)) urls.push_back(url);
    }
  }
  if (!urls.empty()) return urls;
  return Error(Code::kUnavailable, fmt::format("--discovery-srv: found no SRV record for {} or {}",
                                               Quoted(name(true)), Quoted(name(false))));
}

Status DiscoverInitialCluster(const Dns& dns, const SrvDomain& where, MemberOptions& member) {
  HOLDFAST_ASSIGN(const std::vector<Url> urls, DiscoverUrls(dns, "etcd-server", where));
  std::vector<Founder> founders;
  std::vector<std::string> own;
  std::string listed;
  for (const Url& url : urls) {
    const bool is_own = std::ranges::any_of(member.peer_urls, [&](const std::string& advertised) {
      return SharesAddress(dns, ParseUrl(advertised).value(), url);
    });
    const std::string text = url.ToString();
    listed += (listed.empty() ? "" : ", ") + Quoted(text);
    if (is_own) own.push_back(text);
    // A running cluster knows this member by the URLs that `member add` was given.
    const bool added = is_own && member.existing_cluster;
    founders.push_back(added ? Founder{member.name, member.peer_urls} : Founder{text, {text}});
  }
  if (own.size() != 1) {
    return Error(Code::kFailedPrecondition,
                 fmt::format("--discovery-srv: exactly one record must lead to this member's "
                             "--initial-advertise-peer-urls, and {} of these do: {}",
                             own.size(), listed));
  }
  if (!member.existing_cluster) member.peer_urls = std::move(own);
  member.initial_cluster = std::move(founders);
  return {};
}
}  // namespace holdfast
