#pragma once
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>
#include <utility>

#include "core/base/instant.h"

namespace holdfastpb {
class MetricsResponse;
class Sample;
}  // namespace holdfastpb

namespace holdfast {
constexpr double ToSeconds(Duration time) { return std::chrono::duration<double>(time).count(); }

// Adds samples to an answer for /metrics. Samples of one name must differ in their labels.
class Samples {
 public:
  using Labels = std::initializer_list<std::pair<std::string_view, std::string_view>>;

  explicit Samples(holdfastpb::MetricsResponse& out) : out_(out) {}

  template <typename Number>
  void Gauge(std::string_view name, std::string_view help, Number value, Labels labels = {}) {
    Add(name, help, /*counter=*/false, static_cast<double>(value), labels);
  }
  template <typename Number>
  void Counter(std::string_view name, std::string_view help, Number value, Labels labels = {}) {
    Add(name, help, /*counter=*/true, static_cast<double>(value), labels);
  }
  // `counts[i]` is how many fell above the bound before `bounds[i]`, up to that. One more count, at
  // the end, is of those above all bounds.
  void Histogram(std::string_view name, std::string_view help, std::span<const Duration> bounds,
                 std::span<const std::uint64_t> counts, Duration sum, Labels labels = {});

 private:
  holdfastpb::Sample& Add(std::string_view name, std::string_view help, bool counter, double value,
                          Labels labels);

  holdfastpb::MetricsResponse& out_;
};
}  // namespace holdfast
