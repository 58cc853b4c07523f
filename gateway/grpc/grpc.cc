#include "gateway/grpc/grpc.h"

#include <algorithm>

#include "core/base/logger.h"
#include "core/base/text.h"
#include "gateway/grpc/framing.h"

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

void Refuse(Exchange& exchange, std::string why) {
  RespondWithoutMessages(exchange, TrailersFor(Error(Code::kUnimplemented, std::move(why)), {}));
}

class GrpcRelay final : public Relay {
 public:
  GrpcRelay(const Backend& backend, Exchange& exchange, const Target& target, bool gzip)
      : Relay(backend, exchange, target), deframer_(backend, gzip) {
    takes_parts_ = true;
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
  void Announce(std::size_t size) override {
    if (!std::exchange(begun_, true)) exchange_.Begin(kContentType);
    const FramePrefix prefix = PrefixFor(size);
    exchange_.Write({prefix.data(), prefix.size()}, {});
    announced_ = size;
  }

  void SendAnswer(std::string_view message) override {
    if (announced_ > 0) {
      HOLDFAST_CHECK(message.size() <= announced_);
      announced_ -= message.size();
      return exchange_.Write({}, message);
    }
    if (!std::exchange(begun_, true)) exchange_.Begin(kContentType);
    const FramePrefix prefix = PrefixFor(message.size());
    exchange_.Write({prefix.data(), prefix.size()}, message);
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
}  // namespace

GrpcApi::GrpcApi(const Backend& backend) : backend_(backend) {
  for (const MethodInfo& info : AllMethods()) {
    targets_[info.path] = {&backend.service, info.shape, info.method};
  }
  Add("/grpc.health.v1.Health/Check", CallShape::kUnary, MakeHealthService(backend, false));
  Add("/grpc.health.v1.Health/Watch", CallShape::kServerStream, MakeHealthService(backend, true));
  Add("/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", CallShape::kBothStream,
      MakeReflectionService());
  Add("/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", CallShape::kBothStream,
      MakeReflectionService());
}

void GrpcApi::Add(std::string_view path, CallShape shape, std::unique_ptr<Service> service) {
  targets_[path] = {service.get(), shape, std::nullopt};
  own_services_.push_back(std::move(service));
}

bool GrpcApi::IsGrpc(const Request& request) {
  const std::string_view type = request[Field::kContentType];
  return request.http2 && type.starts_with(kContentType) && request.method() == "POST" &&
         (type.size() == kContentType.size() || type[kContentType.size()] != '-');
}

std::unique_ptr<Responder> GrpcApi::Route(Exchange& exchange) {
  const Request& request = exchange.request();
  const auto found = targets_.find(request[Field::kTarget]);
  if (found == targets_.end()) {
    Refuse(exchange, "unknown method " + Quoted(request[Field::kTarget]));
    return nullptr;
  }
  const std::string_view encoding = request[Field::kGrpcEncoding];
  if (!encoding.empty() && encoding != "identity" && encoding != "gzip") {
    exchange.AddHeader("grpc-accept-encoding", "identity,gzip");
    Refuse(exchange, "grpc: Decompressor is not installed for grpc-encoding " + Quoted(encoding));
    return nullptr;
  }
  return std::make_unique<GrpcRelay>(backend_, exchange, found->second, encoding == "gzip");
}

const std::vector<std::string>& ServiceNames() {
  static const std::vector<std::string> names = [] {
    std::vector<std::string> all{"grpc.health.v1.Health", "grpc.reflection.v1.ServerReflection",
                                 "grpc.reflection.v1alpha.ServerReflection"};
    for (const MethodInfo& info : AllMethods()) {
      all.emplace_back(info.path.substr(1, info.path.rfind('/') - 1));
    }
    std::sort(all.begin(), all.end());
    all.erase(std::unique(all.begin(), all.end()), all.end());
    return all;
  }();
  return names;
}
}  // namespace holdfast::gateway
