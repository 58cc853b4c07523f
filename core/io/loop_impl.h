#pragma once
// For core/io alone: Asio is slow to compile.
#include <utility>

#include <boost/asio/io_context.hpp>
#include <boost/asio/signal_set.hpp>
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
};

struct Loop::Impl {
  void ScheduleEndOfTurn();
  void EndTurn();
  // Since it was first called in this turn.
  Duration TimeInTurn();
  void FlushLater(std::shared_ptr<Flushable> output);

  // Connections borrow their buffers, so that an idle one holds none.
  void Borrow(std::string& buffer);
  void GiveBack(std::string& buffer);

  // Only the loop's thread touches sockets. Other threads may still post.
  boost::asio::io_context io{BOOST_ASIO_CONCURRENCY_HINT_UNSAFE_IO};
  std::list<boost::asio::signal_set> signals;
  bool end_scheduled = false;
  Instant turn_began = kNever;
  std::vector<std::function<void()>> deferred;
  std::vector<std::function<void()>> running;
  std::vector<std::shared_ptr<Flushable>> dirty;
  std::vector<std::shared_ptr<Flushable>> flushing;
  std::vector<std::string> spare_buffers;

  static constexpr std::size_t kReadBytes = std::size_t{128} * 1024;
  std::unique_ptr<char[]> read_buffer = std::make_unique_for_overwrite<char[]>(kReadBytes);
  std::string opened_buffer;
};
}  // namespace holdfast
