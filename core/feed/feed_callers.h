#pragma once
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>

#include "core/feed/protocol.h"
#include "core/feed/server_state.h"

namespace holdfast::feed {
// The callers that one proxy has registered on its feed, and the grants that tell it their rights.
class FeedCallers {
 public:
  struct Caller {
    std::shared_ptr<const Credentials> credentials;
    std::size_t weight = 0;
    bool wants_grant = false;
    bool refreshing = false;
    std::unique_ptr<KnownCaller> known;
    IdentityPtr granted;  // What the proxy was last told. It is set while the caller is known.
  };

  // Grants are appended to `notices`. `identified` runs each time that the host answers.
  FeedCallers(FeedServerState& server, std::string& notices, std::function<void()> identified)
      : host_(server.host),
        notices_(notices),
        identified_(std::move(identified)),
        budget_(server, kMaxCallerBytes) {}

  Status Register(const holdfastpb::FeedCaller& wire,
                  const std::shared_ptr<const Credentials>& proxy);
  void Forget(std::uint64_t id);
  // Until the feed is `open`, the request waits for IdentifyAll. A repeated one says that the
  // caller is in use, which extends a login. It is answered only if the credentials still hold.
  Status RequestGrant(std::uint64_t id, bool open);
  void IdentifyAll();
  // Sends a grant for each caller whose rights have changed.
  void Recheck();

  // Both return null if there is none. FindReader tries `id` first, and sets it to what it finds.
  [[nodiscard]] const Caller* Find(std::uint64_t id) const;
  const Caller* FindReader(const KeyRange& range, std::uint64_t& id) const;
  // Those whose credentials the proxy has shown.
  [[nodiscard]] std::set<std::string_view> Users() const;
  [[nodiscard]] bool identifying() const { return *identifying_ > 0; }

 private:
  // Has the host identify the caller, and calls `then` unless it has been forgotten meanwhile.
  void AskHost(std::uint64_t id, std::function<void(Caller&, Host::Identified)> then);
  void Identify(std::uint64_t id);
  void Refresh(std::uint64_t id);
  void SendGrant(std::uint64_t id, Caller& caller, const Result<IdentityPtr>& identity);

  Host& host_;
  std::string& notices_;
  std::function<void()> identified_;
  MemoryBudget budget_;
  std::map<std::uint64_t, Caller> callers_;
  // How many answers the host owes. They hold it weakly, as they may come after the feed has ended.
  std::shared_ptr<std::size_t> identifying_ = std::make_shared<std::size_t>();
};
}  // namespace holdfast::feed
