#include "tests/sim/workload/clients.h"

#include <fmt/core.h>

#include <utility>

#include "core/api/errors.h"

namespace holdfast::sim {
namespace pb = etcdserverpb;

namespace {
std::pair<Method, std::string> Unwrap(const pb::TxnRequest& txn) {
  if (txn.compare().empty() && txn.success_size() == 1 && txn.failure().empty()) {
    const pb::RequestOp& op = txn.success(0);
    if (op.has_request_range()) return {Method::kRange, op.request_range().SerializeAsString()};
    if (op.has_request_put()) return {Method::kPut, op.request_put().SerializeAsString()};
    if (op.has_request_delete_range())
      return {Method::kDeleteRange, op.request_delete_range().SerializeAsString()};
  }
  return {Method::kTxn, txn.SerializeAsString()};
}

pb::TxnResponse Wrap(Method method, const std::string& answer) {
  if (method == Method::kTxn) return Parse<pb::TxnResponse>(answer);
  pb::TxnResponse txn;
  txn.set_succeeded(true);
  const auto take = [&](auto* response) {
    HOLDFAST_CHECK(response->ParseFromString(answer));
    txn.set_allocated_header(response->release_header());
  };
  pb::ResponseOp& op = *txn.add_responses();
  if (method == Method::kRange) take(op.mutable_response_range());
  if (method == Method::kPut) take(op.mutable_response_put());
  if (method == Method::kDeleteRange) take(op.mutable_response_delete_range());
  return txn;
}
}  // namespace

bool Refused(const Error& error) {
  switch (error.code) {
    case Code::kInvalidArgument:
    case Code::kNotFound:
    case Code::kAlreadyExists:
    case Code::kPermissionDenied:
    case Code::kResourceExhausted:
    case Code::kFailedPrecondition:
    case Code::kOutOfRange:
    case Code::kUnauthenticated:
      return true;
    default:
      return error == errors::kNoLeader || error == errors::kStopped;
  }
}

// The clients stay with their cluster. The operator checks what any other may still serve.
Service& Clients::Pick() {
  if (entrance_) return entrance_();
  const std::size_t first = cluster_.scheduler.random.Below(cluster_.size());
  for (std::size_t i = 0; i < cluster_.size(); ++i) {
    Host& host = cluster_.host((first + i) % cluster_.size());
    if (!host.retired && !cluster_.InOtherCluster(host)) return host;
  }
  return cluster_.host(first);
}

void Clients::Ask(Service& service, Method method, std::string request, Cluster::Answer answer,
                  const CredentialsPtr& caller) {
  const Host* host = dynamic_cast<Host*>(&service);
  ++awaited_;
  cluster_.Ask(
      service, method, std::move(request), timeout_,
      [this, host, down = host != nullptr && !host->up(),
       answer = std::move(answer)](const Result<std::string>& result) {
        --awaited_;
        if (gone) return;
        // Neither call has reached this cluster, so neither may take effect in it.
        const bool strayed = down || (host != nullptr && cluster_.InOtherCluster(*host));
        strayed ? answer(errors::kStopped) : answer(result);
      },
      caller);
}

std::shared_ptr<SimCall> Clients::Open(Service& service, Method method, const std::string& request,
                                       std::function<void(const std::string&)> on_message,
                                       std::function<void(const Status&)> on_finish,
                                       const CredentialsPtr& caller) {
  const bool takes_messages = InfoOf(method).shape == CallShape::kBothStream;
  auto call = std::make_shared<SimCall>(cluster_.scheduler, method, takes_messages ? "" : request,
                                        caller ? caller : cluster_.root);
  const auto unless_strayed = [this, host = dynamic_cast<Host*>(&service)](auto callback) {
    return [this, host, callback = std::move(callback)](const auto& argument) {
      if (callback && !gone && (host == nullptr || !cluster_.InOtherCluster(*host)))
        callback(argument);
    };
  };
  call->on_message = unless_strayed(std::move(on_message));
  call->on_finish = unless_strayed(std::move(on_finish));
  service.Serve(call);
  if (takes_messages && !call->done()) call->Deliver(request);
  cluster_.scheduler.After(timeout_, [call] { call->Cancel(); });
  return call;
}

void Clients::Submit(Service& service, pb::TxnRequest request, Done done,
                     const CredentialsPtr& caller) {
  auto [method, bytes] = Unwrap(request);
  Operation& op = operations_.emplace_back();
  op.request = std::move(request);
  op.read_only = method == Method::kRange;
  op.began = cluster_.scheduler.now();
  const bool stale = op.read_only && op.request.success(0).request_range().serializable();
  op.least_revision = stale ? LeastStaleRevision(service) : history_.revision();
  op.compacted = stale ? 0 : compacted;
  Ask(
      service, method, std::move(bytes),
      [this, index = operations_.size() - 1, sent_as = method,
       done = std::move(done)](const Result<std::string>& answer) {
        Complete(operations_[index], sent_as, answer);
        // A copy, as `done` may add operations.
        if (done && operations_[index].end != Operation::End::kUnknown)
          done(Operation(operations_[index]));
      },
      caller);
}

void Clients::Complete(Operation& op, Method method, const Result<std::string>& answer) {
  op.ended = cluster_.scheduler.now();
  if (!answer.ok()) {
    op.error = answer.error();
    if (Refused(answer.error())) op.end = Operation::End::kRefused;
    return;
  }
  const pb::TxnResponse response = Wrap(method, *answer);
  if (ClusterId{response.header().cluster_id()} != cluster_.invariants.cluster_id())
    cluster_.scheduler.Violation("an answer came from another cluster");
  op.end = Operation::End::kDone;
  op.revision = response.header().revision();
  op.answer = Flatten(response);
}

void Clients::After(Duration delay, std::function<void()> work) {
  cluster_.scheduler.After(delay, [this, work = std::move(work)] {
    if (!stopped) work();
  });
}

std::string Clients::NewValue(std::size_t bytes) {
  return fmt::format("{:.<{}}", fmt::format("{}-{}", history_.base(), ++values_), bytes);
}

std::int64_t Clients::LeastStaleRevision(Service& service) const {
  const Host* host = dynamic_cast<Host*>(&service);
  return history_.RevisionBefore(host != nullptr ? host->emptied() : Instant(1us));
}
}  // namespace holdfast::sim
