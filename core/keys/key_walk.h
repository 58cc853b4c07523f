#pragma once
#include <list>
#include <memory>

#include "core/keys/key_space.h"

namespace holdfast {
// Visits, in slices, exactly the records that could be reached when it was made, however far each
// member has swept: first those older than their floor, by key, and then the changes, in order.
class KeyWalk {
 public:
  // Leaves out changes after `last`.
  KeyWalk(const std::shared_ptr<const KeySpace>& space, Revision last);

  // Goes on for about `size` bytes of records. Returns false once it has visited all.
  bool Step(std::size_t size, absl::FunctionRef<void(const Record&)> visit);
  // Whether any record, visited or not, has failed its checksum.
  [[nodiscard]] bool damaged() const { return space_->damage().has_value(); }

 private:
  const KeySpace* space_;
  std::list<KeySpace::Pin> pins_;  // One for each floor.
  Floors floors_;
  Revision first_;
  Revision last_;
  bool in_changes_;
  KeyRange keys_left_;
  std::uint64_t resume_ = 0;
};
}  // namespace holdfast
