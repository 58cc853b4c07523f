#include "core/api/reports/samples.h"

#include "core/api/node.pb.h"
#include "core/base/check.h"

namespace holdfast {
holdfastpb::Sample& Samples::Add(std::string_view name, std::string_view help, bool counter,
                                 double value, Labels labels) {
  holdfastpb::Sample& sample = *out_.add_samples();
  sample.set_name(std::string(name));
  sample.set_help(std::string(help));
  sample.set_counter(counter);
  sample.set_value(value);
  for (const auto& [label_name, label_value] : labels) {
    holdfastpb::Sample::Label& label = *sample.add_labels();
    label.set_name(std::string(label_name));
    label.set_value(std::string(label_value));
  }
  return sample;
}

void Samples::Histogram(std::string_view name, std::string_view help,
                        std::span<const Duration> bounds, std::span<const std::uint64_t> counts,
                        Duration sum, Labels labels) {
  HOLDFAST_CHECK(counts.size() == bounds.size() + 1);
  holdfastpb::Sample& sample = Add(name, help, /*counter=*/false, ToSeconds(sum), labels);
  for (const Duration bound : bounds) sample.add_bounds(ToSeconds(bound));
  sample.mutable_counts()->Assign(counts.begin(), counts.end());
}
}  // namespace holdfast
