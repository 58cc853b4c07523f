#include "tests/sim/watcher.h"

#include "core/api/etcd/watch.pb.h"

namespace holdfast::sim {
namespace pb = etcdserverpb;

void Watcher::Close() {
  ++streams_;
  if (const auto call = std::exchange(call_, nullptr)) call->Cancel();
}

void Watcher::Connect(Service& service) {
  Close();
  call_ = std::make_shared<SimCall>(scheduler_, Method::kWatch, "");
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
    record.through = std::max(record.through, response.header().revision());
    return;
  }
  if (response.events(0).kv().mod_revision() <= record.through) {
    return scheduler_.Violation("a watch got an event that it had been told was past");
  }
  std::map<std::int64_t, std::vector<Version>> revisions;
  for (const mvccpb::Event& event : response.events()) {
    record.events.push_back({event.kv().key(), event.kv().value(), event.kv().mod_revision()});
    record.through = event.kv().mod_revision();
    revisions[record.through].push_back(record.events.back());
  }
  if (!on_revision) return;
  for (const auto& [revision, changes] : revisions) on_revision(revision, changes);
}
}  // namespace holdfast::sim
