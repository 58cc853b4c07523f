#include "core/raft/messages.h"

#include "core/raft/membership.h"

namespace holdfast::raft {
namespace {
// The one list of each message's fields, in wire order, for writing and for reading.
template <typename Body, typename Visit>
void ForFields(Body& m, Visit visit) {
  using Type = std::remove_const_t<Body>;
  const auto each = [&](auto&... field) { (visit(field), ...); };
  if constexpr (std::is_same_v<Type, RequestVote>)
    each(m.pre_vote, m.last_log.term, m.last_log.index);
  if constexpr (std::is_same_v<Type, RequestVoteResponse>) each(m.pre_vote, m.granted);
  if constexpr (std::is_same_v<Type, AppendEntries>)
    each(m.previous.term, m.previous.index, m.committed);
  if constexpr (std::is_same_v<Type, Heartbeat>)
    each(m.committed, m.needed_after, m.clock, m.round);
  if constexpr (std::is_same_v<Type, AppendResponse>) each(m.incarnation, m.synced, m.round);
  if constexpr (std::is_same_v<Type, AppendReject>) each(m.previous, m.hint.term, m.hint.index);
  if constexpr (std::is_same_v<Type, ReadIndexRequest>) each(m.id);
  if constexpr (std::is_same_v<Type, ReadIndexResponse>) each(m.id, m.index);
  if constexpr (std::is_same_v<Type, LeaderSynced>) each(m.incarnation, m.committed, m.synced);
  if constexpr (std::is_same_v<Type, QuorumReadRequest>) each(m.id);
  if constexpr (std::is_same_v<Type, QuorumReadResponse>) each(m.id, m.index, m.committed);
}

template <typename Field>
std::uint64_t ToNumber(Field field) {
  if constexpr (std::is_same_v<Field, ClusterTime>) {
    return static_cast<std::uint64_t>(field.time_since_epoch().count());
  } else if constexpr (std::is_integral_v<Field>) {
    return field;
  } else {
    return Raw(field);
  }
}

template <typename Field>
Field FromNumber(std::uint64_t number) {
  if constexpr (std::is_same_v<Field, ClusterTime>) {
    return ClusterTime(Duration(number));
  } else {
    return static_cast<Field>(number);
  }
}

template <std::size_t kIndex = 0, typename Variant>
bool Choose(Variant& body, std::uint64_t index) {
  if constexpr (kIndex == std::variant_size_v<Variant>) {
    return false;
  } else {
    if (index != kIndex) return Choose<kIndex + 1>(body, index);
    body.template emplace<kIndex>();
    return true;
  }
}

bool ReadEntries(ByteReader& reader, const SharedBytes& bytes, Term term, AppendEntries& append) {
  EntryId last = append.previous;
  for (std::uint64_t left = reader.Varint(); left > 0; --left) {
    std::optional<LogEntry> entry = DecodeEntry(reader, bytes, last.index + 1);
    if (!entry || entry->term < last.term || entry->term > term) return false;
    if (entry->kind == EntryKind::kMembership && !Membership::Decode(entry->data.view())) {
      return false;
    }
    last = {entry->term, entry->index};
    append.entries.push_back(std::move(*entry));
  }
  return true;
}
}  // namespace

void Encode(const Message& message, OutputQueue& out) {
  const auto append_number = [&](auto field) {
    out.AppendWith([&](std::string& bytes) { AppendVarint(bytes, ToNumber(field)); });
  };
  append_number(message.body.index());
  append_number(message.term);
  std::visit([&](const auto& body) { ForFields(body, append_number); }, message.body);
  if (const auto* append = std::get_if<AppendEntries>(&message.body)) {
    append_number(append->entries.size());
    for (const LogEntry& entry : append->entries) EncodeEntry(out, entry);
  }
}

std::optional<Message> Decode(const SharedBytes& bytes, MemberId sender) {
  ByteReader reader(bytes.view());
  Message message;
  message.peer = sender;
  if (!Choose(message.body, reader.Varint())) return std::nullopt;
  message.term = Term(reader.Varint());
  std::visit(
      [&](auto& body) {
        ForFields(body, [&]<typename Field>(Field& f) { f = FromNumber<Field>(reader.Varint()); });
      },
      message.body);
  if (auto* append = std::get_if<AppendEntries>(&message.body)) {
    if (!ReadEntries(reader, bytes, message.term, *append)) return std::nullopt;
  }
  if (!reader.ok()) return std::nullopt;
  return message;
}
}  // namespace holdfast::raft
