// The commands that create and revoke long-lived tokens.
#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <fmt/core.h>

#include <algorithm>

#include "core/api/errors.h"
#include "core/base/logger.h"
#include "core/state/apply/handlers.h"

namespace holdfast {
namespace {
constexpr std::int64_t kMaxSeconds = 9'000'000'000;
constexpr std::size_t kMaxLabelBytes = 128;
// A tenant that has this many cannot give itself another. Root can.
constexpr std::size_t kMaxOwnTokens = 100;

Token NewToken(const ApplyContext& context, std::string_view user, std::int64_t ttl) {
  Secrets secrets = DecodeSecrets(context.command.extra);
  return {std::string(user), std::move(secrets.token.hash),
          ttl == 0 ? ClusterTime::max() : context.entry.clock + std::chrono::seconds(ttl),
          secrets.time.value_or(0)};
}

// Returns its id.
std::string SaveToken(ApplyContext& context, Token token) {
  const std::uint64_t id = DecodeSecrets(context.command.extra).token.id;
  context.store.access.PutToken(id, std::move(token));
  return TokenIdText(id);
}

Status AnswerWithToken(ApplyContext& context, Token token) {
  holdfastpb::TokenResponse response;
  response.set_token_id(SaveToken(context, std::move(token)));
  context.body = response.SerializeAsString();
  return {};
}

// Below feature level 5, only root manages tokens.
Status CheckMayManageTokens(const ApplyContext& context) {
  if (context.who.root || DecodeSecrets(context.command.extra).time) return {};
  return errors::kPermissionDenied;
}

Status CheckLabel(const std::string& label) {
  if (label.size() <= kMaxLabelBytes && std::ranges::none_of(label, absl::ascii_iscntrl)) return {};
  return errors::kBadArgument.Because(
      fmt::format("a label is at most {} bytes, with no control characters", kMaxLabelBytes));
}

// A tenant's new token ends no later than the one with which it asks. A password or a certificate
// gets none, as the token would outlast a change of the password or the certificate's end.
Status LimitToCaller(const ApplyContext& context, bool rotates, Token& token) {
  const Principal& caller = context.command.principal;
  if (caller.proof != Proof::kToken) {
    return errors::kPermissionDenied.Because(
        "a tenant needs one of its long-lived tokens to create another");
  }
  const Token& shown = context.store.access.tables().tokens.at(caller.serial);
  token.expires = std::min(token.expires, shown.expires);
  token.issued_by = caller.serial;
  if (rotates && token.label.empty()) token.label = shown.label;
  return {};
}

// The tokens that a rotation to `successor` ends.
std::vector<std::uint64_t> ReplacedBy(const Access& access, const Token& successor) {
  std::vector<std::uint64_t> ids;
  for (const std::uint64_t id : access.TokensOf(successor.user)) {
    const Token& token = access.tables().tokens.at(id);
    if (!successor.label.empty() && token.label != successor.label) continue;
    if (token.read_only || !successor.read_only) ids.push_back(id);
  }
  return ids;
}

void EndAfter(ApplyContext& context, const std::vector<std::uint64_t>& ids, std::int64_t seconds) {
  Access& access = context.store.access;
  const ClusterTime end = context.entry.clock + std::chrono::seconds(seconds);
  for (const std::uint64_t id : ids) {
    Token token = access.tables().tokens.at(id);
    if (seconds == 0) {
      access.EraseToken(id);
    } else if (token.expires > end) {
      token.expires = end;
      access.PutToken(id, std::move(token));
    }
  }
}
}  // namespace

Status CheckTokenSeconds(std::int64_t seconds) {
  if (seconds >= 0 && seconds <= kMaxSeconds) return {};
  return errors::kBadArgument.Because(fmt::format("a time is 0 to {} seconds", kMaxSeconds));
}

std::string AddToken(ApplyContext& context, std::string_view user, std::int64_t ttl) {
  return SaveToken(context, NewToken(context, user, ttl));
}

Status ApplyAuthInit(ApplyContext& context) {
  Access& access = context.store.access;
  if (access.tables().enabled) {
    return errors::kAuthAlreadyOn.Because("`holdfast token create root` gives another root token");
  }
  Secrets secrets = DecodeSecrets(context.command.extra);
  access.Enable(std::move(secrets.signing_key));
  User root = UserOrNew(access, kRoot);
  root.roles.emplace(kRoot);
  root.serial = access.Revise();
  if (!secrets.password_hash.empty()) root.password_hash = std::move(secrets.password_hash);
  access.PutUser(std::string(kRoot), std::move(root));
  return AnswerWithToken(context, NewToken(context, kRoot, 0));
}

Status ApplyTokenCreate(ApplyContext& context, const holdfastpb::TokenCreateRequest& request) {
  Access& access = context.store.access;
  HOLDFAST_TRY(CheckMayManageTokens(context));
  HOLDFAST_TRY(CheckTokenSeconds(request.ttl()));
  HOLDFAST_TRY(CheckTokenSeconds(request.overlap()));
  if (!access.tables().users.contains(request.user())) return errors::kUserNotFound;
  Token token = NewToken(context, request.user(), request.ttl());
  if (DecodeSecrets(context.command.extra).time) {
    HOLDFAST_TRY(CheckLabel(request.label()));
    token.label = request.label();
    token.read_only = request.read_only();
  }
  if (!context.who.root) HOLDFAST_TRY(LimitToCaller(context, request.rotate(), token));

  std::vector<std::uint64_t> replaced;
  if (request.rotate()) replaced = ReplacedBy(access, token);
  if (!context.who.root) {
    // Otherwise a token in its overlap could, by rotating again, end its own successor.
    const auto& tokens = access.tables().tokens;
    const ClusterTime limit = tokens.at(token.issued_by).expires;
    std::erase_if(replaced, [&](std::uint64_t id) { return tokens.at(id).expires > limit; });
  }
  const auto reads_only = [&](std::uint64_t id) { return access.tables().tokens.at(id).read_only; };
  // Whoever holds the old ones gets the new one, and must not gain by it.
  token.read_only |= !replaced.empty() && std::ranges::all_of(replaced, reads_only);
  const std::size_t ending = request.overlap() == 0 ? replaced.size() : 0;
  if (!context.who.root && access.TokensOf(token.user).size() - ending >= kMaxOwnTokens) {
    return errors::kOverQuota.Because(fmt::format(
        "tenant {} may give itself {} tokens; revoke some", Quoted(token.user), kMaxOwnTokens));
  }
  access.Revise();
  EndAfter(context, replaced, request.overlap());
  return AnswerWithToken(context, std::move(token));
}

Status ApplyTokenRevoke(ApplyContext& context, const holdfastpb::TokenRevokeRequest& request) {
  Access& access = context.store.access;
  HOLDFAST_TRY(CheckMayManageTokens(context));
  if (request.all() != request.token_id().empty()) {
    return errors::kBadArgument.Because("name one token to revoke, or ask for all");
  }
  if (!access.tables().users.contains(request.user())) return errors::kUserNotFound;
  holdfastpb::TokenRevokeResponse response;
  if (request.all()) {
    User user = access.tables().users.at(request.user());
    user.serial = access.Revise();
    access.PutUser(request.user(), std::move(user));
    response.set_revoked(static_cast<std::int64_t>(access.EraseTokensOf(request.user())));
  } else {
    std::uint64_t id = 0;
    if (!absl::SimpleHexAtoi(request.token_id(), &id) || TokenIdText(id) != request.token_id() ||
        !access.TokensOf(request.user()).contains(id)) {
      return errors::kTokenNotFound.Because(
          fmt::format("user {} has no token with that id", Quoted(request.user())));
    }
    access.Revise();
    access.EraseToken(id);
    response.set_revoked(1);
  }
  context.body = response.SerializeAsString();
  return {};
}
}  // namespace holdfast
