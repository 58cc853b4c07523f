#pragma once
#include "core/server/auth/authenticator.h"
#include "core/server/serving.h"
#include "core/server/state_view.h"

namespace holdfast {
// The StateView of whichever state is current.
class LiveView final : public StateView, private History {
 public:
  LiveView(Serving& serving, Authenticator& identifier)
      : serving_(serving), identifier_(identifier) {}

  [[nodiscard]] const History& history() const override { return *this; }
  [[nodiscard]] Revision compacted(const KeyRange& range) const override {
    return keys().compact_revisions().Highest(range);
  }
  void Scan(const KeyRange& range, Revision at,
            const std::function<bool(const Record&)>& visit) const override {
    keys().Scan(range, at, visit);
  }
  [[nodiscard]] bool damaged() const override { return serving_.distrusted(); }
  [[nodiscard]] wire::Header header() const override { return serving_.Header(); }
  [[nodiscard]] bool auth_enabled() const override {
    return serving_.store.access.tables().enabled;
  }
  void Identify(std::shared_ptr<const Credentials> credentials,
                std::function<void(Result<CallerPtr>)> done) override {
    identifier_.Identify(std::move(credentials), nullptr, std::move(done));
  }
  [[nodiscard]] Result<IdentityPtr> Recheck(const Principal& principal) const override {
    return serving_.store.access.Identify(principal);
  }

  // Once all changes so far have been dispatched. Later ones were checked as they were made.
  void MarkOld() { old_ = revision(); }

 private:
  [[nodiscard]] const MvccStore& keys() const { return *serving_.store.keys; }

  [[nodiscard]] Revision revision() const override { return keys().revision(); }
  [[nodiscard]] Revision compacted() const override { return keys().compacted(); }
  // At a damaged record it gives nothing, and watchers wait there until they are disowned.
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

  Serving& serving_;
  Authenticator& identifier_;
  Revision old_;
};
}  // namespace holdfast
