#include "cli/bench/workloads/lister.h"

#include <utility>

#include "cli/bench/transport/messages.h"
#include "cli/bench/workloads/workload.h"

namespace holdfast::cli::bench {
std::string Lister::Message(const Place& place, std::int64_t limit) const {
  etcdserverpb::RangeRequest request = RangeRequestFor(place.rest);
  request.set_limit(limit);
  request.set_revision(place.revision);
  request.set_serializable(serializable_);
  return request.SerializeAsString();
}

Request Lister::Continue() {
  Place place = std::move(places_.front());
  places_.pop_front();
  return Ask(std::move(place));
}

Request Lister::Ask(Place place) {
  const auto check = [this, place](std::string_view answer) -> Status {
    const auto page = ReadPage(answer);
    HOLDFAST_TRY(page);
    if (!page->more) return {};
    if (page->keys != page_) return Error(Code::kDataLoss, "a page was short, though more follow");
    places_.push_back({{std::string(page->last_key) + '\0', place.rest.end},
                       place.revision != 0 ? place.revision : page->revision});
    return {};
  };
  return {"list", Method::kRange, Message(place, page_), check};
}

Request Lister::Stream(const KeyRange& range) const {
  const auto check = [](std::string_view chunk) -> Status {
    HOLDFAST_TRY(ReadPage(FirstField(chunk)));
    return {};
  };
  return {"list", Method::kRangeStream, Message({range, 0}, 0), check};
}
}  // namespace holdfast::cli::bench
