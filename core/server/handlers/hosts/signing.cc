#include "core/server/handlers/hosts/signing.h"

#include "core/server/base/internal_commands.h"

namespace holdfast {
Authority AuthorityOf(const holdfastpb::StoredAuthority& stored) {
  return {stored.fingerprint(), stored.certificate(), stored.chain()};
}

holdfastpb::StoredAuthority ToStored(const Authority& authority) {
  holdfastpb::StoredAuthority stored;
  stored.set_fingerprint(authority.fingerprint);
  stored.set_certificate(authority.certificate);
  stored.set_chain(authority.chain);
  return stored;
}

Status Signing::Check() const {
  const CertificateEnv* env = member_.env.certificates;
  if (env != nullptr && env->signer != nullptr) return {};
  return Error(Code::kFailedPrecondition, std::string(kCannotSign.message),
               "it does not run with --enrol");
}

Result<Authority> Signing::NewestHeld() const {
  const holdfastpb::StoredAuthorities all = member_.store.hosts.authorities();
  for (auto one = all.list().rbegin(); one != all.list().rend(); ++one) {
    if (signer().Holds(one->fingerprint())) return AuthorityOf(*one);
  }
  return kCannotSign.Because("it has not received the CA's key yet");
}

void Signing::AfterRecording(std::function<void(const Status&)> then) {
  const ClusterId cluster = member_.status().cluster;
  if (member_.store.hosts.authorities().cluster_id() == Raw(cluster)) return then({});
  Run([](Signer& own) { return own.OwnAuthorities(); },
      [this, cluster, then = std::move(then)](const Result<std::vector<Authority>>& own) {
        if (!own.ok()) return then(kCannotSign.Because(own.error().ToString()));
        holdfastpb::StoredAuthorities all;
        all.set_cluster_id(Raw(cluster));
        for (const Authority& authority : *own) *all.add_list() = ToStored(authority);
        ProposeInternal(member_.consensus, Op::kRecordAuthorities, all.SerializeAsString(), {},
                        [then](const Result<Outcome>& outcome) {
                          then(outcome.ok() ? Status() : outcome.error());
                        });
      });
}
}  // namespace holdfast
