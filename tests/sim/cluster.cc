#include "tests/sim/cluster.h"

#include <fmt/core.h>

#include <set>

#include "core/replication/context.h"
#include "core/server/rpc_server.h"

namespace holdfast::sim {
namespace {
Founder FounderOf(std::size_t index) {
  return {fmt::format("m{}", index), {fmt::format("http://m{}:2380", index)}};
}
}  // namespace

Cluster::Cluster(std::uint64_t seed, std::size_t size, const MemberOptions& options,
                 const ServerOptions& frontend)
    : scheduler(seed), options_(options), frontend_(frontend) {
  while (hosts_.size() < size) NewHost(size);
}

Host& Cluster::NewHost(std::size_t listed) {
  const std::size_t index = hosts_.size();
  MemberOptions options = options_;
  options.name = FounderOf(index).name;
  options.peer_urls = FounderOf(index).peer_urls;
  options.client_urls = {fmt::format("http://m{}:2379", index)};
  for (std::size_t i = 0; i < listed; ++i) options.initial_cluster.push_back(FounderOf(i));
  Host& host = hosts_.emplace_back(scheduler, network.AddPort(), options, frontend_);
  network.Attach(host);
  host.after_turn = [this, &host] { invariants.Check(host); };
  host.after_death = [this, index] { network.AnnounceDeath(index); };
  return host;
}

Host& Cluster::AddHost() {
  Host& host = NewHost(hosts_.size() + 1);
  host.options.existing_cluster = true;
  return host;
}

bool Cluster::Start() {
  for (Host& each : hosts_) {
    if (!each.Start()) return false;
  }
  return Settle();
}

std::optional<std::size_t> Cluster::leader() const {
  std::optional<std::size_t> best;
  for (std::size_t i = 0; i < hosts_.size(); ++i) {
    const Context* context = hosts_[i].context();
    if (context == nullptr || context->raft.leading() == nullptr) continue;
    if (!best || context->raft.term() > hosts_[*best].context()->raft.term()) best = i;
  }
  return best;
}

bool Cluster::Votes(std::size_t index) const {
  const Context* context = hosts_.at(index).context();
  return context != nullptr && context->membership().IsVoter(context->self());
}

bool Cluster::Settled() const {
  const std::optional<std::size_t> index = leader();
  if (!index) return false;
  const Context& leading = *hosts_[*index].context();
  return std::ranges::all_of(hosts_, [&](const Host& each) {
    const Context* context = each.context();
    return !each.up() || (context != nullptr && context->raft.leader() == leading.self() &&
                          !context->corrupt && context->applied == leading.raft.log().last());
  });
}

bool Cluster::Divided() {
  if (invariants.compare_digests) return false;
  std::set<std::uint64_t> digests;
  for (Host& each : hosts_) {
    if (each.exit && each.exit->code == ExitCode::kRemoved) continue;
    if (each.context() == nullptr || each.context()->corrupt ||
        each.context()->copied_from != kNoMember)
      return true;
    digests.insert(each.member().frontend()->digest());
  }
  return digests.size() > 1;
}

bool Cluster::Settle(Duration limit) {
  return scheduler.RunUntil([this] { return Settled(); }, limit);
}

void Cluster::Ask(Service& service, Method method, std::string request, Duration timeout,
                  Answer answer) {
  const auto call = std::make_shared<SimCall>(scheduler, method, std::move(request));
  const auto body = std::make_shared<std::string>();
  call->on_message = [body](const std::string& message) { *body = message; };
  call->on_finish = [body, answer](const Status& status) {
    answer(status.ok() ? Result<std::string>(*body) : status.error());
  };
  scheduler.After(timeout, [call, answer = std::move(answer)] {
    if (call->done()) return;
    call->Cancel();
    answer(Error(Code::kDeadlineExceeded, "deadline exceeded"));
  });
  service.Serve(call);
}

Result<std::string> Cluster::Await(Service& service, Method method, std::string request,
                                   Duration timeout) {
  const auto result = std::make_shared<std::optional<Result<std::string>>>();
  Ask(service, method, std::move(request), timeout,
      [result](const auto& answer) { *result = answer; });
  scheduler.RunUntil([&] { return result->has_value(); }, timeout + 1s);
  return result->value_or(Error(Code::kAborted, scheduler.violation()));
}
}  // namespace holdfast::sim
