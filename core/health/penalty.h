#pragma once
#include <algorithm>

#include "core/base/instant.h"

namespace holdfast {
// Keeps a member from leading after a trouble. Each repeat doubles how long it must then be steady,
// so that a link which flaps on any cycle of up to kMaxHold is soon outlasted.
class Penalty {
 public:
  static constexpr Duration kFirstHold = 20s;
  static constexpr Duration kMaxHold = 20min;
  // Once it has been steady for this long after a penalty has run out, the count starts afresh.
  static constexpr Duration kForgiveAfter = 20min;

  // May be called again and again while a trouble lasts.
  void Strike(Instant now) {
    if (strikes_ > 0 && now - last_ > hold() + kForgiveAfter) strikes_ = 0;
    if (strikes_ == 0 || now - last_ > 1s) strikes_ = std::min(strikes_ + 1, kMaxStrikes);
    last_ = now;
  }
  // Zero once the penalty has run out.
  [[nodiscard]] int strikes(Instant now) const { return now - last_ < hold() ? strikes_ : 0; }

 private:
  static constexpr int kMaxStrikes = 8;
  [[nodiscard]] Duration hold() const {
    return std::min(kFirstHold * (1 << strikes_) / 2, kMaxHold);
  }

  int strikes_ = 0;
  Instant last_;
};
}  // namespace holdfast
