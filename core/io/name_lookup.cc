#include "core/io/name_lookup.h"

#include <netdb.h>

#include <algorithm>
#include <array>
#include <map>
#include <mutex>
#include <optional>
#include <thread>

#include "core/io/socket.h"

namespace holdfast {
struct NameLookup::Waiter {
  Loop& loop;
  Url url;
  Done done;  // For the loop's thread alone.
};

namespace {
using Addresses = Result<std::vector<std::string>>;
using WaiterPtr = std::shared_ptr<NameLookup::Waiter>;

// An answer that came after everybody had given up serves the next to ask within this time.
constexpr Duration kLateAnswerLife = 10s;

struct Lookups {
  struct Entry {
    std::vector<WaiterPtr> waiters;
    std::optional<Addresses> late_answer;
    Instant answered;
  };
  std::mutex mutex;
  std::map<std::string, Entry> by_name;
};

// Never destroyed, as a lookup cannot be interrupted and may outlast the program's objects.
Lookups& AllLookups() {
  static auto* const all = new Lookups();
  return *all;
}

Error CannotResolve(const std::string& name, std::string_view why) {
  return {Code::kUnavailable, "cannot resolve " + name + ": " + std::string(why)};
}

Addresses AskSystem(const std::string& name) {
  addrinfo hints{};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int code = getaddrinfo(name.c_str(), nullptr, &hints, &found); code != 0) {
    return CannotResolve(name, gai_strerror(code));
  }
  std::vector<std::string> addresses;
  for (const addrinfo* each = found;
       each != nullptr && addresses.size() < NameLookup::kMaxAddresses; each = each->ai_next) {
    std::array<char, NI_MAXHOST> host{};
    if (getnameinfo(each->ai_addr, each->ai_addrlen, host.data(), host.size(), nullptr, 0,
                    NI_NUMERICHOST) == 0 &&
        std::ranges::count(addresses, host.data()) == 0) {
      addresses.emplace_back(host.data());
    }
  }
  freeaddrinfo(found);
  if (addresses.empty()) return CannotResolve(name, "it has no address");
  return addresses;
}

void PostAddresses(const WaiterPtr& waiter, const Addresses& addresses) {
  waiter->loop.Post([waiter, addresses] {
    const NameLookup::Done done = std::exchange(waiter->done, nullptr);
    if (!done) return;
    if (!addresses.ok()) return done(addresses.error());
    std::vector<Url> urls;
    for (const std::string& address : *addresses) urls.emplace_back(waiter->url).host = address;
    done(std::move(urls));
  });
}

void LookUpAndPost(const std::string& name) {
  const Addresses addresses = AskSystem(name);
  Lookups& all = AllLookups();
  // A waiter's loop lives at least until the waiter has left the list.
  const std::lock_guard lock(all.mutex);
  Lookups::Entry& entry = all.by_name.at(name);
  for (const WaiterPtr& waiter : entry.waiters) PostAddresses(waiter, addresses);
  if (entry.waiters.empty() && addresses.ok()) {
    entry = {{}, addresses, Now()};
  } else {
    all.by_name.erase(name);
  }
}
}  // namespace

NameLookup::NameLookup(Loop& loop, const Url& url, Done done)
    : waiter_(std::make_shared<Waiter>(Waiter{loop, url, std::move(done)})) {
  if (const auto literal = LiteralEndpoints(url); !literal.ok() || !literal->empty()) {
    PostAddresses(waiter_, literal.ok() ? Addresses(std::vector{url.host}) : literal.error());
    return;
  }
  Lookups& all = AllLookups();
  const std::lock_guard lock(all.mutex);
  std::erase_if(all.by_name, [](const auto& named) {
    return named.second.late_answer && Now() > named.second.answered + kLateAnswerLife;
  });
  const auto [place, added] = all.by_name.try_emplace(url.host);
  Lookups::Entry& entry = place->second;
  if (entry.late_answer || (added && all.by_name.size() > kMaxNames)) {
    PostAddresses(waiter_, entry.late_answer.value_or(
                               CannotResolve(url.host, "too many names are being looked up")));
    all.by_name.erase(place);
    return;
  }
  entry.waiters.push_back(waiter_);
  if (!added) return;
  try {
    std::thread(LookUpAndPost, url.host).detach();
  } catch (const std::system_error& error) {
    PostAddresses(waiter_, CannotResolve(url.host, error.what()));
    all.by_name.erase(place);
  }
}

NameLookup::~NameLookup() {
  waiter_->done = nullptr;
  Lookups& all = AllLookups();
  const std::lock_guard lock(all.mutex);
  const auto found = all.by_name.find(waiter_->url.host);
  if (found != all.by_name.end()) std::erase(found->second.waiters, waiter_);
}

Duration ConnectionAttemptDelay(std::size_t addresses) {
  return Duration(1s) / static_cast<Duration::rep>(std::max<std::size_t>(addresses, 4));
}
}  // namespace holdfast
