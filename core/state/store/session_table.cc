#include "core/state/store/session_table.h"

#include <array>

#include "core/api/errors.h"
#include "core/base/checksum.h"
#include "core/state/command/command.h"

namespace holdfast {
namespace {
constexpr std::size_t kSessionCost = 160;
constexpr std::size_t kAnswerCost = 64;
// A busy session's deadline moves only this often, which spares most writes the reordering.
constexpr Duration kDeadlineStep = 1min;

std::string EncodeAnswer(const Result<Outcome>& answer) {
  std::string out;
  AppendVarint(out, static_cast<std::uint64_t>(answer.ok() ? Code::kOk : answer.error().code));
  if (answer.ok()) {
    AppendVarint(out, static_cast<std::uint64_t>(Raw(answer->revision)));
    out.append(answer->body);
  } else {
    // The detail is left out: its wording may differ between releases, and the state may not.
    out.append(answer.error().message);
  }
  return out;
}

Result<Outcome> DecodeAnswer(std::string_view kept) {
  if (kept.empty()) {
    return errors::kTimedOut.Because("the write was applied, but its answer was too large to keep");
  }
  ByteReader reader(kept);
  const auto code = static_cast<Code>(reader.Varint());
  if (code != Code::kOk) return Error(code, std::string(reader.rest()));
  return Outcome{Revision(static_cast<std::int64_t>(reader.Varint())), std::string(reader.rest())};
}

std::uint64_t AnswerHash(std::uint64_t session, std::uint64_t sequence, std::string_view answer) {
  return Checksum(answer, (session << 32) ^ sequence);
}
}  // namespace

Status SessionTable::Open(std::uint64_t id, std::string_view user, bool root, ClusterTime now) {
  const auto usage = usages_.find(user);
  const bool over_limit =
      !root && usage != usages_.end() && usage->second.sessions.size() >= kMaxSessionsOfUser;
  if (over_limit || size() >= kMaxSessions || sessions_.all().contains(id)) {
    return errors::kTooManyRequests.Because("there are too many proxy sessions");
  }
  Add(id, user, now + kIdleLife + kDeadlineStep, 0);
  return {};
}

Result<Outcome> SessionTable::Once(const SessionStamp& stamp, std::string_view user,
                                   ClusterTime now, absl::FunctionRef<Result<Outcome>()> apply) {
  Session* const found = sessions_.Edit(stamp.session);
  if (found == nullptr || found->user != user) return errors::kSessionExpired;
  Session& session = *found;
  if (stamp.sequence < session.floor) {
    return errors::kTimedOut.Because("the write's session no longer remembers it");
  }
  if (const auto kept = session.answers.find(stamp.sequence); kept != session.answers.end()) {
    return DecodeAnswer(kept->second);
  }

  Result<Outcome> answer = apply();
  // The entry is not applied yet, and members reach this point at different paces.
  if (!answer.ok() && answer.error() == errors::kDeletionUnfinished) return answer;
  if (!sessions_.all().contains(stamp.session)) return answer;  // The user has deleted itself.

  session.floor = std::max(session.floor, std::min(stamp.floor, stamp.sequence));
  while (!session.answers.empty() && session.answers.begin()->first < session.floor) {
    ForgetOldest(session);
  }
  if (session.deadline < now + kIdleLife) {
    by_deadline_.erase({session.deadline, session.id});
    session.deadline = now + kIdleLife + kDeadlineStep;
    by_deadline_.emplace(session.deadline, session.id);
  }

  if (answer.ok() ? answer->partial : answer.error() == errors::kCostChanged) {
    // It is tried again with the same stamp.
    Rehash(session);
    return answer;
  }
  const std::size_t used = session.usage->bytes;
  const std::size_t size = answer.ok() ? answer->body.size() : 0;
  const bool large = answer.ok() && answer->large;
  const bool fits = !large && size <= kMaxAnswerBytes && used + size <= kMaxBytesOfUser;
  Keep(session, stamp.sequence, fits ? EncodeAnswer(answer) : std::string());
  if (session.answers.size() > kMaxAnswers || used > 2 * kMaxBytesOfUser) {
    session.floor = session.answers.begin()->first + 1;
    ForgetOldest(session);
  }
  Rehash(session);
  return answer;
}

void SessionTable::Expire(ClusterTime time, std::size_t limit) {
  for (; limit > 0 && AnyDue(time); --limit) Close(by_deadline_.begin()->second);
}

void SessionTable::CloseAllOf(std::string_view user) {
  for (auto usage = usages_.find(user); usage != usages_.end(); usage = usages_.find(user)) {
    Close(*usage->second.sessions.begin());
  }
}

void SessionTable::Close(std::uint64_t id) {
  Session session = sessions_.Remove(id);
  while (!session.answers.empty()) ForgetOldest(session);
  digest_ -= session.hash;
  bytes_ -= kSessionCost;
  session.usage->sessions.erase(id);
  if (session.usage->sessions.empty()) usages_.erase(session.user);
  by_deadline_.erase({session.deadline, id});
}

SessionTable::Session& SessionTable::Add(std::uint64_t id, std::string_view user,
                                         ClusterTime deadline, std::uint64_t floor) {
  Usage& usage = usages_[std::string(user)];
  usage.sessions.insert(id);
  Session& session = sessions_.Add(id, {id, std::string(user), &usage, deadline, floor, {}, 0});
  by_deadline_.emplace(deadline, id);
  bytes_ += kSessionCost;
  Rehash(session);
  return session;
}

void SessionTable::Keep(Session& session, std::uint64_t sequence, std::string answer) {
  digest_ += AnswerHash(session.id, sequence, answer);
  bytes_ += answer.size() + kAnswerCost;
  session.usage->bytes += answer.size() + kAnswerCost;
  session.answers.emplace_hint(session.answers.end(), sequence, std::move(answer));
}

void SessionTable::ForgetOldest(Session& session) {
  const auto& [sequence, answer] = *session.answers.begin();
  digest_ -= AnswerHash(session.id, sequence, answer);
  bytes_ -= answer.size() + kAnswerCost;
  session.usage->bytes -= answer.size() + kAnswerCost;
  session.answers.erase(session.answers.begin());
}

void SessionTable::Rehash(Session& session) {
  const std::array<std::uint64_t, 3> numbers{
      session.id, session.floor,
      static_cast<std::uint64_t>(session.deadline.time_since_epoch().count())};
  digest_ -= session.hash;
  session.hash = Checksum({reinterpret_cast<const char*>(numbers.data()), sizeof numbers},
                          Checksum(session.user));
  digest_ += session.hash;
}

SessionTable::Map::Image SessionTable::Encode(std::uint64_t id, const Session& session) {
  std::string out;
  AppendVarint(out, id);
  AppendSized(out, session.user);
  AppendTime(out, session.deadline);
  AppendVarint(out, session.floor);
  for (const auto& [sequence, answer] : session.answers) {
    AppendVarint(out, sequence);
    AppendSized(out, answer);
  }
  return {std::move(out)};
}

bool SessionTable::Restore(std::string_view encoded) {
  ByteReader reader(encoded);
  const std::uint64_t id = reader.Varint();
  const std::string_view user = reader.Sized();
  const ClusterTime deadline = ReadTime(reader);
  if (sessions_.all().contains(id)) return false;
  Session& session = Add(id, user, deadline, reader.Varint());
  while (!reader.empty()) {
    const std::uint64_t sequence = reader.Varint();
    Keep(session, sequence, std::string(reader.Sized()));
  }
  return reader.ok();
}
}  // namespace holdfast
