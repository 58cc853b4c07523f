#pragma once
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "core/base/random.h"
#include "core/server/rpc_server.h"

// Frontends over a log that commits at once and a clock that the test moves. Requests and answers
// are in protobuf's text format.
namespace holdfast::fixture {
inline bool Has(const std::string& text, std::string_view part) {
  return text.find(part) != std::string::npos;
}

class TextCall : public Call {
 public:
  using Call::Call;

  void Say(const std::string& text);
  [[nodiscard]] bool HasRoom() const override { return room; }
  // The last answer without its header, or the error's message, or "open".
  [[nodiscard]] std::string Outcome() const;
  // Every answer so far, headers left out.
  [[nodiscard]] std::string All() const;
  // The text of a string field of the last answer.
  [[nodiscard]] std::string Field(const std::string& name) const;

  std::vector<std::string> sent;  // As they were encoded.
  Status status;
  bool room = true;
  bool evicted = false;

 private:
  [[nodiscard]] std::string Text(const std::string& message) const;
  void DoSend(std::string_view message) override { sent.emplace_back(message); }
  void DoFinish(const Status& end) override { status = end; }
  void DoEvict() override { evicted = true; }
};
using TextCallPtr = std::shared_ptr<TextCall>;

struct Lines : Logger {
  void Write(LogLevel /*level*/, std::string_view line) override { text.append(line) += '\n'; }
  std::string text;
};

struct QueuedWorker : Worker {
  void Run(std::function<void()> job, std::function<void()> done) override {
    jobs.emplace_back(std::move(job), std::move(done));
  }
  std::deque<std::pair<std::function<void()>, std::function<void()>>> jobs;
  std::size_t ran = 0;
  bool stopped = false;
};

struct SharedLog {
  std::vector<LogEntry> entries;
  Duration elapsed = 1h;
};

Credentials Bearer(std::string token);
Credentials Certificate(std::string name);
Credentials Basic(std::string user, std::string password);
Credentials Through(Credentials client, Credentials proxy);

class Node : public Consensus {
 public:
  // Member 1 leads.
  Node(SharedLog& log, std::uint64_t id, ServerOptions options = {});

  TextCallPtr Start(Method method, const std::string& request, const Credentials& shown = {},
                    SessionStamp stamp = {});
  TextCallPtr Start(CallInfo info, std::string encoded);
  void Turn();
  // Takes turns until nothing is left to do.
  void Settle();
  // Start and Settle.
  TextCallPtr Run(Method method, const std::string& request, const Credentials& shown = {},
                  SessionStamp stamp = {});
  std::string Ask(Method method, const std::string& request, const Credentials& shown = {},
                  SessionStamp stamp = {}) {
    return Run(method, request, shown, stamp)->Outcome();
  }
  void Pass(Duration time);

  void Propose(std::string command, CallPtr call, bool urgent,
               std::function<void(Result<Outcome>)> done) override;
  void ReadIndex(std::function<void(const Status&)> done) override;
  void ServeCluster(CallPtr call, bool brief) override;
  std::unique_ptr<StateReader> Backup() override { return machine.Pin(); }
  void Describe(holdfastpb::DescribeResponse& /*out*/) const override {}
  void Measure(holdfastpb::MetricsResponse& /*out*/) const override {}
  void CollectPeerStatus(std::function<void()> done) override { done(); }
  void DescribePeerStatus(holdfastpb::DescribeResponse& /*out*/) const override {}
  void CollectUsage(std::string /*asker*/, std::string question, UsageAnswered done) override {
    done(std::vector<UsageAnswer>{{"self", machine.ReportUsage(question)}});
  }
  void ListEvents(const holdfastpb::EventsRequest& /*request*/,
                  holdfastpb::EventsResponse& /*out*/) const override {}
  void RecordEvent(std::string_view /*kind*/, LogLevel level, const std::string& text) override {
    log.Write(level, text);
  }
  [[nodiscard]] const MemberStatus& status() const override { return member_status; }
  [[nodiscard]] ClusterTime clock() const override { return ClusterTime(log_.elapsed); }
  void Wake() override { woken_ = true; }

  MemberStatus member_status;
  bool lagging = false;  // It applies nothing.
  bool listed_briefly = false;
  Lines log;
  Lines audit;
  QueuedWorker hasher;
  KvStateMachine machine;
  std::unique_ptr<RpcServer> frontend;

 private:
  SharedLog& log_;
  Random random_;
  bool woken_ = false;
  std::map<LogIndex, std::function<void(Result<Outcome>)>> proposals_;
  std::deque<std::pair<LogIndex, std::function<void(const Status&)>>> barriers_;
};
}  // namespace holdfast::fixture
