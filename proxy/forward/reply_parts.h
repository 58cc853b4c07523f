#pragma once
#include <cstddef>
#include <memory>
#include <string_view>
#include <utility>

#include "core/api/errors.h"
#include "proxy/base/env.h"

namespace holdfast::proxy {
// Passes on the large answer to a write, which comes down the feed in parts. Unlike a read's, it
// cannot be asked for again. The upstream sends only a few parts ahead of those that are reported
// as taken.
class ReplyParts {
 public:
  // `client` must outlive it.
  ReplyParts(const Env& env, Call& client, std::size_t size) : client_(client), missing_(size) {
    client.Listen(std::make_shared<WakeOnRoom>(env));
    client.Announce(size);
  }
  ~ReplyParts() { client_.Listen(nullptr); }
  ReplyParts(const ReplyParts&) = delete;
  ReplyParts& operator=(const ReplyParts&) = delete;

  Status Add(std::string_view part) {
    if (part.size() > missing_) return errors::kMalformed;
    missing_ -= part.size();
    ++unreported_;
    client_.Send(part);
    return {};
  }
  // Returns how many parts to report as taken now.
  std::size_t Taken() { return client_.HasRoom() ? std::exchange(unreported_, 0) : 0; }
  [[nodiscard]] bool whole() const { return missing_ == 0; }

 private:
  struct WakeOnRoom final : CallListener {
    explicit WakeOnRoom(const Env& owner) : env(owner) {}
    void OnRoom() override { env.wake(); }
    const Env& env;
  };

  Call& client_;
  std::size_t missing_;
  std::size_t unreported_ = 0;
};
}  // namespace holdfast::proxy
