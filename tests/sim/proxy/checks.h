#pragma once
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/api/tenant.pb.h"
#include "tests/sim/checks/ledger.h"
#include "tests/sim/proxy/client.h"
#include "tests/sim/proxy/fleet.h"

// Clients that each hold proxies to one promise. What they find goes to the scheduler as a
// violation. The cluster must not run again once one is gone.
namespace holdfast::sim {
// Exactly once: a key's version counts the puts to it, however often each was sent.
class Counter {
 public:
  // It writes through the first `proxies` of the fleet.
  Counter(Cluster& cluster, Fleet& fleet, std::size_t proxies)
      : cluster_(cluster), fleet_(fleet), proxies_(proxies) {
    SendNext();
  }
  void Stop() { stopped_ = true; }
  // Once the faults are over, every proxy must also give the leader's answer.
  void Check();

 private:
  void SendNext();

  Cluster& cluster_;
  Fleet& fleet_;
  std::size_t proxies_;
  std::int64_t sent_ = 0;
  std::int64_t acknowledged_ = 0;
  std::int64_t refused_ = 0;
  bool stopped_ = false;
};

// Serializable reads through one proxy never go back, and each is the truth at its revision.
class StaleReader {
 public:
  StaleReader(Cluster& cluster, ProxyHost& proxy) : cluster_(cluster), proxy_(proxy) { SendNext(); }
  void Stop() { stopped_ = true; }
  void Check(const Ledger& ledger) const;

 private:
  void SendNext();

  Cluster& cluster_;
  ProxyHost& proxy_;
  std::vector<Found> reads_;
  std::uint64_t life_ = 0;  // The proxy's, at the last read.
  bool stopped_ = false;
};

// Root keeps granting and revoking a tenant's right to a prefix. What is written there while it is
// revoked must reach no client and no proxy until it is granted again; a jailed neighbour sees only
// its own keys, and an anonymous caller none. A token that has been revoked reads nothing more.
class Permissions {
 public:
  // Auth must be on, and the faults not begun. Root must not use `inspected`.
  Permissions(Cluster& cluster, Fleet& fleet, ProxyHost& inspected);
  void Finish();

 private:
  enum class Right : std::uint8_t { kGranted, kRevoked, kChanging };

  Service& AnyMember();
  Service& AnyProxy();
  // Sends root's change again and again, under a session, so that no attempt is applied after
  // `done`.
  void Change(Method method, const std::string& text, const std::function<void()>& done);
  void Toggle(bool grant);
  void RevokeToken(bool then_grant);
  void ReadWithToken();
  void SendNext();
  void ReadAsGuest();
  void Watch(const Credentials& who, const std::string& key);
  void Inspect(std::string_view bytes, std::string_view where);

  Cluster& cluster_;
  Fleet& fleet_;
  ProxyHost& inspected_;
  Random& random_;
  Credentials root_;
  Credentials guest_;
  Credentials jailed_;
  Right right_ = Right::kChanging;
  std::uint64_t era_ = 0;  // Rises with each change to right_.
  SessionStamp stamp_;
  std::vector<holdfastpb::TokenResponse> tokens_;  // Of one tenant.
  std::size_t revoked_ = 0;                        // How many of them have been.
  std::uint64_t values_ = 0;
  std::deque<std::shared_ptr<WatchLog>> watches_;
  std::uint64_t allowed_ = 0;
  bool stopped_ = false;
};

// Ends the cluster, and has all its addresses lead to `stranger`, which no proxy may then serve. If
// that is null, they lead to a cluster restored from a backup, which every proxy must serve.
void CheckSuccession(Cluster& cluster, Fleet& fleet, Host* stranger);
// No write may have reached the stranger.
void CheckUntouched(Cluster& cluster, Host& stranger);
}  // namespace holdfast::sim
