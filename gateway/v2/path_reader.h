#pragma once
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "gateway/rpc/requests.h"
#include "gateway/rpc/service_client.h"
#include "gateway/v2/failure.h"
#include "gateway/v2/node.h"
#include "gateway/v2/query.h"

namespace holdfast::gateway::v2 {
// The most nodes that can follow their directory to another lease in one transaction.
constexpr std::size_t kMaxMovedNodes = 1000;

// What is stored at one path.
struct PathEntry {
  [[nodiscard]] bool marked() const { return directory && directory->create_revision != 0; }

  std::string path;
  std::optional<Node> directory;
  std::optional<Node> file;
  bool file_seen = false;  // False if the caller may not read the file's key, or it was not needed.
};

// A path and the directories above it, at one revision.
struct PathState {
  // Returns null if nothing is at the path. v3's clients can make a path both a file and a
  // directory; the file then counts.
  [[nodiscard]] const Node* node() const;
  // Returns the error for a missing node, which names the first part of the path that is missing or
  // is a file.
  [[nodiscard]] Failure NotFoundFailure() const;

  etcdserverpb::ResponseHeader header;
  // The path, and then its ancestors up to a marker, the root, or the last that may be read.
  std::vector<PathEntry> entries;
  // The first page of the keys in the path's directory.
  etcdserverpb::RangeResponse contents;
};

// Reads a PathState, in one transaction unless the path's parent is missing or may not be read.
//
// It reads a list of ranges, each further out than the last: the path as a directory, as a file,
// its parent as a directory, as a file, and so on. A grant on a prefix permits some first part of
// that list, and a transaction with any further range is denied, so the length of that part is
// found by bisection.
class PathReader {
 public:
  using Done = std::function<void(Result<PathState>)>;

  // `call` and `query` must outlive it. `done` runs once for each Start or Resume, from the loop.
  PathReader(ServiceClient& call, const KeysQuery& query, Done done);

  void Start();
  // Appends the reads. A write puts them in its failure branch, to get the new state without
  // another round trip.
  void AddRanges(Operations& operations) const;
  // Continues from the answer to those reads. It may call `done` at once.
  void Resume(etcdserverpb::TxnResponse& answer);

 private:
  void OnError(const Error& error);
  [[nodiscard]] bool Suffices(const PathState& state) const;

  ServiceClient& call_;
  const KeysQuery& query_;
  Done done_;
  std::vector<std::string> paths_;
  // These count ranges: all in the list, those last requested, the most known to be allowed, and
  // the fewest known to be denied.
  std::size_t all_ranges_;
  std::size_t asked_;
  std::size_t allowed_ = 0;
  std::size_t denied_;
};
}  // namespace holdfast::gateway::v2
