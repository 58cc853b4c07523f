#include "core/base/log_entry.h"

namespace holdfast {
void EncodeEntry(std::string& out, const LogEntry& entry) {
  out.push_back(static_cast<char>(entry.kind));
  AppendVarint(out, Raw(entry.term));
  AppendVarint(out, static_cast<std::uint64_t>(entry.clock.time_since_epoch().count()));
  AppendFixed(out, entry.origin.incarnation);
  AppendVarint(out, entry.origin.number);
  AppendSized(out, entry.data.view());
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
