#include "core/server/reads/reader_link.h"

namespace holdfast {
namespace {
bool Supersedes(const ReaderLink::Message& message, const ReaderLink::Message& last) {
  const auto* newer = std::get_if<StateVersion>(&message);
  const auto* older = std::get_if<StateVersion>(&last);
  return newer != nullptr && older != nullptr && !older->rights &&
         &newer->keys.store() == &older->keys.store();
}
}  // namespace

void ReaderLink::Send(Message message, bool urgent) {
  {
    const std::lock_guard lock(mutex_);
    if (!messages_.empty() && Supersedes(message, messages_.back())) messages_.pop_back();
    messages_.push_back(std::move(message));
    if (!(urgent || load_.following) || std::exchange(reader_woken_, true)) return;
  }
  wake_reader_();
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
