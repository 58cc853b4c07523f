#include "cli/enrol/renewer.h"

#include <absl/time/clock.h>
#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "cli/common/command.h"
#include "core/api/etcd/cluster.pb.h"
#include "core/api/hosts/hosts.pb.h"
#include "core/api/node.pb.h"
#include "core/api/parse.h"
#include "core/auth/secrets.h"
#include "core/base/enrolment/token.h"
#include "core/client/endpoint.h"

namespace holdfast::cli {
namespace {
constexpr Duration kShortestPause = 200ms;
constexpr Duration kLongestPause = 30s;
// Over which the proxies spread their renewals when the CAs change.
constexpr Duration kLongestSpread = 10s;
constexpr Duration kLongestAnswer = 10s;
constexpr Duration kCheckPeriod = 10s;
// Between the renewals that being cut off leads to, as that can have many other causes.
constexpr Duration kDoubtPeriod = 10min;
// A member that starts cannot be answered for a few seconds, which is worth no warning.
constexpr int kQuietRounds = 6;

Duration SinceEpoch() { return Duration(absl::ToUnixMicros(absl::Now())); }

// Asking again, or asking another member, will not change it.
bool IsRefusal(const Error& error) {
  return error.code == Code::kPermissionDenied || error.code == Code::kInvalidArgument;
}

bool IsWrongClock(const Error& error) { return error.code == Code::kOutOfRange; }

// A member that holds the CA's key does not let its certificate end while the cluster is down.
bool MustSignOwn(const tls::Holdings& held) {
  const std::int64_t now = SinceEpoch() / 1s;
  return held.can_sign &&
         (!held.UsableAt(now) || (held.expires_at - now) * 1s <= held.lifetime / 3);
}

Result<tls::Holdings> StoreAnswer(tls::HostFolder& folder,
                                  const holdfastpb::EnrolResponse& answer) {
  const Status stored = folder.Store(answer.chain(), answer.authorities(), answer.authority_keys());
  if (stored.ok()) return folder.Read();
  if (stored.error().code != Code::kOutOfRange)
    return Error(Code::kInternal, "cannot keep the new certificate", stored.error().ToString());
  return Error(
      Code::kOutOfRange, "wrong clock",
      fmt::format("it is {} on this host and {} on the member; set the clock that is wrong",
                  TimeText(SinceEpoch() / 1s), TimeText(answer.now())));
}
}  // namespace

std::string TimeText(std::int64_t seconds) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", absl::FromUnixSeconds(seconds),
                          absl::UTCTimeZone());
}

struct Renewer::Prepared {
  Status status;
  tls::Holdings held;
  bool signed_own = false;
  std::shared_ptr<tls::Context> dialler;
  std::vector<Url> endpoints;
};

Result<std::unique_ptr<Renewer>> Renewer::Open(Loop& loop, Logger& log, RenewerOptions options) {
  std::string secret;
  if (!options.token.empty()) {
    const auto token = EnrolTokenText::Parse(options.token);
    const auto print = token ? PrintOf(token->secret) : std::nullopt;
    if (!print)
      return UsageError("--enrol-token is not a token from `holdfast enrol-token create`");
    secret = token->secret;
    options.host.pin = token->authority;
    options.host.token_id = TokenIdText(print->id);
  }
  HOLDFAST_ASSIGN(auto folder, tls::HostFolder::Open(options.host, options.crl_file));
  HOLDFAST_ASSIGN(auto held, folder->Read());
  if (held.authorities.empty() && secret.empty()) {
    return UsageError(fmt::format(
        "{} has no CA, so this host needs an --enrol-token{}", Quoted(options.host.folder()),
        options.host.role == kMemberRole
            ? "; only for a cluster's first member, run `holdfast cert init` on that folder"
            : ""));
  }
  return std::unique_ptr<Renewer>(
      new Renewer(loop, log, std::move(options), secret, std::move(folder), std::move(held)));
}

