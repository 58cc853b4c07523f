#include "core/diagnostics/reporter.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/api/node.pb.h"

namespace holdfast {
namespace {
// RFC 3339, as in the log.
std::string TimeText(Duration since_1970) {
  namespace chrono = std::chrono;
  const auto days = chrono::floor<chrono::days>(since_1970);
  const chrono::year_month_day date{chrono::sys_days(days)};
  const chrono::hh_mm_ss time(chrono::floor<chrono::milliseconds>(since_1970 - days));
  return fmt::format("{:04}-{:02}-{:02}T{:02}:{:02}:{:02}.{:03}Z", int{date.year()},
                     unsigned{date.month()}, unsigned{date.day()}, time.hours().count(),
                     time.minutes().count(), time.seconds().count(), time.subseconds().count());
}

const char* LevelName(std::uint32_t level) {
  if (level >= static_cast<std::uint32_t>(LogLevel::kError)) return "error";
  return level == static_cast<std::uint32_t>(LogLevel::kWarn) ? "warn" : "info";
}
}  // namespace

bool Reporter::OnMessage(const Envelope& envelope) {
  const peer::PeerMessage& note = envelope.note;
  if (envelope.raft) narrator_.Overhear(*envelope.raft);
  if (note.has_news()) herald_.OnNews(envelope.from, note.news());
  if (note.has_question()) canvass_.OnQuestion(envelope.from, note.question());
  if (note.has_account()) canvass_.OnAccount(envelope.from, note.account());
  return note.has_news() || note.has_question() || note.has_account();
}

void Reporter::Flush() {
  narrator_.Observe();
  herald_.Flush();
  canvass_.Flush();
}

void Reporter::ListEvents(const holdfastpb::EventsRequest& request,
                          holdfastpb::EventsResponse& out) const {
  const Duration now = context_.wall_time();
  context_.chronicle.VisitBackwards([&](const peer::Event& event) {
    if (request.within_us() > 0 && event.time() < now.count() - request.within_us()) return false;
    if (!request.kind().empty() && event.kind() != request.kind()) return true;
    holdfastpb::ClusterEvent& told = *out.add_events();
    told.set_id(fmt::format("{:x}-{}", event.process(), event.number()));
    told.set_time(TimeText(Duration(std::max<std::int64_t>(event.time(), 0))));
    told.set_member_id(event.member());
    told.set_member(event.name());
    told.set_kind(event.kind());
    told.set_level(LevelName(event.level()));
    told.set_text(event.text());
    return request.limit() <= 0 || out.events_size() < request.limit();
  });
  std::reverse(out.mutable_events()->pointer_begin(), out.mutable_events()->pointer_end());
}
}  // namespace holdfast
