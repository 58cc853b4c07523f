#include "tests/sim/workload/watcher.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "core/api/etcd/watch.pb.h"

namespace holdfast::sim {
namespace pb = etcdserverpb;

Problem CheckWatch(const Ledger& history, const WatchRecord& watch) {
  if (watch.through < watch.from) return std::nullopt;  // It was told nothing.
  if (watch.through > history.revision()) return "a watch saw a revision that no member had";
  std::vector<Version> expected;
  for (std::int64_t at = std::max(watch.from, history.base() + 1); at <= watch.through; ++at) {
    for (const Version& change : history.ChangesOf(at)) {
      if (watch.key.empty() || change.key == watch.key) expected.push_back(change);
    }
  }
  if (expected == watch.events) return std::nullopt;
  return fmt::format("a watch from {} to {} missed or repeated events: {} for {}", watch.from,
                     watch.through, watch.events.size(), expected.size());
}

void Watcher::Close() {
  ++streams_;
  if (const auto call = std::exchange(call_, nullptr)) call->Cancel();
}

void Watcher::Connect(Service& service, CredentialsPtr caller) {
  Close();
  call_ = std::make_shared<SimCall>(scheduler_, Method::kWatch, "", std::move(caller));
  call_->on_message = [this, stream = streams_](const std::string& message) {
    if (stream == streams_) OnMessage(message);
  };
  service.Serve(call_);
  pb::WatchRequest request;
  pb::WatchCreateRequest& create = *request.mutable_create_request();
  create.set_key(record.key.empty() ? std::string(1, '\0') : record.key);
  if (record.key.empty()) create.set_range_end(std::string(1, '\0'));
  create.set_start_revision(record.through + 1);
  call_->Deliver(request.SerializeAsString());
}

void Watcher::RequestProgress() {
  pb::WatchRequest request;
  request.mutable_progress_request();
  if (connected()) call_->Deliver(request.SerializeAsString());
}

void Watcher::OnMessage(const std::string& message) {
  pb::WatchResponse response;
  if (!response.ParseFromString(message)) return scheduler_.Violation("a watch reply is malformed");
  if (response.canceled()) {
    compacted = response.compact_revision() != 0;
    return Close();
  }
  if (response.created()) return;
  if (response.events().empty()) {
    const std::int64_t before = std::exchange(record.through, response.header().revision());
    if (record.through < before) {
      scheduler_.Violation(
          fmt::format("a watch's progress went back, from {} to {}", before, record.through));
    }
    return scheduler_.Count("watch progress");
  }
  if (response.events(0).kv().mod_revision() <= record.through) {
    return scheduler_.Violation("a watch got an event that it had been told was past");
  }
  for (const mvccpb::Event& event : response.events()) {
    record.events.push_back(VersionOf(event.kv()));
    record.through = event.kv().mod_revision();
  }
}
}  // namespace holdfast::sim