Renewer::Renewer(Loop& loop, Logger& log, RenewerOptions options, std::string secret,
                 std::unique_ptr<tls::HostFolder> folder, tls::Holdings held)
    : loop_(loop),
      log_(log),
      options_(std::move(options)),
      secret_(std::move(secret)),
      folder_(std::move(folder)),
      held_(std::move(held)),
      random_(std::random_device()()),
      renew_at_percent_(33 + static_cast<std::int64_t>(random_.Next() % 18)) {}

Renewer::~Renewer() {
  if (call_) call_->Cancel();
  if (member_list_) member_list_->Cancel();
  if (health_) health_->Cancel();
}

Status Renewer::RenewNow() { return RunLoop(Mode::kOneRound); }

Status Renewer::EnsureCertificate() {
  if (MustSignOwn(held_)) {
    HOLDFAST_TRY(folder_->SignOwn());
    HOLDFAST_ASSIGN(held_, folder_->Read());
  }
  if (held_.UsableAt(SinceEpoch() / 1s)) return {};
  if (held_.fit) {
    log_.Warn(fmt::format(
        "the certificate is valid from {} to {}, and it is {}; asking for another",
        TimeText(held_.valid_from), TimeText(held_.expires_at), TimeText(SinceEpoch() / 1s)));
  }
  return RunLoop(Mode::kUntilUsable);
}

Status Renewer::RunLoop(Mode mode) {
  mode_ = mode;
  outcome_.reset();
  timer_.Set(Now());
  while (!outcome_) loop_.Run();
  return *outcome_;
}

void Renewer::Start(Service& own, std::function<void()> on_stored) {
  mode_ = Mode::kForEver;
  own_ = &own;
  if (options_.host.role == kMemberRole) member_ = &own;
  on_stored_ = std::move(on_stored);
  Schedule();
}

void Renewer::SetAuthorities(std::vector<std::string> fingerprints) {
  if (authorities_ == fingerprints) return;
  authorities_ = std::move(fingerprints);
  if (mode_ != Mode::kForEver || NeedsCertificate()) return;
  // The members go first, as only those with the new key can serve the rest.
  const Duration spread = member_ != nullptr ? 0s : std::min(held_.lifetime / 10, kLongestSpread);
  fruitless_rounds_ = 0;
  next_round_ = Now() + random_.Between(Duration(), std::max(spread, Duration(1)));
  Schedule();
}

void Renewer::SetMembers(const std::vector<std::string>& client_urls) {
  if (client_urls.empty()) return;
  members_.clear();
  for (const std::string& text : client_urls) {
    if (const Result<Url> url = ParseUrl(text); url.ok()) members_.push_back(*url);
  }
}

Duration Renewer::TimeToRenewal() const {
  return held_.expires_at * 1s - held_.lifetime / 100 * (100 - renew_at_percent_) - SinceEpoch();
}

bool Renewer::NeedsCertificate() const {
  return !held_.UsableAt(SinceEpoch() / 1s) || TimeToRenewal() <= 0s || held_.new_token ||
         !registered_;
}

bool Renewer::NeedsNewestAuthority() const {
  if (authorities_.empty()) return false;
  return held_.authorities != authorities_ || held_.issuer != authorities_.back() ||
         (member_ != nullptr && !held_.holds_newest_key);
}

// The wall clock may jump, so the timer is never set far ahead.
void Renewer::Schedule() {
  if (in_round_) return;
  const bool due = mode_ != Mode::kForEver || NeedsCertificate() || NeedsNewestAuthority();
  timer_.Set(due ? std::max(next_round_, Now()) : Now() + std::min(TimeToRenewal(), kCheckPeriod));
}

void Renewer::OnTimer() {
  if (mode_ == Mode::kForEver && !NeedsCertificate() && !NeedsNewestAuthority()) {
    problem_.clear();
    CheckInTouch();
    return Schedule();
  }
  in_round_ = true;
  targets_.reset();
  failure_.reset();
  if (member_ != nullptr) ListMembers();
  Prepare();
}

