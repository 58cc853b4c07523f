#pragma once
#include <functional>
#include <memory>

#include "cli/client/invocation.h"
#include "core/api/etcd/watch.pb.h"

namespace holdfast::cli {
// A watch that resumes at another endpoint when its own fails, and misses and repeats no event.
class ResumingWatch {
 public:
  // `on_events` gets whole revisions, even if the request asks for fragments.
  // `on_failure` is the last call: the watch was refused or compacted, or never began.
  ResumingWatch(Session& session, etcdserverpb::WatchCreateRequest request,
                std::function<void(const etcdserverpb::WatchResponse&)> on_events,
                std::function<void(const Error&)> on_failure);

 private:
  void Open();
  void OnMessage(std::string_view message);
  void OnEvents(etcdserverpb::WatchResponse& response);
  void OnEnd(const Error& cause);

  Session& session_;
  etcdserverpb::WatchCreateRequest request_;
  std::function<void(const etcdserverpb::WatchResponse&)> on_events_;
  std::function<void(const Error&)> on_failure_;
  std::unique_ptr<client::Client::Pending> call_;
  google::protobuf::RepeatedPtrField<mvccpb::Event> unfinished_;  // Of one revision.
  Timer retry_;
  bool ever_created_ = false;
  bool connected_ = false;
};
}  // namespace holdfast::cli
