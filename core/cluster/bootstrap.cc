#include "core/cluster/bootstrap.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/api/errors.h"
#include "core/api/node.pb.h"
#include "core/api/parse.h"
#include "core/auth/secrets.h"
#include "core/base/checksum.h"
#include "core/cluster/join_proof.h"
#include "core/cluster/profile.h"
#include "core/peer/peer_urls.h"
#include "core/storage/files.h"
#include "core/storage/snapshot_file.h"
#include "core/storage/wal.h"

namespace holdfast {
namespace {
constexpr Duration kAskInterval = 25ms;
constexpr Duration kJoinInterval = 200ms;
// If the directory was wiped, its old cluster pings this address within this time. The cluster may
// first have to give up on a connection to the machine that was here before.
constexpr Duration kListenFor = 2500ms;
// On loopback the old connection is reset at once, and the next dial follows within 200 ms.
constexpr Duration kListenForOnLoopback = 500ms;
// Enough for several rounds of requests at the --join name.
constexpr Duration kListenForNominees = 1500ms;
// Enough for the old members to elect a leader, if they are a majority.
constexpr Duration kListenForElection = 3s;
constexpr Duration kForgetNomineeAfter = 1s;
constexpr Duration kInitTimeout = 8s;

std::uint64_t ChecksumOf(const std::vector<Founder>& founders) {
  std::string bytes;
  for (const Founder& founder : founders) {
    AppendSized(bytes, founder.name);
    for (const std::string& url : founder.peer_urls) AppendSized(bytes, url);
  }
  return Checksum(bytes);
}

// A member's name among the founders. Those that DNS has listed are named by their URLs.
std::string ListedName(const std::vector<Founder>& founders, const std::string& name,
                       const std::string& url) {
  return std::ranges::count(founders, url, &Founder::name) == 1 ? url : name;
}

std::string ListedName(const std::vector<Founder>& founders, const MemberOptions& own) {
  return ListedName(founders, own.name, own.peer_urls.front());
}

// Of a directory that is in no cluster.
Status WriteWaitingIdentity(const Env& env, const peer::BootstrapRecord& record) {
  storage::MemberIdentity identity;
  identity.directory = env.RandomId();
  identity.bootstrap_record = record.SerializeAsString();
  return storage::WriteIdentity(env.files, identity);
}
}  // namespace

Bootstrap::Bootstrap(const MemberOptions& options, const Env& env,
                     const storage::MemberIdentity& stored, Instant now)
    : options_(options),
      env_(env),
      transport_(env.network, ClusterId{}, kNoMember),
      founders_(options.initial_cluster),
      listen_for_(!OnLoopback(options)   ? kListenFor
                  : options.join.empty() ? kListenForOnLoopback
                                         : kListenForNominees),
      next_report_(now + 1s) {
  if (!record_.ParseFromString(stored.bootstrap_record))
    exit_ = {ExitCode::kDiskFailed, "identity is damaged"};
  if (founders_.empty() || forcing_new_cluster()) founders_ = {{options.name, options.peer_urls}};
  std::ranges::sort(founders_, {}, &Founder::name);
  for (Founder& founder : founders_) {
    std::ranges::sort(founder.peer_urls);
    if (founder.name != ListedName(founders_, options))
      contacts_.insert(founder.peer_urls.begin(), founder.peer_urls.end());
  }
  contacts_.insert(record_.contacts().begin(), record_.contacts().end());
  if (founders_.size() == 1 && (options.join.empty() || forcing_new_cluster()))
    listening_since_ = now;
  if (const auto old = Membership::Decode(record_.predecessor_members())) {
    // A copy that is served at another address replaces nothing.
    const MemberInfo* survivor = old->Find(MemberId{record_.survivor()});
    if (survivor != nullptr && FindByUrls(*old, options.peer_urls) != survivor) {
      record_.clear_predecessor_members();
    } else {
      predecessor_ = *old;
    }
  }

  peer::JoinRequest& own = *own_.mutable_join_request();
  own.mutable_peer_urls()->Assign(options.peer_urls.begin(), options.peer_urls.end());
  *own.mutable_profile() = ToMessage(ProfileOf(options));
  own.set_directory(stored.directory);
  own.set_token(Checksum(options.initial_cluster_token));
  own.set_cluster_exists(!forcing_new_cluster() &&
                         (options.existing_cluster || !record_.contacts().empty() ||
                          (record_.cluster_exists() && !options.join.empty())));
  if (!own.cluster_exists() && (!options.self_managed() || founders_.size() > 1))
    own.set_founders(ChecksumOf(founders_));
  own.set_seed(record_.seed());
  own.set_seed_index(record_.seed_index());
  // A listed founder asks only for its own place.
  own.set_join(options.self_managed() &&
               (options.initial_cluster.empty() || !record_.contacts().empty()));
  own.set_join_proof(JoinProof(options.join_token, own));
  own.set_bootstrap(options.bootstrap);
  if (const auto problem = CheckFounders()) exit_ = {ExitCode::kRefused, *problem};
}

std::optional<std::string> Bootstrap::CheckFounders() const {
  const auto listed = std::ranges::find(founders_, ListedName(founders_, options_), &Founder::name);
  if (listed == founders_.end()) {
    return "--initial-cluster does not list this member's --name, " + Quoted(options_.name);
  }
  if (!std::ranges::is_permutation(listed->peer_urls, options_.peer_urls)) {
    return "--initial-cluster gives " + Quoted(options_.name) +
           " other URLs than --initial-advertise-peer-urls does";
  }
  if (founders_.size() > Membership::kMaxVoters && !request().cluster_exists()) {
    return "--initial-cluster lists more than nine members";
  }
  if (request().cluster_exists() && contacts_.empty() && options_.join.empty()) {
    return "--initial-cluster-state is \"existing\", but --initial-cluster lists no other member";
  }
  return std::nullopt;
}

void Bootstrap::AddContact(const std::string& url) {
  if (contacts_.size() < kMaxContacts) contacts_.insert(url);
}

void Bootstrap::OnMessage(Instant now, const Envelope& envelope) {
  const peer::PeerMessage& message = envelope.message;
  const std::uint64_t directory = request().directory();
  if (identity_ || exit_) return;
  if (message.has_join_request() && !message.join_request().peer_urls().empty() &&
      !forcing_new_cluster()) {
    message.join_request().join() ? OnJoinerRequest(now, message.join_request())
                                  : OnFounderRequest(now, message.join_request());
  } else if (message.has_ping()) {
    OnPing(now, envelope.cluster, message.ping());
  } else if (message.has_cluster_descriptor() && forcing_new_cluster() &&
             Raw(envelope.cluster) == record_.predecessor()) {
    OnPredecessor(now, message.cluster_descriptor().url(),
                  message.cluster_descriptor().has_leader());
  } else if (message.has_join_response() && message.join_response().directory() == directory) {
    const peer::JoinResponse& response = message.join_response();
    peer::BootstrapRecord record;
    if (response.member() == 0 || !record.ParseFromString(response.bootstrap_record()) ||
        !Membership::Decode(record.founders()))
      return;
    identity_ = {directory, response.bootstrap_record(), ClusterId{response.cluster()},
                 MemberId{response.member()}};
  } else if (message.has_refusal() && message.refusal().directory() == directory) {
    if (message.refusal().reason() == peer::Refusal::NOT_YET) {
      own_.mutable_join_request()->set_cluster_exists(true);
      record_.set_cluster_exists(true);
      return;
    }
    exit_ = {ExitCode::kRefused,
             "the cluster refuses this member: " + Quoted(message.refusal().text())};
    if (!record_.cluster_exists() || options_.join.empty()) return;
    // Or else, with --bootstrap, it could found a second cluster when it next starts.
    const Status saved = WriteWaitingIdentity(env_, record_);
    if (!saved.ok()) exit_ = {ExitCode::kDiskFailed, saved.error().message};
  }
}

void Bootstrap::OnPing(Instant now, ClusterId cluster, const peer::Ping& ping) {
  const bool has_leader = ping.has_leader() || ping.election() > 0;
  if (forcing_new_cluster() && (!has_leader || Raw(cluster) == record_.predecessor())) {
    OnPredecessor(now, ping.url(), has_leader);
  } else if (ping.token() == 0 || ping.token() == request().token()) {
    // A cluster with another token only had this address before.
    own_.mutable_join_request()->set_cluster_exists(true);
    AddContact(ping.url());
  }
}

void Bootstrap::OnPredecessor(Instant now, const std::string& url, bool has_leader) {
  if (!has_leader) {
    // Each old member that appears may complete a majority.
    if (old_members_heard_.size() < kMaxContacts && old_members_heard_.insert(url).second) {
      listening_since_ = now;
      listen_for_ = kListenForElection;
    }
    return;
  }
  exit_ = {ExitCode::kRejoin,
           "the cluster that was to be recovered still has a leader, so this member joins it "
           "again. Its old files are kept as damaged-*"};
  Status status = PrepareToRejoin(env_, {url});
  if (status.ok()) status = env_.files.Remove(storage::kSeedName);
  if (!status.ok()) exit_ = {ExitCode::kDiskFailed, status.error().message};
}

void Bootstrap::OnFounderRequest(Instant now, const peer::JoinRequest& other) {
  const std::string name = ListedName(founders_, other.profile().name(), other.peer_urls(0));
  const peer::JoinRequest& own = request();
  if (own.founders() == 0 || other.directory() == own.directory()) return;
  if (other.cluster_exists()) {
    if (waiting_.erase(name) > 0) listening_since_ = kNever;
  } else if (other.founders() != own.founders() || other.token() != own.token()) {
    env_.log.Fault(Quoted(name) +
                   " was started with a different --initial-cluster, --initial-cluster-token or "
                   "--initial-cluster-state; the cluster cannot be founded until they agree");
  } else if (own.seed() != 0 && other.seed() != 0 && own.seed() != other.seed()) {
    exit_ = {ExitCode::kRefused,
             Quoted(name) + " was restored from a different backup than this member"};
  } else if (name != ListedName(founders_, options_) &&
             std::ranges::count(founders_, name, &Founder::name) == 1) {
    waiting_[name] = other;
    if (waiting_.size() + 1 == founders_.size()) listening_since_ = std::min(listening_since_, now);
  }
}

// `other` may be this member's own request, which has come back through the --join name.
void Bootstrap::OnJoinerRequest(Instant now, const peer::JoinRequest& other) {
  const peer::JoinRequest& own = request();
  if (!own.join() || other.token() != own.token() ||
      !SameSecret(JoinProof(options_.join_token, other), other.join_proof()))
    return;
  if (other.directory() != own.directory() && (other.bootstrap() || own.bootstrap()))
    AddContact(other.peer_urls(0));
  ChooseNominee(now, other);
  const bool objects = other.cluster_exists() || (other.seed() != 0 && own.seed() == 0) ||
                       (other.founder_nominee() != 0 && other.founder_nominee() != own.directory());
  listening_since_ = objects ? now : std::min(listening_since_, now);
}

// The best has the latest restored state, and then the highest directory id.
void Bootstrap::ChooseNominee(Instant now, const peer::JoinRequest& other) {
  const auto rank = [](const peer::JoinRequest& of) {
    return std::pair(of.seed_index(), of.directory());
  };
  if (now - best_nominee_heard_ > kForgetNomineeAfter) best_nominee_.Clear();
  if (other.bootstrap() && rank(other) >= rank(best_nominee_)) {
    best_nominee_ = other;
    best_nominee_heard_ = now;
  }
  own_.mutable_join_request()->set_founder_nominee(best_nominee_.directory());
}

void Bootstrap::SetWillingToFound(bool willing) {
  const bool changed = willing != request().bootstrap();
  own_.mutable_join_request()->set_bootstrap(willing);
  if (changed && !options_.join.empty() && !forcing_new_cluster()) listening_since_ = kNever;
}

// There are no users yet, so the caller shows what a joining member would.
Status Bootstrap::CheckInit(const Call& call) const {
  holdfastpb::ClusterInitRequest init;
  HOLDFAST_TRY(ParseMessage(call.request(), init));
  const Credentials& shown = *call.info().credentials;
  const bool by_token = !options_.join_token.empty() &&
                        SameSecret(ClusterInitProof(options_.join_token), init.join_proof());
  const bool by_certificate =
      !shown.via && (shown.certificate_name == "root" || shown.certificate_name == options_.name);
  const bool open = options_.join_token.empty() && !options_.peer_certificates_admit;
  if (!by_token && !by_certificate && !open) {
    return errors::kPermissionDenied.Because(
        "founding a cluster needs the members' --join-token, or the client certificate of root or "
        "of this member");
  }
  if (request().cluster_exists() || identity_)
    return Error(Code::kAlreadyExists, "this member is joining a cluster that exists");
  if (founders_.size() > 1) {
    return Error(Code::kFailedPrecondition,
                 "this member was started with --initial-cluster, and is " + WaitingFor());
  }
  if (init_call_) return errors::kTooManyRequests.Because("`cluster init` is under way");
  return {};
}

void Bootstrap::Init(Instant now, const CallPtr& call) {
  if (const Status allowed = CheckInit(*call); !allowed.ok()) return call->Finish(allowed);
  init_call_ = call;
  init_deadline_ = now + kInitTimeout;
  SetWillingToFound(true);
}

bool Bootstrap::MayFound(Instant now) const {
  const peer::JoinRequest& own = request();
  if (own.cluster_exists() || listening_since_ == kNever || now - listening_since_ < listen_for_)
    return false;
  if (founders_.size() == 1) {
    if (forcing_new_cluster() || (options_.join.empty() && !options_.bootstrap)) return true;
    return own.bootstrap() && own.founder_nominee() == own.directory();
  }
  // Of those that were restored, the latest has the highest revision.
  return std::ranges::all_of(waiting_, [&](const auto& item) {
    const auto& [name, other] = item;
    return own.seed_index() != other.seed_index() ? own.seed_index() > other.seed_index()
                                                  : ListedName(founders_, options_) < name;
  });
}

void Bootstrap::Found(Instant now) {
  const std::string own_name = ListedName(founders_, options_);
  waiting_[own_name] = request();
  Membership membership;
  membership.feature_level = options_.max_feature_level;
  MemberId self{};
  for (const Founder& founder : founders_) {
    const peer::JoinRequest& asked = waiting_.at(founder.name);
    MemberInfo member;
    member.id = MemberId{env_.RandomId()};
    member.peer_urls = founder.peer_urls;
    member.profile = FromMessage(asked.profile());
    member.data_dir_id = asked.directory();
    membership.feature_level = std::min(membership.feature_level, member.profile.feature_level);
    if (founder.name == own_name) self = member.id;
    membership.Put(std::move(member));
  }
  peer::BootstrapRecord record = record_;
  record.set_founders(membership.Encode());
  record.set_token(request().token());
  record.set_founded_at(env_.WallTime(now).count());
  identity_ = {request().directory(), record.SerializeAsString(), ClusterId{env_.RandomId()}, self};
  founded_ = true;
}

// The identity is written last, so that one without a WAL is a sure sign of damage.
Status Bootstrap::Persist() {
  HOLDFAST_CHECK(identity_.has_value());
  storage::MemberIdentity& identity = *identity_;
  identity.token = options_.initial_cluster_token;
  identity.force_new_cluster = options_.force_new_cluster;
  storage::FileSystem& files = env_.files;
  peer::BootstrapRecord record;
  HOLDFAST_CHECK(record.ParseFromString(identity.bootstrap_record));
  storage::WalBatchHead first;
  if (record.seed() != 0) {
    // Those without the seed count it as lost, so that they cannot elect each other and begin from
    // nothing.
    first.hard_state = {Term(1), kNoMember, {Term(1), LogIndex(record.seed_index())}};
  }
  const bool holds_seed = record_.seed() != 0 && record_.seed() == record.seed() &&
                          record_.seed_index() == record.seed_index();
  if (holds_seed) {
    HOLDFAST_ASSIGN(auto seed, storage::SnapshotReader::Open(files, storage::kSeedName));
    first.previous = first.last = first.hard_state.lost_through;
    HOLDFAST_TRY(storage::WriteSnapshot(files, storage::SnapshotName(first.last.index),
                                        {identity.cluster, first.last, seed.head().clock,
                                         record.founders(), identity.member, AncestorsOf(record)},
                                        [&] { return seed.Next(); }));
  }
  HOLDFAST_TRY(storage::Wal(files, identity.directory, options_.segment_bytes).Create(first));
  HOLDFAST_TRY(storage::WriteIdentity(files, identity));
  if (record_.seed() != 0) HOLDFAST_TRY(files.Remove(storage::kSeedName));
  if (const CallPtr call = std::exchange(init_call_, nullptr)) {
    founded_
        ? call->Reply({})
        : call->Finish(Error(Code::kAlreadyExists, "this member has joined a cluster that exists"));
  }
  return {};
}

std::string Bootstrap::WaitingFor() const {
  if (request().cluster_exists()) return "waiting for the cluster to admit this member";
  if (founders_.size() > 1 && listening_since_ == kNever) {
    std::string names;
    for (const Founder& founder : founders_) {
      if (founder.name != ListedName(founders_, options_) && !waiting_.contains(founder.name))
        names += (names.empty() ? "" : ", ") + Quoted(founder.name);
    }
    return fmt::format("waiting for {}: a new cluster needs every member of --initial-cluster",
                       names);
  }
  if (!options_.join.empty() && !forcing_new_cluster() && !request().bootstrap()) {
    return "waiting for a cluster at " + Quoted(options_.join) +
           "; to found one, run `holdfast cluster init` once";
  }
  if (listening_since_ == kNever) {
    return "waiting for an answer from " + Quoted(options_.join) +
           ", where a cluster may be. To found one, --join must lead to this member or to another "
           "that waits";
  }
  return "listening for an existing cluster before founding one";
}

Instant Bootstrap::Turn(Instant now) {
  if (init_call_ && (init_call_->done() || now >= init_deadline_)) {
    std::exchange(init_call_, nullptr)->Finish(errors::kUnhealthy.Because(WaitingFor()));
    SetWillingToFound(options_.bootstrap);
  }
  ChooseNominee(now, request());
  if (!identity_ && !exit_ && MayFound(now)) Found(now);
  if (identity_ || exit_) return kNever;
  if (now >= next_report_) {
    next_report_ = now + 10s;
    env_.log.Info(WaitingFor());
  }
  if (now >= next_ask_) {
    next_ask_ = now + (options_.join.empty() ? kAskInterval : kJoinInterval);
    for (const std::string& url : contacts_) transport_.SendTo(url, kNoMember, own_);
    if (forcing_new_cluster()) {
      ProbePredecessor();
    } else if (!options_.join.empty()) {
      transport_.SendToAny(options_.join, own_);
    }
  }
  return next_ask_;
}

// A cluster that has removed this member does not ping it, but any member answers a descriptor.
void Bootstrap::ProbePredecessor() {
  peer::PeerMessage message;
  message.mutable_cluster_descriptor()->set_url(options_.peer_urls.front());
  for (const MemberInfo& member : predecessor_.members)
    transport_.SendTo(member.peer_urls.front(), kNoMember, message);
  if (!options_.join.empty()) transport_.SendToAny(options_.join, message);
}

Status PrepareToRejoin(const Env& env, const std::vector<std::string>& contacts) {
  peer::BootstrapRecord record;
  record.mutable_contacts()->Assign(contacts.begin(), contacts.end());
  return WriteWaitingIdentity(env, record);
}
}  // namespace holdfast