// A host that the cluster has stopped trusting is told nothing, so it has to ask.
void Renewer::CheckInTouch() {
  if (health_) health_->Cancel();
  if (Now() < next_doubt_) return;
  health_ = std::make_shared<UnaryCall>(InfoFor(Method::kHealth, WithToken("")), "", [this] {
    const auto health = Parsed<holdfastpb::HealthResponse>(health_->answer());
    if (health_->status().ok() && health.ok() && health->problem().empty()) return;
    next_doubt_ = Now() + kDoubtPeriod;
    registered_ = false;
    Schedule();
  });
  own_->Serve(health_);
}

void Renewer::ListMembers() {
  if (member_list_) member_list_->Cancel();
  member_list_ =
      std::make_shared<UnaryCall>(InfoFor(Method::kMemberList, WithToken("")), "", [this] {
        etcdserverpb::MemberListResponse list;
        if (!member_list_->status().ok() || !list.ParseFromString(member_list_->answer())) return;
        std::vector<std::string> urls;
        for (const etcdserverpb::Member& member : list.members())
          std::ranges::copy(member.clienturls(), std::back_inserter(urls));
        SetMembers(urls);
      });
  member_->Serve(member_list_);
}

void Renewer::Prepare() {
  const auto prepared = std::make_shared<Prepared>();
  const auto prepare = [this, prepared, first = !targets_, may_sign = asked_in_vain_]() -> Status {
    HOLDFAST_ASSIGN(prepared->held, folder_->Read());
    if (may_sign && MustSignOwn(prepared->held)) {
      HOLDFAST_TRY(folder_->SignOwn());
      prepared->signed_own = true;
      HOLDFAST_ASSIGN(prepared->held, folder_->Read());
    }
    HOLDFAST_ASSIGN(prepared->dialler, folder_->Dialler(log_));
    if (first) prepared->endpoints = options_.endpoints();
    return {};
  };
  worker_->Run(
      [prepared, prepare] { prepared->status = prepare(); },
      [this, prepared] { prepared->status.ok() ? Ask(*prepared) : EndRound(prepared->status); });
}

void Renewer::Ask(Prepared& prepared) {
  held_ = std::move(prepared.held);
  if (prepared.signed_own) {
    registered_ = false;
    log_.Warn(
        "the cluster has not renewed this member's certificate in time, so it signed its own");
    if (on_stored_) on_stored_();
  }
  if (!targets_) {
    auto& targets = targets_.emplace();
    std::ranges::copy(members_, std::back_inserter(prepared.endpoints));
    for (const Url& url : prepared.endpoints) {
      if (!url.tls || std::ranges::count(targets, std::optional(url)) > 0) continue;
      targets.emplace_back(url);
      std::swap(targets.back(), targets[random_.Next() % targets.size()]);
    }
    if (member_ != nullptr) targets.emplace_back();
    if (targets.empty())
      return EndRound(
          Error(Code::kUnavailable, "no member's address is known; give --enrol-endpoints"));
  }
  const std::optional<Url> target = targets_->back();
  targets_->pop_back();

  holdfastpb::EnrolRequest request;
  request.set_name(options_.host.name());
  request.set_role(options_.host.role);
  request.set_token(secret_);
  request.mutable_hosts()->Assign(options_.host.hosts.begin(), options_.host.hosts.end());
  request.set_needs_newest(mode_ == Mode::kForEver && !NeedsCertificate());
  const auto credentials = std::make_shared<Credentials>();
  if (target) {
    prepared.dialler->Revoke(revoked_);
    endpoint_ = client::OpenEndpoint(loop_, {.url = *target, .tls = prepared.dialler});
  } else {
    credentials->enrolling_certificate = prepared.dialler->client_certificate();
    credentials->address = "local";
  }
  // The answer is taken up in a turn of its own, as it may come from inside the member.
  call_ =
      std::make_shared<UnaryCall>(InfoFor(Method::kEnrol, credentials), request.SerializeAsString(),
                                  [this] { answer_timer_.Set(Now()); });
  const Duration patience = mode_ == Mode::kForEver
                                ? std::clamp<Duration>(held_.lifetime / 8, 1s, kLongestAnswer)
                                : kLongestAnswer;
  answer_timer_.Set(Now() + patience);
  (target ? *endpoint_ : *member_).Serve(call_);
}

