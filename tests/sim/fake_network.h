#pragma once
#include <array>
#include <functional>
#include <memory>
#include <vector>

#include "tests/sim/host.h"

namespace holdfast::sim {
// One direction between two hosts.
struct Path {
  Duration delay = 100us;
  Duration jitter = 100us;
  bool cut = false;
  // In percent. The first three are what Raft must survive; the last is how TCP shows packet loss.
  std::uint64_t loss = 0;
  std::uint64_t repeat = 0;
  std::uint64_t reorder = 0;
  std::uint64_t retransmit = 0;
  Instant stalled_until;  // Frames are held back until then.
};

class FakeNetwork {
 public:
  static constexpr std::size_t kMaxHosts = 16;

  explicit FakeNetwork(Scheduler& scheduler) : scheduler_(scheduler) {}
  ~FakeNetwork();

  // The next host's way in. Attach that host before anything runs.
  Network& AddPort();
  void Attach(Host& host);

  Path& path(std::size_t from, std::size_t to) { return paths_.at(from).at(to).path; }
  // Applies to both directions between a host and each of the others.
  void Around(std::size_t host, const std::function<void(Path&)>& change);
  void Everywhere(const std::function<void(Path&)>& change);
  // Ends every fault, and leaves the distances.
  void Heal();
  // Tells those who can reach a dead host that their redials are refused.
  void AnnounceDeath(std::size_t host);
  // When a frame was last sent that way while the path was cut, lossy or reordering.
  [[nodiscard]] Instant last_fault(std::size_t from, std::size_t to) const {
    return paths_.at(from).at(to).last_fault;
  }

  // If set, it sees each frame first. It may change the frame, or return false to drop it.
  std::function<bool(std::size_t from, std::size_t to, std::string& frame)> filter;

 private:
  class Port;
  struct State {
    Path path;
    std::array<Instant, 2> last_arrival;  // By channel.
    Instant last_fault;
  };
  void Send(std::size_t from, const std::string& url, PeerChannel channel, std::string_view frame);
  void Refuse(std::size_t dialler, std::size_t dead);

  Scheduler& scheduler_;
  std::vector<std::unique_ptr<Network>> ports_;
  std::vector<Host*> hosts_;
  std::array<std::array<State, kMaxHosts>, kMaxHosts> paths_{};
};
}  // namespace holdfast::sim
