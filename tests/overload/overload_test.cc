// Ten times the writes that a cluster's disks can take, in the simulator, where time is made up.
#include <algorithm>

#include "core/api/etcd/kv.pb.h"
#include "tests/sim/proxy/fixture.h"

namespace holdfast::sim {
namespace {
constexpr std::size_t kValueBytes = 32 << 10;
constexpr Duration kClientTimeout = 5s;  // As etcdctl's.

struct Tally {
  std::int64_t stored = 0;
  std::int64_t refused = 0;
  std::int64_t failed = 0;
  std::int64_t most_unanswered = 0;
};

class OverloadTest : public ProxyFixture {
 protected:
  void SetUp() override {
    for (std::size_t i = 0; i < cluster.size(); ++i) cluster.host(i).time_per_megabyte = 250ms;
    ProxyFixture::SetUp();
  }

  void Enter(Service& server, const Credentials& credentials = {}) {
    clients_.emplace_back(cluster, server, credentials);
  }

  void Put(const std::function<void()>& then) {
    etcdserverpb::PutRequest put;
    put.set_key("app/" + std::to_string(++sent_));
    put.set_value(std::string(kValueBytes, 'x'));
    tally_.most_unanswered = std::max(tally_.most_unanswered, ++unanswered_);
    cluster.Ask(clients_[sent_ % clients_.size()], Method::kPut, put.SerializeAsString(),
                kClientTimeout, [this, then](const Result<std::string>& answer) {
                  Count(answer);
                  then();
                });
  }

  // Clients that each wait for an answer keep the disks busy, and no more. Returns puts a second.
  std::int64_t MeasurePeak() {
    constexpr int kClients = 48;
    const Instant end = now() + 6s;
    std::function<void()> again = [&] {
      if (now() < end) Put(again);
    };
    for (int i = 0; i < kClients; ++i) again();
    Wait(2s);
    tally_ = {};
    Wait(4s);
    const Tally tally = tally_;
    Wait(kClientTimeout);
    EXPECT_EQ(tally.refused + tally.failed, 0);
    return tally.stored / 4;
  }

  // At an even rate, whatever the answers. Returns those that came meanwhile.
  Tally Offer(std::int64_t per_second, Duration time) {
    tally_ = {};
    for (const Instant end = now() + time; now() < end; Wait(Duration(1s) / per_second)) Put([] {});
    return tally_;
  }

  // With a key on it, and renewed at a third of its life, as clients do.
  void HoldLease() {
    Client& client = clients_.back();
    ASSERT_TRUE(client.Call(Method::kLeaseGrant, "ID: 7 TTL: 3").ok());
    ASSERT_TRUE(client.Call(Method::kPut, "key: 'app/lock' value: 'held' lease: 7").ok());
    const auto stream = std::make_shared<SimCall>(cluster.scheduler, Method::kLeaseKeepAlive, "");
    stream->on_message = [this](const std::string&) { renewals_.push_back(now()); };
    client.Serve(stream);
    renewals_.push_back(now());
    for (Duration after = 1s; after < 60s; after += 1s) {
      cluster.scheduler.After(
          after, [stream] { stream->Deliver(Encode(Method::kLeaseKeepAlive, "ID: 7")); });
    }
  }

  void RideOutTenfoldLoad() {
    const std::int64_t peak = MeasurePeak();
    ASSERT_GT(peak, 80);  // The disks can take 122.
    HoldLease();
    const Tally onset = Offer(10 * peak, 5s);
    const Tally steady = Offer(10 * peak, 10s);
    EXPECT_EQ(onset.failed + steady.failed, 0) << "some got neither stored nor plainly refused";
    EXPECT_GE(onset.stored + steady.stored, 15 * peak * 8 / 10);
    EXPECT_GT(steady.refused, 10 * peak * 8);
    EXPECT_LT(steady.most_unanswered * kValueBytes, 16 << 20);

    Offer(peak / 2, 1s);
    const Tally after = Offer(peak / 2, 4s);
    EXPECT_EQ(after.refused + after.failed, 0);
    EXPECT_LT(unanswered_, peak / 8);  // A quarter of a second of it.

    Wait(1s);
    EXPECT_EQ(cluster.invariants.leaders().size(), 1);
    EXPECT_EQ(clients_.back().Get("app/lock").value().pairs, "app/lock=held");
    renewals_.push_back(now());
    for (std::size_t i = 1; i < renewals_.size(); ++i) {
      EXPECT_LT(renewals_[i] - renewals_[i - 1], 3s) << "its holder would have given the lease up";
    }
    // The first revision, the lock, and each put that was acknowledged: none that was refused.
    EXPECT_EQ(clients_.back().Get("app/lock").value().revision, 2 + stored_);
  }

  Instant now() { return cluster.scheduler.now(); }

  Tally tally_;

 private:
  void Count(const Result<std::string>& answer) {
    --unanswered_;
    if (answer.ok()) {
      ++stored_;
      ++tally_.stored;
    } else if (answer.error() == errors::kTooManyRequests) {
      ++tally_.refused;
    } else {
      ++tally_.failed;
    }
  }

  std::deque<Client> clients_;
  std::vector<Instant> renewals_;
  std::size_t sent_ = 0;
  std::int64_t stored_ = 0;
  std::int64_t unanswered_ = 0;
};

TEST_F(OverloadTest, AtEveryMember) {
  for (std::size_t i = 0; i < cluster.size(); ++i) Enter(cluster.host(i));
  RideOutTenfoldLoad();
}

TEST_F(OverloadTest, ThroughAProxy) {
  Enter(AddProxy());
  RideOutTenfoldLoad();
}

TEST_F(OverloadTest, FromOneTenant) {
  Client root = Direct(TokenIn(Direct().Call(Method::kAuthInit, "").value()));
  Enter(cluster.host(0),
        TokenIn(root.Call(Method::kTenantAdd, "name: 'app' prefix: 'app/'").value()));
  RideOutTenfoldLoad();
}

TEST_F(OverloadTest, ATenantsFloodGetsNobodyElseRefused) {
  Client root = Direct(TokenIn(Direct().Call(Method::kAuthInit, "").value()));
  const auto add = [&](const std::string& name) {
    return TokenIn(
        root.Call(Method::kTenantAdd, "name: '" + name + "' prefix: '" + name + "/'").value());
  };
  Enter(cluster.host(cluster.leader().value()), add("app"));
  Client other = Direct(add("other"));
  for (std::size_t i = 0; i < cluster.size(); ++i) cluster.host(i).time_per_megabyte = 1s;
  ASSERT_GT(Offer(300, 5s).refused, 0);
  int stored = 0;
  for (int i = 0; i < 6; ++i) {
    for (Client* client : {&root, &other}) {
      client->Put("other/k", "v",
                  [&](const Result<std::string>& answer) { stored += answer.ok(); });
    }
    Offer(300, 500ms);
  }
  Wait(kClientTimeout);
  EXPECT_EQ(stored, 12);
}

TEST_F(OverloadTest, AnElectionIsNotOverload) {
  const std::size_t leader = cluster.leader().value();
  Enter(cluster.host((leader + 1) % 3));
  cluster.host(leader).Pause(1h);
  cluster.host((leader + 2) % 3).Pause(2500ms);
  constexpr int kPuts = 64;  // Four times what the window takes at first.
  for (int i = 0; i < kPuts; ++i) Put([] {});
  Wait(kClientTimeout);
  EXPECT_EQ(tally_.stored, kPuts);
}
}  // namespace
}  // namespace holdfast::sim
