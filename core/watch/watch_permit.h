#pragma once
#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/api/history.h"
#include "core/api/key_range.h"
#include "core/auth/identity.h"

// Who may watch what. Members and proxies differ only in how they learn a caller's identity.
namespace holdfast {
// Whether a caller could read all of `range`, which is in the store's own keys, by ordinary calls:
// it has the right, and the range is inside any jail. `identity` may be null.
bool MayRead(const Identity* identity, const KeyRange& range);
// The same, with the reason for a denial.
Status CheckRead(const Identity& identity, const KeyRange& range);

// A page of old changes from elsewhere.
struct HistoryPage {
  struct Entry {
    RecordPtr record;
    RecordPtr previous;
  };
  std::vector<Entry> entries;
  HistoryCursor next;
  Revision compacted;  // If above the revision asked for, the page is empty.
};

// The host's permission for one watch, destroyed when the watch ends. An error from a permit or a
// guard cancels that watch and is its reason, but Code::kUnavailable ends the whole stream.
class WatchPermit {
 public:
  WatchPermit(const Identity& who, KeyRange stored)
      : range(std::move(stored)), hidden(who.jail().size()), user(who.user) {}
  virtual ~WatchPermit() = default;

  // Whether the watch may go on.
  [[nodiscard]] Status Check() const;
  // The caller's present rights, or why it has none.
  [[nodiscard]] virtual Result<IdentityPtr> identity() const = 0;
  // Fails once the range's changes have stopped coming into the history.
  [[nodiscard]] virtual Status CheckSource() const { return {}; }
  // The caller's own compaction revision, where that is above the history's.
  [[nodiscard]] virtual Revision floor() const { return {}; }

  // For a history that is not whole: it has this range's changes only from this revision on, and
  // Fetch brings a page of [from, until), as History::Read would.
  [[nodiscard]] virtual Revision complete_from() const { return {}; }
  virtual void Fetch(const HistoryCursor& /*from*/, Revision /*until*/,
                     const std::function<void(Result<HistoryPage>)>& done) {
    done(Error(Code::kInternal, "this history cannot fetch changes"));
  }

  const KeyRange range;      // In the history's keys, so with a jail's prefix added.
  const std::size_t hidden;  // The length of that prefix, which is cut from the keys of events.
  const std::string user;
};

// Admits the watches of one stream. It outlives its permits. Each `done` runs at most once, now or
// later, and may be called after the stream has ended.
class WatchGuard {
 public:
  using Admission = Result<std::unique_ptr<WatchPermit>>;

  virtual ~WatchGuard() = default;
  // `range` is as the client named it, and not empty. `previous` says that it wants prev_kv.
  virtual void Admit(const KeyRange& range, bool previous, std::function<void(Admission)> done) = 0;
  // Brings the history up to date before a progress request is answered.
  virtual void Refresh(const std::function<void()>& done) { done(); }
};
}  // namespace holdfast
