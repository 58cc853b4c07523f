#pragma once
#include <string_view>

namespace holdfast::cli::bench {
// Says on standard error how a run is going: on a terminal in one line that is drawn over, and
// otherwise in a line each time.
class Progress {
 public:
  explicit Progress(bool quiet);

  void Show(std::string_view line);
  // Before anything else is printed.
  void Clear();

 private:
  bool quiet_;
  bool terminal_;
  bool shown_ = false;
};
}  // namespace holdfast::cli::bench
