#pragma once
#include <map>
#include <optional>
#include <set>
#include <string>

#include "core/api/member_state.h"
#include "core/api/service.h"
#include "core/cluster/cluster_identity.h"
#include "core/env/member_options.h"
#include "core/peer/peer_transport.h"
#include "core/storage/identity_file.h"

namespace holdfast {
// How a member with an empty data directory gets into a cluster. It asks the members of
// --initial-cluster, whoever is behind --join and any cluster that pings its address, until one of
// them admits it.
//
// It founds a cluster only after it has listened for a while and no cluster has shown itself, to it
// or to another that waits with it. Then one founder is chosen:
// - With --initial-cluster, every listed member must be waiting. One with a restored backup founds,
//   or else the one whose name sorts first. List order may differ between members.
// - With --join, the nominees are those with --bootstrap or `holdfast cluster init`. Every
//   waiting member names the best nominee that it hears, and a nominee founds once nobody names
//   another. Somebody must answer at the --join name: silence there may hide a cluster.
class Bootstrap {
 public:
  // `stored` is what the identity file holds.
  Bootstrap(const MemberOptions& options, const Env& env, const storage::MemberIdentity& stored,
            Instant now);

  void OnMessage(Instant now, const Envelope& envelope);
  // Serves `holdfast cluster init`. The call ends once this member is in a cluster.
  void Init(Instant now, const CallPtr& call);
  // Returns when it next wants a turn.
  Instant Turn(Instant now);

  // Once it has an identity, Persist writes that with the first WAL file and any restored state.
  [[nodiscard]] const std::optional<storage::MemberIdentity>& identity() const { return identity_; }
  Status Persist();

  [[nodiscard]] const std::optional<Exit>& exit() const { return exit_; }
  [[nodiscard]] MemberState state() const {
    return request().cluster_exists() ? MemberState::kJoining : MemberState::kUnbootstrapped;
  }
  // Such as "waiting for "m2"".
  [[nodiscard]] std::string WaitingFor() const;

 private:
  static constexpr std::size_t kMaxContacts = 64;

  [[nodiscard]] const peer::JoinRequest& request() const { return own_.join_request(); }
  [[nodiscard]] bool forcing_new_cluster() const { return record_.predecessor() != 0; }
  [[nodiscard]] std::optional<std::string> CheckFounders() const;
  [[nodiscard]] Status CheckInit(const Call& call) const;
  void AddContact(const std::string& url);
  void OnPing(Instant now, ClusterId cluster, const peer::Ping& ping);
  void OnFounderRequest(Instant now, const peer::JoinRequest& other);
  void OnJoinerRequest(Instant now, const peer::JoinRequest& other);
  void ChooseNominee(Instant now, const peer::JoinRequest& other);
  void SetWillingToFound(bool willing);
  void ProbePredecessor();
  // Gives up the recovery if the old cluster has a leader.
  void OnPredecessor(Instant now, const std::string& url, bool has_leader);
  [[nodiscard]] bool MayFound(Instant now) const;
  void Found(Instant now);

  const MemberOptions& options_;
  const Env& env_;
  PeerTransport transport_;
  peer::BootstrapRecord record_;
  std::vector<Founder> founders_;  // In order of name.
  std::set<std::string> contacts_;
  Membership predecessor_;
  std::set<std::string> old_members_heard_;  // By URL.
  peer::PeerMessage own_;
  std::map<std::string, peer::JoinRequest> waiting_;  // The founders that have been heard, by name.
  peer::JoinRequest best_nominee_;
  Instant best_nominee_heard_;
  Duration listen_for_;
  Instant listening_since_ = kNever;  // Since then, nothing has spoken against founding.
  CallPtr init_call_;
  Instant init_deadline_;
  bool founded_ = false;
  std::optional<storage::MemberIdentity> identity_;
  std::optional<Exit> exit_;
  Instant next_ask_;
  Instant next_report_;
};

// Makes a member's directory an empty one that will ask `contacts` for a place, and never found a
// cluster. Its files are set aside at the next start.
Status PrepareToRejoin(const Env& env, const std::vector<std::string>& contacts);
}  // namespace holdfast
