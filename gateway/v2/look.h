#pragma once
#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "gateway/rpc/requests.h"
#include "gateway/subcall.h"
#include "gateway/v2/failure.h"
#include "gateway/v2/node.h"
#include "gateway/v2/query.h"

namespace holdfast::gateway::v2 {
// The most nodes that can follow their directory to another lease in one transaction.
constexpr std::size_t kMaxMovedNodes = 1000;

// What is stored at one path.
struct Level {
  [[nodiscard]] bool marked() const { return directory && directory->create_revision != 0; }

  std::string path;
  std::optional<Node> directory;
  std::optional<Node> file;
  bool file_seen = false;  // Otherwise the caller may not read it, or it did not matter.
};

// A path and the directories above it, at one revision.
struct Sight {
  // Null if nothing is at the path. Only v3's clients can make it both; then it is the file.
  [[nodiscard]] const Node* node() const;
  // Why there is no node: the first name that is missing, or that is a file.
  [[nodiscard]] Failure Absence() const;

  etcdserverpb::ResponseHeader header;
  // The path first, and then upwards to a marker, the root, or the end of the caller's rights.
  std::vector<Level> levels;
  // The first of the keys in the path's directory.
  etcdserverpb::RangeResponse contents;
};

// Reads a Sight, in one transaction unless the path's parent is missing or out of bounds.
//
// It reads a list of ranges, each further out than the last: the path as a directory, as a file,
// its parent as a directory, as a file, and so on. A grant on a prefix allows the head of that
// list, and a range that overhangs it is refused, so the length of that head is found by bisection.
class Look {
 public:
  using Done = std::function<void(Result<Sight>)>;

  // Both outlive it. `done` runs once for each Start or Resume, from the loop.
  Look(Subcall& call, const Query& query, Done done);

  void Start();
  // For a write's branch of failure, which so takes the next look without a further round trip.
  void AddRanges(Operations& operations) const;
  // Given the answer to those ranges. It may call `done` at once.
  void Resume(etcdserverpb::TxnResponse& answer);

 private:
  void Narrow(const Error& error);
  [[nodiscard]] bool Suffices(const Sight& sight) const;

  Subcall& call_;
  const Query& query_;
  Done done_;
  std::vector<std::string> paths_;
  // Lengths of the list.
  std::size_t whole_;
  std::size_t asked_;
  std::size_t allowed_ = 0;
  std::size_t denied_;
};
}  // namespace holdfast::gateway::v2
