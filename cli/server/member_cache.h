#pragma once
#include <memory>
#include <string>
#include <vector>

#include "core/base/logger.h"
#include "core/io/loop.h"
#include "proxy/base/options.h"

namespace holdfast::cli {
// The file in which a proxy keeps its cluster's members across a restart. Each list of endpoints
// has a file of its own, so that a proxy which is pointed elsewhere starts afresh. A file that is
// damaged or cannot be written costs only a line in the log.
class MemberCache {
 public:
  MemberCache(Loop& loop, Logger& log, std::string folder, const std::vector<Url>& endpoints);

  KnownMembers Load();
  // Returns at once. Only the newest of those that wait is written.
  void Save(const KnownMembers& members);

 private:
  void Write();

  Loop& loop_;
  Logger& log_;
  std::string folder_;
  std::string path_;
  std::string text_;  // What the file holds, or is about to.
  bool writing_ = false;
  std::unique_ptr<Worker> worker_;
};
}  // namespace holdfast::cli
