#include "cli/import/v2_check.h"

#include <fmt/core.h>

#include <algorithm>

#include "cli/common/console.h"
#include "core/api/errors.h"
#include "core/client/http_get.h"

namespace holdfast::cli::importing {
namespace {
constexpr Duration kV2Timeout = 10s;
// A listing says within its first few bytes whether it is empty.
constexpr std::size_t kMaxReplyBytes = 64 << 10;

// What an endpoint has told. A later one counts over an earlier one.
enum class V2Keys : std::uint8_t { kUnknown, kNotServed, kNoneListed, kNeedLogin, kListed };

V2Keys ListV2Root(Loop& loop, const Url& url, std::shared_ptr<const tls::Context> tls) {
  const client::HttpResponse reply =
      client::GetOverHttp1(loop, {url, "/v2/keys/", std::move(tls), kV2Timeout, kMaxReplyBytes});
  const auto has = [&](std::string_view text) {
    return reply.body.find(text) != std::string::npos;
  };
  if (reply.status == "404") return V2Keys::kNotServed;
  if (reply.status == "401") return V2Keys::kNeedLogin;
  if (reply.status != "200" || !has(R"("node":{)")) return V2Keys::kUnknown;
  return has(R"("nodes":[{)") ? V2Keys::kListed : V2Keys::kNoneListed;
}
}  // namespace

Status CheckV2Keys(Loop& loop, const DialConfig& source, bool skip) {
  ConsoleLogger log(/*enabled=*/false);
  std::shared_ptr<tls::Context> context;
  if (std::optional<tls::Options> options = source.tls) {
    options->http1 = true;
    HOLDFAST_ASSIGN(context, tls::Context::Load(tls::Use::kClient, *options, log));
  }
  V2Keys found = V2Keys::kUnknown;
  for (const Url& url : source.endpoints) {
    found = std::max(found, ListV2Root(loop, url, context));
  }
  if (found == V2Keys::kUnknown) {
    Complain("the source did not say whether it has v2 keys; any that it has are not copied");
  } else if (found == V2Keys::kNoneListed) {
    Complain("the source lists no v2 keys; hidden ones, whose names begin with _, are not copied");
  } else if (found != V2Keys::kNotServed) {
    const std::string_view what = found == V2Keys::kListed
                                      ? "the source has v2 keys"
                                      : "the source has v2 keys or v2 users behind a login";
    if (!skip) {
      return errors::kCannotImport.Because(fmt::format(
          "{}, which an import does not copy; add --skip-v2-keys to leave them behind", what));
    }
    Complain(fmt::format("{}, which are left behind", what));
  }
  return {};
}
}  // namespace holdfast::cli::importing
