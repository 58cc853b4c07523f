#include <algorithm>
#include <limits>

#include "core/api/etcd/lease.pb.h"
#include "core/api/parse.h"
#include "core/server/handlers/calls.h"
#include "core/server/handlers/sliced_answer.h"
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

// Lists a slice of the caller's leases, from `next` on. Returns whether that was the last.
bool ListLeases(const Store& store, const Identity& who, LeaseId& next, std::string& out) {
  pb::LeaseLeasesResponse response;
  std::size_t work = 0;
  const auto full_at = [&](LeaseId id) {
    next = id;
    return work++ >= kLeaseRowsPerSlice;
  };
  bool complete = false;
  if (who.tenant()) {
    const LeaseTable::Ids& own = store.leases.IdsOf(who.user);
    auto id = own.lower_bound(next);
    for (; id != own.end() && !full_at(*id); ++id) response.add_leases()->set_id(Raw(*id));
    complete = id == own.end();
  } else {
    const auto& all = store.leases.all();
    auto row = all.lower_bound(next);
    for (; row != all.end() && !full_at(row->first); ++row) {
      const auto& [id, lease] = *row;
      if (!who.root) work += lease.keys.size();
      if (AuthorizeLease(store, who, id, lease, LeaseUse::kListKeys).ok()) {
        response.add_leases()->set_id(Raw(id));
      }
    }
    complete = row == all.end();
  }
  out = response.SerializeAsString();
  return complete;
}
}  // namespace

void ServeLeaseGrant(HandlerContext& context, Request request) {
  context.writes.ProposeGrowth(
      std::move(request),
      [&context, proposed = context.member.now](const Request& grant, const Outcome& outcome) {
        context.keep_alives.AnswerGrant(grant, outcome, proposed);
      });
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
    AnswerInSlices(
        context, ready,
        [&store = context.member.store, next = LeaseId{std::numeric_limits<std::int64_t>::min()}](
            const Identity& who, AnswerParts& parts) mutable -> Result<bool> {
          return ListLeases(store, who, next, parts.emplace_back());
        });
  });
}
}  // namespace holdfast
