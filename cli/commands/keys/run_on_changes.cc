// `holdfast watch KEY -- COMMAND` runs the command after each burst of changes.
#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <optional>

#include "cli/client/resuming_watch.h"
#include "cli/commands/keys/keys.h"
#include "cli/commands/subprocess.h"
#include "cli/common/console.h"
#include "core/api/errors.h"
#include "core/base/logger.h"
#include "gateway/rpc/requests.h"

namespace holdfast::cli {
namespace {
// Changes that never pause put the command off for this many times --debounce.
constexpr int kMaxDebounces = 10;
constexpr std::chrono::seconds kFirstRerunPause = 1s;
constexpr std::chrono::seconds kMaxRerunPause = 30s;

pb::RangeRequest RevisionRequest(const pb::WatchCreateRequest& watch) {
  pb::RangeRequest request = gateway::ForKeys(watch.key(), watch.range_end());
  request.set_count_only(true);
  return request;
}

// After every change, a run of the command begins and succeeds. Only one runs at a time.
class ChangeRunner {
 public:
  // It has seen everything through `revision`.
  ChangeRunner(Session& session, pb::WatchCreateRequest request, std::vector<std::string> command,
               std::int64_t revision)
      : session_(session),
        request_(std::move(request)),
        command_(std::move(command)),
        debounce_(session.values.Time("debounce")),
        revision_(revision),
        subprocess_(session.loop, [this](int code) { OnExit(code); }) {
    for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
      session.loop.OnSignal(number, [this, number] {
        if (subprocess_.running()) subprocess_.Signal(number);
        End(static_cast<Exit>(Subprocess::kSignalBase + number));
      });
    }
    request_.set_fragment(true);
    Watch();
    if (session.values.Switch("initial")) Start();
  }

  Outcome Run() {
    while (!outcome_ || subprocess_.running()) session_.loop.Run();
    return *outcome_;
  }

 private:
  void Watch() {
    request_.set_start_revision(revision_ + 1);
    watch_.emplace(
        session_, request_,
        [this](const pb::WatchResponse& response) {
          OnChange(response.events().rbegin()->kv().mod_revision());
        },
        [this](const Error& error) { OnFailure(error); });
  }

  void OnFailure(const Error& error) {
    if (error == errors::kCompacted) {
      Complain("the history that was to come next is compacted, which counts as a change");
    } else if (!IsOutage(error)) {
      return End(error);
    }
    restart_.Set(Now() + kRetryPause);
  }

  // Changes up to the present may have been missed, so the command runs, and the watch goes on
  // from there.
  void Restart() {
    const auto on_message = [this](std::string_view message) {
      pb::RangeResponse now;
      if (const Status parsed = ParseMessage(message, now); !parsed.ok())
        return End(parsed.error());
      OnChange(now.header().revision());
      Watch();
    };
    const auto on_end = [this](const Status& status) {
      if (!status.ok()) OnFailure(status.error());
    };
    call_ = session_.client.Start(Method::kRange, RevisionRequest(request_).SerializeAsString(),
                                  session_.options.timeout, {on_message, on_end});
  }

  void OnChange(std::int64_t revision) {
    revision_ = revision;
    last_change_ = Now();
    if (!first_change_) first_change_ = last_change_;
    Schedule();
  }

  void Schedule() {
    if (!first_change_ || subprocess_.running()) return;
    start_.Set(std::min(last_change_ + debounce_, *first_change_ + kMaxDebounces * debounce_));
  }

  void Start() {
    if (outcome_) return;
    last_run_ = first_change_ && session_.values.Switch("once");
    first_change_.reset();
    const Status started =
        subprocess_.Start(command_, {{"HOLDFAST_WATCH_REVISION", std::to_string(revision_)}});
    if (!started.ok()) End(started.error());
  }

  void OnExit(int code) {
    // Ctrl-C goes to the command alone, as that has the terminal.
    const bool interrupted = code == Subprocess::kSignalBase + SIGINT;
    if (outcome_ || last_run_ || interrupted || code == Subprocess::kCannotRun) {
      return End(static_cast<Exit>(code));
    }
    if (code == 0) {
      rerun_pause_ = kFirstRerunPause;
    } else {
      Complain(fmt::format("{} exited with {}; running it again within {} s", Quoted(command_[0]),
                           code, rerun_pause_.count()));
      start_.Set(Now() + rerun_pause_);
      rerun_pause_ = std::min(2 * rerun_pause_, kMaxRerunPause);
    }
    Schedule();
  }

  void End(const Outcome& outcome) {
    if (!outcome_) outcome_.emplace(outcome);
    session_.loop.Stop();
  }

  Session& session_;
  pb::WatchCreateRequest request_;
  const std::vector<std::string> command_;
  const Duration debounce_;
  std::int64_t revision_;
  Subprocess subprocess_;
  std::optional<ResumingWatch> watch_;
  std::unique_ptr<client::Client::Pending> call_;
  std::optional<Instant> first_change_;  // Since the last run began.
  Instant last_change_;
  std::chrono::seconds rerun_pause_ = kFirstRerunPause;
  bool last_run_ = false;
  std::optional<Outcome> outcome_;
  Timer start_{session_.loop, [this] { Start(); }};
  Timer restart_{session_.loop, [this] { Restart(); }};
};
}  // namespace

Outcome RunOnChanges(Session& session, const pb::WatchCreateRequest& request) {
  const conf::Values& values = session.values;
  // A key that starts with a dash follows a `--` too.
  const bool key_escaped = values.words_before_dashes() == 0 && session.words[1] == "--";
  std::vector<std::string> command(session.words.begin() + (key_escaped ? 2 : 1),
                                   session.words.end());
  if ((values.words_before_dashes() != 1 && !key_escaped) || command.empty()) {
    return UsageError("give one key, and then -- before the command");
  }
  if (values.Switch("initial") && request.start_revision() != 0) {
    return UsageError("give --initial or --from, not both");
  }
  HOLDFAST_ASSIGN(const auto now,
                  session.Ask<pb::RangeResponse>(Method::kRange, RevisionRequest(request)));
  const std::int64_t seen =
      request.start_revision() != 0 ? request.start_revision() - 1 : now.header().revision();
  return ChangeRunner(session, request, std::move(command), seen).Run();
}
}  // namespace holdfast::cli
