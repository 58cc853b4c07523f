#pragma once
#include <cstdint>
#include <functional>
#include <string>

#include "core/api/methods.h"
#include "core/base/ids.h"
#include "core/base/result.h"

// A put with a TTL that can be repeated for ever. The key keeps one lease, which each put renews,
// and gets a new revision only when its value or its TTL changes. It uses only etcd's API.
namespace holdfast::gateway {
struct RenewingPut {
  std::string key;
  std::string value;
  std::int64_t ttl = 0;
  // If set, it must hold for the key's mod revision, which is 0 for a missing key.
  std::function<bool(std::int64_t mod_revision)> condition;
};

struct RenewedKey {
  bool stored = false;  // If not, the condition failed.
  std::int64_t mod_revision = 0;
  LeaseId lease = kNoLease;
};

// Makes one call, and gives `done` its first answer. It may do so before it returns.
using AskFunction = std::function<void(Method method, std::string request,
                                       std::function<void(Result<std::string>)> done)>;

// Makes one call at a time. If `ask` drops a callback, the put stops there, and any lease that it
// leaves behind expires.
void PutOrRenew(RenewingPut put, AskFunction ask,
                std::function<void(const Result<RenewedKey>&)> done);
}  // namespace holdfast::gateway
