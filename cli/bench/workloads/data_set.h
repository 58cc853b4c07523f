#pragma once
#include <cstdint>
#include <string>
#include <string_view>

#include "core/api/key_range.h"
#include "core/base/random.h"

namespace holdfast::cli::bench {
// The keys and values of a benchmark. They follow from these settings alone, so a later run finds
// those that an earlier one loaded.
class DataSet {
 public:
  struct Shape {
    std::string root;  // Ends in '/'. Nothing is read or written outside it.
    std::int64_t keys = 1;
    std::int64_t min_bytes = 0;
    // If above min_bytes, sizes follow a power law: ten times as large is ten times as rare.
    std::int64_t max_bytes = 0;
    bool skewed = false;
  };
  static constexpr std::int64_t kMaxKeys = std::int64_t{1} << 32;

  explicit DataSet(Shape shape);

  // Neighbouring numbers give distant keys, and any first N are spread evenly over Slice's parts.
  [[nodiscard]] std::string Key(std::int64_t number) const;
  // Random bytes, which no layer can compress. A key's value always has the same size.
  [[nodiscard]] std::string_view Value(std::int64_t number) const;
  // The number of a key: any alike, or if skewed by Zipf's law with exponent 0.99.
  [[nodiscard]] std::int64_t Pick(Random& random) const;
  // One of `parts` ranges that together hold every Key.
  [[nodiscard]] KeyRange Slice(std::int64_t part, std::int64_t parts) const;

  [[nodiscard]] const Shape& shape() const { return shape_; }

 private:
  [[nodiscard]] std::string KeyAt(std::uint32_t position) const;

  Shape shape_;
  std::string noise_;
  double zipf_span_;
};
}  // namespace holdfast::cli::bench
