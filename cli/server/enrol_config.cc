#include "cli/server/enrol_config.h"

#include <algorithm>
#include <filesystem>

#include "cli/common/command.h"
#include "cli/common/dial_config.h"
#include "core/runtime/join_dialer.h"

namespace holdfast::cli {
namespace {
bool Enrols(const conf::Values& values) {
  return values.Switch("enrol") || !values.Text("enrol-token").empty() ||
         !values.Text("enrol-token-file").empty();
}

Status CheckEnrolFlags(const conf::Values& values, std::initializer_list<const char*> replaced) {
  if (!Enrols(values)) {
    if (!values.Given("enrol-endpoints")) return {};
    return UsageError("--enrol-endpoints needs --enrol or --enrol-token");
  }
  for (const char* flag : replaced) {
    if (!values.Text(flag).empty())
      return UsageError(std::string("a host that enrols gets its own certificate; leave out --") +
                        flag);
  }
  return {};
}

RenewerOptions& BeginEnrolment(const std::string& stem, std::string_view role,
                               ServerConfig& config) {
  std::filesystem::path plain = TlsFilesAt(stem).key_file;
  return config.enrolment.emplace(RenewerOptions{{plain.replace_extension(), std::string(role)}});
}

void MarkIfRenewed(std::optional<TlsConfig>& tls, const RenewerOptions& enrolment) {
  if (tls) tls->options.renews_itself = tls->options.cert_file == enrolment.host.stem + ".crt";
}

void AddHostOf(const Result<Url>& url, std::vector<std::string>& hosts) {
  if (url.ok() && !url->unix_socket && std::ranges::count(hosts, url->host) == 0)
    hosts.push_back(url->host);
}

// Members are set up alike, so the others' client port is taken to be this one's.
std::vector<Url> AtClientPort(const MemberOptions& member, std::uint16_t port) {
  std::vector<Url> urls;
  if (!member.join.empty()) {
    if (auto found = ResolveJoinName(member.join, /*tls=*/true); found.ok()) urls = *found;
  }
  for (const Founder& founder : member.initial_cluster) {
    if (const Result<Url> url = ParseUrl(founder.peer_urls[0]); url.ok()) urls.push_back(*url);
  }
  for (Url& url : urls) url = {true, url.unix_socket, url.host, port};
  return urls;
}
}  // namespace

std::string TlsStem(const conf::Values& values, const std::string& data_dir,
                    const std::string& name) {
  const std::string given = values.Text("tls");
  return given.empty() && Enrols(values) ? data_dir + "/tls/" + name : given;
}

Status ReadEnrolment(const conf::Values& values, const std::string& stem, MemberConfig& config) {
  HOLDFAST_TRY(CheckEnrolFlags(values, {"cert-file", "peer-cert-file", "peer-client-cert-file"}));
  if (!Enrols(values)) return {};
  const std::vector<Url>& listened = config.gateway.listen_urls;
  const auto served = std::ranges::find_if(listened, &Url::tls);
  if (served == listened.end() || !config.client_tls)
    return UsageError("--enrol needs an https:// URL in --listen-client-urls");
  RenewerOptions& enrolment = BeginEnrolment(stem, kMemberRole, config);
  MarkIfRenewed(config.client_tls, enrolment);
  MarkIfRenewed(config.peer_tls, enrolment);
  config.client_tls->options.takes_enrolment = true;
  enrolment.crl_file = config.client_tls->options.crl_file;

  const MemberOptions& member = config.runtime.member;
  const std::vector<Url> given = values.Urls("enrol-endpoints", /*tls=*/true);
  enrolment.endpoints = [given, member, port = served->port] {
    return given.empty() ? AtClientPort(member, port) : given;
  };
  // Proxies and commands may dial it by the name that leads to the whole cluster.
  std::vector<std::string>& hosts = enrolment.host.hosts;
  for (const auto* urls : {&member.client_urls, &member.peer_urls}) {
    for (const std::string& url : *urls) AddHostOf(ParseUrl(url), hosts);
  }
  if (member.join.find(':') != std::string::npos)
    AddHostOf(ParseEndpoint(member.join, true), hosts);
  for (const Url& url : given) AddHostOf(url, hosts);
  return {};
}

Status ReadEnrolment(const conf::Values& values, const std::string& stem, ProxyConfig& config) {
  HOLDFAST_TRY(CheckEnrolFlags(values, {"cert"}));
  if (!Enrols(values)) return {};
  RenewerOptions& enrolment = BeginEnrolment(stem, kProxyRole, config);
  MarkIfRenewed(config.client_tls, enrolment);
  MarkIfRenewed(config.upstream_tls, enrolment);
  std::vector<Url> urls = values.Urls("enrol-endpoints", /*tls=*/true);
  if (urls.empty()) urls = config.proxy.endpoints;
  if (std::ranges::none_of(urls, &Url::tls))
    return UsageError("a proxy enrols over TLS, so its endpoints cannot be http://");
  enrolment.endpoints = [urls] { return urls; };
  return {};
}
}  // namespace holdfast::cli
