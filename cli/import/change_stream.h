#pragma once
#include <deque>
#include <memory>
#include <vector>

#include "cli/client/resuming_watch.h"
#include "cli/import/cluster_client.h"

namespace holdfast::cli::importing {
// Every change to a cluster after some revision, at the reader's pace. It holds 64 MiB and one
// message; beyond that it drops its watch, and opens another when the reader has caught up.
class ChangeStream {
 public:
  // With `previous`, a change carries what the key held before.
  ChangeStream(ClusterClient& cluster, std::int64_t after, bool previous);

  // The next whole revisions, up to about `size` bytes. None if none came within `timeout`. Fails
  // with errors::kCompacted if the cluster no longer has the next one.
  Result<std::vector<mvccpb::Event>> Take(std::size_t size, Duration timeout);

 private:
  void Receive(const etcdserverpb::WatchResponse& response);

  ClusterClient& cluster_;
  bool previous_;
  std::int64_t received_;  // The last revision in the queue, or taken from it.
  std::deque<mvccpb::Event> queue_;
  std::size_t bytes_ = 0;
  bool overflowed_ = false;  // The watch has sent what was not kept.
  Status failure_;           // It comes after all that is in the queue.
  std::unique_ptr<ResumingWatch> watch_;
};
}  // namespace holdfast::cli::importing
