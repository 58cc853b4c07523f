#include "gateway/http/browser_guard.h"

#include <algorithm>

#include "core/base/logger.h"
#include "core/base/text.h"
#include "gateway/http/problem.h"

namespace holdfast::gateway {
namespace {
std::string_view HostName(std::string_view authority) {
  const std::size_t colon = authority.rfind(':');
  if (colon != std::string_view::npos && !authority.ends_with(']'))
    authority = authority.substr(0, colon);
  if (authority.ends_with('.')) authority.remove_suffix(1);
  return authority;
}

// A browser reads a host made of digits and dots as an address, and never asks DNS about it.
bool IsAddress(std::string_view host) {
  return (host.starts_with('[') && host.ends_with(']')) ||
         host.find_first_not_of("0123456789.") == std::string_view::npos;
}

// Guards against DNS rebinding: a page can point its own host name at 127.0.0.1, and then has our
// origin. With TLS the certificate prevents that.
bool IsHostAllowed(const GatewayOptions& options, const ListenPort& port,
                   const RequestHead& request) {
  const Url& listener = port.url;
  if (listener.tls || listener.unix_socket) return true;
  const std::string_view host = HostName(request[Field::kHost]);
  const auto matches = [&](const std::string& allowed) {
    return allowed == "*" || EqualsIgnoringCase(HostName(allowed), host);
  };
  if (IsAddress(host) || EqualsIgnoringCase(host, "localhost") ||
      EqualsIgnoringCase(host, listener.host) ||
      std::ranges::any_of(options.advertised_hosts, matches)) {
    return true;
  }
  if (!options.host_whitelist.empty()) return std::ranges::any_of(options.host_whitelist, matches);
  // nginx sends the name of its upstream block, in HTTP/1.0. No browser speaks that, and a site
  // whose own name is passed on has a dot in it.
  return !port.loopback || (request.http10 && request[Field::kHost].find('.') == std::string::npos);
}

bool IsSameOrigin(std::string_view origin, std::string_view authority) {
  const std::size_t mark = origin.find("://");
  return mark != std::string_view::npos && EqualsIgnoringCase(origin.substr(mark + 3), authority);
}

// A browser shows its client certificate on behalf of any page.
bool HasCertificate(Exchange& exchange) {
  return !exchange.credentials()->certificate_name.empty();
}

bool IsFromAnotherSite(Exchange& exchange) {
  const RequestHead& request = exchange.request();
  // Images, scripts and links carry no Origin, but browsers still say where they come from.
  const std::string_view site = request[Field::kFetchSite];
  if (site == "cross-site" || site == "same-site") return true;
  if (!request.Has(Field::kOrigin)) return false;
  const std::string_view origin = request[Field::kOrigin];
  // Anybody on the network can serve a page in plain text under our host's name. The scheme is not
  // compared otherwise, because a load balancer may change it.
  const bool plain_text = site != "same-origin" && !origin.starts_with("https://");
  return !IsSameOrigin(origin, request[Field::kHost]) || (plain_text && HasCertificate(exchange));
}

bool IsOriginAllowed(const GatewayOptions& options, std::string_view origin, bool certificate) {
  return std::any_of(options.cors.begin(), options.cors.end(), [&](std::string_view allowed) {
    if (allowed.ends_with('/')) allowed.remove_suffix(1);
    return allowed == "*" ? !certificate : !origin.empty() && EqualsIgnoringCase(allowed, origin);
  });
}

bool Refuse(Exchange& exchange, std::string why) {
  RespondWithProblem(exchange, {403, std::move(why)});
  return false;
}
}  // namespace

bool AdmitBrowser(const GatewayOptions& options, const ListenPort& port, bool check_host,
                  Exchange& exchange) {
  const RequestHead& request = exchange.request();
  const std::string_view host = request[Field::kHost];
  if (check_host && !IsHostAllowed(options, port, request)) {
    return Refuse(exchange, "the host name " + Quoted(HostName(host)) +
                                " is not allowed: use localhost, or add it to --host-whitelist");
  }
  if (!IsFromAnotherSite(exchange)) return true;
  const std::string_view origin = request[Field::kOrigin];
  // A link in an alert or a wiki may lead to the console, whose page holds no data and cannot be
  // framed.
  const bool console = request.path() == "/ui" || request.path() == "/ui/";
  if (console && request.method() == "GET" && !request.Has(Field::kOrigin)) return true;
  if (!IsOriginAllowed(options, origin, HasCertificate(exchange))) {
    return Refuse(exchange, origin.empty() ? "a request made by another site's page is not allowed"
                                           : "cross-origin requests from " + Quoted(origin) +
                                                 " are not allowed: add the origin to --cors");
  }
  if (origin.empty()) return true;
  exchange.AddHeader("access-control-allow-origin", PercentEncoded(origin));
  exchange.AddHeader("vary", "Origin");
  if (request.method() != "OPTIONS") {
    exchange.AddHeader("access-control-expose-headers",
                       "ETag, Retry-After, Age, Holdfast-Revision, Holdfast-Staleness-Ms, "
                       "X-Etcd-Index, X-Etcd-Cluster-Id");
    return true;
  }
  exchange.AddHeader("access-control-allow-methods", "GET, HEAD, POST, PUT, PATCH, DELETE");
  exchange.AddHeader("access-control-allow-headers",
                     "Accept, Authorization, Content-Type, If-Match, If-None-Match, Last-Event-ID");
  exchange.AddHeader("access-control-max-age", "600");
  exchange.Respond(204, {}, {});
  return false;
}
}  // namespace holdfast::gateway
