#include "gateway/locks/lock_keys.h"

#include <memory>

#include "core/api/errors.h"
#include "core/base/text.h"

namespace holdfast::gateway {
namespace {
using OnHolder = std::function<void(const FoundHolder&)>;

FoundHolder FirstKeyOf(const Result<pb::RangeResponse>& answer) {
  if (!answer.ok()) return answer.error();
  return answer->kvs().empty() ? std::nullopt : std::optional(answer->kvs(0));
}

// Lists the keys without their values, and then reads the holder's as it was at that revision.
void ScanForHolder(ServiceClient& service, const std::string& name, const OnHolder& done) {
  struct Scan {
    pb::RangeRequest holder;  // Without a key until one is found.
    std::int64_t created = 0;
  };
  const auto scan = std::make_shared<Scan>();
  const auto on_fields = [scan, name](std::uint32_t, std::string_view fields) {
    pb::RangeResponse part;
    if (!ParseFields(fields, part)) return false;
    if (part.has_header()) scan->holder.set_revision(part.header().revision());
    for (const mvccpb::KeyValue& kv : part.kvs()) {
      if (!IsLockKey(name, kv) || (scan->created != 0 && kv.create_revision() >= scan->created)) {
        continue;
      }
      scan->holder.set_key(kv.key());
      scan->created = kv.create_revision();
    }
    return true;
  };
  const auto on_holder = [&service, name, done](const Result<pb::RangeResponse>& answer) {
    const bool compacted = !answer.ok() && answer.error() == errors::kCompacted;
    compacted ? ScanForHolder(service, name, done) : done(FirstKeyOf(answer));
  };
  const auto on_end = [&service, scan, done, on_holder](const Status& status) {
    if (!status.ok()) return done(status.error());
    if (scan->created == 0) return done(std::optional<mvccpb::KeyValue>());
    service.Ask<pb::RangeResponse>(Method::kRange, scan->holder, on_holder);
  };
  service.Read(Method::kRange, QueueRequest(name, /*lock_keys_only=*/true).SerializeAsString(),
               on_fields, on_end);
}
}  // namespace

std::string QueueKey(std::string_view name, LeaseId lease) {
  std::string key = std::string(name) + "/";
  AppendInteger(key, Raw(lease), 16);
  return key;
}

bool IsLockKey(std::string_view name, const mvccpb::KeyValue& kv) {
  const LeaseId lease{kv.lease()};
  return lease != kNoLease &&
         (kv.key() == QueueKey(name, lease) || kv.key() == QueueKey(name, HoldingLease(lease)));
}

pb::RangeRequest HolderRequest(std::string_view name) {
  pb::RangeRequest request;
  SetQueueRange(request, name);
  request.set_sort_target(pb::RangeRequest::CREATE);
  request.set_sort_order(pb::RangeRequest::ASCEND);
  request.set_limit(1);
  return request;
}

pb::RangeRequest QueueRequest(std::string_view name, bool lock_keys_only) {
  pb::RangeRequest request;
  SetQueueRange(request, name);
  request.set_keys_only(true);
  if (lock_keys_only) SetLevel(request, request.key(), "/");
  return request;
}

// The store finds the oldest key quickly, and that is the holder's unless the name has other keys.
void FindHolder(ServiceClient& service, const std::string& name,
                std::function<void(const FoundHolder&)> done) {
  const auto on_oldest = [&service, name, done = std::move(done)](const auto& answer) {
    const FoundHolder oldest = FirstKeyOf(answer);
    const bool other = oldest.ok() && *oldest && !IsLockKey(name, **oldest);
    other ? ScanForHolder(service, name, done) : done(oldest);
  };
  service.Ask<pb::RangeResponse>(Method::kRange, HolderRequest(name), on_oldest);
}
}  // namespace holdfast::gateway
