// /v1/watch, as lines, as Server-Sent Events or on a WebSocket.
#include <algorithm>
#include <limits>

#include "core/api/errors.h"
#include "core/api/key_range.h"
#include "core/base/logger.h"
#include "core/base/text.h"
#include "gateway/errors.h"
#include "gateway/http/websocket.h"
#include "gateway/plain/routes.h"
#include "gateway/plain/shapes.h"
#include "gateway/rpc/requests.h"
#include "gateway/subcall.h"

namespace holdfast::gateway {
namespace {
constexpr std::int64_t kPageKeys = 256;
constexpr Duration kShortestInterval = 100ms;
// A Service that is catching up does not answer a request for progress.
constexpr Duration kProgressPatience = 1s;

enum class Format : std::uint8_t { kLines, kEvents, kWebSocket };

// How far a stream has come. As text it is the id of a Server-Sent Event: "7" is all through
// revision 7, "7+2" is that and two changes of revision 8, and "@CURSOR" is within the first state.
struct Place {
  static std::optional<Place> Parse(std::string_view id) {
    if (id.starts_with('@')) {
      const std::optional<Cursor> cursor = Cursor::Parse(id.substr(1));
      if (!cursor || Raw(cursor->revision) == std::numeric_limits<std::int64_t>::max())
        return std::nullopt;
      return Place{Raw(cursor->revision), 0, cursor->after};
    }
    const std::size_t plus = id.find('+');
    const auto revision = ParseInteger<std::int64_t>(id.substr(0, plus));
    const auto changes =
        ParseInteger<std::uint32_t>(plus == std::string_view::npos ? "0" : id.substr(plus + 1));
    if (!revision || !changes || *revision < 0 ||
        *revision == std::numeric_limits<std::int64_t>::max()) {
      return std::nullopt;
    }
    return Place{*revision, *changes, std::nullopt};
  }

  [[nodiscard]] std::string Id() const {
    if (listed) return "@" + Cursor{Revision(revision), *listed}.ToString();
    return std::to_string(revision) + (changes == 0 ? "" : "+" + std::to_string(changes));
  }

  std::int64_t revision = 0;
  std::uint32_t changes = 0;
  std::optional<std::string> listed;  // The last key sent of the first state; empty for none yet.
};

class Watch final : public Responder {
 public:
  Watch(const Backend& backend, Exchange& exchange, const Arguments& arguments, Format format,
        const std::optional<Place>& start)
      : exchange_(exchange),
        step_(backend, CallerOf(exchange)),
        format_(format),
        once_(arguments.Flag("once")),
        previous_(arguments.Flag("prev")),
        stale_(arguments.Flag("stale")),
        key_(arguments.segment()),
        interval_(once_ ? arguments.Time("wait")
                        : arguments.Time("progress").value_or(backend.options.progress_interval)),
        place_(start.value_or(Place())),
        skip_(place_.changes) {
    if (arguments.Flag("prefix")) {
      const KeyRange range = KeyRange::WithPrefix(key_);
      key_ = range.WireKey();
      range_end_ = range.WireEnd();
    }
    if (!start && arguments.Flag("initial")) place_.listed = "";
    place_.listed ? ListPage() : Look(start.has_value());
  }

  void OnRoom() override { std::exchange(page_due_, false) ? ListPage() : step_.NotifyRoom(); }
  void OnDrain() override { Fail(errors::kStopped); }

  void OnAlarm() override {
    if (std::exchange(progress_asked_, true)) return Progress();
    pb::WatchRequest request;
    request.mutable_progress_request();
    exchange_.SetAlarm(Now() + kProgressPatience);
    step_.Send(request);
  }

 private:
  [[nodiscard]] pb::RangeRequest Read(std::int64_t revision) const {
    pb::RangeRequest request = ForKeys(key_, range_end_);
    request.set_revision(revision);
    request.set_serializable(stale_);
    return request;
  }

  // A read first, so that a denial or a compacted revision gets a status and not a line.
  void Look(bool placed) {
    pb::RangeRequest request = Read(placed ? place_.revision + 1 : 0);
    request.set_count_only(true);
    step_.Ask<pb::RangeResponse>(Method::kRange, request, [this, placed](const auto& answer) {
      if (!answer.ok() && !(answer.error() == errors::kFutureRevision)) return Fail(answer.error());
      if (answer.ok() && !placed) place_.revision = answer->header().revision();
      AddAge(exchange_, step_.staleness());
      Follow();
    });
  }

  void ListPage() {
    pb::RangeRequest request = Read(place_.revision);
    request.set_limit(kPageKeys);
    if (const std::string after = place_.listed.value_or(""); !after.empty()) {
      if (range_end_.empty()) return Synced();
      request.set_key(std::max(key_, after + '\0'));
    }
    step_.Ask<pb::RangeResponse>(Method::kRange, request, [this](Result<pb::RangeResponse>& page) {
      if (!page.ok()) return Fail(page.error());
      if (place_.revision == 0) place_.revision = page->header().revision();
      AddAge(exchange_, step_.staleness());
      Begin();
      mvccpb::Event event;
      for (mvccpb::KeyValue& kv : *page->mutable_kvs()) {
        place_.listed = kv.key();
        *event.mutable_kv() = std::move(kv);
        Emit(EventJson(event));
      }
      if (!page->more()) return Synced();
      page_due_ = !exchange_.HasRoom();
      if (!page_due_) ListPage();
    });
  }

  void Synced() {
    place_.listed.reset();
    Begin();
    Emit(R"({"type":"synced","revision":)" + std::to_string(place_.revision) + "}");
    Follow();
  }

