#pragma once
#include <gtest/gtest.h>

#include <optional>
#include <string>

#include "core/api/etcd/kv.pb.h"
#include "tests/sim/checks/availability.h"
#include "tests/sim/member_inspector.h"
#include "tests/sim/workload/workload.h"

namespace holdfast::sim {
// For tests that tell one story each. Every story ends with the usual checks of safety.
class Story : public testing::Test {
 protected:
  void Prepare(std::size_t size, const MemberOptions& options = {},
               const ServerOptions& frontend = {}) {
    cluster_.emplace(/*seed=*/1, size, options, frontend);
  }
  void Begin(std::size_t size, const MemberOptions& options = {},
             const ServerOptions& frontend = {}) {
    Prepare(size, options, frontend);
    Start();
  }
  void Start() {
    ASSERT_TRUE(cluster().Start()) << cluster().scheduler.RecentTrace();
    Pass(2s);
  }
  // Puts, to any member.
  void Load(Duration interval = 10ms, Duration timeout = 1s) {
    Workload::Options options;
    options.interval = interval;
    options.timeout = timeout;
    options.puts_only = true;
    options.entrance = [this]() -> Service& {
      std::size_t index = turn_++ % cluster().size();
      if (index == shunned) index = turn_++ % cluster().size();
      return host(index);
    };
    workload_.emplace(cluster(), options);
  }
  void TearDown() override {
    if (workload_) workload_->Finish();
    EXPECT_EQ(cluster().scheduler.violation(), "");
    if (HasFailure()) std::cout << cluster().scheduler.RecentTrace();
  }

  Cluster& cluster() { return *cluster_; }
  FakeNetwork& network() { return cluster().network; }
  Host& host(std::size_t index) { return cluster().host(index); }
  MemberInspector inspect(std::size_t index) { return MemberInspector(host(index).member()); }
  const raft::Raft& raft(std::size_t index) { return inspect(index).node().raft(); }
  std::size_t leader() { return cluster().leader().value(); }
  std::size_t follower(std::size_t nth = 1) { return (leader() + nth) % cluster().size(); }
  std::size_t elections() { return cluster().invariants.leaders().size() - 1; }
  Instant now() { return cluster().scheduler.now(); }
  void Pass(Duration time) { cluster().scheduler.RunFor(time); }
  bool Within(Duration limit, const std::function<bool()>& condition) {
    return cluster().scheduler.RunUntil(condition, limit);
  }
  Availability Since(Instant start, Duration leave_out = 0s) {
    return Measure(workload_->operations(), start, now() - leave_out);
  }
  void Isolate(std::size_t index) {
    network().Around(index, [](Path& path) { path.cut = true; });
  }

  template <typename Response>
  Result<Response> Call(std::size_t index, Method method,
                        const google::protobuf::Message& request) {
    const Result<std::string> answer =
        cluster().Await(host(index), method, request.SerializeAsString());
    HOLDFAST_TRY(answer);
    Response response;
    EXPECT_TRUE(response.ParseFromString(*answer));
    return response;
  }
  Status Put(std::size_t index, const std::string& key, const std::string& value,
             std::int64_t lease = 0) {
    etcdserverpb::PutRequest request;
    request.set_key(key);
    request.set_value(value);
    request.set_lease(lease);
    HOLDFAST_TRY(Call<etcdserverpb::PutResponse>(index, Method::kPut, request));
    return {};
  }
  // The value, "none", or the error's message.
  std::string Get(std::size_t index, const std::string& key, bool serializable = false) {
    etcdserverpb::RangeRequest request;
    request.set_key(key);
    request.set_serializable(serializable);
    const auto response = Call<etcdserverpb::RangeResponse>(index, Method::kRange, request);
    if (!response.ok()) return response.error().message;
    return response->kvs().empty() ? "none" : response->kvs(0).value();
  }

  std::optional<std::size_t> shunned;  // The load avoids this host.

 private:
  std::optional<Cluster> cluster_;
  std::optional<Workload> workload_;
  std::size_t turn_ = 0;
};
}  // namespace holdfast::sim
