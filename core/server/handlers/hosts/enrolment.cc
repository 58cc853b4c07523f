#include "core/server/handlers/hosts/enrolment.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/api/errors.h"
#include "core/api/parse.h"
#include "core/server/auth/audit.h"
#include "core/server/handlers/calls.h"
#include "core/state/hosts/enrolment_rules.h"
#include "core/usage/request_keys.h"

namespace holdfast {
namespace {
bool WithinRate(RateLimit& limit, std::int64_t rate, Instant now) {
  Identity anybody;
  anybody.quotas.rate = rate;
  return limit.Charge(anybody, now).ok();
}
}  // namespace

struct Enrolment::Attempt {
  Attempt(CallPtr enrol, std::shared_ptr<std::set<std::string>> all)
      : call(std::move(enrol)), under_way(std::move(all)) {
    under_way->insert(credentials().address);
  }
  ~Attempt() { under_way->erase(credentials().address); }
  Attempt(const Attempt&) = delete;
  Attempt& operator=(const Attempt&) = delete;

  [[nodiscard]] const Credentials& credentials() const { return *call->info().credentials; }

  CallPtr call;
  std::shared_ptr<std::set<std::string>> under_way;
  holdfastpb::EnrolRequest request{};
  holdfastpb::EnrolCommand command{};
  Authority authority{};  // To sign with.
  bool renewal = false;
};

void Enrolment::Serve(const CallPtr& call) {
  HOLDFAST_TRY_OR_FINISH(call, CheckFeatureLevel(Method::kEnrol, member_.status().feature_level));
  HOLDFAST_TRY_OR_FINISH(call, signing_.Check());
  if (under_way_->size() >= kMaxUnderWay || under_way_->contains(call->info().credentials->address))
    return call->Finish(errors::kTooManyRequests.Because("too many hosts are enrolling here"));
  const auto attempt = std::make_shared<Attempt>(call, under_way_);
  if (const Status read = Read(*attempt); !read.ok()) {
    if (!Throttle(*attempt)) End(*attempt, read.error());
    return;
  }
  signing_.AfterRecording([this, attempt](const Status& recorded) {
    HOLDFAST_TRY_OR_FINISH(attempt->call, recorded);
    Examine(attempt);
  });
}

Status Enrolment::Read(Attempt& attempt) const {
  const holdfastpb::EnrolRequest& request = attempt.request;
  if (attempt.call->request().size() > kMaxRequestBytes) return errors::kRequestTooLarge;
  HOLDFAST_TRY(ParseMessage(attempt.call->request(), attempt.request));
  if (attempt.credentials().enrolling_certificate.empty()) {
    return kEnrolmentRefused.Because(
        "a host must prove its key in the TLS handshake with a member, and not through a proxy");
  }
  const std::string& role = request.role();
  if (request.name().empty() || (role != kMemberRole && role != kProxyRole && role != kClientRole))
    return errors::kBadArgument.Because("a host needs a name, and a role that exists");
  HOLDFAST_TRY(signing_.signer().CheckNames(request.name(),
                                            {request.hosts().begin(), request.hosts().end()}));
  holdfastpb::EnrolCommand& command = attempt.command;
  command.set_name(request.name());
  command.set_role(role);
  command.set_address(std::string(WithoutPort(attempt.credentials().address)));
  if (request.token().empty()) return {};
  const TokenPrint print = PrintOf(request.token()).value_or(TokenPrint());
  command.set_token_id(TokenIdText(print.id));
  command.set_token_hash(print.hash);
  return {};
}

void Enrolment::Examine(const AttemptPtr& attempt) {
  const holdfastpb::StoredAuthorities all = member_.store.hosts.authorities();
  if (all.list().empty()) return attempt->call->Finish(kCannotSign);
  const Authority newest = AuthorityOf(*all.list().rbegin());
  signing_.Run([newest, shown = attempt->credentials().enrolling_certificate](
                   Signer& signer) { return signer.Examine(shown, newest); },
               [this, attempt, fingerprint = newest.fingerprint](const Result<Applicant>& found) {
                 if (!found.ok()) {
                   if (!Throttle(*attempt)) End(*attempt, found.error());
                   return;
                 }
                 holdfastpb::EnrolCommand& command = attempt->command;
                 command.set_key(found->key);
                 command.set_has_certificate(!found->self_signed);
                 const std::optional<CertificateTerms>& terms = found->certified;
                 if (terms && terms->name == command.name() && terms->role == command.role()) {
                   holdfastpb::Host& host = *command.mutable_certified();
                   host.set_authority(fingerprint);
                   host.set_valid_for(terms->lifetime / 1s);
                   host.mutable_hosts()->Assign(terms->hosts.begin(), terms->hosts.end());
                 }
                 Decide(attempt, /*current=*/false);
               });
}

void Enrolment::Decide(const AttemptPtr& attempt, bool current) {
  const CallPtr& call = attempt->call;
  if (call->done() || member_.RedirectIfUnable(*call)) return;
  const HostTable& table = member_.store.hosts;
  const Result<Authority> held = signing_.NewestHeld();
  HOLDFAST_TRY_OR_FINISH(call, held);
  if (attempt->request.needs_newest() &&
      held->fingerprint != table.authorities().list().rbegin()->fingerprint())
    return call->Finish(kCannotSign.Because("it has not received the newest CA's key yet"));
  attempt->authority = *held;
  holdfastpb::EnrolCommand& command = attempt->command;
  command.set_authority(held->fingerprint);
  command.set_now(member_.env.wall_time() / 1s);

  const auto grant = DecideEnrolment(table, member_.store.access.tables(), command);
  if (!grant.ok()) {
    if (current) return End(*attempt, grant.error());
    if (Throttle(*attempt)) return;
    // This member may not have heard of the token yet.
    return member_.ReadIndex([this, attempt](const Status& confirmed) {
      HOLDFAST_TRY_OR_FINISH(attempt->call, confirmed);
      Decide(attempt, /*current=*/true);
    });
  }
  const auto known = table.FindHost(command.name());
  attempt->renewal = known && known->host().key() == command.key();
  // Each is a write that no quota covers, and no host needs two in a second.
  if (attempt->renewal && known->host().expires_at() == grant->host.host().expires_at() &&
      Throttle(*attempt))
    return;
  const std::string request = command.SerializeAsString();
  member_.meter.Enter(*call, CallStage::kCommit);
  member_.consensus.Propose(EncodeCommand({Op::kEnrol, MemberPrincipal(), {}, {}, request}), call,
                            /*urgent=*/false, [this, attempt](const Result<Outcome>& outcome) {
                              if (!outcome.ok()) return End(*attempt, outcome.error());
                              holdfastpb::Host host;
                              HOLDFAST_TRY_OR_FINISH(attempt->call,
                                                     ParseMessage(outcome->body, host));
                              WriteAudit(*attempt, nullptr);
                              Sign(attempt, host);
                            });
}

// Only the log's answer says what the certificate may hold.
void Enrolment::Sign(const AttemptPtr& attempt, const holdfastpb::Host& host) {
  const bool member = host.role() == kMemberRole;
  CertificateTerms terms{
      host.name(), host.role(), {host.hosts().begin(), host.hosts().end()}, host.valid_for() * 1s};
  // The other voters outvote a clock that is far off.
  terms.now = member_.env.wall_time() / 1s;
  if (member) std::ranges::copy(attempt->request.hosts(), std::back_inserter(terms.hosts));
  signing_.Run(
      [terms, member, all = member_.store.hosts.authorities(), authority = attempt->authority,
       shown = attempt->credentials().enrolling_certificate](
          Signer& signer) -> Result<holdfastpb::EnrolResponse> {
        holdfastpb::EnrolResponse response;
        HOLDFAST_ASSIGN(*response.mutable_chain(), signer.Sign(shown, terms, authority));
        for (auto one = all.list().rbegin(); one != all.list().rend(); ++one) {
          response.mutable_authorities()->append(one->certificate());
          if (member) response.mutable_authority_keys()->append(signer.KeyOf(one->fingerprint()));
        }
        return response;
      },
      [this, attempt](Result<holdfastpb::EnrolResponse>& response) {
        HOLDFAST_TRY_OR_FINISH(attempt->call, response);
        response->set_now(member_.env.wall_time() / 1s);
        member_.Reply(*attempt->call, response->SerializeAsString());
      });
}

// Only refusals and repeats count, so that guessing keeps no host with a good token out.
bool Enrolment::Throttle(const Attempt& attempt) {
  if (refusals_by_address_.size() >= kMaxAddresses) refusals_by_address_.clear();
  RateLimit& own = refusals_by_address_[std::string(WithoutPort(attempt.credentials().address))];
  if (WithinRate(own, kRefusalsOfAddress, member_.now) &&
      WithinRate(refusals_, kRefusalsInAll, member_.now))
    return false;
  ++throttled_;
  if (member_.now >= next_throttle_line_) {
    next_throttle_line_ = member_.now + 1s;
    const Error counted = errors::kTooManyRequests.Because(
        fmt::format("{} attempts were turned away since the last such line", throttled_));
    WriteAudit(attempt, &counted);
    throttled_ = 0;
  }
  attempt.call->Finish(
      errors::kTooManyRequests.Because("too many enrolments were refused or repeated just now"));
  return true;
}

void Enrolment::End(const Attempt& attempt, const Error& error) {
  WriteAudit(attempt, &error);
  attempt.call->Finish(error);
}

void Enrolment::WriteAudit(const Attempt& attempt, const Error* error) {
  const holdfastpb::EnrolCommand& command = attempt.command;
  std::string request = fmt::format("role: {} key: {}", command.role(), command.key());
  if (!attempt.renewal && !command.token_id().empty()) request += " token: " + command.token_id();
  Audit(member_.env.audit, {.event = "enrol",
                            .user = command.name(),
                            .credentials = attempt.credentials(),
                            .action = attempt.renewal ? "Renew" : "Enrol",
                            .request = request,
                            .error = error});
}
}  // namespace holdfast
