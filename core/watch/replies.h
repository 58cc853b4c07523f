#pragma once
#include <compare>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/api/history.h"
#include "core/api/wire.h"
#include "core/base/result.h"

// The encoding of etcdserverpb.WatchResponse.
namespace holdfast::watch {
// The id in replies that are about no one watch.
constexpr std::int64_t kNoWatch = -1;

// All that decides the bytes of a watch's events. Watches with one view share one encoding.
struct View {
  bool puts = true;
  bool deletes = true;
  bool previous = false;
  std::size_t hidden = 0;

  auto operator<=>(const View&) const = default;
};

// Encoded events, cut between revisions into pieces of about a mebibyte, one for each reply.
class EventBatch {
 public:
  static constexpr std::size_t kPieceBytes = 1 << 20;
  struct Piece {
    Revision first;
    SharedBytes bytes;
    std::size_t events = 0;
  };

  EventBatch(std::span<const Change> changes, const View& view);
  [[nodiscard]] const std::vector<Piece>& pieces() const { return pieces_; }
  [[nodiscard]] std::size_t size() const { return size_; }

 private:
  std::vector<Piece> pieces_;
  std::size_t size_ = 0;
};

// The size of as many whole `events` as fit in `limit` bytes, and of at least one.
std::size_t FragmentSize(std::string_view events, std::size_t limit);

struct Reply {
  std::int64_t id = kNoWatch;
  bool created = false;
  bool cancelled = false;
  Revision compacted{};
  std::string_view reason{};
  bool fragment = false;
};

// Replaces `out`. Any events follow it.
void Encode(const wire::Header& header, const Reply& reply, std::string& out);

// An error as Go prints it, which is how etcd's clients expect it in cancel_reason.
std::string CancelReason(const Error& error);
}  // namespace holdfast::watch
