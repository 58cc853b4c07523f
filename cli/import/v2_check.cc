#include "cli/import/v2_check.h"

#include <fmt/core.h>

#include <algorithm>

#include "cli/common/console.h"
#include "core/api/errors.h"
#include "core/client/http2_client.h"

namespace holdfast::cli::importing {
namespace {
constexpr Duration kV2Timeout = 10s;
// A listing says within its first few bytes whether it is empty.
constexpr std::size_t kMaxReplyBytes = 64 << 10;

// What an endpoint has told. A later one counts over an earlier one.
enum class V2Keys : std::uint8_t { kUnknown, kNotServed, kNoneListed, kNeedLogin, kListed };

// One GET of the v2 root. With HTTP/1.0, the reply ends with the connection.
class V2Listing final : private Connection::Handler {
 public:
  V2Listing(Loop& loop, const Url& url, const tls::Context* tls)
      : loop_(loop),
        host_(url.unix_socket ? "localhost" : url.Address()),
        connection_(Dial(loop, url)) {
    connection_->Start(*this, url.tls ? tls->Connect(client::ServerName(url)) : nullptr);
  }

  V2Keys Await() {
    Timer timeout(loop_, [this] { End(); });
    timeout.Set(Now() + kV2Timeout);
    while (connection_ != nullptr) loop_.Run();
    const auto has = [this](std::string_view text) {
      return reply_.find(text) != std::string::npos;
    };
    const std::string status =
        reply_.starts_with("HTTP/1.") && reply_.size() > 12 ? reply_.substr(9, 3) : "";
    if (status == "404") return V2Keys::kNotServed;
    if (status == "401") return V2Keys::kNeedLogin;
    if (status != "200" || !has(R"("node":{)")) return V2Keys::kUnknown;
    return has(R"("nodes":[{)") ? V2Keys::kListed : V2Keys::kNoneListed;
  }

 private:
  void OnOpen() override {
    const std::string request = fmt::format("GET /v2/keys/ HTTP/1.0\r\nHost: {}\r\n\r\n", host_);
    connection_->Write(std::string_view(request));
  }
  void OnData(std::string_view bytes) override {
    reply_ += bytes;
    if (reply_.size() > kMaxReplyBytes) End();
  }
  void OnClosed(const Error& /*why*/) override { End(); }
  void End() {
    connection_.reset();
    loop_.Stop();
  }

  Loop& loop_;
  std::string host_;
  std::unique_ptr<Connection> connection_;
  std::string reply_;
};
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
    found = std::max(found, V2Listing(loop, url, context.get()).Await());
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
