#include "cli/import/change_stream.h"

#include <fmt/core.h>

#include "core/api/errors.h"

namespace holdfast::cli::importing {
namespace {
constexpr std::size_t kMaxQueuedBytes = 64 << 20;
}  // namespace

ChangeStream::ChangeStream(ClusterClient& cluster, std::int64_t after, bool previous)
    : cluster_(cluster), previous_(previous), received_(after) {}

void ChangeStream::Receive(const etcdserverpb::WatchResponse& response) {
  cluster_.session().loop.Stop();
  overflowed_ |= bytes_ > kMaxQueuedBytes;
  if (overflowed_ || !failure_.ok()) return;
  for (const mvccpb::Event& change : response.events()) {
    const std::int64_t revision = change.kv().mod_revision();
    // Some releases of etcd pass over deletions that a compaction has reached.
    if (revision > received_ + 1) {
      failure_ = errors::kCompacted.Because(fmt::format("revision {} is missing", received_ + 1));
      return;
    }
    received_ = revision;
    bytes_ += change.ByteSizeLong();
    queue_.push_back(change);
  }
}

Result<std::vector<mvccpb::Event>> ChangeStream::Take(std::size_t size, Duration timeout) {
  Loop& loop = cluster_.session().loop;
  if (std::exchange(overflowed_, false)) watch_.reset();
  if (watch_ == nullptr && queue_.empty() && failure_.ok()) {
    etcdserverpb::WatchCreateRequest request;
    request.set_key(std::string(kZeroKey));
    request.set_range_end(std::string(kZeroKey));
    request.set_start_revision(received_ + 1);
    request.set_prev_kv(previous_);
    request.set_fragment(true);  // One revision can be more than a gRPC message may hold.
    watch_ = std::make_unique<ResumingWatch>(
        cluster_.session(), request, [this](const auto& response) { Receive(response); },
        [this, &loop](const Error& error) {
          failure_ = error;
          loop.Stop();
        });
  }
  bool waited = false;
  Timer timer(loop, [&] {
    waited = true;
    loop.Stop();
  });
  timer.Set(Now() + timeout);
  while (queue_.empty() && failure_.ok() && !waited) loop.Run();
  if (queue_.empty() && !failure_.ok()) return cluster_.Annotate(failure_.error());

  std::vector<mvccpb::Event> taken;
  for (std::size_t spent = 0; !queue_.empty(); queue_.pop_front()) {
    mvccpb::Event& change = queue_.front();
    const std::size_t bytes = change.ByteSizeLong();
    spent += bytes;
    const bool boundary =
        !taken.empty() && change.kv().mod_revision() != taken.back().kv().mod_revision();
    if (boundary && spent > size) break;
    bytes_ -= bytes;
    taken.push_back(std::move(change));
  }
  return taken;
}
}  // namespace holdfast::cli::importing
