// /v1/watch, as lines, as Server-Sent Events or on a WebSocket.
#include <algorithm>
#include <limits>

#include "core/api/errors.h"
#include "core/api/key_range.h"
#include "core/base/logger.h"
#include "core/base/text.h"
#include "gateway/http/problem.h"
#include "gateway/json/event_cache.h"
#include "gateway/rpc/requests.h"
#include "gateway/rpc/service_client.h"
#include "gateway/v1/bodies/json.h"
#include "gateway/v1/routes.h"
#include "gateway/websocket/websocket.h"

namespace holdfast::gateway {
namespace {
constexpr std::int64_t kPageKeys = 256;
constexpr Duration kShortestInterval = 100ms;
// A Service that is catching up does not answer a request for progress.
constexpr Duration kProgressTimeout = 1s;

enum class Format : std::uint8_t { kLines, kEvents, kWebSocket };

// The position of a watch. As text it is the id of a Server-Sent Event: "7" is everything through
// revision 7, "7+2" is that and two changes of revision 8, and "@CURSOR" is within the initial
// listing.
struct WatchPosition {
  static std::optional<WatchPosition> Parse(std::string_view id) {
    if (id.starts_with('@')) {
      const std::optional<Cursor> cursor = Cursor::Parse(id.substr(1));
      if (!cursor || Raw(cursor->revision) == std::numeric_limits<std::int64_t>::max())
        return std::nullopt;
      return WatchPosition{Raw(cursor->revision), 0, cursor->after};
    }
    const std::size_t plus = id.find('+');
    const auto revision = ParseInteger<std::int64_t>(id.substr(0, plus));
    const auto changes =
        ParseInteger<std::uint32_t>(plus == std::string_view::npos ? "0" : id.substr(plus + 1));
    if (!revision || !changes || *revision < 0 ||
        *revision == std::numeric_limits<std::int64_t>::max()) {
      return std::nullopt;
    }
    return WatchPosition{*revision, *changes, std::nullopt};
  }

  [[nodiscard]] std::string Id() const {
    if (listed) return "@" + Cursor{Revision(revision), *listed}.ToString();
    return std::to_string(revision) + (changes == 0 ? "" : "+" + std::to_string(changes));
  }

  std::int64_t revision = 0;
  std::uint32_t changes = 0;
  // Set during the initial listing: the last key sent, or empty before the first.
  std::optional<std::string> listed;
};

// Each event is left open, as only the next one shows whether its transaction has more.
std::shared_ptr<const EncodedEvents> EncodeEvents(std::string_view events) {
  return EncodeOnce(EventFormat::kV1, events, [&]() -> std::shared_ptr<EncodedEvents> {
    pb::WatchResponse response;
    if (!ParseFields(events, response)) return nullptr;
    auto encoded = std::make_shared<EncodedEvents>();
    std::string text;
    for (const mvccpb::Event& event : response.events()) {
      AppendOpenEvent(text, event);
      encoded->events.push_back({event.kv().mod_revision(), text.size()});
    }
    encoded->text = SharedBytes(std::move(text));
    return encoded;
  });
}

class WatchResponder final : public Responder {
 public:
  WatchResponder(const Backend& backend, Exchange& exchange, const Arguments& arguments,
                 Format format, const std::optional<WatchPosition>& start)
      : exchange_(exchange),
        service_(backend, exchange),
        format_(format),
        once_(arguments.Flag("once")),
        previous_(arguments.Flag("prev")),
        stale_(arguments.Flag("stale")),
        key_(arguments.segment()),
        interval_(once_ ? arguments.Time("wait")
                        : arguments.Time("progress").value_or(backend.options.progress_interval)),
        position_(start.value_or(WatchPosition())),
        skip_(position_.changes) {
    if (arguments.Flag("prefix")) {
      const KeyRange range = KeyRange::WithPrefix(key_);
      key_ = range.WireKey();
      range_end_ = range.WireEnd();
    }
    if (!start && arguments.Flag("initial")) position_.listed = "";
    if (!start && arguments.NextTime()) {
      FindStart(arguments.QuestionFor("from", arguments.Flag("prefix")));
    } else {
      position_.listed ? ListPage() : CheckStart(start.has_value());
    }
  }

  void OnRoom() override { service_.NotifyRoom(); }
  void OnDrain() override { Fail(errors::kStopped); }

