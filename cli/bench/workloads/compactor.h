#pragma once
#include <cstdint>

#include "cli/bench/workloads/workload.h"

namespace holdfast::cli::bench {
// While it lives, compacts the whole cluster every `period` to the revision of one period before,
// as a Kubernetes API server does. That keeps the revisions at which lists are being read.
class Compactor {
 public:
  Compactor(Bench& bench, Duration period);
  ~Compactor();

 private:
  void Tick();
  void ReadRevision();
  void Compact();

  Bench& bench_;
  Duration period_;
  Timer timer_;
  CallPtr reading_;
  CallPtr compacting_;
  std::int64_t seen_ = 0;
  std::int64_t compacted_ = 0;
};
}  // namespace holdfast::cli::bench
