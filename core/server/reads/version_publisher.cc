#include "core/server/reads/version_publisher.h"

namespace holdfast {
namespace {
constexpr Duration kMembersPeriod = 250ms;

bool SameRights(const Result<IdentityPtr>& a, const Result<IdentityPtr>& b) {
  return a.ok() == b.ok() && (!a.ok() || *a == *b || **a == **b);
}

bool SameButForIndexes(const MemberStatus& sent, MemberStatus now) {
  now.committed = now.applied = {};
  return sent == now;
}
}  // namespace

void VersionPublisher::Add(std::shared_ptr<ReaderLink> link) {
  Publish();
  link->Send(Version());
  readers_.push_back({std::move(link)});
}

StateVersion VersionPublisher::Version() const {
  return {{pin_, member_.keys().revision()}, deletions_finished_, applied_,
          member_.consensus.clock(),         member_.now,         facts_};
}

bool VersionPublisher::RefreshPin() {
  const std::shared_ptr<MvccStore>& keys = member_.store.keys;
  if (pin_ && pin_->store() == keys && compactions_ == keys->compactions()) return false;
  pin_ = std::make_shared<const MvccStore::Pin>(keys);
  compactions_ = keys->compactions();
  return true;
}

bool VersionPublisher::RefreshFacts() {
  const Store& store = member_.store;
  const MemberStatus& status = member_.status();
  const std::int64_t quota = member_.options.quota_bytes;
  const bool over_quota = quota >= 0 && store.bytes() - quota > quota / 16;
  const bool auth_enabled = store.access.tables().enabled;
  const bool same = facts_ && SameButForIndexes(facts_->status, status) &&
                    facts_->auth_enabled == auth_enabled && facts_->over_quota == over_quota &&
                    facts_->imported_from == store.imported_from &&
                    facts_->trust == store.hosts.trust();
  if (same && member_.now < next_members_) return false;

  MemberFacts facts{member_.options, &member_.audit,      member_.usage, status, auth_enabled,
                    over_quota,      store.imported_from, load().feeds,  {},     {}};
  facts.status.committed = facts.status.applied = {};
  facts.trust = store.hosts.trust();
  facts.boot_clock = member_.env.boot_clock;
  next_members_ = member_.now + kMembersPeriod;
  holdfastpb::DescribeResponse cluster;
  member_.consensus.Describe(cluster);
  for (const holdfastpb::MemberView& member : cluster.members()) {
    if (MemberId{member.id()} == status.self) facts.zone = member.zone();
    if (member.sound()) facts.sound_members.push_back(MemberId{member.id()});
    facts.member_urls.insert(facts.member_urls.end(), member.client_urls().begin(),
                             member.client_urls().end());
  }
  if (same && facts.feeds == facts_->feeds && facts.zone == facts_->zone &&
      facts.member_urls == facts_->member_urls && facts.sound_members == facts_->sound_members) {
    return false;
  }
  facts_ = std::make_shared<const MemberFacts>(std::move(facts));
  return true;
}

void VersionPublisher::Publish() {
  const std::uint64_t generation = member_.store.access.generation();
  const std::uint64_t finished = member_.keys().deletions_finished();
  const LogIndex applied = std::max(member_.status().applied, machine_.last_command());
  // A Reader that does not follow is woken too, as it may have calls to end or memory to release.
  bool urgent = RefreshPin();
  urgent |= RefreshFacts();
  urgent |= std::exchange(deletions_finished_, finished) != finished;
  urgent |= generation != generation_;
  if (std::exchange(applied_, applied) == applied && !urgent) return;
  std::vector<std::pair<ReaderLink*, StateVersion>> versions;
  versions.reserve(readers_.size());
  for (Linked& reader : readers_) {
    versions.emplace_back(reader.link.get(), Version());
    if (generation != generation_) versions.back().second.rights = NewRights(reader);
  }
  ReaderLink::SendAll(versions, urgent);
  generation_ = generation;
}

std::vector<StateVersion::NewRights> VersionPublisher::NewRights(Linked& reader) const {
  std::vector<StateVersion::NewRights> changes;
  const auto check = [&](auto first, auto last) {
    for (; first != last; ++first) {
      Registered& caller = first->second;
      if (caller.current.expired()) continue;
      Result<IdentityPtr> rights = member_.store.access.Identify(caller.principal);
      if (SameRights(rights, caller.sent)) continue;
      caller.sent = rights;
      changes.push_back({caller.current, std::move(rights)});
    }
  };
  const auto users = member_.store.access.ChangedSince(generation_);
  if (!users) check(reader.by_user.begin(), reader.by_user.end());
  for (const std::string& user : users.value_or(std::vector<std::string>())) {
    std::apply(check, reader.by_user.equal_range(user));
  }
  return changes;
}

void VersionPublisher::OnCorruption() {
  for (const Linked& reader : readers_) reader.link->Send(StateCorrupt());
}

bool VersionPublisher::AnswerQuestions() {
  bool any = false;
  for (Linked& reader : readers_) {
    for (ReaderQuestion& question : reader.link->TakeQuestions()) {
      any = true;
      const auto answer = [this, &reader, id = question.id](Result<CallerPtr> caller) {
        Answer(reader, id, std::move(caller));
      };
      const auto confirm = [answer](const Status& status) {
        answer(status.ok() ? Result<CallerPtr>(CallerPtr()) : status.error());
      };
      using enum ReaderQuestion::Kind;
      if (question.kind == kReadIndex) ReadIndex(confirm);
      if (question.kind == kBoundedRead) refreshes_.OnRead(member_.now, question.max_stale);
      if (question.kind == kCatchUp) authenticator_.CatchUp(confirm);
      if (question.kind == kIdentify) {
        authenticator_.Identify(std::move(question.credentials), nullptr, answer);
      }
    }
  }
  return any;
}

void VersionPublisher::ReadIndex(std::function<void(const Status&)> done) {
  refreshes_.OnRequest(member_.now);
  const BootTime sent = member_.env.boot_clock ? member_.env.boot_clock() : BootTime::min();
  member_.ReadIndex([this, sent, done = std::move(done)](const Status& status) {
    if (status.ok() && sent > current_at_) {
      current_at_ = sent;
      Publish();
      for (const Linked& reader : readers_) reader.link->set_current_at(sent);
    }
    done(status);
  });
}

Instant VersionPublisher::next_refresh() const {
  const MemberStatus& status = member_.status();
  const bool able = status.state == MemberState::kServing && status.leader != kNoMember;
  return able ? refreshes_.Due(member_.now) : kNever;
}

void VersionPublisher::Refresh() {
  if (next_refresh() <= member_.now) ReadIndex([](const Status& /*status*/) {});
}

void VersionPublisher::Answer(Linked& reader, std::uint64_t id, Result<CallerPtr> caller) {
  Publish();
  if (caller.ok() && *caller) caller = Register(reader, **caller);
  reader.link->Send(ReaderAnswer{id, std::move(caller)});
}

CallerPtr VersionPublisher::Register(Linked& reader, const Caller& caller) {
  if (reader.by_user.size() >= reader.sweep_at) {
    std::erase_if(reader.by_user, [](const auto& item) { return item.second.current.expired(); });
    reader.sweep_at = 2 * reader.by_user.size() + 64;
  }
  auto own = std::make_shared<Caller>(caller);
  own->current = std::make_shared<Result<IdentityPtr>>(caller.identity);
  reader.by_user.emplace(caller.principal.user,
                         Registered{caller.principal, own->current, caller.identity});
  return own;
}

ReaderLink::Load VersionPublisher::load() const {
  ReaderLink::Load all;
  for (const Linked& reader : readers_) {
    const ReaderLink::Load load = reader.link->load();
    all.feeds += load.feeds;
    all.watches.streams += load.watches.streams;
    all.watches.watches += load.watches.watches;
    all.watches.behind += load.watches.behind;
    all.watches.events_sent += load.watches.events_sent;
  }
  return all;
}

void VersionPublisher::DescribeProxies(holdfastpb::DescribeResponse& out) const {
  for (const Linked& reader : readers_) reader.link->DescribeProxies(out);
}
}  // namespace holdfast
