#include "core/usage/usage_meter.h"

#include <absl/container/node_hash_map.h>

#include <algorithm>
#include <numeric>

#include "core/api/errors.h"
#include "core/usage/request_keys.h"
#include "core/usage/slow_request.h"

namespace holdfast {
namespace {
// Many small calls must not crowd out the prefix of one that sends this much.
constexpr std::uint64_t kNotableBytes = 64 << 10;

bool IsRefusal(const Error& error) {
  return error.code == Code::kPermissionDenied || error.code == Code::kUnauthenticated ||
         error.code == Code::kResourceExhausted || error == errors::kUserEmpty ||
         error == errors::kAuthFailed || error == errors::kRequestTooLarge;
}

// The others wait on purpose, for a lock or for all members, or go through the whole store.
bool MayBeSlow(const MethodInfo& method) {
  using enum Method;
  switch (method.method) {
    case kRangeStream:
    case kPlanRevert:
    case kRevert:
    case kLoad:
      return true;
    case kDescribe:
    case kTop:
    case kResync:
    case kVerify:
      return false;
    default:
      return method.duration == CallDuration::kShort;
  }
}

std::string_view HostOf(const Credentials* credentials) {
  if (credentials == nullptr) return {};
  return WithoutPort(credentials->address).substr(0, UsageTables::kMaxNameBytes);
}

std::uint64_t Microseconds(Duration time) { return static_cast<std::uint64_t>(time.count()); }
}  // namespace

// One caller's counts since the last flush.
class UsageMeter::Account final : public CallAccount {
 public:
  struct Tally {
    // Returns the counts so far, with the change in watches, and starts again.
    UsageCounts Take() {
      UsageCounts taken = std::exchange(counts, {.watches = counts.watches});
      taken.watches -= std::exchange(flushed_watches, counts.watches);
      return taken;
    }

    UsageCounts counts;
    std::uint64_t flushed_watches = 0;
  };

  Account(UsageMeter& owner, UsageKey key) : meter(&owner), caller(std::move(key)) {}

  void OnEnd(Call& call, const Status* status) override {
    if (meter != nullptr) meter->OnEnd(*this, call, status);
  }
  void Describe(const Identity& who) {
    if (own != who.prefix) own = who.prefix;
    jailed = who.jailed;
  }
  [[nodiscard]] std::string_view jail() const { return jailed ? own : std::string_view(); }