  void OnTimeout() override {
    if (last_) return exchange_.SetTimeout(Now() + kProgressTimeout);
    if (std::exchange(progress_asked_, true)) return Progress();
    pb::WatchRequest request;
    request.mutable_progress_request();
    exchange_.SetTimeout(Now() + kProgressTimeout);
    service_.Send(request);
  }

 private:
  [[nodiscard]] pb::RangeRequest RangeAt(std::int64_t revision) const {
    pb::RangeRequest request = ForKeys(key_, range_end_);
    request.set_revision(revision);
    request.set_serializable(stale_);
    return request;
  }

  void FindStart(const holdfastpb::RevisionAtRequest& request) {
    service_.Ask<holdfastpb::RevisionAtResponse>(Method::kRevisionAt, request,
                                                 [this](const auto& answer) {
                                                   if (!answer.ok()) return Fail(answer.error());
                                                   position_.revision = answer->revision();
                                                   CheckStart(/*has_start=*/true);
                                                 });
  }

  // Reads first, so that a denial or a compaction gets an HTTP status and not an error line.
  void CheckStart(bool has_start) {
    pb::RangeRequest request = RangeAt(has_start ? position_.revision + 1 : 0);
    request.set_count_only(true);
    service_.Ask<pb::RangeResponse>(Method::kRange, request, [this, has_start](const auto& answer) {
      if (!answer.ok() && !(answer.error() == errors::kFutureRevision)) return Fail(answer.error());
      if (answer.ok() && !has_start) position_.revision = answer->header().revision();
      AddAge(exchange_, service_.staleness());
      OpenWatch();
    });
  }

  void ListPage() {
    pb::RangeRequest request = RangeAt(position_.revision);
    request.set_limit(kPageKeys);
    if (const std::string after = position_.listed.value_or(""); !after.empty()) {
      if (range_end_.empty()) return Synced();
      request.set_key(std::max(key_, after + '\0'));
    }
    more_pages_ = false;
    service_.Read(
        Method::kRange, request.SerializeAsString(),
        [this](std::uint32_t, std::string_view fields) { return OnPageFields(fields); },
        [this](const Status& status) {
          if (!status.ok()) return Fail(status.error());
          more_pages_ ? ListPage() : Synced();
        });
  }

  bool OnPageFields(std::string_view fields) {
    pb::RangeResponse page;
    if (!ParseFields(fields, page)) return false;
    if (page.has_header()) {
      if (position_.revision == 0) position_.revision = page.header().revision();
      AddAge(exchange_, service_.staleness());
      Begin();
    }
    more_pages_ |= page.more();
    mvccpb::Event event;
    for (mvccpb::KeyValue& kv : *page.mutable_kvs()) {
      position_.listed = kv.key();
      *event.mutable_kv() = std::move(kv);
      Emit(EventJson(event));
    }
    return true;
  }

  void Synced() {
    position_.listed.reset();
    Begin();
    Emit(R"({"type":"synced","revision":)" + std::to_string(position_.revision) + "}");
    OpenWatch();
  }

  void OpenWatch() {
    service_.Watch(
        CreateWatch(key_, range_end_, position_.revision + 1, previous_),
        {[this](const pb::WatchResponse&, std::string_view events) { return OnEvents(events); },
         [this](const pb::WatchResponse& head) { OnResponse(head); },
         [this](const Error& error) { Fail(error); }});
  }

  bool OnEvents(std::string_view events) {
    const std::shared_ptr<const EncodedEvents> encoded = EncodeEvents(events);
    if (!encoded) return false;
    std::size_t start = 0;
    for (const auto& [revision, end] : encoded->events) {
      if (last_ && !EmitLast(/*more=*/last_->revision == revision)) break;
      last_ = {revision, encoded->text.Slice(encoded->text.view().substr(start, end - start))};
      start = end;
    }
    return true;
  }

  // Returns whether the client wants more.
  bool EmitLast(bool more) {
    const auto [revision, json] = *std::exchange(last_, std::nullopt);
    if (skip_ > 0 && revision == position_.revision + 1) {
      --skip_;
      return true;
    }
    const std::uint32_t changes = revision == position_.revision + 1 ? position_.changes + 1 : 1;
    position_ = {more ? revision - 1 : revision, more ? changes : 0, std::nullopt};
    skip_ = 0;
    Emit(json, more ? R"(,"more":true})" : "}");
    if (once_ && !more) End();
    return !once_ || more;
  }

