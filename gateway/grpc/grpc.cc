#include "gateway/grpc/grpc.h"

#include <absl/container/flat_hash_map.h>

#include "core/base/logger.h"
#include "core/base/text.h"
#include "gateway/grpc/framing.h"
#include "gateway/rpc/rpc_responder.h"

namespace holdfast::gateway {
namespace {
constexpr std::string_view kContentType = "application/grpc";

std::string TrailerText(std::string_view text) {
  // Clients take 8 KiB of trailers, and HTTP/2 allows no space at either end of one.
  constexpr std::size_t kMaxBytes = 1000;
  return PercentEncoded(Trimmed(text.substr(0, kMaxBytes)));
}

std::vector<Header> TrailersFor(const Status& status, Duration staleness) {
  if (status.ok()) {
    const auto age = std::chrono::ceil<std::chrono::milliseconds>(staleness);
    return {{"grpc-status", "0"}, {"holdfast-staleness-ms", std::to_string(age.count())}};
  }
  const Error& error = status.error();
  std::vector<Header> trailers{{"grpc-status", std::to_string(static_cast<int>(error.code))},
                               {"grpc-message", TrailerText(error.message)}};
  if (!error.detail.empty()) trailers.push_back({"holdfast-detail", TrailerText(error.detail)});
  return trailers;
}

// gRPC's "trailers only" answer, which lets a client know that a retry is safe.
void RespondWithoutMessages(Exchange& exchange, std::span<const Header> trailers) {
  for (const Header& header : trailers) exchange.AddHeader(header.name, header.value);
  exchange.Respond(200, kContentType, {});
}

std::unique_ptr<Responder> Unimplemented(Exchange& exchange, std::string why) {
  RespondWithoutMessages(exchange, TrailersFor(Error(Code::kUnimplemented, std::move(why)), {}));
  return nullptr;
}

class GrpcResponder final : public RpcResponder {
 public:
  GrpcResponder(const Backend& backend, Exchange& exchange, const RpcTarget& target, bool gzip)
      : RpcResponder(backend, exchange, target), deframer_(backend, gzip) {
    Start(std::nullopt);
  }

  void OnBody(std::string_view bytes) override {
    while (!bytes.empty() && !ended()) {
      auto message = deframer_.Next(bytes);
      if (!message.ok()) return Fail(message.error());
      auto& whole = *message;
      whole ? OnRequest(std::move(*whole)) : OnPartOfRequest();
    }
  }

  void OnBodyEnd() override {
    if (deframer_.mid_message())
      return Fail({Code::kInternal, "grpc: the last message is cut off"});
    OnRequestsEnd();
  }

 private:
  void WritePrefixed(std::size_t size, std::string_view head, const SharedBytes& tail) {
    if (!std::exchange(begun_, true)) exchange_.Begin(kContentType);
    const FramePrefix prefix = PrefixFor(size);
    exchange_.Write({std::string_view(prefix.data(), prefix.size()), head, tail});
  }

  void Announce(std::size_t size) override {
    WritePrefixed(size, {}, {});
    announced_ = size;
  }

  void SendAnswer(std::string_view head, const SharedBytes& tail) override {
    const std::size_t size = head.size() + tail.size();
    if (announced_ == 0) return WritePrefixed(size, head, tail);
    HOLDFAST_CHECK(size <= announced_);
    announced_ -= size;
    exchange_.Write({head, tail});
  }

  void SendStatus(const Status& status) override {
    if (status.ok() && staleness() == Duration()) {
      const Header ok[] = {{"grpc-status", "0"}};
      return SendTrailers(ok);
    }
    SendTrailers(TrailersFor(status, staleness()));
  }

  void SendTrailers(std::span<const Header> trailers) {
    begun_ ? exchange_.End(trailers) : RespondWithoutMessages(exchange_, trailers);
  }

  Deframer deframer_;
  std::size_t announced_ = 0;  // What is still to come of a message that is sent in parts.
  bool begun_ = false;
};

const auto& TargetsByPath() {
  static const auto targets = [] {
    absl::flat_hash_map<std::string_view, RpcTarget, std::hash<std::string_view>> all;
    for (const MethodInfo& info : AllMethods()) all[info.path] = {info.shape, &info};
    all["/grpc.health.v1.Health/Check"] = {
        CallShape::kUnary, nullptr,
        [](auto& backend, auto& call) { ServeHealth(backend, call, false); }};
    all["/grpc.health.v1.Health/Watch"] = {
        CallShape::kServerStream, nullptr,
        [](auto& backend, auto& call) { ServeHealth(backend, call, true); }};
    const RpcTarget reflection{CallShape::kBothStream, nullptr, ServeReflection};
    all["/grpc.reflection.v1.ServerReflection/ServerReflectionInfo"] = reflection;
    all["/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo"] = reflection;
    return all;
  }();
  return targets;
}
}  // namespace

bool IsGrpc(const RequestHead& request) {
  const std::string_view type = request[Field::kContentType];
  return request.http2 && type.starts_with(kContentType) && request.method() == "POST" &&
         (type.size() == kContentType.size() || type[kContentType.size()] != '-');
}

std::unique_ptr<Responder> RouteGrpc(const Backend& backend, Exchange& exchange) {
  const std::string_view path = exchange.request()[Field::kTarget];
  const auto found = TargetsByPath().find(path);
  if (found == TargetsByPath().end())
    return Unimplemented(exchange, "unknown method " + Quoted(path));
  const std::string_view encoding = exchange.request()[Field::kGrpcEncoding];
  if (!encoding.empty() && encoding != "identity" && encoding != "gzip") {
    exchange.AddHeader("grpc-accept-encoding", "identity,gzip");
    return Unimplemented(
        exchange, "grpc: Decompressor is not installed for grpc-encoding " + Quoted(encoding));
  }
  return std::make_unique<GrpcResponder>(backend, exchange, found->second, encoding == "gzip");
}
}  // namespace holdfast::gateway
