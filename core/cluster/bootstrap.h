#pragma once
#include <map>
#include <optional>
#include <set>
#include <string>

#include "core/replication/context.h"

namespace holdfast {
// How a member with an empty data directory gets an identity. It asks the members of
// --initial-cluster, or whoever is behind --join, until one of them welcomes it.
//
// A cluster is founded only when it is sure that there is none already. With --initial-cluster,
// that is when all who are listed turn out to be asking too. A head count behind one name proves
// nothing, so with --join it takes an operator's word: --bootstrap, or `holdfast cluster init`.
class Bootstrap {
 public:
  // `unborn` is what the identity file holds.
  Bootstrap(const MemberOptions& options, const Env& world, const storage::MemberIdentity& unborn,
            Instant now);

  void OnMessage(const Envelope& envelope);
  // Returns when it next wants a turn.
  Instant Turn(Instant now);
  // For `holdfast cluster init`.
  Status FoundNow();

  // Once it has an identity, Settle puts that on disk with all that goes with it.
  [[nodiscard]] const std::optional<storage::MemberIdentity>& identity() const { return identity_; }
  Status Settle();

  [[nodiscard]] const std::optional<Exit>& exit() const { return exit_; }
  // Such as "waiting for "m2"".
  [[nodiscard]] std::string Awaited() const;

 private:
  static constexpr std::size_t kMaxContacts = 64;

  [[nodiscard]] std::optional<std::string> CheckFounders() const;
  void OnInquiry(const peer::Inquiry& inquiry);
  [[nodiscard]] bool MayFound(Instant now) const;
  void Found();

  const MemberOptions& options_;
  const Env& world_;
  PeerTransport post_;
  peer::BootstrapRecord charter_;
  std::vector<Founder> founders_;  // In order of name.
  std::set<std::string> contacts_;
  peer::PeerMessage own_;
  std::map<std::string, peer::Inquiry> asking_;  // By founder's name.
  bool cluster_exists_ = false;
  std::optional<storage::MemberIdentity> identity_;
  std::optional<Exit> exit_;
  Instant started_;
  Instant next_inquiry_;
  Instant next_report_;
};

// Makes a member's directory an empty one that will ask to join. Its files are set aside at the
// next start.
Status PrepareToRejoin(const Env& world, const std::vector<std::string>& contacts);
}  // namespace holdfast