  void OnResponse(const pb::WatchResponse& response) {
    if (const std::int64_t oldest = response.compact_revision(); oldest != 0) {
      return Fail(
          errors::kCompacted.Because("history begins at revision " + std::to_string(oldest)));
    }
    if (response.created()) {
      Begin();
      return ScheduleProgress();
    }
    if (!last_) {
      if (response.header().revision() > position_.revision)
        position_ = {response.header().revision(), 0, std::nullopt};
      return Progress();
    }
    EmitLast(/*more=*/false);
    if (!once_) ScheduleProgress();
  }

  void Progress() {
    // A client resumes one above this revision. The store's own revision may be below the watch's
    // start, on a lagging member or for a start in the future, and would replay old changes.
    if (once_ || exchange_.HasRoom()) {
      Emit(R"({"type":"progress","revision":)" + std::to_string(position_.revision) + "}");
    }
    once_ ? End() : ScheduleProgress();
  }

  void ScheduleProgress() {
    progress_asked_ = false;
    if (interval_) exchange_.SetTimeout(Now() + std::max(*interval_, kShortestInterval));
  }

  void Begin() {
    if (std::exchange(begun_, true)) return;
    exchange_.AddHeader("holdfast-revision", std::to_string(position_.revision));
    exchange_.Begin(format_ == Format::kEvents ? "text/event-stream" : "application/x-ndjson");
    // With an id from the start, a stream that breaks before its first event resumes with no gap.
    if (format_ == Format::kEvents) exchange_.Write({"retry: 1000\nid: ", position_.Id(), "\n\n"});
  }

  void Emit(const OutputBytes& json, std::string_view rest = {}) {
    if (format_ == Format::kEvents) {
      return exchange_.Write({"id: ", position_.Id(), "\ndata: ", json, rest, "\n\n"});
    }
    exchange_.Write({json, rest, format_ == Format::kLines ? "\n" : ""});
  }

  void Fail(const Error& error) {
    service_.Cancel();
    if (!begun_) return RespondWithProblem(exchange_, error);
    Emit(R"({"type":"error",)" + Problem(error).Members() + "}");
    End();
  }

  void End() {
    service_.Cancel();
    exchange_.End({});
  }

  Exchange& exchange_;
  ServiceClient service_;
  const Format format_;
  const bool once_;
  const bool previous_;
  const bool stale_;
  std::string key_;
  std::string range_end_;
  const std::optional<Duration> interval_;
  WatchPosition position_;
  std::uint32_t skip_;  // Changes that an earlier stream has delivered.
  bool begun_ = false;
  bool more_pages_ = false;
  // The last event so far of the response that is being read.
  struct OpenEvent {
    std::int64_t revision;
    SharedBytes json;
  };
  std::optional<OpenEvent> last_;
  bool progress_asked_ = false;
};

// Returns the position to start from, or nothing for a watch that starts at the current revision.
Result<std::optional<WatchPosition>> StartOf(const RequestHead& request,
                                             const Arguments& arguments) {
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
    if (std::optional<WatchPosition> position = WatchPosition::Parse(id)) return position;
    return Invalid("Last-Event-ID " + Quoted(id) + " is not an id that a watch gave");
  }
  if (!from || arguments.NextTime()) return std::optional<WatchPosition>();
  return std::optional(WatchPosition{*from - 1, 0, std::nullopt});
}
}  // namespace

std::unique_ptr<Responder> ServeWatch(const Backend& backend, Exchange& exchange,
                                      const Arguments& arguments) {
  RequestHead& request = exchange.request();
  const Result<std::optional<WatchPosition>> start = StartOf(request, arguments);
  if (!start.ok()) return Rejected(exchange, start.error());
  if (const auto token = arguments.Text("access_token")) request.Set(Field::kAuthorization, *token);
  if (WantsWebSocket(request)) {
    return ServeWebSocket(exchange, [&](Exchange& socket) {
      return std::make_unique<WatchResponder>(backend, socket, arguments, Format::kWebSocket,
                                              *start);
    });
  }
  const bool events =
      Lowered(request[Field::kAccept]).find("text/event-stream") != std::string::npos;
  return std::make_unique<WatchResponder>(backend, exchange, arguments,
                                          events ? Format::kEvents : Format::kLines, *start);
}
}  // namespace holdfast::gateway
