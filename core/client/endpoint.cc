#include "core/client/endpoint.h"

#include <fmt/core.h>
#include <grpcpp/create_channel.h>

#include <algorithm>
#include <climits>
#include <map>
#include <utility>

#include "core/api/errors.h"
#include "core/client/credentials.h"
#include "core/client/probe.h"
#include "core/client/rpc.h"

namespace holdfast::client {
namespace {
int Milliseconds(Duration time) {
  return static_cast<int>(std::clamp<Duration::rep>(time / 1ms, 1, INT_MAX));
}

// Calls `changed` on the queue's thread when the channel leaves `state`, or else after a moment:
// gRPC cannot cancel the wait.
class StateWatch final : public Completion {
 public:
  static void Start(grpc::Channel& channel, grpc_connectivity_state state,
                    std::function<void()> changed) {
    Completion* tag = new StateWatch(std::move(changed));
    channel.NotifyOnStateChange(state, std::chrono::system_clock::now() + 250ms, &Queue(), tag);
  }
  void Complete(bool /*ok*/) override {
    changed_();
    delete this;
  }

 private:
  explicit StateWatch(std::function<void()> changed) : changed_(std::move(changed)) {}
  std::function<void()> changed_;
};

// gRPC 1.51 never closes a connection whose channel went between the handshake and the server's
// SETTINGS frame. So a channel that is connecting is kept until gRPC has ended the attempt.
void Release(const std::shared_ptr<grpc::Channel>& channel) {
  if (channel->GetState(/*try_to_connect=*/false) != GRPC_CHANNEL_CONNECTING) return;
  StateWatch::Start(*channel, GRPC_CHANNEL_CONNECTING, [channel] { Release(channel); });
}

// A channel serves for one connection. That leaves gRPC's back-off out of play, and gives each
// connection the latest certificates that were found whole and valid.
std::shared_ptr<grpc::Channel> NewChannel(const EndpointOptions& options,
                                          std::shared_ptr<ShownChain> shown) {
  Queue();  // Quiets gRPC's log before it first speaks.
  const Url& url = options.url;
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetUserAgentPrefix("holdfast");
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  arguments.SetInt(GRPC_ARG_ENABLE_CHANNELZ, 0);
  arguments.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
  arguments.SetInt(GRPC_ARG_MAX_METADATA_SIZE, 64 * 1024);
  // Despite its name, this is how long an attempt to connect may last.
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, Milliseconds(options.connect_timeout + 1s));
  // etcd hangs up on those that ping more often than every 5 s.
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 10'000);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 10'000);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  if (url.unix_socket) arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY, ServerName(url));
  if (url.unix_socket && url.tls) arguments.SetSslTargetNameOverride(ServerName(url));
  if (!url.unix_socket && url.tls && url.host.ends_with('.'))  // Go hangs up on such a name.
    arguments.SetSslTargetNameOverride(url.host.substr(0, url.host.size() - 1));
  const std::shared_ptr<grpc::Channel> channel = grpc::CreateCustomChannel(
      (url.unix_socket ? "unix:" : "dns:///") + url.Address(),
      url.tls ? TlsCredentials(options.tls, ServerName(url), std::move(shown))
              : grpc::InsecureChannelCredentials(),
      arguments);
  return {channel.get(), [channel](grpc::Channel* /*same*/) { Release(channel); }};
}

void Pass(Call& call, std::string message) {
  constexpr std::size_t kWorthSharing = 4096;
  message.size() < kWorthSharing ? call.Send(message)
                                 : call.Send({}, SharedBytes(std::move(message)));
}

class GrpcEndpoint final : public Service {
 public:
  GrpcEndpoint(Loop& loop, EndpointOptions options)
      : loop_(loop),
        options_(std::move(options)),
        executor_(std::make_shared<LoopExecutor>(loop)),
        timer_(loop, [this] {
          GiveUp(fmt::format("no answer within {} ms", Milliseconds(options_.connect_timeout)));
        }) {
    HOLDFAST_CHECK(!options_.url.tls || options_.tls != nullptr);
  }

  ~GrpcEndpoint() override {
    executor_->Close();
    EndCalls("the endpoint was closed");
  }

  void Serve(CallPtr call) override {
    if (call->done()) return;
    const std::uint64_t id = ++last_id_;
    const auto open_call = std::make_shared<OpenCall>(*this, id, std::move(call));
    open_calls_.emplace(id, open_call);
    open_call->call->Listen(open_call);
    if (connecting_) return;
    if (channel_ != nullptr && channel_->GetState(false) == GRPC_CHANNEL_READY) {
      return open_call->Start(channel_);
    }
    connecting_ = true;
    shown_ = std::make_shared<ShownChain>();
    if (options_.url.tls) {
      trust_generation_ = options_.tls->generation();
      trust_timer_.Set(Now() + kTrustInterval);
    }
    channel_ = NewChannel(options_, shown_);
    timer_.Set(Now() + options_.connect_timeout);
    Await(channel_->GetState(/*try_to_connect=*/true));
  }

 private:
  // Joins a Call to its Rpc.
  struct OpenCall final : CallListener {
    OpenCall(GrpcEndpoint& owner, std::uint64_t number, CallPtr served)
        : endpoint(&owner),
          id(number),
          call(std::move(served)),
          // The executor runs nothing once the endpoint is gone.
          wake([&owner, number, executor = owner.executor_] {
            executor->Post([&owner, number] { owner.Advance(number); });
          }),
          rpc(std::make_shared<Rpc>(wake, owner.unsent_)) {}

