#include "cli/import/change_stream.h"

#include <fmt/core.h>

#include "core/api/errors.h"

namespace holdfast::cli::importing {
namespace {
constexpr std::size_t kMostQueuedBytes = 64 << 20;
}  // namespace

Changes::Changes(Side& side, std::int64_t after, bool previous)
    : side_(side), previous_(previous), received_(after) {}

void Changes::Receive(const etcdserverpb::WatchResponse& response) {
  side_.session().loop.Stop();
  overflowed_ |= bytes_ > kMostQueuedBytes;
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

Result<std::vector<mvccpb::Event>> Changes::Take(std::size_t size, Duration patience) {
  Loop& loop = side_.session().loop;
  if (std::exchange(overflowed_, false)) watch_.reset();
  if (watch_ == nullptr && queue_.empty() && failure_.ok()) {
    etcdserverpb::WatchCreateRequest request;
    request.set_key(std::string(kZeroKey));
    request.set_range_end(std::string(kZeroKey));
    request.set_start_revision(received_ + 1);
    request.set_prev_kv(previous_);
    watch_ = std::make_unique<Follower>(
        side_.session(), request, [this](const auto& response) { Receive(response); },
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
  timer.Set(Now() + patience);
  while (queue_.empty() && failure_.ok() && !waited) loop.Run();
  if (queue_.empty() && !failure_.ok()) return side_.Blame(failure_.error());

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
