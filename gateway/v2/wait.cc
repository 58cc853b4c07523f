// GET with wait=true under /v2/keys: the next event, or with stream=true every one.
#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "core/api/errors.h"
#include "gateway/json/event_cache.h"
#include "gateway/rpc/requests.h"
#include "gateway/v2/api.h"
#include "gateway/v2/events.h"
#include "gateway/v2/path.h"
#include "gateway/v2/path_reader.h"
#include "gateway/v2/replies.h"

namespace holdfast::gateway::v2 {
namespace {
// A revision is translated in batches of this size. One of v2's own writes fits in a batch, but for
// the keys below a directory that it deletes.
constexpr std::size_t kBatchChanges = 4 * kMaxMovedNodes + 512;
constexpr std::size_t kBatchBytes = std::size_t{16} << 20;

SharedBytes SharedEventJson(Event event) {
  const WallTime now = WallNow();
  constexpr std::size_t kWorthSharing = 1024;
  if (event.node.value.size() + (event.previous ? event.previous->value.size() : 0) <
      kWorthSharing) {
    return SharedBytes(EventJson(event, now));
  }
  // The values take nearly all of the time, so the JSON of the rest can be part of the source.
  std::string value = std::exchange(event.node.value, {});
  std::string previous = event.previous ? std::exchange(event.previous->value, {}) : "";
  std::string source = EventJson(event, now);
  AppendSized(source, value);
  AppendSized(source, previous);
  const auto encode = [&] {
    event.node.value = std::move(value);
    if (event.previous) event.previous->value = std::move(previous);
    return std::make_shared<EncodedEvents>(EncodedEvents{SharedBytes(EventJson(event, now)), {}});
  };
  return EncodeOnce(EventFormat::kV2, source, encode)->text;
}

class WaitResponder final : public Responder {
 public:
  WaitResponder(const Backend& backend, Exchange& exchange, KeysQuery query)
      : exchange_(exchange),
        query_(std::move(query)),
        call_(backend, exchange),
        key_(query_.path),
        end_(query_.recursive ? DirectoryEnd(key_) : MetadataEnd(MarkerOf(key_))),
        next_(static_cast<std::int64_t>(
            std::min<std::uint64_t>(query_.wait_index, std::numeric_limits<std::int64_t>::max()))) {
    Check();
  }

  void OnRoom() override { call_.NotifyRoom(); }
  void OnDrain() override { Fail(Error(errors::kStopped)); }

 private:
  // The status is sent before any event, so a read must first detect a denial or a compaction.
  void Check() {
    pb::RangeRequest request = ForKeys(key_, end_);
    request.set_revision(next_);
    request.set_count_only(true);
    call_.Ask<pb::RangeResponse>(Method::kRange, request, [this](const auto& answer) {
      if (answer.ok()) {
        if (next_ == 0) next_ = answer->header().revision() + 1;
      } else if (answer.error() == errors::kPermissionDenied && key_ != MarkerOf(query_.path)) {
        // A grant on "/a/" leaves out the file /a.
        key_ = MarkerOf(query_.path);
        return Check();
      } else if (answer.error() == errors::kCompacted) {
        compacted_ = true;
      } else if (!(answer.error() == errors::kFutureRevision)) {
        return Fail(answer.error());
      }
      OpenWatch();
    });
  }

  void OpenWatch() {
    call_.Watch(CreateWatch(key_, end_, next_, /*prev_kv=*/true),
                {std::bind_front(&WaitResponder::OnEvents, this),
                 [this](const pb::WatchResponse& head) { OnResponse(head); },
                 [this](const Error& error) { Fail(error); }});
    // A proxy that still holds history which the cluster has compacted sends no cancellation.
    if (compacted_) exchange_.SetTimeout(Now() + kHttpTimeout);
  }

  void OnTimeout() override { Begin(); }

  void OnResponse(const pb::WatchResponse& response) {
    if (response.header().revision() > header_.revision()) header_ = response.header();
    if (response.compact_revision() != 0) {
      return Fail({kIndexCleared, fmt::format("the requested history has been cleared [{}/{}]",
                                              response.compact_revision(), next_)});
    }
    // Only the cancellation that follows says where history begins.
    if (!compacted_) Begin();
    if (!changes_.empty()) Translate(/*whole=*/true);
  }

