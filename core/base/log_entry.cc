#include "core/base/log_entry.h"

namespace holdfast {
void EncodeEntry(OutputQueue& out, const LogEntry& entry) {
  out.AppendWith([&](std::string& head) {
    head.push_back(static_cast<char>(entry.kind));
    AppendVarint(head, Raw(entry.term));
    AppendVarint(head, static_cast<std::uint64_t>(entry.clock.time_since_epoch().count()));
    AppendFixed(head, entry.origin.incarnation);
    AppendVarint(head, entry.origin.number);
    AppendVarint(head, entry.data.size());
  });
  out.Append(entry.data);
}

std::optional<LogEntry> DecodeEntry(ByteReader& reader, const SharedBytes& whole, LogIndex index) {
  LogEntry entry;
  entry.index = index;
  entry.kind = reader.Fixed<EntryKind>();
  entry.term = Term(reader.Varint());
  entry.clock = ClusterTime(Duration(reader.Varint()));
  entry.origin.incarnation = reader.Fixed<std::uint64_t>();
  entry.origin.number = reader.Varint();
  entry.data = whole.Slice(reader.Sized());
  if (!reader.ok() || entry.kind > EntryKind::kMembership) return std::nullopt;
  return entry;
}
}  // namespace holdfast
