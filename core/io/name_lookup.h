#pragma once
#include <cstddef>
#include <functional>
#include <memory>
#include <vector>

#include "core/base/result.h"
#include "core/base/url.h"
#include "core/io/loop.h"

namespace holdfast {
// Finds the addresses of a URL's host. Each name is looked up on a thread of its own, so a slow one
// holds up no other. All who ask for one name share a lookup, so an attempt that follows one that
// ran out of time does not start from the beginning.
class NameLookup {
 public:
  static constexpr std::size_t kMaxNames = 256;     // At a time. A further one fails.
  static constexpr std::size_t kMaxAddresses = 32;  // Of one name. The rest are left out.

  // Gets the URL with each address for its host, the preferred one first. There is at least one.
  using Done = std::function<void(Result<std::vector<Url>>)>;

  // `done` runs from the loop, unless this is destroyed first. It may destroy this. A Unix socket
  // or an address is its own result.
  NameLookup(Loop& loop, const Url& url, Done done);
  ~NameLookup();

  struct Waiter;

 private:
  std::shared_ptr<Waiter> waiter_;
};

// How long a connection to one of so many addresses gets before the next is tried beside it, as in
// RFC 8305. All are tried within a second.
Duration ConnectionAttemptDelay(std::size_t addresses);
}  // namespace holdfast
