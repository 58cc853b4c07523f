#include "cli/bench/workloads/lister.h"

#include <utility>

#include "cli/bench/transport/messages.h"
#include "core/api/wire_scan.h"

namespace holdfast::cli::bench {
std::string Lister::Message(const Cursor& cursor, std::int64_t limit) const {
  etcdserverpb::RangeRequest request = RangeRequestFor(cursor.rest);
  request.set_limit(limit);
  request.set_revision(cursor.revision);
  request.set_serializable(serializable_);
  return request.SerializeAsString();
}

Request Lister::Continue() {
  Cursor cursor = std::move(cursors_.front());
  cursors_.pop_front();
  return Ask(std::move(cursor));
}

Request Lister::Ask(Cursor cursor) {
  const auto check = [this, cursor](std::string_view answer) -> Status {
    HOLDFAST_ASSIGN(const auto page, ReadPage(answer));
    if (!page.more) return {};
    if (page.keys != page_) return Error(Code::kDataLoss, "a page was short, though more follow");
    cursors_.push_back({{std::string(page.last_key) + '\0', cursor.rest.end},
                        cursor.revision != 0 ? cursor.revision : page.revision});
    return {};
  };
  return {"list", Method::kRange, Message(cursor, page_), check};
}

Request Lister::Stream(const KeyRange& range) const {
  const auto check = [](std::string_view chunk) -> Status {
    HOLDFAST_TRY(ReadPage(wire::FindField(chunk, 1)));
    return {};
  };
  return {"list", Method::kRangeStream, Message({range, 0}, 0), check};
}
}  // namespace holdfast::cli::bench
