#include <fmt/core.h>

#include <map>

#include "cli/import/target.h"
#include "core/api/errors.h"
#include "core/api/etcd/lease.pb.h"

namespace holdfast::cli::importing {
namespace {
// Every write is a transaction that also moves the checkpoint, and only if nobody else has. etcd
// cannot be made to refuse other writers, but each of their writes takes a revision, which gives it
// away.
class EtcdWriter final : public TargetWriter {
 public:
  explicit EtcdWriter(ClusterClient& cluster) : cluster_(cluster) {}

  Result<std::optional<State>> ReadState() override {
    pb::RangeRequest request;
    request.set_key(std::string(kCheckpointKey));
    HOLDFAST_ASSIGN(const auto found, cluster_.Ask<pb::RangeResponse>(Method::kRange, request));
    state_.Clear();
    revision_ = found.header().revision();
    if (found.kvs().empty()) return std::optional<State>();
    HOLDFAST_TRY(ParseMessage(found.kvs(0).value(), state_));
    if (state_.target_revision() != revision_) return ForeignWriteError();
    return std::optional(state_);
  }

  Status Take(const Step& step) override {
    State next = state_;
    next.set_run(step.run());
    switch (step.step_case()) {
      case Step::kBegin:
        return Begin(step.begin(), std::move(next));
      case Step::kTakeOver:
        return TakeOver(step.run(), step.take_over().follows());
      case Step::kCopy:
        return Copy(step.copy());
      case Step::kReplay:
        return Replay(step.replay());
      case Step::kLeases:
        return Grant(step.leases());
      case Step::kNames:
        *next.mutable_users() = step.names().users();
        *next.mutable_roles() = step.names().roles();
        return Commit({}, next);
      case Step::kFinish:
        return Commit({}, std::nullopt);
      default:
        return cluster_.Send(Method::kDeleteRange, Delete(kCheckpointKey).request_delete_range());
    }
  }

  bool keeps_revisions() const override { return false; }

 private:
  using Ops = std::vector<pb::RequestOp>;

  // etcd's default limits are 128 operations and 1.5 MiB.
  static constexpr std::size_t kMaxOps = 127;
  static constexpr std::size_t kMaxBytes = 512 << 10;
  static constexpr int kMaxTries = 1000;

  static Error ForeignWriteError() {
    return errors::kCannotImport.Because(
        "something else has written to the target during the import; begin again with an empty "
        "one");
  }

  static pb::RequestOp Put(std::string_view key, const std::string& value) {
    pb::RequestOp op;
    op.mutable_request_put()->set_key(std::string(key));
    op.mutable_request_put()->set_value(value);
    return op;
  }

  static pb::RequestOp Delete(std::string_view key, std::string_view end = {}) {
    pb::RequestOp op;
    op.mutable_request_delete_range()->set_key(std::string(key));
    op.mutable_request_delete_range()->set_range_end(std::string(end));
    return op;
  }

  Status CheckEmpty() {
    HOLDFAST_ASSIGN(const auto keys, KeyPages(cluster_, 0).Next());
    HOLDFAST_ASSIGN(const auto leases, ListLeases(cluster_));
    if (keys.count() == 0 && leases.empty()) return {};
    return errors::kCannotImport.Because(fmt::format(
        "the target is not empty: it has {} keys and {} leases", keys.count(), leases.size()));
  }

  Status Begin(const Step::Begin& begin, State next) {
    Ops wipe;
    if (state_.run() == 0) {
      HOLDFAST_TRY(CheckEmpty());
      next.set_source(begin.source());
      next.set_follows(begin.follows());
    } else {
      wipe = {Delete(kZeroKey, kCheckpointKey),
              Delete(std::string(kCheckpointKey) + '\0', kZeroKey)};
    }
    next.set_revision(begin.revision());
    next.set_copying(true);
    next.clear_last_key();
    next.clear_copied();
    return Commit(std::move(wipe), next);
  }

