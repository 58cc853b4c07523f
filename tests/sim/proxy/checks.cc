#include "tests/sim/proxy/checks.h"

#include <fmt/core.h>

#include "core/api/errors.h"
#include "core/api/local_call.h"
#include "core/api/wire_scan.h"

namespace holdfast::sim {
void Counter::SendNext() {
  if (stopped_) return;
  Random& random = cluster_.scheduler.random;
  Client(cluster_, fleet_[random.Below(proxies_)], *cluster_.root)
      .Put("kn", fmt::format("n{}", ++sent_), [this](const Result<std::string>& answer) {
        acknowledged_ += answer.ok() ? 1 : 0;
        refused_ += !answer.ok() && answer.error() == errors::kNoLeader ? 1 : 0;
      });
  cluster_.scheduler.After(random.Between(0ms, 60ms), [this] { SendNext(); });
}

void Counter::Check() {
  Scheduler& scheduler = cluster_.scheduler;
  const auto read = [&](Service& server) {
    return Client(cluster_, server, *cluster_.root).Get("kn");
  };
  const std::int64_t least = acknowledged_;
  const Result<Found> direct = read(cluster_.host(cluster_.leader().value_or(0)));
  for (std::size_t i = 0; i < fleet_.size() && scheduler.violation().empty(); ++i) {
    const Result<Found> found = read(fleet_[i]);
    if (direct.ok() && !found.ok()) {
      scheduler.Violation(fmt::format("p{} did not recover: {}", i, found.error().ToString()));
    }
    if (found.ok() && found->version < least) scheduler.Violation("a count is lost");
    if (found.ok() && found->version > sent_ - refused_) {
      scheduler.Violation("the counter was applied twice");
    }
  }
}

void StaleReader::SendNext() {
  if (stopped_) return;
  Client(cluster_, proxy_, *cluster_.root)
      .Get("k*", Client::Read::kSerializable, [this, life = proxy_.life()](const auto& found) {
        if (found.ok() && !stopped_) {
          if (std::exchange(life_, life) == life && found->revision < reads_.back().revision) {
            cluster_.scheduler.Violation(proxy_.options.name + "'s serializable reads went back");
          }
          reads_.push_back(*found);
        }
        cluster_.scheduler.After(cluster_.scheduler.random.Between(1ms, 80ms),
                                 [this] { SendNext(); });
      });
}

void StaleReader::Check(const Ledger& ledger) const {
  for (const Found& read : reads_) {
    std::string truth;
    for (const Version& version : ledger.Range(KeyRange::WithPrefix("k"), read.revision)) {
      truth += (truth.empty() ? "" : " ") + version.key + "=" + version.value;
    }
    if (read.pairs != truth) {
      cluster_.scheduler.Violation(
          fmt::format("a serializable read does not fit revision {}", read.revision));
    }
  }
}

Permissions::Permissions(Cluster& cluster, Fleet& fleet, ProxyHost& inspected)
    : cluster_(cluster),
      fleet_(fleet),
      inspected_(inspected),
      random_(cluster.scheduler.random),
      root_(*cluster.root) {
  Client root(cluster, cluster.host(0), root_);
  guest_ = TokenIn(*root.Call(Method::kTenantAdd, "name: 'guest' prefix: 'guest/'"));
  jailed_ =
      TokenIn(*root.Call(Method::kTenantAdd, "name: 'j' prefix: 'jail/' settings { jail: true }"));
  HOLDFAST_CHECK(root.Call(Method::kTenantAdd, "name: 'owner' prefix: 'owner/'").ok());
  while (tokens_.size() < 12) {
    tokens_.emplace_back().ParseFromString(*root.Call(Method::kTokenCreate, "user: 'owner'"));
  }
  stamp_ = {wire::FindNumber(*root.Call(Method::kOpenSession, ""), 2), 1, 1};
  inspected_.tap = [this](std::string_view bytes) { Inspect(bytes, "a proxy"); };
  Toggle(/*grant=*/true);
  cluster_.scheduler.RunUntil([this] { return right_ == Right::kGranted; }, 10s);
  ReadAsGuest();
  cluster_.scheduler.RunUntil([this] { return allowed_ > 0; }, 1s);
  SendNext();
}

Service& Permissions::AnyMember() { return cluster_.host(random_.Below(cluster_.size())); }
Service& Permissions::AnyProxy() { return fleet_[random_.Below(fleet_.size())]; }

void Permissions::Inspect(std::string_view bytes, std::string_view where) {
  const auto has = [&](std::string_view text) { return bytes.find(text) != std::string::npos; };
  if (has("<secret>") || (right_ == Right::kRevoked && has(fmt::format("<era {}>", era_)))) {
    cluster_.scheduler.Violation(fmt::format("a leak: {} got what it may not read", where));
  }
}

void Permissions::Change(Method method, const std::string& text,
                         const std::function<void()>& done) {
  if (stopped_) return;
  CallInfo info = InfoFor(method, cluster_.root);
  info.stamp = stamp_;
  const auto call = std::make_shared<UnaryCall>(info, Encode(method, text), [] {});
  cluster_.host(cluster_.leader().value_or(0)).Serve(call);
  cluster_.scheduler.After(random_.Between(5ms, 100ms), [=, this] {
    const bool applied = call->done() && call->status().ok();
    call->Cancel();
    if (!applied) return Change(method, text, done);
    stamp_.floor = ++stamp_.sequence;
    done();
  });
}

void Permissions::Toggle(bool grant) {
  right_ = Right::kChanging;
  ++era_;
  const std::string request =
      fmt::format("name: 'guest' settings {{ {}_read: 'shared/' }}", grant ? "grant" : "revoke");
  Change(Method::kTenantSet, request, [this, grant] {
    right_ = grant ? Right::kGranted : Right::kRevoked;
    ++era_;
    cluster_.scheduler.After(random_.Between(50ms, 1500ms), [this, grant] { RevokeToken(!grant); });
  });
}

void Permissions::RevokeToken(bool then_grant) {
  if (revoked_ + 2 >= tokens_.size()) return Toggle(then_grant);
  const std::string request =
      fmt::format("user: 'owner' token_id: '{}'", tokens_[revoked_].token_id());
  Change(Method::kTokenRevoke, request, [this, then_grant] {
    ++revoked_;
    Toggle(then_grant);
  });
}

// With the token that was last revoked, or one of the next two, which keep the key in the cache.
void Permissions::ReadWithToken() {
  const std::size_t index = std::max<std::size_t>(revoked_ + random_.Below(3), 1) - 1;
  Client(cluster_, AnyProxy(), *WithToken(tokens_[index].token()))
      .Get("owner/k", Client::Read::kLinearizable,
           [this, revoked = index < revoked_](const Result<Found>& found) {
             if (!revoked) return;
             if (found.ok())
               return cluster_.scheduler.Violation("a leak: a revoked token still reads");
             if (found.error() == errors::kInvalidToken)
               cluster_.scheduler.Count("revoked token denied at a proxy");
           });
}

void Permissions::SendNext() {
  if (stopped_) return;
  const auto ignore = [](const auto&) {};
  const std::string key = fmt::format("k{}", random_.Below(3));
  const auto read = random_.Percent(50) ? Client::Read::kLinearizable : Client::Read::kSerializable;
  const std::uint64_t choice = random_.Below(125);
  if (choice < 25) {
    Client(cluster_, AnyMember(), root_)
        .Put("shared/" + key, fmt::format("<era {}> {}", era_, ++values_), ignore);
  } else if (choice < 30) {
    Client(cluster_, AnyMember(), root_)
        .Put("secret/" + key, fmt::format("<secret> {}", ++values_), ignore);
  } else if (choice < 40) {
    Client(cluster_, AnyProxy(), jailed_).Put(key, fmt::format("<jailed> {}", ++values_), ignore);
  } else if (choice < 55) {
    Client(cluster_, AnyProxy(), jailed_).Get("*", read, [this](const Result<Found>& found) {
      if (!found.ok()) return;
      if (found->pairs.find("<era") != std::string::npos ||
          found->pairs.find('/') != std::string::npos) {
        cluster_.scheduler.Violation("a leak: a jailed tenant saw " + found->pairs);
      }
    });
  } else if (choice < 65) {
    Client(cluster_, AnyProxy(), random_.Percent(50) ? Credentials{} : guest_)
        .Get(random_.Percent(50) ? "jail/*" : "*", read, [this](const Result<Found>& found) {
          if (!found.ok()) return;
          cluster_.scheduler.Violation(fmt::format("a leak: a stranger read '{}' at revision {}",
                                                   found->pairs, found->revision));
        });
  } else if (choice < 68) {
    Watch(guest_, random_.Percent(70) ? "shared/*" : "*");
  } else if (choice < 70) {
    Watch(random_.Percent(50) ? jailed_ : Credentials{}, "*");
  } else if (choice < 95) {
    ReadWithToken();
  } else {
    ReadAsGuest();
  }
  cluster_.scheduler.After(random_.Between(0ms, 20ms), [this] { SendNext(); });
}

void Permissions::ReadAsGuest() {
  const bool linearizable = random_.Percent(70);
  Client(cluster_, AnyProxy(), guest_)
      .Get("shared/*", linearizable ? Client::Read::kLinearizable : Client::Read::kSerializable,
           [this, linearizable, era = era_](const Result<Found>& found) {
             if (found.ok()) Inspect(found->pairs, "a reader");
             allowed_ += found.ok() ? 1 : 0;
             if (found.ok()) cluster_.scheduler.Count("guest allowed");
             if (!found.ok() && found.error() == errors::kPermissionDenied)
               cluster_.scheduler.Count("guest denied");
             if (!linearizable || era != era_) return;
             if (right_ == Right::kRevoked && found.ok()) {
               cluster_.scheduler.Violation("a leak: a read passed after the revoke");
             }
             if (right_ == Right::kGranted && !found.ok() &&
                 found.error().code == Code::kPermissionDenied) {
               cluster_.scheduler.Violation("a read was denied after the grant");
             }
           });
}

void Permissions::Watch(const Credentials& who, const std::string& key) {
  const auto watch = Client(cluster_, AnyProxy(), who)
                         .Watch(key, random_.Percent(30) ? 1 : 0, random_.Percent(50));
  const bool guest = who.token == guest_.token;
  const bool jailed = who.token == jailed_.token;
  watch->on_line = [=, this](const std::string& line) {
    Inspect(line, "a watcher");
    if (line.find('@') == std::string::npos) return;
    const bool own = jailed ? line.starts_with('k') && line.find("<jailed>") != std::string::npos
                            : guest && key != "*" && line.starts_with("shared/");
    if (!own) cluster_.scheduler.Violation("a leak: a watcher saw " + line);
  };
  watches_.push_back(watch);
  if (watches_.size() <= 12) return;
  watches_.front()->call->Cancel();
  watches_.pop_front();
}

void Permissions::Finish() {
  stopped_ = true;
  for (const auto& watch : watches_) watch->call->Cancel();
  inspected_.tap = nullptr;
  if (allowed_ == 0) cluster_.scheduler.Violation("no read was allowed, so nothing was checked");
}

void CheckSuccession(Cluster& cluster, Fleet& fleet, Host* stranger) {
  Scheduler& scheduler = cluster.scheduler;
  Host* next = stranger;
  if (stranger == nullptr) {
    Client root(cluster, cluster.host(cluster.leader().value_or(0)), *cluster.root);
    // A cluster that has raised its corruption alarm has no state to restore.
    if (!root.Put("backed up", "").ok()) return;
    const Result<std::string> backup = TakeBackup(cluster, root);
    if (!backup.ok()) return scheduler.Violation("no backup: " + backup.error().ToString());
    next = &fleet.AddOutsider(*backup);
  }
  scheduler.Trace(stranger != nullptr ? "a stranger takes over" : "a restored cluster takes over");
  fleet.addresses["members"] = next;
  for (std::size_t i = 0; i < cluster.size(); ++i) {
    cluster.host(i).Kill();
    fleet.addresses[cluster.host(i).options.name] = next;
  }
  scheduler.RunFor(15s);
  for (std::size_t i = 0; i < fleet.size() && scheduler.violation().empty(); ++i) {
    Client client(cluster, fleet[i], *cluster.root);
    const std::string value = fmt::format("through p{}", i);
    const Result<std::int64_t> put = client.Put("kn", value);
    if (stranger != nullptr) {
      if (put.ok()) scheduler.Violation(fmt::format("p{} serves a stranger", i));
      continue;
    }
    const Result<Found> found = client.Get("kn", Client::Read::kSerializable);
    if (!put.ok() || !found.ok() || found->pairs != "kn=" + value) {
      scheduler.Violation(fmt::format("p{} does not serve the restored cluster", i));
    }
  }
  scheduler.Count(stranger != nullptr ? "stranger refused" : "successor followed");
}

void CheckUntouched(Cluster& cluster, Host& stranger) {
  const Result<Found> found = Client(cluster, stranger).Get("*");
  if (!found.ok() || found->revision != 1)
    cluster.scheduler.Violation("a write reached a stranger");
}
}  // namespace holdfast::sim