  void Follow() {
    step_.Watch(
        CreateWatch(key_, range_end_, place_.revision + 1, previous_),
        [this](const pb::WatchResponse& response) { OnResponse(response); },
        [this](const Error& error) { Fail(error); }, [this] { return exchange_.HasRoom(); });
  }

  void OnResponse(const pb::WatchResponse& response) {
    if (const std::int64_t oldest = response.compact_revision(); oldest != 0) {
      return Fail(
          errors::kCompacted.Because("history begins at revision " + std::to_string(oldest)));
    }
    if (response.created()) {
      Begin();
      return AwaitQuiet();
    }
    if (response.events().empty()) {
      if (response.header().revision() > place_.revision)
        place_ = {response.header().revision(), 0, std::nullopt};
      return Progress();
    }
    const auto& events = response.events();
    for (int i = 0; i < events.size(); ++i) {
      const std::int64_t revision = events[i].kv().mod_revision();
      const bool more = i + 1 < events.size() && events[i + 1].kv().mod_revision() == revision;
      if (skip_ > 0 && revision == place_.revision + 1) {
        --skip_;
        continue;
      }
      const std::uint32_t changes = revision == place_.revision + 1 ? place_.changes + 1 : 1;
      place_ = {more ? revision - 1 : revision, more ? changes : 0, std::nullopt};
      skip_ = 0;
      Emit(EventJson(events[i], more));
      if (once_ && !more) return End();
    }
    if (!once_) AwaitQuiet();
  }

  void Progress() {
    // A client resumes one above this revision. The store's own revision may be below the watch's
    // start, on a lagging member or for a start in the future, and would replay old changes.
    if (once_ || exchange_.HasRoom()) {
      Emit(R"({"type":"progress","revision":)" + std::to_string(place_.revision) + "}");
    }
    once_ ? End() : AwaitQuiet();
  }

  void AwaitQuiet() {
    progress_asked_ = false;
    if (interval_) exchange_.SetAlarm(Now() + std::max(*interval_, kShortestInterval));
  }

  void Begin() {
    if (std::exchange(begun_, true)) return;
    exchange_.AddHeader("holdfast-revision", std::to_string(place_.revision));
    exchange_.AddHeader("x-accel-buffering", "no");  // Or nginx holds the lines back.
    exchange_.Begin(format_ == Format::kEvents ? "text/event-stream" : "application/x-ndjson");
    // With an id from the start, a stream that breaks before its first event resumes with no gap.
    if (format_ == Format::kEvents) exchange_.Write({}, "retry: 1000\nid: " + place_.Id() + "\n\n");
  }

  void Emit(const std::string& json) {
    if (format_ == Format::kEvents)
      return exchange_.Write("id: " + place_.Id() + "\ndata: ", json + "\n\n");
    exchange_.Write(json, format_ == Format::kLines ? "\n" : "");
  }

  void Fail(const Error& error) {
    step_.Cancel();
    if (!begun_) return RespondWithProblem(exchange_, error);
    Emit(R"({"type":"error",)" + Problem(error).Members() + "}");
    End();
  }

  void End() {
    step_.Cancel();
    exchange_.End({});
  }

  Exchange& exchange_;
  Subcall step_;
  const Format format_;
  const bool once_;
  const bool previous_;
  const bool stale_;
  std::string key_;
  std::string range_end_;
  const std::optional<Duration> interval_;
  Place place_;
  std::uint32_t skip_;  // Changes that an earlier stream has delivered.
  bool begun_ = false;
  bool page_due_ = false;
  bool progress_asked_ = false;
};

// Nothing for a watch that starts now.
Result<std::optional<Place>> StartOf(const Request& request, const Arguments& arguments) {
  const bool once = arguments.Flag("once");
  const std::optional<std::int64_t> from = arguments.Number("from");
  if (arguments.segment().empty() && !arguments.Flag("prefix")) {
    return Invalid("the key is missing: it goes after /v1/watch/, and ?prefix watches every key");
  }
  if (arguments.Flag("initial") && (from || once))
    return Invalid("initial cannot go with from or once");
  if (arguments.Time("wait") && !once) return Invalid("wait goes only with once");
  if (arguments.Time("progress") && once) return Invalid("progress cannot go with once; use wait");
  // A browser that reconnects repeats its URL, so the header outranks it.
  if (const std::string_view id = request[Field::kLastEventId]; !id.empty()) {
    if (std::optional<Place> place = Place::Parse(id)) return place;
    return Invalid("Last-Event-ID " + Quoted(id) + " is not an id that a watch gave");
  }
  return from ? std::optional(Place{*from - 1, 0, std::nullopt}) : std::nullopt;
}
}  // namespace

std::unique_ptr<Responder> ServeWatch(const Backend& backend, Exchange& exchange,
                                      const Arguments& arguments) {
  Request& request = exchange.request();
  const Result<std::optional<Place>> start = StartOf(request, arguments);
  if (!start.ok()) return Rejected(exchange, start.error());
  if (const auto token = arguments.Text("access_token")) request.Set(Field::kAuthorization, *token);
  if (WantsWebSocket(request)) {
    return ServeWebSocket(exchange, [&](Exchange& socket) {
      return std::make_unique<Watch>(backend, socket, arguments, Format::kWebSocket, *start);
    });
  }
  const bool events =
      Lowered(request[Field::kAccept]).find("text/event-stream") != std::string::npos;
  return std::make_unique<Watch>(backend, exchange, arguments,
                                 events ? Format::kEvents : Format::kLines, *start);
}
}  // namespace holdfast::gateway
