// Wires a member or a proxy to its gateway, and runs it until a signal.
#include <absl/strings/str_join.h>
#include <absl/time/clock.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <system_error>

#include "cli/common/command.h"
#include "cli/common/console.h"
#include "cli/common/tls_view.h"
#include "cli/server/config.h"
#include "cli/server/etcd_name.h"
#include "cli/server/member_cache.h"
#include "cli/server/readiness.h"
#include "conf/help.h"
#include "core/api/hosts/hosts.pb.h"
#include "core/base/version.h"
#include "core/io/connection.h"
#include "core/runtime/files/data_directory.h"
#include "core/storage/identity_file.h"
#include "gateway/gateway.h"
#include "proxy/run.h"
#include "tls/authority.h"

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

// A server that cannot start exits with Exit::kFailed, unless only other settings can help.
Error CannotStart(const Error& cause) {
  if (cause == kUsageError) return cause;
  return {Code::kInternal, "cannot start", cause.ToString()};
}

// The log, loop, TLS contexts and gateway that a member and a proxy both have.
class Server {
 public:
  // Must come first. Opens the log.
  Status Start(const ServerConfig& config) {
    std::signal(SIGPIPE, SIG_IGN);
    std::signal(SIGXFSZ, SIG_IGN);  // A write past the file size limit then fails like any other.
    RaiseDescriptorLimit();
    HOLDFAST_ASSIGN(auto log, OpenLog(config.log));
    log_ = std::move(log);
    for (const std::string& warning : config.warnings) log_->Warn(warning);
    return {};
  }

  // Must come second. Enrols if need be, and loads the certificates of the client ports. `members`
  // are client URLs that the settings may not have.
  Status LoadOwnCertificate(const ServerConfig& config, const std::vector<std::string>& members) {
    if (config.enrolment) {
      HOLDFAST_ASSIGN(renewer_, Renewer::Open(loop_, *log_, *config.enrolment));
      renewer_->SetMembers(members);
      if (const Status held = renewer_->EnsureCertificate(); !held.ok()) {
        const Error& error = held.error();
        return error.code == Code::kPermissionDenied ? UsageError(error.ToString()) : error;
      }
    }
    HOLDFAST_ASSIGN(client_tls_, LoadTls(tls::Use::kServer, config.client_tls));
    return {};
  }

  // Null without --enrol.
  Renewer* renewer() { return renewer_.get(); }
  void KeepRenewing(Service& own) {
    if (renewer_) renewer_->Start(own, [this] { reload_timer_.Set(Now()); });
  }

  // Takes the cluster's encoded Trust.
  void OnTrust(const std::string& encoded) {
    holdfastpb::Trust trust;
    if (!trust.ParseFromString(encoded)) return;
    const auto names = std::make_shared<tls::RevokedNames>();
    for (const auto& revoked : trust.revoked())
      names->emplace(revoked.name(), revoked.except_key());
    for (const auto& [use, context] : contexts_) context->Revoke(names);
    if (after_reload) loop_.Post(after_reload);
    if (!renewer_) return;
    renewer_->SetRevoked(names);
    renewer_->SetAuthorities({trust.authorities().begin(), trust.authorities().end()});
  }

  [[nodiscard]] bool Shows(const std::string& name) const {
    return std::ranges::any_of(contexts_, [&](const auto& one) { return one.second->Shows(name); });
  }

  Loop& loop() { return loop_; }
  Log& log() { return *log_; }

  // Returns null without a config. The context's files are reloaded while the server runs.
  Result<TlsContext> LoadTls(tls::Use use, const std::optional<TlsConfig>& config) {
    if (!config) return TlsContext();
    if (config->options.self_signed) {
      HOLDFAST_TRY(tls::EnsureSelfSigned(config->options.cert_file, config->options.key_file,
                                         config->self_signed_hosts, config->self_signed_lifetime));
    }
    auto context = tls::Context::Load(use, config->options, *log_);
    if (context.ok()) contexts_.emplace_back(use, *context);
    UpdateTlsView();
    return context;
  }

  // Null without TLS. It changes on the loop's thread, as the files do.
  [[nodiscard]] const holdfastpb::TlsView* tls_view() const {
    return contexts_.empty() ? nullptr : &tls_view_;
  }

