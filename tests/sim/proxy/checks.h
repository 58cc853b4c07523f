#pragma once
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "tests/sim/ledger.h"
#include "tests/sim/proxy/client.h"
#include "tests/sim/proxy/fleet.h"

// Clients that each hold proxies to one promise. What they find goes to the scheduler as a
// violation. The cluster must not run again once one is gone.
namespace holdfast::sim {
// Exactly once: a key's version counts the puts to it, however often each was sent.
class Counter {
 public:
  Counter(Cluster& cluster, Fleet& fleet) : cluster_(cluster), fleet_(fleet) { Beat(); }
  // Once the faults are over.
  void Finish();

 private:
  void Beat();

  Cluster& cluster_;
  Fleet& fleet_;
  std::int64_t sent_ = 0;
  std::int64_t acknowledged_ = 0;
  std::int64_t refused_ = 0;
  bool stopped_ = false;
};

// Serializable reads through one proxy never go back, and each is the truth at its revision.
class StaleReader {
 public:
  StaleReader(Cluster& cluster, ProxyHost& proxy) : cluster_(cluster), proxy_(proxy) { Beat(); }
  void Stop() { stopped_ = true; }
  void Judge(const Ledger& ledger) const;

 private:
  void Beat();

  Cluster& cluster_;
  ProxyHost& proxy_;
  std::vector<Found> reads_;
  std::uint64_t life_ = 0;  // The proxy's, at the last read.
  bool stopped_ = false;
};

// Root keeps granting and revoking a tenant's right to a prefix. What is written there while it is
// revoked must reach no client and no proxy until it is granted again; a jailed neighbour sees only
// its own keys, and a stranger none.
class Permissions {
 public:
  // Turns auth on, so call it before there are faults.
  Permissions(Cluster& cluster, Fleet& fleet);
  void Finish();

 private:
  enum class Right : std::uint8_t { kGranted, kRevoked, kChanging };

  Service& AnyMember();
  Service& AnyProxy();
  void Toggle(bool grant);
  void Beat();
  void ReadAsGuest();
  void Watch(const Credentials& who, const std::string& key);
  void Inspect(std::string_view bytes, std::string_view where);

  Cluster& cluster_;
  Fleet& fleet_;
  Random& random_;
  Credentials root_;
  Credentials guest_;
  Credentials jailed_;
  Right right_ = Right::kChanging;
  std::uint64_t era_ = 0;  // Rises with each change to right_.
  bool doubt_ = false;     // A change may yet be applied at any time.
  std::deque<std::shared_ptr<WatchLog>> watches_;
  std::uint64_t allowed_ = 0;
  bool stopped_ = false;
};
}  // namespace holdfast::sim
