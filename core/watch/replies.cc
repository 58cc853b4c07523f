#include "core/watch/replies.h"

#include <fmt/core.h>

#include "core/api/code_names.h"

namespace holdfast::watch {
namespace {
constexpr std::uint32_t kEventsField = 11;

void AppendEvent(std::string& out, const Record& record, const Record* previous) {
  const std::size_t size = (record.deleted() ? 2 : 0) + wire::FieldSize(record.encoded()) +
                           (previous ? wire::FieldSize(previous->encoded()) : 0);
  wire::AppendTag(out, kEventsField, size);
  wire::AppendNumber(out, 1, record.deleted());
  wire::AppendBytes(out, 2, record.encoded());
  if (previous != nullptr) wire::AppendBytes(out, 3, previous->encoded());
}

RecordPtr WithoutPrefix(const Record* record, std::size_t hidden) {
  if (record == nullptr) return nullptr;
  Record::Fields fields = record->fields();
  fields.key.remove_prefix(hidden);
  return Record::Make(fields);
}
}  // namespace

EventBatch::EventBatch(std::span<const Change> changes, const View& view) {
  std::string bytes;
  const auto end_piece = [&] {
    size_ += bytes.size();
    if (!bytes.empty()) pieces_.back().bytes = SharedBytes(std::exchange(bytes, {}));
  };
  Revision last;
  for (const Change& change : changes) {
    if (!(change.record->deleted() ? view.deletes : view.puts)) continue;
    const Revision revision = change.record->mod_revision();
    if (pieces_.empty() || (revision != last && bytes.size() >= kPieceBytes)) {
      end_piece();
      pieces_.emplace_back().first = revision;
    }
    last = revision;
    const Record* previous = view.previous ? change.previous : nullptr;
    if (view.hidden == 0) {
      AppendEvent(bytes, *change.record, previous);
    } else {
      AppendEvent(bytes, *WithoutPrefix(change.record, view.hidden),
                  WithoutPrefix(previous, view.hidden).get());
    }
    ++pieces_.back().events;
  }
  end_piece();
}

std::size_t FragmentSize(std::string_view events, std::size_t limit) {
  ByteReader reader(events);
  std::size_t taken = 0;
  while (!reader.empty()) {
    reader.Varint();
    reader.Sized();
    const std::size_t end = events.size() - reader.rest().size();
    if (taken > 0 && end > limit) break;
    taken = end;
  }
  return taken;
}

void Encode(const wire::Header& header, const Reply& reply, std::string& out) {
  out.clear();
  wire::AppendHeader(out, header);
  wire::AppendNumber(out, 2, reply.id);
  wire::AppendNumber(out, 3, reply.created);
  wire::AppendNumber(out, 4, reply.cancelled);
  wire::AppendNumber(out, 5, Raw(reply.compacted));
  if (!reply.reason.empty()) wire::AppendBytes(out, 6, reply.reason);
  wire::AppendNumber(out, 7, reply.fragment);
}

std::string CancelReason(const Error& error) {
  return fmt::format("rpc error: code = {} desc = {}", CodeName(error.code), error.message);
}
}  // namespace holdfast::watch
