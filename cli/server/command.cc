// Wires a member or a proxy to its gateway, and runs it until a signal.
#include <absl/strings/str_join.h>
#include <absl/time/clock.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <system_error>

#include "cli/common/command.h"
#include "cli/common/console.h"
#include "cli/server/config.h"
#include "cli/server/readiness.h"
#include "conf/help.h"
#include "core/base/version.h"
#include "core/io/connection.h"
#include "gateway/gateway.h"
#include "proxy/run.h"
#include "tls/authority.h"
#include "tls/pem.h"

namespace holdfast::cli {
namespace {
using TlsContext = std::shared_ptr<tls::Context>;
constexpr Duration kReloadInterval = 1s;

// Members have no wall clock, so the time is added to their audit lines here.
class TimedAudit final : public Logger {
 public:
  explicit TimedAudit(Logger& sink) : sink_(sink) {}
  void Write(LogLevel level, std::string_view object) override {
    const std::string now =
        absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", absl::Now(), absl::UTCTimeZone());
    sink_.Write(level, fmt::format(R"({{"time":"{}",{})", now, object.substr(1)));
  }

 private:
  Logger& sink_;
};

// Whatever the cause, a server that cannot start exits with Exit::kFailed.
Error CannotStart(const Error& cause) {
  return {Code::kInternal, "cannot start", cause.ToString()};
}

// What both kinds of server have around their Service.
class Server {
 public:
  explicit Server(std::unique_ptr<Log> log) : log_(std::move(log)) {
    std::signal(SIGPIPE, SIG_IGN);
    std::signal(SIGXFSZ, SIG_IGN);  // A write past the file size limit then fails like any other.
    RaiseDescriptorLimit();
  }

  Loop& loop() { return loop_; }
  Log& log() { return *log_; }

  // Null without a plan. From then on its files are reloaded.
  Result<TlsContext> LoadTls(tls::Use use, const std::optional<TlsPlan>& plan) {
    if (!plan) return TlsContext();
    if (!plan->self_signed_hosts.empty()) {
      HOLDFAST_TRY(tls::EnsureSelfSigned(plan->options.cert_file, plan->options.key_file,
                                         plan->self_signed_hosts, plan->self_signed_lifetime));
    }
    auto context = tls::Context::Load(use, plan->options, *log_);
    if (context.ok()) contexts_.push_back(*context);
    return context;
  }

  // Opens the client ports.
  Status Listen(const ServerPlan& plan, const TlsContext& tls, Service& service,
                const std::string& title) {
    auto gateway = Gateway::Start(loop_, service, *log_, plan.gateway, tls);
    HOLDFAST_TRY(gateway);
    gateway_ = std::move(*gateway);
    readiness_.emplace(loop_, service);
    const auto write = [](std::string* out, const Url& url) { *out += url.ToString(); };
    log_->Info(fmt::format("Holdfast {} {} listens on {}", kVersion, title,
                           absl::StrJoin(gateway_->urls(), ", ", write)));
    return {};
  }

  // On SIGTERM or SIGINT it runs `stop`, drains, and leaves the process. Nothing is destroyed
  // first: freeing a large state takes long, and a stuck disk would hold up its thread for ever.
  [[noreturn]] void Run(const std::function<void(std::function<void()> done)>& stop) {
    bool stopping = false;
    for (const int number : {SIGTERM, SIGINT}) {
      loop_.OnSignal(number, [&] {
        if (std::exchange(stopping, true)) return;
        log_->Info("stopping");
        readiness_->Stopping();
        stop([this] { gateway_->Drain([this] { loop_.Stop(); }); });
      });
    }
    // A terminal's hang-up or a service manager's reload is no reason to stop.
    loop_.OnSignal(SIGHUP, [] {});
    if (!contexts_.empty()) {
      reloader_ = StartWorker(loop_);
      reload_timer_.Set(Now() + kReloadInterval);
    }
    loop_.Run();
    log_->Info("stopped");
    if (audit) audit->Flush(1s);
    log_->Flush(1s);
    _exit(0);
  }

  std::function<void()> after_reload;
  std::unique_ptr<Log> audit;

 private:
  void Reload() {
    reloader_->Run(
        [this] {
          for (const TlsContext& context : contexts_) context->Reload();
        },
        [this] {
          if (after_reload) after_reload();
          reload_timer_.Set(Now() + kReloadInterval);
        });
  }