  UsageMeter* meter;
  const UsageKey caller;
  std::string own;  // A tenant's prefix.
  bool jailed = false;
  absl::node_hash_map<std::string, Tally> by_prefix;  // In the store's own keys.
  Tally rest;
};

UsageMeter::UsageMeter(std::shared_ptr<UsageLedger> ledger)
    : ledger_(std::move(ledger)), unattributed_(std::make_shared<Account>(*this, UsageKey())) {}

UsageMeter::~UsageMeter() {
  unattributed_->meter = nullptr;
  for (const auto& [key, account] : accounts_) account->meter = nullptr;
}

void UsageMeter::ReadTime() {
  if (ledger_->read_clock != nullptr) now_ = std::max(now_, ledger_->read_clock());
}

void UsageMeter::BeginTurn(Instant now) {
  now_ = std::max(now_, now);
  in_turn_ = true;
  ends_ = 0;
}

// A turn that does not flush may have counted something, so it asks for one that does.
Instant UsageMeter::EndTurn() {
  in_turn_ = false;
  arrivals_ = 0;
  if (accounts_.empty()) return kNever;
  if (now_ < next_flush_) return next_flush_;
  next_flush_ = now_ + kFlushPeriod;
  Flush();
  return kNever;
}

void UsageMeter::Begin(Call& call) {
  if (call.done()) return;
  if (!in_turn_ && arrivals_++ % kCallsPerReading == 0) ReadTime();
  call.usage().account = unattributed_;
  call.usage().stage_began = now_;
}

void UsageMeter::Attribute(Call& call, const Identity& who) {
  if (call.usage().account != unattributed_) return;
  const std::shared_ptr<const Credentials>& credentials = call.info().credentials;
  const auto known = by_credentials_.find(credentials.get());
  if (known != by_credentials_.end() && known->second.account->caller.user == who.user) {
    known->second.account->Describe(who);
    call.usage().account = known->second.account;
    return;
  }
  const std::shared_ptr<Account>& account = AccountOf(*credentials, who);
  if (by_credentials_.size() < kMaxCallers)
    by_credentials_[credentials.get()] = {credentials, account};
  call.usage().account = account;
}

void UsageMeter::BeginSlice(Call& call) {
  ++call.usage().slices;
  in_slice_ = true;
  Enter(call, CallStage::kReading);
}

// The work may have moved the call on, as by proposing it.
void UsageMeter::EndSlice(Call& call) {
  if (!call.done() && call.usage().stage == CallStage::kReading)
    Enter(call, CallStage::kBetweenSlices);
  in_slice_ = false;
}

const std::shared_ptr<UsageMeter::Account>& UsageMeter::AccountOf(const Credentials& credentials,
                                                                  std::string_view user) {
  const auto find = [&](std::string_view host, std::string_view proxy) {
    key_.clear();
    for (const std::string_view part : {user, host, proxy}) AppendSized(key_, part);
    return accounts_.find(key_);
  };
  std::string_view host = HostOf(&credentials);
  std::string_view proxy = HostOf(credentials.via.get());
  auto found = find(host, proxy);
  if (found == accounts_.end() && accounts_.size() >= kMaxCallers) {
    host = proxy = {};
    found = find(host, proxy);
  }
  if (found != accounts_.end()) return found->second;
  UsageKey caller{std::string(user), std::string(host), std::string(proxy)};
  return accounts_[key_] = std::make_shared<Account>(*this, std::move(caller));
}

const std::shared_ptr<UsageMeter::Account>& UsageMeter::AccountOf(const Credentials& credentials,
                                                                  const Identity& who) {
  const std::shared_ptr<Account>& account = AccountOf(credentials, who.user);
  account->Describe(who);
  return account;
}

UsageCounts& UsageMeter::CountsOf(Account& account, const RequestKeys& keys, std::size_t room) {
  const std::string_view own = account.jailed ? std::string_view() : account.own;
  std::string_view prefix = CountedPrefix(keys, own);
  if (account.jailed) prefix = key_.assign(account.own).append(prefix);
  const auto found = account.by_prefix.find(absl::string_view(prefix.data(), prefix.size()));
  if (found != account.by_prefix.end()) return found->second.counts;
  // A caller's first few always have room, as do notable ones, so that others cannot hide them.
  constexpr std::size_t kAssuredPrefixes = 4;
  const std::size_t held = account.by_prefix.size();
  const std::size_t most = room > kMaxPrefixesOfCaller ? 2 * kMaxPrefixes : kMaxPrefixes;
  if (held >= room || (held >= kAssuredPrefixes && prefixes_ >= most)) return account.rest.counts;
  ++prefixes_;
  return account.by_prefix[std::string(prefix)].counts;
}

void UsageMeter::OnEnd(Account& account, Call& call, const Status* status) {
  const CallUsage& usage = call.usage();
  const MethodInfo& method = InfoOf(call.info().method);
  const bool refused = status != nullptr && !status->ok() && IsRefusal(status->error());
  const bool stream = method.shape == CallShape::kBothStream;
  // No turn need follow a call that ends outside one, so the next must not take this time.
  if (!in_turn_) arrivals_ = 0;
  if (stream && !refused) return;
  if (!in_turn_ || ends_++ % kCallsPerReading == 0) ReadTime();
  Enter(call, usage.stage);
  const Duration time =
      stream ? Duration() : std::accumulate(usage.spent.begin(), usage.spent.end(), Duration());
  const bool slow = ledger_->slow > Duration() && time >= ledger_->slow && MayBeSlow(method);
  if (usage.counted_elsewhere && !slow) return;

  const bool known = &account != unattributed_.get();
  Account& caller = known ? account : *AccountOf(*call.info().credentials, std::string_view());
  const std::optional<RequestKeys> keys =
      KeysOfRequest(method.method, call.request(), caller.jail());
  if (slow) {
    ledger_->LogSlow(now_, caller.caller, [&] {
      return DescribeSlowRequest(call, status, caller.caller, keys, caller.jail());
    });
  }
  if (usage.counted_elsewhere) return;

  const std::size_t room = (usage.sent_bytes >= kNotableBytes ? 2 : 1) * kMaxPrefixesOfCaller;
  UsageCounts& counts = known && keys ? CountsOf(caller, *keys, room) : caller.rest.counts;
  ++counts.calls;
  counts.refusals += refused ? 1 : 0;
  if (stream) return;
  counts.received_bytes += call.request().size();
  counts.sent_bytes += usage.sent_bytes;
  counts.time_us += Microseconds(time);
  counts.reading_us += Microseconds(usage.spent[static_cast<std::size_t>(CallStage::kReading)]);
  counts.slow_calls += slow ? 1 : 0;
  if (usage.sent_bytes < kLargeBytes && usage.slices < kLargeSlices) return;
  ++counts.large_calls;
  counts.large_bytes += usage.sent_bytes;
}

void UsageMeter::CountMessage(Call& call, std::size_t sent_bytes, Duration time) {
  const std::shared_ptr<CallAccount>& account = call.usage().account;
  if (!account || account == unattributed_) return;
  UsageCounts& counts = static_cast<Account&>(*account).rest.counts;
  ++counts.calls;
  counts.sent_bytes += sent_bytes;
  counts.time_us += Microseconds(time);
}

// An open watch keeps its prefix, so watches get only half of the room.
MeteredWatch UsageMeter::CountWatch(const Credentials& credentials, const Identity& who,
                                    const KeyRange& stored) {
  const std::shared_ptr<Account>& account = AccountOf(credentials, who);
  const auto named = [hidden = who.jail().size()](std::string_view key) {
    return key.substr(std::min(hidden, key.size()));
  };
  UsageCounts& counts =
      CountsOf(*account, {named(stored.begin), named(stored.end)}, kMaxPrefixesOfCaller / 2);
  ++counts.calls;
  return MeteredWatch({account, &counts});
}

void UsageMeter::CountRefusedWatch(const Credentials& credentials, std::string_view user) {
  AccountOf(credentials, user)->rest.counts += {.calls = 1, .refusals = 1};
}

void UsageMeter::Flush() {
  UsageTables use;
  prefixes_ = 0;
  by_credentials_.clear();
  for (auto next = accounts_.begin(); next != accounts_.end();) {
    const auto place = next++;
    Account& account = *place->second;
    UsageCounts sum = account.rest.Take();
    for (auto& [prefix, tally] : account.by_prefix) {
      const UsageCounts counts = tally.Take();
      if (counts == UsageCounts()) continue;
      use.prefixes[{account.caller.user, prefix}] += counts;
      sum += counts;
    }
    absl::erase_if(account.by_prefix,
                   [](const auto& item) { return item.second.counts.watches == 0; });
    prefixes_ += account.by_prefix.size();
    if (sum != UsageCounts()) {
      use.users[{account.caller.user}] += sum;
      use.callers[account.caller] += sum;
    }
    if (place->second.use_count() == 1) accounts_.erase(place);
  }
  if (!use.empty()) ledger_->Add(now_, std::move(use));
}
}  // namespace holdfast
