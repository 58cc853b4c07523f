#pragma once
#include <optional>
#include <string>
#include <string_view>

#include "core/base/instant.h"
#include "core/base/result.h"

namespace holdfast::client {
// The value of a grpc-timeout header.
std::string GrpcTimeout(Duration time);

// What the headers and trailers of a gRPC response say.
class ResponseHeaders {
 public:
  void Add(std::string_view name, std::string_view value);

  // False if the body is not gRPC's, such as a balancer's error page.
  [[nodiscard]] bool has_messages() const { return http_status_ == 200; }
  // Once the response has ended.
  [[nodiscard]] Status status() const;
  [[nodiscard]] Duration staleness() const { return staleness_; }

 private:
  int http_status_ = 0;
  std::optional<Code> code_;
  std::string message_;
  std::string detail_;
  Duration staleness_{};
};
}  // namespace holdfast::client
