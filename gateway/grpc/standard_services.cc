// gRPC's own services: health and reflection.
#include <google/protobuf/descriptor.pb.h>

#include <algorithm>
#include <set>

#include "core/api/errors.h"
#include "core/api/parse.h"
#include "core/base/logger.h"
#include "gateway/grpc/grpc.h"
#include "gateway/grpc/health.pb.h"
#include "gateway/grpc/reflection.pb.h"
#include "gateway/monitoring/probes.h"

namespace holdfast::gateway {
namespace {
namespace protobuf = google::protobuf;
using grpc::health::v1::HealthCheckRequest;
using grpc::health::v1::HealthCheckResponse;
using grpc::reflection::v1::ServerReflectionRequest;
using grpc::reflection::v1::ServerReflectionResponse;

constexpr Duration kHealthInterval = 1s;

// Returns "etcdserverpb.KV" and the like, sorted.
const std::set<std::string>& ServiceNames() {
  static const std::set<std::string> names = [] {
    std::set<std::string> all{"grpc.health.v1.Health", "grpc.reflection.v1.ServerReflection",
                              "grpc.reflection.v1alpha.ServerReflection"};
    for (const MethodInfo& info : AllMethods()) {
      all.emplace(info.path.substr(1, info.path.rfind('/') - 1));
    }
    return all;
  }();
  return names;
}

std::string Encoded(HealthCheckResponse::ServingStatus status) {
  HealthCheckResponse response;
  response.set_status(status);
  return response.SerializeAsString();
}

class HealthCall final : public CallListener {
 public:
  HealthCall(const Backend& backend, CallPtr call, bool watch)
      : call_(std::move(call)),
        probe_(backend, call_->info()),
        timer_(backend.loop, [this] { Probe(); }),
        watch_(watch) {}

  void Probe() {
    AskHealth(probe_, false, [this](const Health& health) {
      const auto status =
          health.ready() ? HealthCheckResponse::SERVING : HealthCheckResponse::NOT_SERVING;
      if (!watch_) return CallPtr(call_)->Reply(Encoded(status));
      if (std::exchange(last_, status) != status) call_->Send(Encoded(status));
      timer_.Set(Now() + kHealthInterval);
    });
  }

 private:
  CallPtr call_;
  ServiceClient probe_;
  Timer timer_;
  bool watch_;
  HealthCheckResponse::ServingStatus last_ = HealthCheckResponse::UNKNOWN;
};

// Returns the schema of everything that is compiled in, and of reflection's v1alpha, which is v1
// under another name.
const protobuf::DescriptorPool& Schema() {
  static const protobuf::DescriptorPool* const pool = [] {
    protobuf::FileDescriptorProto file;
    ServerReflectionRequest::descriptor()->file()->CopyTo(&file);
    const std::size_t package_end = file.package().size() + 1;
    const auto rename = [&](std::string* type) { type->insert(package_end, "alpha"); };
    for (auto& message : *file.mutable_message_type()) {
      for (auto& field : *message.mutable_field()) {
        if (field.has_type_name()) rename(field.mutable_type_name());
      }
    }
    auto& method = *file.mutable_service(0)->mutable_method(0);
    rename(method.mutable_input_type());
    rename(method.mutable_output_type());
    file.set_package(file.package() + "alpha");
    file.set_name("gateway/grpc/reflection_v1alpha.proto");
    auto* made = new protobuf::DescriptorPool(protobuf::DescriptorPool::generated_pool());
    HOLDFAST_CHECK(made->BuildFile(file) != nullptr);
    return made;
  }();
  return *pool;
}

// Adds the file, and then all that it imports.
void AddFiles(const protobuf::FileDescriptor& first, ServerReflectionResponse& response) {
  std::vector<const protobuf::FileDescriptor*> files{&first};
  for (std::size_t i = 0; i < files.size(); ++i) {
    protobuf::FileDescriptorProto file;
    files[i]->CopyTo(&file);
    response.mutable_file_descriptor_response()->add_file_descriptor_proto(
        file.SerializeAsString());
    for (int d = 0; d < files[i]->dependency_count(); ++d) {
      const protobuf::FileDescriptor* import = files[i]->dependency(d);
      if (std::find(files.begin(), files.end(), import) == files.end()) files.push_back(import);
    }
  }
}

// Returns false if the requested file, symbol or type is unknown.
bool Describe(const ServerReflectionRequest& request, ServerReflectionResponse& response) {
  if (request.has_list_services()) {
    for (const std::string& name : ServiceNames()) {
      response.mutable_list_services_response()->add_service()->set_name(name);
    }
    return true;
  }
  if (request.has_all_extension_numbers_of_type()) {
    const std::string& type = request.all_extension_numbers_of_type();
    response.mutable_all_extension_numbers_response()->set_base_type_name(type);
    return Schema().FindMessageTypeByName(type) != nullptr;
  }
  const protobuf::FileDescriptor* file =
      request.has_file_by_filename()
          ? Schema().FindFileByName(request.file_by_filename())
          : Schema().FindFileContainingSymbol(request.file_containing_symbol());
  if (file != nullptr) AddFiles(*file, response);
  return file != nullptr;
}

class ReflectionCall final : public CallListener {
 public:
  explicit ReflectionCall(CallPtr call) : call_(std::move(call)) {}

  void OnMessage(std::string_view message) override {
    ServerReflectionResponse response;
    ServerReflectionRequest& request = *response.mutable_original_request();
    if (const Status status = ParseMessage(message, request); !status.ok())
      return call_->Finish(status);
    // A small request can have a large answer, so a client that does not read must be stopped.
    if (!call_->HasRoom()) return call_->Finish(errors::kTooManyRequests);
    response.set_valid_host(request.host());
    if (!Describe(request, response)) {
      response.mutable_error_response()->set_error_code(static_cast<int>(Code::kNotFound));
      response.mutable_error_response()->set_error_message("no such file, symbol or extension");
    }
    call_->Send(response.SerializeAsString());
  }

  void OnHalfClose() override { call_->Finish({}); }

 private:
  CallPtr call_;
};
}  // namespace

void ServeHealth(const Backend& backend, const CallPtr& call, bool watch) {
  const auto request = Parsed<HealthCheckRequest>(call->request());
  if (!request.ok()) return call->Finish(request.error());
  const std::string& name = request->service();
  if (!name.empty() && !ServiceNames().contains(name)) {
    return watch ? call->Send(Encoded(HealthCheckResponse::SERVICE_UNKNOWN))
                 : call->Finish(Error(Code::kNotFound, "unknown service " + Quoted(name)));
  }
  const auto listener = std::make_shared<HealthCall>(backend, call, watch);
  call->Listen(listener);
  listener->Probe();
}

void ServeReflection(const Backend& /*backend*/, const CallPtr& call) {
  call->Listen(std::make_shared<ReflectionCall>(call));
}
}  // namespace holdfast::gateway
