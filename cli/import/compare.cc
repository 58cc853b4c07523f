#include "cli/import/compare.h"

#include <fmt/core.h>

#include <map>

#include "cli/import/target.h"
#include "core/base/logger.h"

namespace holdfast::cli::importing {
namespace {
constexpr std::int64_t kMostShown = 10;

// One key at a time.
class KeyCursor {
 public:
  KeyCursor(Side& side, std::int64_t revision) : pages_(side, revision) { page_.set_more(true); }

  // Goes to the first key, or the next.
  Status Advance() {
    ++place_;
    while (place_ >= page_.kvs_size() && page_.more()) {
      auto next = pages_.Next();
      HOLDFAST_TRY(next);
      page_ = std::move(next).value();
      place_ = 0;
      total_ = std::max(total_, page_.count());
    }
    return {};
  }

  // Null at the end.
  const mvccpb::KeyValue* at() const {
    return place_ < page_.kvs_size() ? &page_.kvs(place_) : nullptr;
  }
  std::int64_t total() const { return total_; }

 private:
  KeyPages pages_;
  etcdserverpb::RangeResponse page_;
  int place_ = 0;
  std::int64_t total_ = 0;
};

// Empty if they are the same.
std::string_view HowTheyDiffer(const mvccpb::KeyValue& a, const mvccpb::KeyValue& b, bool exact) {
  if (a.value() != b.value()) return "has another value";
  if (!exact) return {};
  if (a.lease() != b.lease()) return "is on another lease";
  const bool same_history = a.create_revision() == b.create_revision() &&
                            a.mod_revision() == b.mod_revision() && a.version() == b.version();
  return same_history ? "" : "has other revisions or another version";
}
}  // namespace

void Differences::Add(std::string line) {
  if (++count_ <= kMostShown) lines_ += (lines_.empty() ? "" : "; ") + std::move(line);
}

Status Differences::Check() const {
  if (count_ == 0) return {};
  return Error(
      Code::kDataLoss, "the target differs from the source, and was not cut over",
      count_ <= kMostShown ? lines_ : fmt::format("{}; and {} more", lines_, count_ - kMostShown));
}

Result<std::int64_t> CompareKeys(Side& source, std::int64_t revision, Side& target, bool exact,
                                 Differences& differences,
                                 const std::function<void(std::int64_t, std::int64_t)>& progress) {
  KeyCursor theirs(source, revision);
  KeyCursor ours(target, 0);
  HOLDFAST_TRY(theirs.Advance());
  HOLDFAST_TRY(ours.Advance());
  std::int64_t compared = 0;
  while (theirs.at() != nullptr || ours.at() != nullptr) {
    const mvccpb::KeyValue* wanted = theirs.at();
    const mvccpb::KeyValue* held = ours.at();
    if (wanted == nullptr || (held != nullptr && held->key() < wanted->key())) {
      if (exact || held->key() != kBookmarkKey) {
        differences.Add(fmt::format("key {} is only in the target", Quoted(held->key())));
      }
      HOLDFAST_TRY(ours.Advance());
      continue;
    }
    const bool present = held != nullptr && held->key() == wanted->key();
    const std::string_view how = present ? HowTheyDiffer(*wanted, *held, exact) : "is missing";
    if (!how.empty()) differences.Add(fmt::format("key {} {}", Quoted(wanted->key()), how));
    if (present) HOLDFAST_TRY(ours.Advance());
    HOLDFAST_TRY(theirs.Advance());
    progress(++compared, theirs.total());
  }
  return compared;
}

void CompareLeases(const std::vector<LeaseFacts>& source, const std::vector<LeaseFacts>& target,
                   Differences& differences) {
  const auto note = [&](std::int64_t id, std::string_view how) {
    differences.Add(fmt::format("lease {} {}", LeaseText(id), how));
  };
  std::map<std::int64_t, const LeaseFacts*> unmatched;
  for (const LeaseFacts& lease : target) unmatched.emplace(lease.id, &lease);
  for (const LeaseFacts& wanted : source) {
    const auto found = unmatched.extract(wanted.id);
    if (found.empty()) {
      note(wanted.id, "is missing");
      continue;
    }
    const LeaseFacts& held = *found.mapped();
    // etcd lengthens a TTL that is below its own least.
    if (held.ttl < wanted.ttl) note(wanted.id, "has a shorter TTL");
    if (held.keys != wanted.keys) note(wanted.id, "has other keys");
    // Both times were rounded down, and each cluster's clock was read a little before ours.
    if (held.read + (held.left + 2) * 1s < wanted.read + wanted.left * 1s) {
      note(wanted.id, "has less time left");
    }
  }
  for (const auto& [id, lease] : unmatched) note(id, "is only in the target");
}
}  // namespace holdfast::cli::importing
