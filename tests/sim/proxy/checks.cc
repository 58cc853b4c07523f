#include "tests/sim/proxy/checks.h"

#include <fmt/core.h>

#include "core/api/errors.h"

namespace holdfast::sim {
void Counter::Beat() {
  if (stopped_) return;
  Random& random = cluster_.scheduler.random;
  Client(cluster_, fleet_[random.Below(fleet_.size())])
      .Put("kn", fmt::format("n{}", ++sent_), [this](const Result<std::string>& answer) {
        acknowledged_ += answer.ok() ? 1 : 0;
        refused_ += !answer.ok() && answer.error() == errors::kNoLeader ? 1 : 0;
      });
  cluster_.scheduler.After(random.Between(0ms, 60ms), [this] { Beat(); });
}

void Counter::Finish() {
  stopped_ = true;
  for (std::size_t i = 0; i < fleet_.size(); ++i) {
    const Result<Found> found = Client(cluster_, fleet_[i]).Get("kn");
    if (!found.ok()) {
      return cluster_.scheduler.Violation(
          fmt::format("p{} did not recover: {}", i, found.error().ToString()));
    }
    if (found->version > sent_ - refused_) {
      return cluster_.scheduler.Violation("the counter was applied twice");
    }
  }
  const std::int64_t least = acknowledged_;
  const Result<Found> found = Client(cluster_, fleet_[0]).Get("kn");
  if (found.ok() && found->version < least) cluster_.scheduler.Violation("a count is lost");
}

void StaleReader::Beat() {
  if (stopped_) return;
  Client(cluster_, proxy_)
      .Get("k*", Client::Read::kSerializable, [this, life = proxy_.life()](const auto& found) {
        if (found.ok()) {
          if (std::exchange(life_, life) == life && found->revision < reads_.back().revision) {
            cluster_.scheduler.Violation(proxy_.options.name + "'s serializable reads went back");
          }
          reads_.push_back(*found);
        }
        cluster_.scheduler.After(cluster_.scheduler.random.Between(1ms, 80ms), [this] { Beat(); });
      });
}

void StaleReader::Judge(const Ledger& ledger) const {
  for (const Found& read : reads_) {
    std::string truth;
    for (const Version& version : ledger.StateAt("", read.revision)) {
      truth += (truth.empty() ? "" : " ") + version.key + "=" + version.value;
    }
    if (read.pairs != truth) {
      cluster_.scheduler.Violation(
          fmt::format("a serializable read does not fit revision {}", read.revision));
    }
  }
}

Permissions::Permissions(Cluster& cluster, Fleet& fleet)
    : cluster_(cluster), fleet_(fleet), random_(cluster.scheduler.random) {
  root_ = TokenIn(*Client(cluster, cluster.host(0)).Call(Method::kAuthInit, ""));
  Client root(cluster, cluster.host(0), root_);
  guest_ = TokenIn(*root.Call(Method::kTenantAdd, "name: 'guest' prefix: 'guest/'"));
  jailed_ =
      TokenIn(*root.Call(Method::kTenantAdd, "name: 'j' prefix: 'jail/' settings { jail: true }"));
  fleet_[fleet_.size() - 1].tap = [this](std::string_view bytes) { Inspect(bytes, "a proxy"); };
  Toggle(/*grant=*/true);
  cluster_.scheduler.RunUntil([this] { return right_ == Right::kGranted; }, 10s);
  ReadAsGuest();
  Beat();
}

Service& Permissions::AnyMember() { return cluster_.host(random_.Below(cluster_.size())); }
Service& Permissions::AnyProxy() { return fleet_[random_.Below(fleet_.size())]; }

void Permissions::Inspect(std::string_view bytes, std::string_view where) {
  const auto has = [&](std::string_view text) { return bytes.find(text) != std::string::npos; };
  if (has("<secret>") || (right_ == Right::kRevoked && has(fmt::format("<era {}>", era_)))) {
    cluster_.scheduler.Violation(fmt::format("a leak: {} got what it may not read", where));
  }
}

void Permissions::Toggle(bool grant) {
  if (stopped_) return;
  right_ = Right::kChanging;
  ++era_;
  Client root(cluster_, cluster_.host(cluster_.leader().value_or(0)), root_);
  const std::string request =
      fmt::format("name: 'guest' settings {{ {}_read: 'shared/' }}", grant ? "grant" : "revoke");
  cluster_.Ask(
      root, Method::kTenantSet, Encode(Method::kTenantSet, request), 10s,
      [this, grant](const Result<std::string>& answer) {
        const bool refused = !answer.ok() && (answer.error() == errors::kNoLeader ||
                                              answer.error().message == "connection refused");
        doubt_ = doubt_ || (!answer.ok() && !refused);
        if (answer.ok() && !doubt_) right_ = grant ? Right::kGranted : Right::kRevoked;
        ++era_;
        const bool next = answer.ok() ? !grant : grant;
        cluster_.scheduler.After(random_.Between(50ms, 1500ms), [=, this] { Toggle(next); });
      });
}

void Permissions::Beat() {
  if (stopped_) return;
  const auto ignore = [](const auto&) {};
  const std::string key = fmt::format("k{}", random_.Below(3));
  const auto read = random_.Percent(50) ? Client::Read::kLinearizable : Client::Read::kSerializable;
  const std::uint64_t choice = random_.Below(100);
  if (choice < 25) {
    Client(cluster_, AnyMember(), root_)
        .Put("shared/" + key, fmt::format("<era {}>", era_), ignore);
  } else if (choice < 30) {
    Client(cluster_, AnyMember(), root_).Put(key, "<secret>", ignore);
  } else if (choice < 40) {
    Client(cluster_, AnyProxy(), jailed_).Put(key, "<jailed>", ignore);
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
          // A wiped member with no leader has only the empty store from before auth was on.
          if (!found.ok() || (found->revision == 1 && found->pairs.empty())) return;
          cluster_.scheduler.Violation(fmt::format("a leak: a stranger read '{}' at revision {}",
                                                   found->pairs, found->revision));
        });
  } else if (choice < 68) {
    Watch(guest_, random_.Percent(70) ? "shared/*" : "*");
  } else if (choice < 70) {
    Watch(random_.Percent(50) ? jailed_ : Credentials{}, "*");
  } else {
    ReadAsGuest();
  }
  cluster_.scheduler.After(random_.Between(0ms, 20ms), [this] { Beat(); });
}

void Permissions::ReadAsGuest() {
  const bool linearizable = random_.Percent(70);
  Client(cluster_, AnyProxy(), guest_)
      .Get("shared/*", linearizable ? Client::Read::kLinearizable : Client::Read::kSerializable,
           [this, linearizable, era = era_](const Result<Found>& found) {
             if (found.ok()) Inspect(found->pairs, "a reader");
             allowed_ += found.ok() ? 1 : 0;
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
  fleet_[fleet_.size() - 1].tap = nullptr;
  if (allowed_ == 0) cluster_.scheduler.Violation("no read was allowed, so nothing was checked");
}
}  // namespace holdfast::sim
