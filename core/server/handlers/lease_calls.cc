#include <absl/container/btree_set.h>

#include <algorithm>
#include <limits>

#include "core/api/etcd/lease.pb.h"
#include "core/api/parse.h"
#include "core/server/handlers/calls.h"
#include "core/server/handlers/sliced_answer.h"
#include "core/state/store/deletion.h"
#include "core/state/store/lease_rules.h"

namespace holdfast {
namespace {
namespace pb = etcdserverpb;

// Leases and keys in one slice of an answer.
constexpr std::size_t kLeaseRowsPerSlice = 2048;

class TimeToLive {
 public:
  TimeToLive(HandlerContext& context, Call& call, const pb::LeaseTimeToLiveRequest& ask)
      : context_(context), call_(call), id_(LeaseId{ask.id()}), with_keys_(ask.keys()) {}

  Result<bool> operator()(const Identity& who, AnswerParts& parts) {
    pb::LeaseTimeToLiveResponse response;
    const Lease* lease = context_.member.store.leases.Find(id_);
    if (lease == nullptr) {
      response.set_id(Raw(id_));
      response.set_ttl(-1);
      parts = {response.SerializeAsString()};
      return true;
    }
    if (!Allowed(who, *lease, LeaseUse::kSee)) return true;
    if (with_keys_ && LeaseMeetsRewrite(context_.member.store, id_)) return false;
    if (parts.empty()) {
      const auto left = std::chrono::floor<std::chrono::seconds>(lease->deadline -
                                                                 context_.member.consensus.clock());
      response.set_id(Raw(id_));
      response.set_ttl(std::clamp<std::int64_t>(left.count(), 0, lease->ttl));
      response.set_grantedttl(lease->ttl);
    }
    const bool complete = !with_keys_ || AddKeys(who, *lease, response);
    parts.push_back(response.SerializeAsString());
    return complete;
  }

 private:
  // Ends the call if not.
  bool Allowed(const Identity& who, const Lease& lease, LeaseUse use) {
    const Status allowed = AuthorizeLease(context_.member.store, who, id_, lease, use);
    if (!allowed.ok()) context_.authorizer.Refuse(call_, who.user, allowed.error());
    return allowed.ok();
  }

  // Returns whether that was the last slice.
  bool AddKeys(const Identity& who, const Lease& lease, pb::LeaseTimeToLiveResponse& out) {
    std::size_t budget = kLeaseRowsPerSlice;
    for (auto key = lease.keys.lower_bound(next_key_); key != lease.keys.end(); ++key) {
      if (budget-- == 0) {
        next_key_ = *key;
        return false;
      }
      const MvccStore& keys = context_.member.keys();
      if (keys.deleting() && keys.Get(*key, RecordPart::kMetadata) == nullptr) continue;
      // Root may have put a key of its own on a tenant's lease.
      if (!who.root && !who.readable.Contains(*key)) {
        if (!Allowed(who, lease, LeaseUse::kListKeys)) break;
      } else if (key->starts_with(who.jail()) && key->size() > who.jail().size()) {
        out.add_keys(key->substr(who.jail().size()));
      }
    }
    return true;
  }

  HandlerContext& context_;
  Call& call_;
  LeaseId id_;
  bool with_keys_;
  std::string next_key_;
};

// Lists the caller's leases in the order in which they expire, as etcd does. They are gathered by
// id first, since a renewal between two slices would move a lease in the other order.
class LeaseList {
 public:
  explicit LeaseList(const Store& store) : store_(store) {}

  Result<bool> operator()(const Identity& who, AnswerParts& parts) {
    work_ = 0;
    if (!gathered_) gathered_ = who.tenant() ? GatherOwn(who) : GatherAllowed(who);
    if (!gathered_) return false;
    pb::LeaseLeasesResponse response;
    for (std::size_t rows = 0; rows < kLeaseRowsPerSlice && !found_.empty(); ++rows) {
      response.add_leases()->set_id(Raw(found_.begin()->second));
      found_.erase(found_.begin());
    }
    parts.push_back(response.SerializeAsString());
    return found_.empty();
  }

 private:
  bool FullAt(LeaseId id) {
    next_ = id;
    return work_++ >= kLeaseRowsPerSlice;
  }

  // These gather a slice, and return whether it was the last.
  bool GatherOwn(const Identity& who) {
    const LeaseTable::Ids& own = store_.leases.IdsOf(who.user);
    auto id = own.lower_bound(next_);
    for (; id != own.end() && !FullAt(*id); ++id) {
      found_.emplace(store_.leases.Find(*id)->deadline, *id);
    }
    return id == own.end();
  }
  bool GatherAllowed(const Identity& who) {
    const auto& all = store_.leases.all();
    auto row = all.lower_bound(next_);
    for (; row != all.end() && !FullAt(row->first); ++row) {
      const auto& [id, lease] = *row;
      if (!who.root) work_ += lease.keys.size();
      if (AuthorizeLease(store_, who, id, lease, LeaseUse::kListKeys).ok()) {
        found_.emplace(lease.deadline, id);
      }
    }
    return row == all.end();
  }

  const Store& store_;
  LeaseId next_{std::numeric_limits<std::int64_t>::min()};
  std::size_t work_ = 0;  // In this slice.
  bool gathered_ = false;
  absl::btree_set<std::pair<ClusterTime, LeaseId>> found_;
};
}  // namespace

void ServeLeaseGrant(HandlerContext& context, Request request) {
  context.writes.ProposeGrowth(
      std::move(request),
      [&context, proposed = context.member.now](const Request& grant, const Outcome& outcome) {
        context.keep_alives.AnswerGrant(grant, outcome, proposed);
      });
}

void ServeLeaseRevoke(HandlerContext& context, Request request) {
  pb::LeaseRevokeRequest revoke;
  const bool waits = context.member.keys().deleting() &&
                     ParseMessage(request.bytes(), revoke).ok() &&
                     LeaseMeetsRewrite(context.member.store, LeaseId{revoke.id()});
  waits ? context.deletions.Hold(std::move(request)) : context.writes.Propose(std::move(request));
}

void ServeTimeToLive(HandlerContext& context, Request request) {
  pb::LeaseTimeToLiveRequest ask;
  HOLDFAST_TRY_OR_FINISH(request.call, ParseMessage(request.bytes(), ask));
  context.authorizer.AfterReadIndex(std::move(request), [&context, ask](const Request& ready) {
    AnswerInSlices(context, ready, TimeToLive(context, *ready.call, ask));
  });
}

void ServeLeaseList(HandlerContext& context, Request request) {
  context.authorizer.AfterReadIndex(std::move(request), [&context](const Request& ready) {
    AnswerInSlices(context, ready, LeaseList(context.member.store));
  });
}
}  // namespace holdfast