void Renewer::OnAnswer() {
  const std::shared_ptr<UnaryCall> call = std::move(call_);
  const bool answered = call->done();
  call->Cancel();
  endpoint_.reset();
  if (!answered) return OnFailure({Code::kDeadlineExceeded, "a member did not answer in time"});
  if (!call->status().ok()) return OnFailure(call->status().error());
  const auto answer = Parsed<holdfastpb::EnrolResponse>(call->answer());
  if (!answer.ok()) return OnFailure({Code::kInternal, answer.error().ToString()});
  const auto stored = std::make_shared<std::optional<Result<tls::Holdings>>>();
  worker_->Run([this, stored, answer] { stored->emplace(StoreAnswer(*folder_, *answer)); },
               [this, stored] {
                 if (!(*stored)->ok()) return OnFailure((*stored)->error());
                 held_ = (*stored)->value();
                 registered_ = true;
                 log_.Info(fmt::format("TLS: the cluster has issued a certificate to {}, until {}",
                                       Quoted(options_.host.name()), TimeText(held_.expires_at)));
                 if (on_stored_) on_stored_();
                 EndRound({});
               });
}

// What a member said tells more than the silence of the others.
void Renewer::OnFailure(const Error& error) {
  if (IsRefusal(error)) return EndRound(error);
  if (!failure_ || *failure_ == errors::kNotSent || IsWrongClock(error)) failure_ = error;
  // A certificate that has ended all at once points to the clock, so all the members are heard.
  if (held_.UsableAt(SinceEpoch() / 1s)) asked_in_vain_ = !IsWrongClock(*failure_);
  targets_->empty() ? EndRound(*failure_) : Prepare();
}

void Renewer::EndRound(const Status& status) {
  in_round_ = false;
  const bool refused = !status.ok() && IsRefusal(status.error());
  const bool wrong_clock = !status.ok() && IsWrongClock(status.error());
  asked_in_vain_ = !status.ok() && !wrong_clock;
  if (mode_ == Mode::kOneRound || (mode_ == Mode::kUntilUsable && (status.ok() || refused))) {
    outcome_ = status;
    fruitless_rounds_ = 0;
    problem_.clear();
    return loop_.Stop();
  }
  // A clock that is far ahead, or a member that lags, can leave a renewal due that has succeeded.
  const bool settled = status.ok() && !NeedsCertificate() && !NeedsNewestAuthority();
  fruitless_rounds_ = settled ? 0 : std::min(fruitless_rounds_ + 1, 16);
  if (!status.ok() && (refused || wrong_clock || mode_ != Mode::kForEver || TimeToRenewal() <= 0s ||
                       fruitless_rounds_ > kQuietRounds)) {
    const std::string problem = status.error().ToString();
    if (std::exchange(problem_, problem) != problem)
      log_.Warn("TLS: cannot get a certificate, and will try again: " + problem);
  }
  if (status.ok()) problem_.clear();
  Duration pause = refused ? kLongestPause : kShortestPause * (1 << fruitless_rounds_) / 2;
  pause = std::min(pause, held_.fit ? std::clamp(held_.lifetime / 10, kShortestPause, kLongestPause)
                                    : kLongestPause);
  next_round_ = Now() + random_.Between(pause / 2, pause);
  Schedule();
}
}  // namespace holdfast::cli