  std::unique_ptr<Log> log_;
  Loop loop_;
  std::vector<TlsContext> contexts_;
  std::unique_ptr<Worker> reloader_;
  Timer reload_timer_{loop_, [this] { Reload(); }};
  std::unique_ptr<Gateway> gateway_;
  std::optional<Readiness> readiness_;
};

Result<std::unique_ptr<Server>> NewServer(const ServerPlan& plan) {
  auto log = OpenLog(plan.log);
  HOLDFAST_TRY(log);
  for (const std::string& warning : plan.warnings) (*log)->Warn(warning);
  return std::make_unique<Server>(std::move(*log));
}

// Under a CA from `holdfast cert init`, only a certificate with the member role passes as a peer.
bool HoldsOnlyOwnAuthorities(const std::string& ca_file) {
  const auto text = tls::ReadFile(ca_file);
  if (!text.ok()) return false;
  const auto authorities = tls::ParseCertificates(*text, ca_file);
  return authorities.ok() && std::ranges::all_of(*authorities, [](const tls::Certificate& ca) {
           return tls::NameField(X509_get_subject_name(ca.get()), NID_organizationalUnitName) ==
                  tls::kAuthorityUnit;
         });
}

// Returns only if it cannot start.
Status RunMember(const conf::Values& values, MemberPlan plan) {
  const auto made = NewServer(plan);
  HOLDFAST_TRY(made);
  Server& server = **made;
  if (values.Switch("memory-mlock") && mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT) != 0) {
    return Error(Code::kInternal, "--memory-mlock", std::system_category().message(errno));
  }
  if (const std::string path = values.Text("audit-log"); !path.empty()) {
    LogOptions options;
    options.outputs = {path};
    options.limit_repeats = false;
    options.bare = true;
    options.queue_lines = 16384;
    auto audit = OpenLog(options);
    HOLDFAST_TRY(audit);
    server.audit = std::move(*audit);
  }
  const auto client_tls = server.LoadTls(tls::Use::kServer, plan.client_tls);
  HOLDFAST_TRY(client_tls);
  if (plan.verifies_peers && HoldsOnlyOwnAuthorities(plan.peer_tls->options.trusted_ca_file)) {
    plan.runtime.member.peer_certificates_admit = true;
  }
  const auto peer_tls = server.LoadTls(tls::Use::kPeer, plan.peer_tls);
  HOLDFAST_TRY(peer_tls);
  const TlsContext& peers = *peer_tls;
  if (peers) {
    plan.runtime.ciphers = {[peers] { return peers->Accept(); },
                            [peers](const std::string& host) { return peers->Connect(host); }};
  }
  TimedAudit audit(server.audit ? *server.audit : server.log());
  const auto started =
      Runtime::Start(server.loop(), plan.runtime, plan.frontend, server.log(), audit);
  HOLDFAST_TRY(started);
  Runtime& runtime = **started;
  if (peers) {
    server.after_reload = [&, seen = peers->generation()]() mutable {
      if (std::exchange(seen, peers->generation()) != peers->generation()) runtime.RecheckPeers();
    };
  }
  HOLDFAST_TRY(server.Listen(plan, *client_tls, runtime.service(),
                             "member " + Quoted(plan.runtime.member.name)));
  server.Run([&](std::function<void()> done) { runtime.Stop(std::move(done)); });
}

// Returns only if it cannot start.
Status RunProxy(const ProxyPlan& plan) {
  const auto made = NewServer(plan);
  HOLDFAST_TRY(made);
  Server& server = **made;
  const auto client_tls = server.LoadTls(tls::Use::kServer, plan.client_tls);
  HOLDFAST_TRY(client_tls);
  const auto upstream_tls = server.LoadTls(tls::Use::kClient, plan.upstream_tls);
  HOLDFAST_TRY(upstream_tls);
  const auto proxy = StartProxy(server.loop(), server.log(), plan.proxy, *upstream_tls);
  HOLDFAST_TRY(server.Listen(plan, *client_tls, *proxy, "proxy " + Quoted(plan.proxy.name)));
  server.Run([](const std::function<void()>& done) { done(); });
}

Outcome Check(const conf::Values& values, const ServerPlan& plan) {
  for (const std::string& warning : plan.warnings) Complain(warning);
  return Print(conf::Listing(values));
}

Outcome Serve(const conf::Values& values) {
  auto plan = PlanMember(values, ThisHost());
  HOLDFAST_TRY(plan);
  if (values.Switch("check")) return Check(values, *plan);
  return CannotStart(RunMember(values, std::move(*plan)).error());
}

Outcome Proxy(const conf::Values& values) {
  auto plan = PlanProxy(values, ThisHost());
  HOLDFAST_TRY(plan);
  if (values.Switch("check")) return Check(values, *plan);
  auto token = ReadToken(values);
  HOLDFAST_TRY(token);
  plan->proxy.token = std::move(*token);
  return CannotStart(RunProxy(*plan).error());
}

constexpr auto kServerCommands = std::to_array<Command>({
    {"serve",
     "",
     0,
     0,
     "Run a member. With no flags it is a whole one-member store.",
     "holdfast serve\n"
     "holdfast serve --config-file /etc/holdfast/member.yaml\n"
     "holdfast serve --tls certs/m1 --name m1",
     Serve,
     {},
     Family::kServe},
    {"proxy",
     "",
     0,
     0,
     "Run a proxy: the whole API, with no vote and no disk.",
     "holdfast proxy --endpoints m1:2379,m2:2379,m3:2379\n"
     "holdfast proxy --endpoints m1:2379 --tls certs/proxy --listen-addr http://127.0.0.1:2379",
     Proxy,
     {},
     Family::kProxy},
});
}  // namespace

std::span<const Command> ServerCommands() { return kServerCommands; }
}  // namespace holdfast::cli
