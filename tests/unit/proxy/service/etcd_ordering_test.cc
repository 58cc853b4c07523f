#include <gtest/gtest.h>

#include "core/api/errors.h"
#include "core/api/etcd/kv.pb.h"
#include "core/api/local_call.h"
#include "core/api/wire_scan.h"
#include "proxy/service/proxy.h"

namespace holdfast {
namespace {
// An etcd that refuses Status, behind a balancer that may lead to any member.
class BalancedEtcd final : public Service {
 public:
  explicit BalancedEtcd(const Revision& revision) : revision_(revision) {}

  void Serve(CallPtr call) override {
    const Method method = call->info().method;
    if (method == Method::kLeaseKeepAlive) return;
    if (method == Method::kSurvey) return call->Finish(Error(Code::kUnimplemented, "unknown"));
    if (method != Method::kRange && method != Method::kTxn) return call->Finish(errors::kUserEmpty);
    wire::Header header;
    header.revision = revision_;
    std::string answer;
    wire::AppendHeader(answer, header);
    call->Reply(answer);
  }

 private:
  const Revision& revision_;
};

class EtcdOrderingTest : public testing::Test, private Logger {
 protected:
  EtcdOrderingTest() {
    ProxyOptions options;
    options.endpoints = {{false, false, "etcd", 2379}};
    const auto dial = [this](const Url&) { return std::make_unique<BalancedEtcd>(revision_); };
    proxy_ = MakeProxy(options, {*this, dial, [] {}, 1});
    range_.set_key("k");
    range_.set_serializable(true);
  }

  std::shared_ptr<UnaryCall> Ask(Method method, const google::protobuf::Message& request) {
    auto call = std::make_shared<UnaryCall>(InfoFor(method, WithToken("")),
                                            request.SerializeAsString(), [] {});
    proxy_->Serve(call);
    Pass(1s);
    return call;
  }
  void Pass(Duration time) {
    for (const Instant end = now_ + time; now_ < end; now_ += 10ms) proxy_->Turn(now_);
  }
  void Write(LogLevel /*level*/, std::string_view /*line*/) override {}

  Revision revision_{9};
  Instant now_{1h};
  std::unique_ptr<Proxy> proxy_;
  etcdserverpb::RangeRequest range_;
};

TEST_F(EtcdOrderingTest, ASerializableReadWaitsUntilEtcdHasReachedWhatWasShown) {
  ASSERT_EQ(wire::HeaderOf(Ask(Method::kRange, range_)->answer()).revision, Revision(9));
  revision_ = Revision(8);
  etcdserverpb::TxnRequest txn;
  *txn.add_success()->mutable_request_range() = range_;
  const std::vector reads{Ask(Method::kRange, range_), Ask(Method::kTxn, txn)};
  for (const auto& read : reads) EXPECT_FALSE(read->done());
  revision_ = Revision(9);
  Pass(1s);
  for (const auto& read : reads) EXPECT_EQ(wire::HeaderOf(read->answer()).revision, Revision(9));
}

TEST_F(EtcdOrderingTest, ItFailsWithTheCauseIfEtcdStaysBehind) {
  Ask(Method::kRange, range_);
  revision_ = Revision(8);
  const auto read = Ask(Method::kRange, range_);
  Pass(15s);
  ASSERT_FALSE(read->status().ok());
  EXPECT_NE(read->status().error().detail.find("before one that the proxy has shown"),
            std::string::npos);
}
}  // namespace
}  // namespace holdfast
