#include "core/member/birth.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/checksum.h"
#include "core/member/profile.h"

namespace holdfast {
namespace {
constexpr Duration kInquiryInterval = 25ms;

std::uint64_t ChecksumOf(const std::vector<Founder>& founders) {
  std::string bytes;
  for (const Founder& founder : founders) {
    AppendSized(bytes, founder.name);
    for (const std::string& url : founder.peer_urls) AppendSized(bytes, url);
  }
  return Checksum(bytes);
}
}  // namespace

Birth::Birth(const MemberOptions& options, const World& world, std::uint64_t directory)
    : options_(options),
      world_(world),
      post_(world.network, ClusterId{}, kNoMember),
      founders_(options.initial_cluster) {
  if (founders_.empty()) founders_.push_back({options.name, options.peer_urls});
  // Members may list each other in different orders, and must still agree on who is first.
  std::ranges::sort(founders_, {}, &Founder::name);
  for (Founder& founder : founders_) std::ranges::sort(founder.peer_urls);
  peer::Inquiry& inquiry = *own_.mutable_inquiry();
  inquiry.mutable_peer_urls()->Assign(options.peer_urls.begin(), options.peer_urls.end());
  *inquiry.mutable_profile() = ToMessage(ProfileOf(options));
  inquiry.set_directory(directory);
  inquiry.set_token(Checksum(options.initial_cluster_token));
  if (!options.existing_cluster) inquiry.set_founders(ChecksumOf(founders_));
  asking_[options.name] = inquiry;
  const auto listed = std::ranges::find(founders_, options.name, &Founder::name);
  if (listed == founders_.end()) {
    exit_ = {ExitCode::kRefused,
             "--initial-cluster does not list this member's --name, " + Quoted(options.name)};
  } else if (!std::ranges::is_permutation(listed->peer_urls, options.peer_urls)) {
    exit_ = {ExitCode::kRefused, "--initial-cluster gives " + Quoted(options.name) +
                                     " other URLs than --initial-advertise-peer-urls does"};
  } else if (founders_.size() > Membership::kMaxVoters && !options.existing_cluster) {
    exit_ = {ExitCode::kRefused, "--initial-cluster lists more than nine members"};
  } else if (founders_.size() == 1 && options.existing_cluster) {
    exit_ = {
        ExitCode::kRefused,
        "--initial-cluster-state is \"existing\", but --initial-cluster lists no other member"};
  }
}

void Birth::OnInquiry(const peer::Inquiry& inquiry) {
  const std::string& name = inquiry.profile().name();
  const peer::Inquiry& own = own_.inquiry();
  if (options_.existing_cluster || inquiry.directory() == own.directory()) return;
  if (inquiry.founders() != own.founders() || inquiry.token() != own.token()) {
    world_.log.Fault(Quoted(name) +
                     " was started with a different --initial-cluster, --initial-cluster-token or "
                     "--initial-cluster-state; the cluster cannot be founded until they agree");
  } else if (name != options_.name && std::ranges::count(founders_, name, &Founder::name) == 1) {
    asking_[name] = inquiry;
  }
}

void Birth::OnLetter(const Letter& letter) {
  const peer::Note& note = letter.note;
  const std::uint64_t directory = own_.inquiry().directory();
  if (identity_) return;
  if (note.has_inquiry()) {
    OnInquiry(note.inquiry());
  } else if (note.has_welcome() && note.welcome().directory() == directory) {
    const peer::Welcome& welcome = note.welcome();
    if (welcome.member() == 0 || !Membership::Decode(welcome.founders())) return;
    identity_ = {directory, ClusterId{welcome.cluster()}, MemberId{welcome.member()},
                 options_.initial_cluster_token, welcome.founders()};
  } else if (note.has_refusal() && note.refusal().directory() == directory) {
    exit_ = {ExitCode::kRefused,
             "the cluster refuses this member: " + Quoted(note.refusal().text())};
  }
}

void Birth::Found() {
  Membership membership;
  MemberId self{};
  for (const Founder& founder : founders_) {
    const peer::Inquiry& inquiry = asking_.at(founder.name);
    MemberInfo member;
    member.id = MemberId{world_.RandomId()};
    member.peer_urls = founder.peer_urls;
    member.profile = FromMessage(inquiry.profile());
    member.directory = inquiry.directory();
    if (founder.name == options_.name) self = member.id;
    membership.Put(std::move(member));
  }
  identity_ = {own_.inquiry().directory(), ClusterId{world_.RandomId()}, self,
               options_.initial_cluster_token, membership.Encode()};
}

std::string Birth::Awaited() const {
  if (options_.existing_cluster) return "waiting for the cluster to admit this member";
  std::string names;
  for (const Founder& founder : founders_) {
    if (!asking_.contains(founder.name))
      names += (names.empty() ? "" : ", ") + Quoted(founder.name);
  }
  if (names.empty()) names = Quoted(founders_.front().name);
  return fmt::format("waiting for {}: a new cluster needs every member of --initial-cluster",
                     names);
}

Instant Birth::Turn(Instant now) {
  if (identity_ || exit_) return kNever;
  if (asking_.size() == founders_.size() && founders_.front().name == options_.name) {
    Found();
    return kNever;
  }
  if (!next_report_) next_report_ = now + 1s;
  if (now >= *next_report_) {
    next_report_ = now + 10s;
    world_.log.Info(Awaited());
  }
  if (now >= next_inquiry_) {
    next_inquiry_ = now + kInquiryInterval;
    for (const Founder& founder : founders_) {
      if (founder.name == options_.name) continue;
      for (const std::string& url : founder.peer_urls) post_.SendTo(url, kNoMember, own_);
    }
  }
  return next_inquiry_;
}
}  // namespace holdfast