    void Start(const std::shared_ptr<grpc::Channel>& channel) {
      started = true;
      rpc->Start(channel, *call);
    }
    void Detach() {
      rpc->Cancel();
      if (endpoint != nullptr) std::exchange(endpoint, nullptr)->open_calls_.erase(id);
    }
    void OnMessage(std::string_view message) override {
      if (endpoint == nullptr) return;
      if (*endpoint->unsent_ < endpoint->options_.max_unsent_bytes) return rpc->Write(message);
      const CallPtr ended = call;
      Detach();
      ended->Finish(errors::kTooManyRequests.Because("the upstream is not reading its streams"));
    }
    void OnHalfClose() override { rpc->CloseWrites(); }
    void OnRoom() override { wake(); }
    void OnCancel() override { Detach(); }

    GrpcEndpoint* endpoint;
    std::uint64_t id;
    CallPtr call;
    std::function<void()> wake;
    std::shared_ptr<Rpc> rpc;
    bool started = false;
  };

  // Hands over what has arrived. Any callback may destroy the endpoint, which ends the call.
  void Advance(std::uint64_t id) {
    const auto found = open_calls_.find(id);
    if (found == open_calls_.end()) return;
    const std::shared_ptr<OpenCall> open_call = found->second;
    Call& call = *open_call->call;
    const bool unary = InfoOf(call.info().method).shape == CallShape::kUnary;
    std::optional<std::string> message;
    // A stream that is refilled as fast as it is drained must not keep the loop to itself.
    for (int turn = 0; !call.done() && (unary || call.HasRoom()); ++turn) {
      if (turn == kMessagesPerTurn) return open_call->wake();
      message = open_call->rpc->Take();
      if (unary || !message) break;
      Pass(call, std::move(*message));
    }
    const std::optional<Rpc::Ending> ending = open_call->rpc->ending();
    if (!ending && !call.done()) return;
    open_call->Detach();
    if (!ending) return;
    call.set_staleness(ending->staleness);
    if (unary && message) Pass(call, std::move(*message));
    call.Finish(ending->status);
  }

  void Await(grpc_connectivity_state state) {
    auto changed = [this, executor = executor_, attempt = attempt_] {
      executor->Post([this, attempt] {
        if (attempt == attempt_) OnStateChange();
      });
    };
    if (state == GRPC_CHANNEL_IDLE || state == GRPC_CHANNEL_CONNECTING) {
      StateWatch::Start(*channel_, state, std::move(changed));
    } else {
      changed();
    }
  }

  void OnStateChange() {
    const grpc_connectivity_state state = channel_->GetState(/*try_to_connect=*/true);
    if (state == GRPC_CHANNEL_READY) {
      for (const auto& open_call : EndAttempt()) open_call->Start(channel_);
    } else if (state == GRPC_CHANNEL_TRANSIENT_FAILURE) {
      channel_.reset();
      probe_ = std::make_unique<Probe>(loop_, options_,
                                       [this](const std::string& cause) { GiveUp(cause); });
    } else {
      Await(state);
    }
  }

  // Returns the calls that waited for it, in order.
  std::vector<std::shared_ptr<OpenCall>> EndAttempt() {
    ++attempt_;
    connecting_ = false;
    timer_.Set(kNever);
    probe_.reset();
    std::vector<std::shared_ptr<OpenCall>> waiting;
    for (const auto& [id, open_call] : open_calls_) {
      if (!open_call->started) waiting.push_back(open_call);
    }
    return waiting;
  }

  void GiveUp(const std::string& cause) {
    const Error error = errors::kNotSent.Because(options_.url.ToString() + ": " + cause);
    channel_.reset();
    const auto waiting = EndAttempt();
    for (const auto& open_call : waiting) open_call->Detach();
    for (const auto& open_call : waiting) open_call->call->Finish(error);
  }

  // Any callback may destroy the endpoint.
  void EndCalls(const std::string& cause) {
    const auto ended = std::exchange(open_calls_, {});
    for (const auto& [id, open_call] : ended) open_call->Detach();
    for (const auto& [id, open_call] : ended) {
      open_call->call->Finish(
          (open_call->started ? errors::kConnectionLost : errors::kNotSent).Because(cause));
    }
  }

  void CheckTrust() {
    trust_timer_.Set(Now() + kTrustInterval);
    const std::uint64_t generation = options_.tls->generation();
    if (connecting_ || std::exchange(trust_generation_, generation) == generation) return;
    const std::string pem = shown_->pem();
    const Status trusted = pem.empty() ? Status() : options_.tls->RecheckServer(pem);
    if (trusted.ok()) return;
    channel_.reset();
    EndCalls(trusted.error().message);
  }

  static constexpr Duration kTrustInterval = 1s;
  static constexpr int kMessagesPerTurn = 256;

  Loop& loop_;
  EndpointOptions options_;
  std::shared_ptr<LoopExecutor> executor_;
  std::shared_ptr<std::atomic<std::size_t>> unsent_ = std::make_shared<std::atomic<std::size_t>>(0);
  std::map<std::uint64_t, std::shared_ptr<OpenCall>> open_calls_;
  std::uint64_t last_id_ = 0;
  std::shared_ptr<grpc::Channel> channel_;
  bool connecting_ = false;
  std::uint64_t attempt_ = 0;
  std::unique_ptr<Probe> probe_;
  Timer timer_;
  std::shared_ptr<ShownChain> shown_;
  std::uint64_t trust_generation_ = 0;
  Timer trust_timer_{loop_, [this] { CheckTrust(); }};
};
}  // namespace

std::unique_ptr<Service> OpenEndpoint(Loop& loop, EndpointOptions options) {
  return std::make_unique<GrpcEndpoint>(loop, std::move(options));
}
}  // namespace holdfast::client
