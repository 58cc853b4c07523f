#include "core/cluster/bootstrap.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/checksum.h"
#include "core/cluster/profile.h"
#include "core/storage/files.h"
#include "core/storage/snapshot_file.h"
#include "core/storage/wal.h"

namespace holdfast {
namespace {
constexpr Duration kInquiryInterval = 25ms;
constexpr Duration kJoinInterval = 200ms;
// If its directory was wiped, its old cluster will have called at its address by then.
constexpr Duration kBootstrapWait = 1500ms;
constexpr Duration kLoneWait = 300ms;

std::uint64_t ChecksumOf(const std::vector<Founder>& founders) {
  std::string bytes;
  for (const Founder& founder : founders) {
    AppendSized(bytes, founder.name);
    for (const std::string& url : founder.peer_urls) AppendSized(bytes, url);
  }
  return Checksum(bytes);
}
}  // namespace

Bootstrap::Bootstrap(const MemberOptions& options, const Env& world,
                     const storage::MemberIdentity& unborn, Instant now)
    : options_(options),
      world_(world),
      post_(world.network, ClusterId{}, kNoMember),
      founders_(options.initial_cluster),
      started_(now),
      next_report_(now + 1s) {
  if (!charter_.ParseFromString(unborn.charter))
    exit_ = {ExitCode::kDiskFailed, "identity is damaged"};
  const bool recovering = charter_.predecessor() != 0;
  if (founders_.empty() || recovering) founders_ = {{options.name, options.peer_urls}};
  // Members may list each other in different orders, and must still agree on who is first.
  std::ranges::sort(founders_, {}, &Founder::name);
  for (Founder& founder : founders_) {
    std::ranges::sort(founder.peer_urls);
    if (founder.name != options.name)
      contacts_.insert(founder.peer_urls.begin(), founder.peer_urls.end());
  }
  contacts_.insert(charter_.contacts().begin(), charter_.contacts().end());
  cluster_exists_ = !recovering && (options.existing_cluster || !charter_.contacts().empty());

  peer::Inquiry& inquiry = *own_.mutable_inquiry();
  inquiry.mutable_peer_urls()->Assign(options.peer_urls.begin(), options.peer_urls.end());
  *inquiry.mutable_profile() = ToMessage(ProfileOf(options));
  inquiry.set_directory(unborn.directory);
  inquiry.set_token(Checksum(options.initial_cluster_token));
  if (!cluster_exists_ && (!options.self_managed() || founders_.size() > 1))
    inquiry.set_founders(ChecksumOf(founders_));
  inquiry.set_seed(charter_.seed());
  // A founder asks for no more than its own place, which needs no proof.
  inquiry.set_join(options.self_managed() &&
                   (options.initial_cluster.empty() || !charter_.contacts().empty()));
  inquiry.set_join_proof(JoinProof(options.join_token, inquiry));
  asking_[options.name] = inquiry;
  if (const auto problem = CheckFounders()) exit_ = {ExitCode::kRefused, *problem};
}

std::optional<std::string> Bootstrap::CheckFounders() const {
  const auto listed = std::ranges::find(founders_, options_.name, &Founder::name);
  if (listed == founders_.end()) {
    return "--initial-cluster does not list this member's --name, " + Quoted(options_.name);
  }
  if (!std::ranges::is_permutation(listed->peer_urls, options_.peer_urls)) {
    return "--initial-cluster gives " + Quoted(options_.name) +
           " other URLs than --initial-advertise-peer-urls does";
  }
  if (founders_.size() > Membership::kMaxVoters && !cluster_exists_) {
    return "--initial-cluster lists more than nine members";
  }
  if (cluster_exists_ && contacts_.empty() && options_.join.empty()) {
    return "--initial-cluster-state is \"existing\", but --initial-cluster lists no other member";
  }
  return std::nullopt;
}

void Bootstrap::OnInquiry(const peer::Inquiry& inquiry) {
  const std::string& name = inquiry.profile().name();
  const peer::Inquiry& own = own_.inquiry();
  if (own.founders() == 0 || inquiry.join() || inquiry.directory() == own.directory()) return;
  if (inquiry.founders() != own.founders() || inquiry.token() != own.token()) {
    world_.log.Fault(Quoted(name) +
                     " was started with a different --initial-cluster, --initial-cluster-token or "
                     "--initial-cluster-state; the cluster cannot be founded until they agree");
  } else if (own.seed() != 0 && inquiry.seed() != 0 && own.seed() != inquiry.seed()) {
    exit_ = {ExitCode::kRefused,
             Quoted(name) + " was restored from a different backup than this member"};
  } else if (name != options_.name && std::ranges::count(founders_, name, &Founder::name) == 1) {
    asking_[name] = inquiry;
  }
}

void Bootstrap::OnMessage(const Envelope& envelope) {
  const peer::PeerMessage& note = envelope.note;
  const std::uint64_t directory = own_.inquiry().directory();
  if (identity_) return;
  if (note.has_inquiry()) {
    OnInquiry(note.inquiry());
  } else if (note.has_ping() && charter_.seed() == 0 && founders_.size() == 1) {
    cluster_exists_ = true;
    if (contacts_.size() < kMaxContacts) contacts_.insert(note.ping().url());
  } else if (note.has_welcome() && note.welcome().directory() == directory) {
    const peer::Welcome& welcome = note.welcome();
    peer::BootstrapRecord charter;
    if (welcome.member() == 0 || !charter.ParseFromString(welcome.charter()) ||
        !Membership::Decode(charter.founders()))
      return;
    identity_ = {directory, welcome.charter(), ClusterId{welcome.cluster()},
                 MemberId{welcome.member()}, options_.initial_cluster_token};
  } else if (note.has_refusal() && note.refusal().directory() == directory) {
    if (note.refusal().reason() == peer::Refusal::NOT_YET) {
      cluster_exists_ = true;
    } else {
      exit_ = {ExitCode::kRefused,
               "the cluster refuses this member: " + Quoted(note.refusal().text())};
    }
  }
}

bool Bootstrap::MayFound(Instant now) const {
  if (charter_.predecessor() != 0) return true;
  if (cluster_exists_ || asking_.size() < founders_.size()) return false;
  if (options_.bootstrap) return now - started_ >= kBootstrapWait;
  if (!options_.join.empty()) return false;
  if (founders_.size() == 1) return now - started_ >= kLoneWait;
  // The first by name of those that hold a restored state, or else of all.
  const auto seeded =
      std::ranges::find_if(asking_, [](const auto& item) { return item.second.seed() != 0; });
  return (seeded != asking_.end() ? seeded : asking_.begin())->first == options_.name;
}

Status Bootstrap::FoundNow() {
  if (cluster_exists_ || identity_)
    return Error(Code::kAlreadyExists, "this member is joining a cluster that exists");
  if (founders_.size() > 1) {
    return Error(Code::kFailedPrecondition,
                 "this member was started with --initial-cluster, and is " + Awaited());
  }
  Found();
  return {};
}

void Bootstrap::Found() {
  Membership membership;
  membership.feature_level = options_.max_feature_level;
  MemberId self{};
  for (const Founder& founder : founders_) {
    const peer::Inquiry& inquiry = asking_.at(founder.name);
    MemberInfo member;
    member.id = MemberId{world_.RandomId()};
    member.peer_urls = founder.peer_urls;
    member.profile = FromMessage(inquiry.profile());
    member.directory = inquiry.directory();
    membership.feature_level = std::min(membership.feature_level, member.profile.feature_level);
    if (founder.name == options_.name) self = member.id;
    membership.Put(std::move(member));
  }
  peer::BootstrapRecord charter = charter_;
  charter.set_founders(membership.Encode());
  identity_ = {own_.inquiry().directory(), charter.SerializeAsString(),
               ClusterId{world_.RandomId()}, self, options_.initial_cluster_token};
}

// The identity comes last, so that one without a log is a sure sign of damage.
Status Bootstrap::Settle() {
  HOLDFAST_CHECK(identity_.has_value());
  const storage::MemberIdentity& identity = *identity_;
  storage::FileSystem& files = world_.files;
  peer::BootstrapRecord charter;
  HOLDFAST_CHECK(charter.ParseFromString(identity.charter));
  storage::WalBatchHead first;
  if (charter.seed() != 0) {
    // Those without the seed owe it, so that they cannot elect each other and begin from nothing.
    first.hard_state = {Term(1), kNoMember, {Term(1), LogIndex(charter.seed_index())}};
  }
  const bool holds_seed = charter_.seed() != 0 && charter_.seed() == charter.seed() &&
                          charter_.seed_index() == charter.seed_index();
  if (holds_seed) {
    auto seed = storage::SnapshotReader::Open(files, storage::kSeedName);
    HOLDFAST_TRY(seed);
    first.previous = first.last = first.hard_state.owed;
    HOLDFAST_TRY(storage::WriteSnapshot(
        files, storage::SnapshotName(first.last.index),
        {identity.cluster, first.last, seed->head().clock, charter.founders(), identity.member},
        [&] { return seed->Next(); }));
  }
  HOLDFAST_TRY(storage::Wal(files, identity.directory, options_.segment_bytes).Create(first));
  HOLDFAST_TRY(storage::WriteIdentity(files, identity));
  return charter_.seed() != 0 ? files.Remove(storage::kSeedName) : Status();
}

std::string Bootstrap::Awaited() const {
  if (cluster_exists_) return "waiting for the cluster to admit this member";
  if (founders_.size() == 1 && (options_.bootstrap || options_.join.empty()))
    return "listening for an existing cluster before founding one";
  if (!options_.join.empty()) {
    return "waiting for a cluster at " + Quoted(options_.join) +
           "; to found one, run `holdfast cluster init` once";
  }
  std::string names;
  for (const Founder& founder : founders_) {
    if (!asking_.contains(founder.name))
      names += (names.empty() ? "" : ", ") + Quoted(founder.name);
  }
  if (names.empty()) names = "the founder";
  return fmt::format("waiting for {}: a new cluster needs every member of --initial-cluster",
                     names);
}

Instant Bootstrap::Turn(Instant now) {
  if (!identity_ && !exit_ && MayFound(now)) Found();
  if (identity_ || exit_) return kNever;
  if (now >= next_report_) {
    next_report_ = now + 10s;
    world_.log.Info(Awaited());
  }
  if (now >= next_inquiry_) {
    next_inquiry_ = now + (options_.join.empty() ? kInquiryInterval : kJoinInterval);
    for (const std::string& url : contacts_) post_.SendTo(url, kNoMember, own_);
    if (!options_.join.empty()) post_.SendToAny(options_.join, own_);
  }
  return next_inquiry_;
}

Status PrepareToRejoin(const Env& world, const std::vector<std::string>& contacts) {
  peer::BootstrapRecord charter;
  charter.mutable_contacts()->Assign(contacts.begin(), contacts.end());
  storage::MemberIdentity unborn;
  unborn.directory = world.RandomId();
  unborn.charter = charter.SerializeAsString();
  return storage::WriteIdentity(world.files, unborn);
}
}  // namespace holdfast