  // Opens the client ports.
  Status Listen(const ServerConfig& config, Service& service, const std::string& title,
                const Gateway::ThreadService& per_thread = {}) {
    GatewayOptions options = config.gateway;
    if (client_tls_ && std::ranges::any_of(options.listen_urls, &Url::tls))
      options.certificate_problem = [tls = client_tls_] { return tls->report().unfit; };
    auto gateway = Gateway::Start(loop_, service, *log_, options, client_tls_, per_thread);
    HOLDFAST_TRY(gateway);
    gateway_ = std::move(*gateway);
    std::function<void()> on_ready;
    if (RunsAsEtcd()) on_ready = [this] { LogReadyAsEtcd(*log_, gateway_->urls()); };
    readiness_.emplace(loop_, service, std::move(on_ready));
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
  void UpdateTlsView() {
    tls_view_.Clear();
    for (const auto& [use, context] : contexts_) AddToTlsView(use, *context, tls_view_);
    if (renewer_ && !renewer_->problem().empty() && !tls_view_.expiring().empty())
      tls_view_.mutable_expiring()->append(", and cannot be renewed: " + renewer_->problem());
  }

  void Reload() {
    reloader_->Run(
        [this] {
          for (const auto& [use, context] : contexts_) context->Reload();
        },
        [this] {
          UpdateTlsView();
          if (after_reload) after_reload();
          reload_timer_.Set(Now() + kReloadInterval);
        });
  }

  std::unique_ptr<Log> log_;
  Loop loop_;
  std::vector<std::pair<tls::Use, TlsContext>> contexts_;
  holdfastpb::TlsView tls_view_;
  TlsContext client_tls_;
  std::unique_ptr<Renewer> renewer_;
  std::unique_ptr<Worker> reloader_;
  Timer reload_timer_{loop_, [this] { Reload(); }};
  std::unique_ptr<Gateway> gateway_;
  std::optional<Readiness> readiness_;
};

bool HasEnteredCluster(const std::string& data_dir) {
  const auto files = OpenDirectory(data_dir, DirectoryUse::kRead);
  if (!files.ok()) return false;
  const auto identity = storage::ReadIdentity(**files);
  return identity.ok() && identity->value_or(storage::MemberIdentity()).in_cluster();
}

// The initial cluster, where it comes from a restore or from DNS.
Status FindFounders(MemberConfig& config, Logger& log) {
  MemberOptions& member = config.runtime.member;
  if (!member.join.empty() || member.bootstrap) return {};
  HOLDFAST_ASSIGN(auto restored, ReadRestoredCluster(config.runtime.data_dir));
  if (!restored.empty()) {
    log.Info("taking --initial-cluster from the restore");
    member.initial_cluster = std::move(restored);
    member.existing_cluster = false;
    return {};
  }
  if (config.discovery.domain.empty()) return {};
  Status discovered = DiscoverInitialCluster(SystemDns(), config.discovery, member);
  if (discovered.ok() || !HasEnteredCluster(config.runtime.data_dir)) return discovered;
  log.Warn(discovered.error().ToString() + "; going on with the members in the data directory");
  return {};
}

// Returns only if it cannot start.
Status RunMember(const conf::Values& values, MemberConfig config) {
  // First of all, as --auto-tls writes to the data directory.
  HOLDFAST_TRY(CheckHoldsNoEtcdData(config.runtime.data_dir, config.runtime.wal_dir));
  Server server;
  HOLDFAST_TRY(server.Start(config));
  HOLDFAST_TRY(server.LoadOwnCertificate(config, {}));
  HOLDFAST_TRY(FindFounders(config, server.log()));
  if (values.Switch("memory-mlock") && mlockall(MCL_CURRENT | MCL_FUTURE | MCL_ONFAULT) != 0) {
    return Error(Code::kInternal, "--memory-mlock", std::system_category().message(errno));
  }
  if (const std::string path = values.Text("audit-log"); !path.empty()) {
    LogOptions options;
    options.outputs = {path};
    options.limit_repeats = false;
    options.bare = true;
    options.queue_lines = 16384;
    HOLDFAST_ASSIGN(auto audit, OpenLog(options));
    server.audit = std::move(audit);
  }
  // Under a CA from `holdfast cert init`, only a certificate with the member role passes as a peer.
  // A foreign CA that is added to the file later must not inherit that trust.
  bool& certificates_admit = config.runtime.member.peer_certificates_admit;
  if (config.verifies_peers && !certificates_admit &&
      tls::IsOwnAuthority(config.peer_tls->options.trusted_ca_file)) {
    certificates_admit = config.peer_tls->options.own_authority_only = true;
  }
  HOLDFAST_ASSIGN(const auto peer_tls, server.LoadTls(tls::Use::kPeer, config.peer_tls));
  const TlsContext& peers = peer_tls;
  if (peers) {
    config.runtime.ciphers = {[peers] { return peers->Accept(); },
                              [peers](const std::string& host) { return peers->Connect(host); }};
  }
  config.runtime.tls = server.tls_view();
  const std::unique_ptr<Worker> signing =
      server.renewer() ? StartWorker(server.loop(), /*background=*/true) : nullptr;
  const CertificateEnv certificates{std::bind_front(&Server::OnTrust, &server),
                                    std::bind_front(&Server::Shows, &server),
                                    signing ? server.renewer()->signer() : nullptr, signing.get()};
  config.runtime.certificates = &certificates;
  TimedAudit audit(server.audit ? *server.audit : server.log());
  const auto started =
      Runtime::Start(server.loop(), config.runtime, config.server, server.log(), audit);
  HOLDFAST_TRY(started);
  Runtime& runtime = **started;
  if (peers) {
    server.after_reload = [&, seen = peers->generation()]() mutable {
      if (std::exchange(seen, peers->generation()) != peers->generation()) runtime.RecheckPeers();
    };
  }
  HOLDFAST_TRY(server.Listen(config, runtime.service(),
                             "member " + Quoted(config.runtime.member.name),
                             std::bind_front(&Runtime::AddReader, &runtime)));
  server.KeepRenewing(runtime.service());
  server.Run([&](std::function<void()> done) { runtime.Stop(std::move(done)); });
}

// Returns only if it cannot start.
Status RunProxy(ProxyConfig config) {
  Server server;
  HOLDFAST_TRY(server.Start(config));
  MemberCache members(server.loop(), server.log(), config.data_dir, config.proxy.endpoints);
  config.proxy.remembered = members.Load();
  HOLDFAST_TRY(server.LoadOwnCertificate(config, config.proxy.remembered.urls));
  HOLDFAST_ASSIGN(const auto upstream_tls, server.LoadTls(tls::Use::kClient, config.upstream_tls));
  const auto remember = [&](const KnownMembers& known) {
    members.Save(known);
    if (Renewer* renewer = server.renewer()) renewer->SetMembers(known.urls);
  };
  const auto proxy =
      StartProxy(server.loop(), server.log(), config.proxy, upstream_tls, server.tls_view(),
                 remember, std::bind_front(&Server::OnTrust, &server));
  HOLDFAST_TRY(server.Listen(config, *proxy, "proxy " + Quoted(config.proxy.name)));
  server.KeepRenewing(*proxy);
  server.Run([](const std::function<void()>& done) { done(); });
}

Outcome Check(const conf::Values& values, const ServerConfig& config) {
  for (const std::string& warning : config.warnings) Complain(warning);
  return Print(conf::Listing(values));
}

// An enrolled host needs no token, so its file may have been removed.
Status ReadEnrolToken(const conf::Values& values, ServerConfig& config) {
  if (!config.enrolment) return {};
  const Result<std::string> token = ReadToken(values, "enrol-token");
  if (token.ok()) config.enrolment->token = *token;
  const bool enrolled = access((config.enrolment->host.stem + ".crt").c_str(), F_OK) == 0;
  if (!token.ok() && !enrolled) return token.error();
  if (!token.ok())
    config.warnings.push_back("going on without a token: " + token.error().ToString());
  return {};
}

Outcome Serve(const conf::Values& values) {
  HOLDFAST_ASSIGN(auto config, ReadMemberConfig(values, ThisHost()));
  if (values.Switch("check")) return Check(values, config);
  HOLDFAST_TRY(ReadEnrolToken(values, config));
  return CannotStart(RunMember(values, std::move(config)).error());
}

Outcome Proxy(const conf::Values& values) {
  HOLDFAST_ASSIGN(auto config, ReadProxyConfig(values, ThisHost()));
  if (values.Switch("check")) return Check(values, config);
  HOLDFAST_TRY(ReadEnrolToken(values, config));
  HOLDFAST_ASSIGN(auto token, ReadToken(values));
  config.proxy.token = std::move(token);
  HOLDFAST_ASSIGN(auto default_token, ReadToken(values, "default-token"));
  config.gateway.default_token = std::move(default_token);
  return CannotStart(RunProxy(std::move(config)).error());
}
}  // namespace

// clang-format off
std::vector<Command> ServerCommands() { return {
  {"serve", "", 0, 0, "Run a member. With no flags it is a whole one-member store.",
   "holdfast serve\n"
   "holdfast serve --config-file /etc/holdfast/member.yaml\n"
   "holdfast serve --tls certs/m1 --name m1",
   Serve, {}, Family::kServe},
  {"proxy", "", 0, 0, "Run a proxy: the whole API, with no vote and no data.",
   "holdfast proxy --endpoints m1:2379,m2:2379,m3:2379\n"
   "holdfast proxy --endpoints m1:2379 --tls certs/proxy --listen-addr http://127.0.0.1:2379",
   Proxy, {}, Family::kProxy},
}; }
// clang-format on
}  // namespace holdfast::cli
