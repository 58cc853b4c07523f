#include "cli/import/compare.h"

#include <fmt/core.h>

#include <map>

#include "cli/import/target.h"
#include "core/base/logger.h"

namespace holdfast::cli::importing {
namespace {
constexpr std::int64_t kMaxShown = 10;

// One key at a time.
class KeyCursor {
 public:
  KeyCursor(ClusterClient& cluster, std::int64_t revision) : pages_(cluster, revision) {
    page_.set_more(true);
  }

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
std::string_view HowTheyDiffer(const mvccpb::KeyValue& a, const mvccpb::KeyValue& b,
                               bool keeps_revisions) {
  if (a.value() != b.value()) return "has another value";
  if (!keeps_revisions) return {};
  if (a.lease() != b.lease()) return "is on another lease";
  const bool same_history = a.create_revision() == b.create_revision() &&
                            a.mod_revision() == b.mod_revision() && a.version() == b.version();
  return same_history ? "" : "has other revisions or another version";
}
}  // namespace

void Differences::Add(std::string line) {
  if (++count_ <= kMaxShown) lines_ += (lines_.empty() ? "" : "; ") + std::move(line);
}

Status Differences::Check() const {
  if (count_ == 0) return {};
  return Error(
      Code::kDataLoss, "the target differs from the source, and was not cut over",
      count_ <= kMaxShown ? lines_ : fmt::format("{}; and {} more", lines_, count_ - kMaxShown));
}

Result<std::int64_t> CompareKeys(ClusterClient& source, std::int64_t revision,
                                 ClusterClient& target, bool keeps_revisions,
                                 Differences& differences,
                                 const std::function<void(std::int64_t, std::int64_t)>& progress) {
  KeyCursor source_keys(source, revision);
  KeyCursor target_keys(target, 0);
  HOLDFAST_TRY(source_keys.Advance());
  HOLDFAST_TRY(target_keys.Advance());
  std::int64_t compared = 0;
  while (source_keys.at() != nullptr || target_keys.at() != nullptr) {
    const mvccpb::KeyValue* wanted = source_keys.at();
    const mvccpb::KeyValue* held = target_keys.at();
    if (wanted == nullptr || (held != nullptr && held->key() < wanted->key())) {
      if (keeps_revisions || held->key() != kCheckpointKey) {
        differences.Add(fmt::format("key {} is only in the target", Quoted(held->key())));
      }
      HOLDFAST_TRY(target_keys.Advance());
      continue;
    }
    const bool present = held != nullptr && held->key() == wanted->key();
    const std::string_view how =
        present ? HowTheyDiffer(*wanted, *held, keeps_revisions) : "is missing";
    if (!how.empty()) differences.Add(fmt::format("key {} {}", Quoted(wanted->key()), how));
    if (present) HOLDFAST_TRY(target_keys.Advance());
    HOLDFAST_TRY(source_keys.Advance());
    progress(++compared, source_keys.total());
  }
  return compared;
}

void CompareLeases(const std::vector<LeaseInfo>& source, const std::vector<LeaseInfo>& target,
                   Differences& differences) {
  const auto note = [&](std::int64_t id, std::string_view how) {
    differences.Add(fmt::format("lease {} {}", LeaseText(id), how));
  };
  std::map<std::int64_t, const LeaseInfo*> unmatched;
  for (const LeaseInfo& lease : target) unmatched.emplace(lease.id, &lease);
  for (const LeaseInfo& wanted : source) {
    const auto found = unmatched.extract(wanted.id);
    if (found.empty()) {
      note(wanted.id, "is missing");
      continue;
    }
    const LeaseInfo& held = *found.mapped();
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