  // The run before may be moving the checkpoint all the while.
  Status TakeOver(std::uint64_t run, bool follows) {
    for (int tries = 1;; ++tries) {
      HOLDFAST_ASSIGN(const std::optional<State> present, ReadState());
      if (!present) return errors::kImportTakenOver.Because("it has been ended");
      State next = *present;
      next.set_run(run);
      next.set_follows(next.follows() || follows);
      Status status = Commit({}, next);
      if (status.ok() || status.error() != errors::kImportOutOfStep || tries == kMaxTries) {
        return status;
      }
    }
  }

  Status Copy(const Step::Copy& page) {
    Ops ops;
    State next = state_;
    for (const mvccpb::KeyValue& kv : page.keys()) ops.push_back(Put(kv.key(), kv.value()));
    if (!ops.empty()) next.set_last_key(page.keys().rbegin()->key());
    next.set_copied(next.copied() + page.keys_size());
    next.set_copying(!page.last());
    if (page.last()) next.clear_last_key();
    return Write(std::move(ops), next);
  }

  // A transaction may not touch a key twice, and only each key's last change matters.
  Status Replay(const Step::Replay& replay) {
    State next = state_;
    std::map<std::string_view, const mvccpb::Event*> latest;
    for (const mvccpb::Event& change : replay.changes()) {
      latest[change.kv().key()] = &change;
      next.set_revision(change.kv().mod_revision());
    }
    Ops ops;
    for (const auto& [key, change] : latest) {
      const bool deleted = change->type() == mvccpb::Event::DELETE;
      ops.push_back(deleted ? Delete(key) : Put(key, change->kv().value()));
    }
    return Write(std::move(ops), next);
  }

  Status Grant(const Step::Leases& leases) {
    Ops attach;
    for (const holdfastpb::ImportedLease& lease : leases.live()) {
      pb::LeaseGrantRequest grant;
      grant.set_id(lease.id());
      grant.set_ttl(lease.ttl());
      const Status granted = cluster_.Send(Method::kLeaseGrant, grant);
      if (!granted.ok() && granted.error() != errors::kLeaseExists) return granted;
      for (const std::string& key : lease.keys()) {
        pb::PutRequest& put = *attach.emplace_back(Put(key, {})).mutable_request_put();
        put.set_ignore_value(true);
        put.set_lease(lease.id());
      }
    }
    return Write(std::move(attach), state_);
  }

  // The checkpoint moves on only with the last transaction. Doing the others again does no harm.
  Status Write(Ops ops, const State& next) {
    Ops batch;
    std::size_t bytes = 0;
    for (pb::RequestOp& op : ops) {
      const std::size_t size = op.ByteSizeLong();
      if (batch.size() == kMaxOps || (!batch.empty() && bytes + size > kMaxBytes)) {
        HOLDFAST_TRY(Commit(std::exchange(batch, {}), state_));
        bytes = 0;
      }
      bytes += size;
      batch.push_back(std::move(op));
    }
    return Commit(std::move(batch), next);
  }

  // Without a next state, it takes the checkpoint away.
  Status Commit(Ops ops, std::optional<State> next) {
    pb::TxnRequest txn;
    pb::Compare& unmoved = *txn.add_compare();
    unmoved.set_key(std::string(kCheckpointKey));
    unmoved.set_target(pb::Compare::MOD);
    unmoved.set_mod_revision(state_.target_revision());
    for (pb::RequestOp& op : ops) *txn.add_success() = std::move(op);
    if (next) next->set_target_revision(revision_ + 1);
    *txn.add_success() =
        next ? Put(kCheckpointKey, next->SerializeAsString()) : Delete(kCheckpointKey);
    HOLDFAST_ASSIGN(const auto done, cluster_.Ask<pb::TxnResponse>(Method::kTxn, txn));
    if (!done.succeeded()) return errors::kImportOutOfStep;
    if (done.header().revision() != ++revision_) return ForeignWriteError();
    state_ = next.value_or(State());
    return {};
  }

  ClusterClient& cluster_;
  State state_;                // As in the checkpoint.
  std::int64_t revision_ = 0;  // The target's, unless something else has written to it.
};
}  // namespace

std::unique_ptr<TargetWriter> MakeEtcdWriter(ClusterClient& cluster) {
  return std::make_unique<EtcdWriter>(cluster);
}
}  // namespace holdfast::cli::importing
