#include "gateway/http/exchange.h"

#include <boost/beast/http/status.hpp>
#include <ctime>

namespace holdfast::gateway {
std::string_view ReasonPhrase(int status) {
  if (status == 413) return "Content Too Large";  // Beast has the name from before RFC 9110.
  return boost::beast::http::obsolete_reason(boost::beast::http::int_to_status(status));
}

std::string_view HttpDate() {
  thread_local std::time_t shown = 0;
  thread_local char text[32];
  thread_local std::size_t size = 0;
  if (const std::time_t now = std::time(nullptr); now != shown) {
    shown = now;
    std::tm parts{};
    size = std::strftime(text, sizeof text, "%a, %d %b %Y %H:%M:%S GMT", gmtime_r(&now, &parts));
  }
  return {text, size};
}
}  // namespace holdfast::gateway
