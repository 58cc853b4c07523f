#pragma once
#include <cstdint>
#include <deque>
#include <string>
#include <string_view>

#include "core/api/history/history.pb.h"
#include "core/base/result.h"

namespace holdfast::gateway {
// Reads the lines of an export as they arrive, and makes the steps of a load from them. An error
// names its line, and ends the reading.
class LoadReader {
 public:
  using Step = holdfastpb::StageLoadRequest;

  // A step has about `step_bytes`, or else a single line.
  LoadReader(std::string prefix, std::size_t step_bytes, std::size_t max_line_bytes)
      : prefix_(std::move(prefix)), step_bytes_(step_bytes), max_line_bytes_(max_line_bytes) {}

  Status Add(std::string_view bytes);
  // At the end of the file.
  Status Finish();

  // Those that are complete, to be taken from the front. They lack the load's id.
  std::deque<Step>& steps() { return steps_; }
  [[nodiscard]] std::int64_t keys() const { return keys_; }
  [[nodiscard]] std::int64_t leased_keys() const { return leased_keys_; }
  // The bytes of a line that has not ended yet.
  [[nodiscard]] std::size_t partial_bytes() const { return partial_.size(); }

 private:
  Status AddLine(std::string_view text);
  [[nodiscard]] Error AtLine(const Error& error) const;
  void EndStep();

  const std::string prefix_;
  const std::size_t step_bytes_;
  const std::size_t max_line_bytes_;
  std::string partial_;
  bool after_return_ = false;  // So a line feed that follows ends no line.
  std::int64_t line_ = 1;
  std::int64_t keys_ = 0;
  std::int64_t leased_keys_ = 0;
  std::int64_t bytes_ = 0;
  Step open_;
  std::size_t open_bytes_ = 0;
  std::deque<Step> steps_;
};

// Names the line in the error of a step that the cluster found too large.
Error StepError(const Error& error, std::int64_t first_line, int lines);
}  // namespace holdfast::gateway
