#include "gateway/ui/ui.h"

#include <algorithm>
#include <string>

#include "core/base/checksum.h"
#include "core/base/logger.h"
#include "gateway/http/problem.h"
#include "gateway/ui/files.h"

namespace holdfast::gateway {
namespace {
constexpr std::string_view kFolder = "/ui/";
// The policy allows nothing inline and nothing from other origins. Requiring trusted types, with no
// policy that makes them, also stops the browser from turning any string into markup.
constexpr std::string_view kPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'";

std::string_view TypeOf(std::string_view name) {
  if (name.ends_with(".html")) return "text/html; charset=utf-8";
  if (name.ends_with(".css")) return "text/css; charset=utf-8";
  if (name.ends_with(".md") || name.ends_with(".txt")) return "text/plain; charset=utf-8";
  if (name.ends_with(".js")) return "text/javascript; charset=utf-8";
  return name.ends_with(".svg") ? "image/svg+xml" : "application/octet-stream";
}
}  // namespace

bool IsUiPath(std::string_view path) { return path == "/ui" || path.starts_with(kFolder); }

void ServeUi(Exchange& exchange) {
  const RequestHead& request = exchange.request();
  if (request.path() == "/ui") {
    // The address is relative, like all in the console, so that it works under any prefix.
    exchange.AddHeader("location", "ui/");
    return exchange.Respond(302, {}, {});
  }
  const std::string_view name = request.path().substr(kFolder.size());
  const auto files = UiFiles();
  const auto file = std::ranges::find(files, name.empty() ? "index.html" : name, &UiFile::name);
  if (file == files.end())
    return RespondWithProblem(exchange, {404, "the console has no file " + Quoted(name)});
  const std::string tag = '"' + std::to_string(Checksum(file->bytes)) + '"';
  exchange.AddHeader("content-security-policy", std::string(kPolicy));
  exchange.AddHeader("x-content-type-options", "nosniff");
  exchange.AddHeader("referrer-policy", "no-referrer");
  exchange.AddHeader("cross-origin-opener-policy", "same-origin");
  exchange.AddHeader("cross-origin-resource-policy", "same-origin");
  exchange.AddHeader("cache-control", "no-cache");
  exchange.AddHeader("etag", tag);
  if (request[Field::kIfNoneMatch] == tag) return exchange.Respond(304, {}, {});
  exchange.Respond(200, TypeOf(file->name), file->bytes);
}
}  // namespace holdfast::gateway
