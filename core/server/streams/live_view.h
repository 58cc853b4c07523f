#pragma once
#include "core/server/auth/authenticator.h"
#include "core/server/base/local_member.h"
#include "core/server/base/state_view.h"

namespace holdfast {
// The member's present store and its callers, as the code that serves streams sees them.
class LiveView final : private History {
 public:
  LiveView(LocalMember& member, Authenticator& authenticator)
      : member_(member), authenticator_(authenticator) {}

  // The same object for the member's whole life, whatever snapshots are loaded.
  [[nodiscard]] const History& history() const { return *this; }
  [[nodiscard]] Revision compacted(const KeyRange& range) const {
    return keys().compact_revisions().Highest(range);
  }
  void Identify(std::shared_ptr<const Credentials> credentials,
                std::function<void(Result<CallerPtr>)> done) {
    authenticator_.Identify(std::move(credentials), nullptr, std::move(done));
  }
  [[nodiscard]] const LocalMember& member() const { return member_; }

  // Once all changes so far have been dispatched. Later ones were checked as they were made.
  void MarkOld() { old_ = revision(); }

 private:
  [[nodiscard]] const MvccStore& keys() const { return *member_.store.keys; }

  [[nodiscard]] Revision revision() const override { return keys().revision(); }
  [[nodiscard]] Revision compacted() const override { return keys().compacted(); }
  // At a damaged record it gives nothing, and watchers wait there until their streams are
  // invalidated.
  Revision Read(Revision from, std::size_t enough, std::vector<Change>& out) const override {
    const std::size_t start = out.size();
    const Revision next = keys().Read(from, enough, out);
    for (std::size_t i = start; from <= old_ && i < out.size(); ++i) {
      const auto [record, previous] = out[i];
      if (keys().VerifyChecksum(*record) &&
          (previous == nullptr || keys().VerifyChecksum(*previous)))
        continue;
      out.resize(start);
      return from;
    }
    return next;
  }

  LocalMember& member_;
  Authenticator& authenticator_;
  Revision old_;
};
}  // namespace holdfast
