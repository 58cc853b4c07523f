#include "core/io/dialer.h"

namespace holdfast {
namespace {
// TCP allows it when a local port is free, and it would keep the real server from starting.
bool ConnectedToItself(const Socket& socket) {
  boost::system::error_code error;
  const Endpoint local = socket.local_endpoint(error);
  return !error && local == socket.remote_endpoint(error);
}
}  // namespace

Dialer::Dialer(Loop& loop, const Url& url, Done done)
    : loop_(loop),
      done_(std::move(done)),
      lookup_(loop, url, [this](const Result<std::vector<Url>>& found) { OnAddresses(found); }) {}

void Dialer::OnAddresses(const Result<std::vector<Url>>& addresses) {
  if (!addresses.ok()) return Finish(addresses.error());
  for (const Url& address : *addresses) {
    const auto literal = LiteralEndpoints(address);
    if (literal.ok()) untried_.insert(untried_.end(), literal->begin(), literal->end());
  }
  if (untried_.empty()) return Finish(SystemError(EADDRNOTAVAIL));
  delay_ = ConnectionAttemptDelay(untried_.size());
  TryNext();
}

void Dialer::TryNext() {
  const auto socket = attempts_.emplace(attempts_.end(), loop_.impl().io);
  socket->async_connect(untried_.front(), [this, socket, alive = std::weak_ptr(alive_)](
                                              const boost::system::error_code& error) {
    if (!alive.expired() && done_) OnAttempt(socket, error.value());
  });
  untried_.pop_front();
  timer_.Set(untried_.empty() ? kNever : Now() + delay_);
}

void Dialer::OnAttempt(std::list<Socket>::iterator socket, int error) {
  if (error == 0 && !ConnectedToItself(*socket)) {
    timer_.Set(kNever);
    return Finish(std::move(*socket));
  }
  attempts_.erase(socket);
  if (error == 0 || error == ECONNREFUSED || error == ENOENT) {
    refused_ = true;
  } else if (error != EADDRNOTAVAIL && error != EAFNOSUPPORT) {
    other_error_ = error;
  }
  if (!untried_.empty()) return TryNext();
  if (!attempts_.empty()) return;
  if (refused_ && other_error_ == 0) return Finish(Error(Code::kNotFound, "connection refused"));
  Finish(SystemError(other_error_ != 0 ? other_error_ : error));
}
}  // namespace holdfast
