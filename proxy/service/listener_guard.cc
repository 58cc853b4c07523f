#include "proxy/service/listener_guard.h"

#include <algorithm>
#include <string>
#include <utility>

#include "core/api/errors.h"
#include "core/api/etcd/kv.pb.h"

namespace holdfast::proxy {
namespace {
constexpr Duration kAuthProbePeriod = 1s;
constexpr Duration kAuthProbeRetryDelay = 50ms;
constexpr std::string_view kAuthOffReason =
    "the cluster has auth off, so only client certificates guard its keys, and this proxy serves "
    "no caller without one; turn auth on, or give the proxy --allow-open-listener";

// A name that another proxy passes on is only that proxy's word, so the last hop is what counts.
bool ShowedCertificate(const Credentials& credentials) {
  return credentials.via ? ShowedCertificate(*credentials.via)
                         : !credentials.certificate_name.empty();
}
}  // namespace

class ListenerGuard::GuardedCall final : public Call,
                                         public std::enable_shared_from_this<GuardedCall> {
 public:
  GuardedCall(ListenerGuard& guard, CallPtr client)
      : Call(client->info(), client->request()),
        first_fresh_probe(guard.probes_sent_ + 1),
        guard_(guard),
        client_(std::move(client)),
        open_(guard.open_calls_) {}

  [[nodiscard]] bool HasRoom() const override { return client_->HasRoom(); }

  const std::uint64_t first_fresh_probe;  // The first probe to be sent after this call arrived.

 private:
  void DoSend(std::string_view message) override {
    if (MaySend()) client_->Send(message);
  }
  void DoSendShared(std::string_view head, const SharedBytes& tail) override {
    if (MaySend()) client_->Send(head, tail);
  }
  // If not, it ends the client's call.
  bool MaySend() {
    client_->set_staleness(staleness());
    if (guard_.auth_enabled_ == true || client_->done()) return true;
    guard_.refused_.push_back(shared_from_this());
    guard_.env_.wake();
    client_->Finish(errors::kPermissionDenied.Because(std::string(kAuthOffReason)));
    return false;
  }
  void DoAnnounceLarge() override { client_->AnnounceLarge(); }
  void DoAnnounce(std::size_t size) override { client_->Announce(size); }
  void DoEvict() override { evicted_ = true; }
  void DoFinish(const Status& status) override {
    evicted_ ? client_->Evict(status.error()) : client_->Finish(status);
  }

  ListenerGuard& guard_;
  CallPtr client_;
  std::shared_ptr<const void> open_;
  bool evicted_ = false;
};

CallPtr ListenerGuard::Wrap(CallPtr call) {
  const CallInfo& info = call->info();
  const bool about_the_proxy = info.method == Method::kHealth || info.method == Method::kMetrics;
  if (!enabled_ || about_the_proxy || ShowedCertificate(*info.credentials)) return call;
  auto guarded = std::make_shared<GuardedCall>(*this, call);
  call->Listen(std::make_shared<ForwardingListener>(guarded));
  return guarded;
}

bool ListenerGuard::Admit(Call& call, bool upstream_is_etcd) {
  const auto* guarded = enabled_ ? dynamic_cast<const GuardedCall*>(&call) : nullptr;
  if (guarded == nullptr) return true;
  if (upstream_is_etcd) {
    const Credentials& shown = *call.info().credentials;
    const bool logged_in = !shown.token.empty() || !shown.user.empty();
    const bool recently_on = auth_enabled_ == true && env_.now() < trusted_until_;
    if (probe_answered_ < guarded->first_fresh_probe && !(logged_in && recently_on)) {
      if (probe_awaited_ < guarded->first_fresh_probe) env_.wake();
      probe_awaited_ = std::max(probe_awaited_, guarded->first_fresh_probe);
      return false;
    }
  } else if (!known_from_feed_) {
    return false;
  }
  if (auth_enabled_ == true) return true;
  call.Finish(errors::kPermissionDenied.Because(std::string(kAuthOffReason)));
  return false;
}

void ListenerGuard::OnFeedState(bool auth_enabled) {
  known_from_feed_ = true;
  SetAuthEnabled(auth_enabled);
}

void ListenerGuard::SetAuthEnabled(bool enabled) {
  const bool changed = std::exchange(auth_enabled_, enabled) != enabled;
  if (enabled_ && changed && !enabled) env_.log.Warn(kAuthOffReason);
}

void ListenerGuard::ReadProbe() {
  const Status status = std::exchange(probe_, nullptr)->status();
  if (!status.ok() && status.error() != errors::kInvalidToken) {
    retry_at_ = env_.now() + kAuthProbeRetryDelay;
    return;
  }
  known_from_feed_ = false;
  probe_answered_ = probes_sent_;
  trusted_until_ = probe_sent_at_ + 2 * kAuthProbePeriod;
  SetAuthEnabled(!status.ok());
}

void ListenerGuard::Turn(Service* etcd) {
  for (const CallPtr& call : std::exchange(refused_, {})) call->Cancel();
  if (probe_ && probe_->done()) ReadProbe();
  if (etcd == nullptr || probe_ || open_calls_.use_count() == 1) return;
  const bool awaited = probe_awaited_ > probe_answered_;
  if (!env_.clock.Reached(awaited ? retry_at_ : probe_sent_at_ + kAuthProbePeriod)) return;

  // etcd ignores a token that it never issued while auth is off, and refuses it otherwise.
  etcdserverpb::RangeRequest request;
  request.set_key("holdfast-auth-probe");
  request.set_serializable(true);
  request.set_count_only(true);
  probe_ = env_.NewCall(Method::kRange, WithToken("anonymous"), request.SerializeAsString());
  ++probes_sent_;
  probe_sent_at_ = env_.now();
  etcd->Serve(probe_);
}
}  // namespace holdfast::proxy
