#include "core/server/reads/reader_link.h"

#include <absl/container/inlined_vector.h>

namespace holdfast {
namespace {
bool Supersedes(const ReaderLink::Message& message, const ReaderLink::Message& last) {
  const auto* newer = std::get_if<StateVersion>(&message);
  const auto* older = std::get_if<StateVersion>(&last);
  return newer != nullptr && older != nullptr && !older->rights &&
         &newer->keys.store() == &older->keys.store();
}
}  // namespace

bool ReaderLink::Push(Message message, bool urgent) {
  if (!messages_.empty() && Supersedes(message, messages_.back())) messages_.pop_back();
  messages_.push_back(std::move(message));
  return (urgent || load_.following) && !std::exchange(reader_woken_, true);
}

void ReaderLink::Send(Message message) {
  std::unique_lock lock(mutex_);
  const bool wake = Push(std::move(message), /*urgent=*/true);
  lock.unlock();
  if (wake) wake_reader_();
}

void ReaderLink::SendAll(std::vector<std::pair<ReaderLink*, StateVersion>>& versions, bool urgent) {
  absl::InlinedVector<ReaderLink*, 8> to_wake;
  for (const auto& [link, version] : versions) link->mutex_.lock();
  for (auto& [link, version] : versions) {
    if (link->Push(std::move(version), urgent)) to_wake.push_back(link);
    link->mutex_.unlock();
  }
  for (const ReaderLink* link : to_wake) link->wake_reader_();
}

std::vector<ReaderQuestion> ReaderLink::TakeQuestions() {
  const std::lock_guard lock(mutex_);
  return std::exchange(questions_, {});
}

ReaderLink::Load ReaderLink::load() const {
  const std::lock_guard lock(mutex_);
  return load_;
}

void ReaderLink::DescribeProxies(holdfastpb::DescribeResponse& out) const {
  const std::lock_guard lock(mutex_);
  out.mutable_proxies()->MergeFrom(proxies_.proxies());
}

void ReaderLink::Ask(ReaderQuestion question) {
  {
    const std::lock_guard lock(mutex_);
    questions_.push_back(std::move(question));
    if (questions_.size() > 1) return;
  }
  wake_member_();
}

void ReaderLink::Receive(std::vector<Message>& messages) {
  messages.clear();
  const std::lock_guard lock(mutex_);
  messages.swap(messages_);
  reader_woken_ = false;
}

bool ReaderLink::Report(const Load& load) {
  const std::lock_guard lock(mutex_);
  load_ = load;
  return load.following && !messages_.empty();
}

void ReaderLink::ReportProxies(holdfastpb::DescribeResponse proxies) {
  const std::lock_guard lock(mutex_);
  proxies_.Swap(&proxies);
}
}  // namespace holdfast
