#pragma once
// For core/io alone: Asio is slow to compile.
#include <utility>

#include <boost/asio/io_context.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <string>
#include <vector>

#include "core/io/loop.h"

namespace holdfast {
// Has output that waits for the end of the turn.
class Flushable {
 public:
  virtual ~Flushable() = default;
  virtual void Flush() = 0;
  // Whether that may be left for a later turn when this one is getting long.
  [[nodiscard]] virtual bool CanWait() const = 0;
};

struct Loop::Impl {
  void ScheduleEndOfTurn();
  void EndTurn();
  void RunDeferred();
  void RunPostponed();
  void RunBulk();
  // Runs clients' work now, unless this part of the turn has had its share of that.
  template <typename Task>
  void RunIfFree(Task&& task) {
    ScheduleEndOfTurn();
    if (spent >= kClientTime) {
      ++put_off;
      postponed.emplace_back(std::forward<Task>(task));
      return;
    }
    const Instant start = Now();
    task();
    spent += Now() - start;
  }
  void FlushLater(std::shared_ptr<Flushable> output);
  // Thousands of clients may leave at once, and the requests of others should not wait for that. So
  // each turn ends only some of their connections.
  void HangUpLater(std::function<void()> task);
  void RunHangUps();

  // Connections borrow their buffers, so that an idle one holds none.
  void Borrow(std::string& buffer);
  void GiveBack(std::string& buffer);

  // Only the loop's thread touches sockets. Other threads may still post.
  boost::asio::io_context io{BOOST_ASIO_CONCURRENCY_HINT_UNSAFE_IO};
  std::list<boost::asio::signal_set> signals;
  bool end_scheduled = false;
  // Clients get this much of each part of a turn: input, postponed tasks, and the end. Many busy
  // ones could otherwise make a turn outlast an election timeout.
  static constexpr Duration kClientTime = 2ms;
  Duration spent{};
  std::size_t put_off = 0;  // Tasks that found no time since the sockets were last polled.
  int extra_polls = 0;      // In this turn.
  Instant postponed_ran;
  struct Deferred {
    std::function<void()> task;
    bool can_wait;
  };
  std::vector<Deferred> deferred;
  std::vector<Deferred> running;
  std::deque<std::function<void()>> postponed;
  std::deque<std::function<void()>> hang_ups;
  // RunBulk is due while it is not empty. The first is null during the rest that follows it.
  std::deque<std::function<void()>> bulk;
  boost::asio::steady_timer bulk_timer{io};
  bool requested = false;
  Instant bulk_paced_until;
  std::vector<std::shared_ptr<Flushable>> dirty;
  std::vector<std::shared_ptr<Flushable>> flushing;
  std::vector<std::string> spare_buffers;

  static constexpr std::size_t kReadBytes = std::size_t{128} * 1024;
  std::unique_ptr<char[]> read_buffer = std::make_unique_for_overwrite<char[]>(kReadBytes);
  std::string opened_buffer;
  // For clients' TLS handshakes, and started by the first. Last, as it posts to `io` until it ends.
  std::unique_ptr<Worker> handshakes;
};
}  // namespace holdfast
