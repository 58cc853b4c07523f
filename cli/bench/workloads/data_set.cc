#include "cli/bench/workloads/data_set.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/base/bytes.h"

namespace holdfast::cli::bench {
namespace {
constexpr double kZipfPower = 1 - 0.99;
constexpr std::size_t kValueStarts = 1 << 16;
// Odd, so that no two keys collide, and near 2^32 over the golden ratio, so that they spread
// evenly.
constexpr std::uint32_t kStride = 2654435761;

// In [0, 1).
double Fraction(Random& random) {
  return std::ldexp(static_cast<double>(random.Next() >> 11), -53);
}
}  // namespace

DataSet::DataSet(Shape shape)
    : shape_(std::move(shape)),
      zipf_span_(std::pow(static_cast<double>(shape_.keys + 1), kZipfPower) - 1) {
  shape_.max_bytes = std::max(shape_.max_bytes, shape_.min_bytes);
  Random random(1);
  while (noise_.size() < kValueStarts + shape_.max_bytes) AppendFixed(noise_, random.Next());
}

std::string DataSet::KeyAt(std::uint32_t position) const {
  std::string key;
  key.reserve(shape_.root.size() + 10);
  key.append(shape_.root).append("k/");
  for (int shift = 28; shift >= 0; shift -= 4) key += "0123456789abcdef"[position >> shift & 15];
  return key;
}

std::string DataSet::Key(std::int64_t number) const {
  return KeyAt(static_cast<std::uint32_t>(number) * kStride);
}

std::string_view DataSet::Value(std::int64_t number) const {
  Random random(number);
  std::int64_t size = shape_.min_bytes;
  if (shape_.max_bytes > size) {
    const double least = static_cast<double>(std::max<std::int64_t>(size, 1));
    const double most = static_cast<double>(shape_.max_bytes);
    size = std::llround(least / (1 - Fraction(random) * (1 - least / most)));
  }
  return std::string_view(noise_).substr(random.Below(kValueStarts), size);
}

std::int64_t DataSet::Pick(Random& random) const {
  if (!shape_.skewed) return static_cast<std::int64_t>(random.Below(shape_.keys));
  // Inverts the distribution's integral, which needs no table however many keys there are.
  const double rank = std::pow(1 + Fraction(random) * zipf_span_, 1 / kZipfPower);
  return std::min(static_cast<std::int64_t>(rank), shape_.keys) - 1;
}

KeyRange DataSet::Slice(std::int64_t part, std::int64_t parts) const {
  const auto edge = [&](std::int64_t at) {
    return at == parts ? shape_.root + "k0" : KeyAt((static_cast<std::uint64_t>(at) << 32) / parts);
  };
  return {edge(part), edge(part + 1)};
}
}  // namespace holdfast::cli::bench
