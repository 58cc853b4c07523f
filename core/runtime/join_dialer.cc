#include "core/runtime/join_dialer.h"

#include "core/base/bytes.h"

namespace holdfast {
class JoinDialer::Attempt : private Connection::Handler {
 public:
  Attempt(LinkEnv& env, const Url& url, std::string bytes)
      : log_(env.log),
        address_(url.Address()),
        bytes_(std::move(bytes)),
        connection_(Dial(env.loop, url)) {
    connection_->Start(*this, url.tls ? env.ciphers.dial({}) : nullptr);
  }

  [[nodiscard]] bool over() const { return !connection_ || Now() > deadline_; }

 private:
  void OnOpen() override {
    connection_->Write(bytes_);
    // Time for the other side to say what is wrong with a certificate.
    deadline_ = Now() + 1s;
  }
  void OnData(std::string_view /*bytes*/) override {
    OnClosed({Code::kFailedPrecondition, "it is not the peer port of a member like this one"});
  }
  void OnClosed(const Error& why) override {
    if (why.code != Code::kCancelled && why.code != Code::kNotFound) {
      log_.Warn("cannot join through " + address_ + ": " + why.ToString());
    }
    connection_.reset();
  }

  Logger& log_;
  std::string address_;
  std::string bytes_;
  std::unique_ptr<Connection> connection_;
  Instant deadline_ = Now() + 4s;
};

JoinDialer::JoinDialer(LinkEnv& env, bool tls) : env_(env), tls_(tls) {}
JoinDialer::~JoinDialer() = default;

void JoinDialer::Send(const std::string& name, std::string_view frame) {
  attempts_.remove_if([](const Attempt& attempt) { return attempt.over(); });
  if (std::exchange(resolving_, true)) return;
  if (!resolver_) resolver_ = StartWorker(env_.loop);
  std::string bytes(kPeerGreeting);
  AppendFixed(bytes, static_cast<std::uint32_t>(frame.size()));
  bytes += frame;
  const auto found = std::make_shared<Result<std::vector<Url>>>(std::vector<Url>());
  resolver_->Run([found, name, tls = tls_] { *found = ResolveJoinName(name, tls); },
                 [this, found, bytes = std::move(bytes)] {
                   resolving_ = false;
                   if (!found->ok()) return env_.log.Warn("--join: " + found->error().message);
                   for (const Url& url : found->value()) {
                     if (url.tls && !env_.ciphers.dial)
                       return env_.log.Warn("--join: https needs peer TLS settings");
                     if (attempts_.size() >= kMaxAttempts) attempts_.pop_front();
                     attempts_.emplace_back(env_, url, bytes);
                   }
                 });
}
}  // namespace holdfast
