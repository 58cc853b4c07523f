#pragma once
#include <memory>
#include <optional>
#include <utility>

#include "core/base/enrolment/signer.h"
#include "core/server/base/local_member.h"
#include "core/state/hosts/stored.pb.h"

namespace holdfast {
inline constexpr ErrorKind kCannotSign{Code::kUnavailable,
                                       "holdfast: this member cannot issue certificates"};

Authority AuthorityOf(const holdfastpb::StoredAuthority& stored);
holdfastpb::StoredAuthority ToStored(const Authority& authority);

// A member's use of its Signer, whose slow work runs on another thread.
class Signing {
 public:
  explicit Signing(LocalMember& member) : member_(member) {}

  // Fails unless the member runs with --enrol. The rest may be used only if it does.
  Status Check() const;
  [[nodiscard]] const Signer& signer() const { return *member_.env.certificates->signer; }
  // The newest of the cluster's CAs whose key is here.
  [[nodiscard]] Result<Authority> NewestHeld() const;
  // Runs `then` once the state lists this cluster's CAs. If it does not yet, they are proposed.
  void AfterRecording(std::function<void(const Status&)> then);

  // Runs `work` with the signer, and then `then` with its result on this thread, unless the member
  // is gone. `work` must hold nothing that belongs to this thread.
  template <typename Work, typename Then>
  void Run(Work work, Then then) {
    const CertificateEnv& env = *member_.env.certificates;
    const auto result = std::make_shared<std::optional<decltype(work(*env.signer))>>();
    env.worker->Run([result, work, signer = env.signer] { result->emplace(work(*signer)); },
                    [this, alive = std::weak_ptr(alive_), result, then] {
                      if (alive.expired()) return;
                      then(**result);
                      member_.Wake();
                    });
  }

 private:
  LocalMember& member_;
  std::shared_ptr<const void> alive_ = std::make_shared<char>();
};
}  // namespace holdfast
