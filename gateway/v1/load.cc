// /v1/load. The body's keys are staged in the cluster as they arrive, and written at its end.
#include "core/api/errors.h"
#include "core/api/history/limits.h"
#include "core/api/key_range.h"
#include "core/api/parse.h"
#include "core/api/wire.h"
#include "gateway/history/json.h"
#include "gateway/history/load_reader.h"
#include "gateway/v1/call.h"

namespace holdfast::gateway {
namespace {
constexpr std::size_t kLoadStepBytes = 256 << 10;
// JSON takes six bytes for a control character.
constexpr std::size_t kMostJsonPerByte = 6;
constexpr Duration kLoadRetryPause = 100ms;

class LoadResponder final : public Responder {
 public:
  LoadResponder(const Backend& backend, Exchange& exchange, const std::string& prefix)
      : backend_(backend),
        exchange_(exchange),
        service_(backend, exchange),
        prefix_(prefix),
        reader_(prefix, std::min(kLoadStepBytes, backend.options.max_request_bytes / 2),
                kMostJsonPerByte * backend.max_message_bytes()) {
    exchange_.SetTimeout(Now() + backend.options.body_timeout);
  }
  ~LoadResponder() override { backend_.counters.buffered_bytes -= counted_; }

  void OnBody(std::string_view bytes) override {
    if (error_) return;
    const std::int64_t keys = reader_.keys();
    Take(reader_.Add(bytes));
    // A large file may take long, so the time limit is for each line.
    if (reader_.keys() > keys) exchange_.SetTimeout(Now() + backend_.options.body_timeout);
  }

  void OnBodyEnd() override {
    exchange_.SetTimeout(kNever);
    ended_ = true;
    if (!error_) Take(reader_.Finish());
  }

  void OnTimeout() override { Fail({408, BodyTooSlow().message}); }

 private:
  struct Queued {
    std::string request;  // Without the load's id.
    std::int64_t first_line;
    int lines;
  };
  struct OpenCall {
    Method method{};
    std::string request;
    std::function<void(const Result<std::string>&)> done;
    Instant give_up;
  };

  void Take(const Status& read) {
    if (!read.ok()) return Fail(read.error());
    for (auto& steps = reader_.steps(); !steps.empty(); steps.pop_front()) {
      const LoadReader::Step& step = steps.front();
      queue_.push_back({step.SerializeAsString(), step.lines(0).number(), step.lines_size()});
      queued_bytes_ += queue_.back().request.size();
    }
    if (!Count()) {
      return Fail(errors::kTooManyRequests.Because("too many large requests are arriving at once"));
    }
    Next();
  }

  // What waits here counts as a buffered request. Returns whether there is room for it.
  bool Count() {
    const std::size_t held = queued_bytes_ + reader_.partial_bytes();
    backend_.counters.buffered_bytes += held - std::exchange(counted_, held);
    return held <= kSmallRequestBytes ||
           backend_.counters.buffered_bytes <= backend_.options.max_buffered_bytes;
  }

  void Fail(const Problem& problem) {
    if (!error_) error_ = problem;
    queue_.clear();
    queued_bytes_ = 0;
    Count();
    Next();
  }

  // One call is open at a time.
  void Next() {
    if (busy_) return;
    if (error_) return Abandon(*error_);
    if (!queue_.empty()) return Stage();
    if (ended_) reader_.keys() > 0 ? Commit() : AnswerEmpty();
  }

  // A load's many calls may use up its tenant's rate.
  void AskPatiently(Method method, std::string request,
                    std::function<void(const Result<std::string>&)> done) {
    call_ = {method, std::move(request), std::move(done), Now() + kHttpTimeout};
    Ask();
  }

  void Ask() {
    const auto answered = [this](const Result<std::string>& answer) {
      const bool again =
          !answer.ok() && answer.error() == errors::kTooManyRequests && Now() < call_.give_up;
      again ? retry_.Set(Now() + kLoadRetryPause) : std::exchange(call_, {}).done(answer);
    };
    service_.Ask(call_.method, call_.request, answered,
                 call_.method == Method::kLoad ? kRewriteTimeout : kHttpTimeout);
  }

  void Stage() {
    Queued step = std::move(queue_.front());
    queue_.pop_front();
    queued_bytes_ -= step.request.size();
    Count();
    wire::AppendNumber(step.request, LoadReader::Step::kLoadFieldNumber, id_);
    busy_ = true;
    const auto staged = [this, first = step.first_line,
                         lines = step.lines](const Result<std::string>& answer) {
      busy_ = false;
      const auto response = Parsed<holdfastpb::StageLoadResponse>(answer);
      if (!response.ok()) return Fail(StepError(response.error(), first, lines));
      id_ = response->load();
      Next();
    };
    AskPatiently(Method::kStageLoad, std::move(step.request), staged);
  }

  void Commit() {
    holdfastpb::RewriteRequest request;
    request.set_key(prefix_);
    request.set_prefix(true);
    request.set_load(id_);
    busy_ = true;
    const auto written = [this](const Result<std::string>& answer) {
      busy_ = false;
      const auto response = Parsed<holdfastpb::RewriteResponse>(answer);
      response.ok() ? Answer(*response) : Fail(response.error());
    };
    AskPatiently(Method::kLoad, request.SerializeAsString(), written);
  }

  // An empty file changes nothing, but its caller is still checked.
  void AnswerEmpty() {
    const KeyRange range = KeyRange::WithPrefix(prefix_);
    pb::RangeRequest request = ForKeys(range.WireKey(), range.WireEnd());
    request.set_count_only(true);
    busy_ = true;
    service_.Ask<pb::RangeResponse>(Method::kRange, request, [this](const auto& read) {
      if (!read.ok()) return RespondWithProblem(exchange_, read.error());
      holdfastpb::RewriteResponse nothing;
      *nothing.mutable_header() = read->header();
      Answer(nothing);
    });
  }

  void Answer(const holdfastpb::RewriteResponse& response) {
    exchange_.Respond(200, "application/json",
                      LoadJson(response, reader_.keys(), reader_.leased_keys()) + '\n');
  }

  // If this fails, or the client leaves first, the cluster drops the staged keys after a while.
  void Abandon(const Problem& problem) {
    busy_ = true;
    if (id_ == 0) return RespondWithProblem(exchange_, problem);
    LoadReader::Step request;
    request.set_prefix(prefix_);
    request.set_load(id_);
    request.set_abandon(true);
    AskPatiently(Method::kStageLoad, request.SerializeAsString(),
                 [this, problem](const Result<std::string>& /*answer*/) {
                   RespondWithProblem(exchange_, problem);
                 });
  }

  const Backend& backend_;
  Exchange& exchange_;
  ServiceClient service_;
  const std::string prefix_;
  LoadReader reader_;
  std::deque<Queued> queue_;
  std::size_t queued_bytes_ = 0;
  std::size_t counted_ = 0;
  std::uint64_t id_ = 0;
  bool busy_ = false;
  bool ended_ = false;
  std::optional<Problem> error_;
  OpenCall call_;
  Timer retry_{backend_.loop, [this] { Ask(); }};
};
}  // namespace

std::unique_ptr<Responder> ServeLoad(const Backend& backend, Exchange& exchange,
                                     const Arguments& arguments) {
  if (arguments.Flag("all") != arguments.segment().empty()) {
    return Rejected(exchange, {400, "give a prefix after /v1/load/, or else ?all for none"});
  }
  return std::make_unique<LoadResponder>(backend, exchange, arguments.segment());
}
}  // namespace holdfast::gateway