  bool OnEvents(const pb::WatchResponse& head, std::string_view events) {
    pb::WatchResponse response;
    if (!ParseFields(events, response)) return false;
    if (head.header().revision() > header_.revision()) header_ = head.header();
    Begin();
    for (mvccpb::Event& change : *response.mutable_events()) {
      if (!changes_.empty()) {
        const mvccpb::KeyValue& last = changes_.back().kv();
        const bool whole = last.mod_revision() != change.kv().mod_revision();
        const bool full = (changes_.size() >= kBatchChanges || change_bytes_ >= kBatchBytes) &&
                          change.kv().key() != MetadataKeyOf(last.key());
        if ((whole || full) && !Translate(whole)) break;
      }
      change_bytes_ += change.ByteSizeLong();
      changes_.push_back(std::move(change));
    }
    return true;
  }

  // Sends the events of `changes_`, which end their revision if `whole` is set. Returns whether the
  // watch is still open.
  bool Translate(bool whole) {
    const std::vector<mvccpb::Event> batch = std::exchange(changes_, {});
    change_bytes_ = 0;
    next_ = batch.front().kv().mod_revision() + 1;
    std::vector<const mvccpb::Event*> changes;
    changes.reserve(batch.size());
    for (const mvccpb::Event& change : batch) changes.push_back(&change);
    bool open = true;
    ForEachEvent(std::move(changes), WallNow(), gone_, [&](Event event) {
      const std::string& path = event.node.path;
      if (path == query_.path && event.removes()) {
        own_removal_ = std::move(event);
      } else if (path == query_.path ||
                 (query_.recursive && IsBelow(path, query_.path) && !IsHidden(path, query_.path))) {
        open = Emit(std::move(event));
      }
      return open;
    });
    if (!open || !whole) return open;
    gone_.clear();
    std::optional<Event> removal = std::exchange(own_removal_, std::nullopt);
    if (removal) FindRemovedAncestor(std::move(*removal));
    return !removal;
  }

  // If the node was removed with a directory above it, the event is that directory's. The watch
  // does not cover ancestors, so it is closed while their history is read.
  void FindRemovedAncestor(Event event) {
    const std::string_view parent = ParentOf(event.node.path);
    if (parent == "/") return EmitAndWatch(event);
    const std::int64_t revision = event.node.metadata.modified;
    const std::string marker = MarkerOf(parent);
    pb::TxnRequest txn;
    for (const std::int64_t when : {revision - 1, revision}) {
      AddRange(*txn.mutable_success(), marker, MetadataEnd(marker)).set_revision(when);
    }
    call_.Ask<pb::TxnResponse>(
        Method::kTxn, txn, [this, event = std::move(event), revision](const auto& answer) {
          if (!answer.ok() || answer->responses_size() != 2) return EmitAndWatch(event);
          std::vector<Node> before = NodesOf(answer->responses(0).response_range().kvs());
          const KeyValues& after = answer->responses(1).response_range().kvs();
          if (before.empty() || !NodesOf(after).empty()) return EmitAndWatch(event);
          FindRemovedAncestor(RemovalOf(std::move(before.front()),
                                        after.empty() ? nullptr : &after[0], revision, WallNow()));
        });
  }

  void EmitAndWatch(const Event& event) {
    if (Emit(event)) OpenWatch();
  }

  // Returns whether the client wants more.
  bool Emit(Event event) {
    exchange_.Write({SharedEventJson(std::move(event))});
    if (!query_.stream) End();
    return query_.stream;
  }

  void Begin() {
    if (std::exchange(begun_, true)) return;
    compacted_ = false;
    AddIndexes(exchange_, header_);
    exchange_.Begin(kJson);
  }

  // As with etcd, a wait that is cut short has an empty body, on which clients ask again.
  void Fail(const Failure& failure) {
    if (begun_) return End();
    call_.Cancel();
    RespondWithFailure(exchange_, failure, header_);
  }

  void End() {
    call_.Cancel();
    exchange_.End({});
  }

  Exchange& exchange_;
  const KeysQuery query_;
  ServiceClient call_;
  // This range covers the path as a file and as a directory. Between them lie siblings such as
  // /a-b, whose events are dropped.
  std::string key_;
  const std::string end_;
  std::int64_t next_;  // The first revision that has not been seen.
  pb::ResponseHeader header_;
  // Of the revision that is being read.
  std::vector<mvccpb::Event> changes_;
  std::size_t change_bytes_ = 0;
  std::string gone_;
  std::optional<Event> own_removal_;
  bool compacted_ = false;
  bool begun_ = false;
};
}  // namespace

std::unique_ptr<Responder> ServeWait(const Backend& backend, Exchange& exchange, KeysQuery query) {
  return std::make_unique<WaitResponder>(backend, exchange, std::move(query));
}
}  // namespace holdfast::gateway::v2
