#pragma once
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "core/api/service.h"
#include "core/base/ids.h"

namespace holdfast::proxy {
// Passes the answer to a large Range on to its client as it arrives. If the upstream is lost
// midway, the next one reads the same revision, and what the client has already is left out.
class ResumableRange {
 public:
  explicit ResumableRange(Call& client) : client_(client) {}

  // Each attempt's first part, and its others. They fail if the attempt does not bring the answer
  // that the client has begun to get.
  Status Begin(std::size_t size, const SharedBytes& bytes);
  Status Continue(const SharedBytes& bytes);

  // What to ask for in another attempt.
  [[nodiscard]] std::string Request() const;
  [[nodiscard]] bool whole() const { return sent_.bytes == size_; }

 private:
  // Of what follows the header, which differs from member to member.
  struct Progress {
    bool Add(std::string_view fields);

    std::size_t bytes = 0;
    std::uint64_t checksum = 0;
  };

  Call& client_;
  bool begun_ = false;
  Revision revision_;
  std::size_t size_ = 0;
  Progress sent_;
  Progress received_;  // In this attempt.
};
}  // namespace holdfast::proxy
