#include "tests/sim/cluster.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

namespace holdfast::sim {
namespace {
Founder FounderOf(std::size_t index) {
  return {fmt::format("m{}", index), {fmt::format("http://m{}:2380", index)}};
}
}  // namespace

namespace {
void DrawPace(Random& random, Host& host) {
  if (random.Percent(70)) host.frontend.slice_keys = 1 + random.Below(2);
  if (random.Percent(40)) host.most_io_thread_delay = 10ms;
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
  if (paces_vary_) DrawPace(scheduler.random, host);
  host.after_turn = [this, &host] {
    invariants.Check(host);
    for (const auto& observe : observers) observe(host);
  };
  host.after_death = [this, index] { network.AnnounceDeath(index); };
  return host;
}

void Cluster::VaryPaces() {
  paces_vary_ = true;
  for (Host& each : hosts_) DrawPace(scheduler.random, each);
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

const Host* Cluster::HostOf(MemberId id) const {
  const auto found = std::ranges::find_if(
      hosts_, [&](const Host& each) { return each.view() && each.view()->id == id; });
  return found != hosts_.end() ? &*found : nullptr;
}

bool Cluster::InOtherCluster(const Host& host) const {
  return host.cluster_id() != ClusterId{} && invariants.cluster_id() != ClusterId{} &&
         host.cluster_id() != invariants.cluster_id();
}

std::optional<std::size_t> Cluster::leader() const {
  std::optional<std::size_t> best;
  std::pair<bool, Term> best_rank;
  for (std::size_t i = 0; i < hosts_.size(); ++i) {
    const std::optional<Host::View> member = hosts_[i].view();
    if (!member || member->raft.leading() == nullptr) continue;
    const std::pair rank(!InOtherCluster(hosts_[i]), member->raft.term());
    if (!best || rank > best_rank) std::tie(best, best_rank) = std::pair(i, rank);
  }
  return best;
}

bool Cluster::Votes(std::size_t index) const {
  const std::optional<Host::View> member = hosts_.at(index).view();
  return member && member->raft.log().membership().IsVoter(member->id);
}

bool Cluster::Settled() const {
  const std::optional<std::size_t> index = leader();
  if (!index) return false;
  const Host::View leading = *hosts_[*index].view();
  return std::ranges::all_of(hosts_, [&](const Host& each) {
    const std::optional<Host::View> member = each.view();
    return !each.up() || (member && member->raft.leader() == leading.id && !member->repairing &&
                          !member->deleting && member->applied == leading.raft.log().last_index());
  });
}

bool Cluster::Divided() {
  if (invariants.compare_digests) return false;
  std::set<std::uint64_t> digests;
  for (Host& each : hosts_) {
    if (each.retired || (each.exit && each.exit->code == ExitCode::kRemoved)) continue;
    const std::optional<Host::View> member = each.view();
    if (!member || member->repairing || member->deleting || member->unconfirmed_copy) return true;
    digests.insert(each.store().digest());
  }
  return digests.size() > 1;
}

bool Cluster::Settle(Duration limit) {
  return scheduler.RunUntil([this] { return Settled(); }, limit);
}

void Cluster::Ask(Service& service, Method method, std::string request, Duration timeout,
                  Answer answer, const CredentialsPtr& caller) {
  const auto call =
      std::make_shared<SimCall>(scheduler, method, std::move(request), caller ? caller : root);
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
