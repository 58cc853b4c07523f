#include <algorithm>
#include <vector>

#include "cli/common/console.h"
#include "cli/import/accounts.h"
#include "cli/import/importer.h"
#include "core/api/errors.h"
#include "core/api/etcd/cluster.pb.h"

namespace holdfast::cli::importing {
namespace {
// What each endpoint says to a caller with no certificate and no credentials.
Result<std::vector<Status>> AskWithoutCertificate(ClusterClient& cluster) {
  const Session& session = cluster.session();
  client::ClientOptions options = session.options;
  options.token = options.user = "";
  // Nothing secret is sent, and the cluster's ordinary client has verified the servers.
  tls::Options no_certificate;
  no_certificate.skip_verify = true;
  ConsoleLogger log(/*enabled=*/false);
  HOLDFAST_ASSIGN(const auto tls, tls::Context::Load(tls::Use::kClient, no_certificate, log));
  options.tls = tls;
  etcdserverpb::RangeRequest request;
  request.set_key(std::string(kZeroKey));
  request.set_count_only(true);
  request.set_serializable(true);
  std::vector<Status> answers;
  for (const Url& url : session.options.endpoints) {
    options.endpoints = {url};
    const auto answer =
        client::Client(session.loop, options).Ask(Method::kRange, request.SerializeAsString());
    answers.push_back(answer.ok() ? Status() : answer.error());
  }
  return answers;
}

bool ShowsCertificate(ClusterClient& cluster) {
  const auto& tls = cluster.session().options.tls;
  return tls != nullptr && !tls->client_certificate().empty();
}

// An endpoint that fails for any reason may be one that demands a certificate.
Result<bool> MayDemandCertificate(ClusterClient& cluster) {
  if (!ShowsCertificate(cluster)) return false;
  HOLDFAST_ASSIGN(const auto answers, AskWithoutCertificate(cluster));
  return !std::ranges::all_of(answers, &Status::ok);
}

// A timeout or a closed port proves nothing, so some endpoint must say that it wants a certificate.
Result<bool> SurelyDemandsCertificate(ClusterClient& cluster) {
  if (!ShowsCertificate(cluster)) return false;
  const auto list = cluster.Ask<etcdserverpb::MemberListResponse>(
      Method::kMemberList, etcdserverpb::MemberListRequest());
  HOLDFAST_TRY(list);
  for (const etcdserverpb::Member& member : list->members()) {
    for (const std::string& text : member.clienturls()) {
      if (const auto url = ParseUrl(text); !url.ok() || !url->tls) return false;
    }
  }
  HOLDFAST_ASSIGN(const auto answers, AskWithoutCertificate(cluster));
  const auto demands = [](const Status& answer) {
    return !answer.ok() && answer.error().detail.find("certificate") != std::string::npos;
  };
  return std::ranges::none_of(answers, &Status::ok) && std::ranges::any_of(answers, demands);
}
}  // namespace

Status CheckTargetIsGuarded(ClusterClient& source, ClusterClient& target) {
  HOLDFAST_ASSIGN(const bool target_auth, AuthIsOn(target));
  if (target_auth) return {};
  HOLDFAST_ASSIGN(const bool source_auth, AuthIsOn(source));
  if (source_auth) {
    return errors::kCannotImport.Because(
        "the source has auth on, and the target would show its keys to anyone; turn auth on there "
        "first, or add --allow-open-target");
  }
  HOLDFAST_ASSIGN(const bool source_certificate, MayDemandCertificate(source));
  if (!source_certificate) return {};
  HOLDFAST_ASSIGN(const bool target_certificate, SurelyDemandsCertificate(target));
  if (target_certificate) return {};
  return errors::kCannotImport.Because(
      "the source demands a client certificate, and the target would show its keys to anyone; turn "
      "auth on there or have it demand certificates too, or add --allow-open-target");
}
}  // namespace holdfast::cli::importing
