#include <fmt/core.h>
#include <unistd.h>

#include <optional>

#include "cli/client/moment_flag.h"
#include "cli/client/resuming_watch.h"
#include "cli/commands/keys/keys.h"
#include "cli/commands/txn_text.h"
#include "cli/common/console.h"
#include "core/api/etcd/kv.pb.h"
#include "core/api/etcd/lease.pb.h"
#include "gateway/rpc/renewing_put.h"

namespace holdfast::cli {
namespace {
constexpr std::int64_t kPageKeys = 1000;

// Reads in pages, all at the revision of the first.
Result<pb::RangeResponse> ReadAllPages(Session& session, pb::RangeRequest request,
                                       std::int64_t limit) {
  pb::RangeResponse all;
  do {
    request.set_limit(limit == 0 ? kPageKeys : std::min(kPageKeys, limit - all.kvs_size()));
    HOLDFAST_ASSIGN(auto page, session.Ask<pb::RangeResponse>(Method::kRange, request));
    if (request.revision() == 0) request.set_revision(page.header().revision());
    if (all.kvs().empty()) all.set_count(page.count());
    all.set_more(page.more() && !page.kvs().empty());
    if (all.more()) request.set_key(page.kvs().rbegin()->key() + '\0');
    for (mvccpb::KeyValue& found : *page.mutable_kvs()) all.add_kvs()->Swap(&found);
  } while (all.more() && all.kvs_size() != limit);
  all.mutable_header()->set_revision(request.revision());
  return all;
}

Result<pb::RangeRequest> ReadRequest(Session& session, bool prefix, bool keys_only) {
  pb::RangeRequest request;
  const std::string key = session.words.empty() ? "" : session.words[0];
  Select(request, key, prefix);
  request.set_keys_only(keys_only);
  Freshness freshness{.min_revision = Revision(session.values.Number("min-revision"))};
  if (session.values.Given("max-stale")) freshness.max_stale = session.values.Time("max-stale");
  request.set_serializable(session.values.Switch("stale") && !freshness.given());
  // A copy that is fresh enough might still lack the change that was waited for.
  const bool waited = session.values.Given("after") && session.values.Text("after") != "0";
  if (waited) freshness.max_stale = Duration();
  session.client.set_freshness(freshness);
  HOLDFAST_ASSIGN(const std::int64_t revision,
                  RevisionAtFlag(session, "revision", key, prefix, request.serializable()));
  request.set_revision(revision);
  return request;
}

Result<pb::RangeResponse> Read(Session& session, bool prefix, bool keys_only) {
  HOLDFAST_ASSIGN(const auto request, ReadRequest(session, prefix, keys_only));
  return ReadAllPages(session, request, session.values.Number("limit"));
}

Outcome ShowList(Session& session, const pb::RangeResponse& list, bool keys_only) {
  if (session.format == Format::kJson) return session.Show({}, gateway::ListJson(list, !keys_only));
  Grid grid{{"KEY", "VERSION", "MODIFIED", "LEASE", keys_only ? "" : "VALUE"}, {}};
  for (const mvccpb::KeyValue& found : list.kvs()) {
    if (session.format == Format::kTable) {
      grid.rows.push_back({found.key(), std::to_string(found.version()),
                           std::to_string(found.mod_revision()), LeaseText(found.lease()),
                           found.value()});
    } else {
      grid.rows.push_back(keys_only ? Row{found.key()} : Row{found.key(), found.value()});
    }
  }
  return session.Show(grid, "");
}

Outcome Get(Session& session) {
  const bool prefix = session.values.Switch("prefix");
  HOLDFAST_ASSIGN(const bool changed, AwaitChange(session, prefix));
  if (!changed) return Exit::kConditionFailed;
  HOLDFAST_ASSIGN(const auto list, Read(session, prefix, /*keys_only=*/false));
  if (prefix) return ShowList(session, list, /*keys_only=*/false);
  if (list.kvs().empty()) return Error(Code::kNotFound, "no such key", Quoted(session.words[0]));
  const mvccpb::KeyValue& found = list.kvs(0);
  if (session.format == Format::kTable) return ShowList(session, list, /*keys_only=*/false);
  if (session.format == Format::kJson) return session.Show({}, gateway::KeyValueJson(found));
  return Print(found.value());
}

Outcome ListKeys(Session& session) {
  const conf::Values& values = session.values;
  if (values.Switch("count") && (values.Given("separator") || values.Given("limit"))) {
    return UsageError("--count lists no keys, so it cannot go with --separator or --limit");
  }
  if (values.Given("separator") && values.Text("separator").empty()) {
    return UsageError("--separator must not be empty");
  }
  HOLDFAST_ASSIGN(const bool changed, AwaitChange(session, /*prefix=*/true));
  if (!changed) return Exit::kConditionFailed;
  if (values.Switch("count") || values.Given("separator")) {
    HOLDFAST_ASSIGN(const auto request, ReadRequest(session, /*prefix=*/true, /*keys_only=*/true));
    return Browse(session, request);
  }
  HOLDFAST_ASSIGN(const auto list, Read(session, /*prefix=*/true, /*keys_only=*/true));
  return ShowList(session, list, /*keys_only=*/true);
}

// Makes the write only while the key has that mod revision, of which 0 means that it is absent.
Result<pb::TxnResponse> Write(Session& session, const pb::RequestOp& operation,
                              std::optional<std::int64_t> revision) {
  pb::TxnRequest request;
  *request.add_success() = operation;
  if (revision) {
    pb::Compare& compare = *request.add_compare();
    compare.set_key(session.words[0]);
    compare.set_target(pb::Compare::MOD);
    compare.set_mod_revision(*revision);
  }
  return session.Ask<pb::TxnResponse>(Method::kTxn, request);
}

std::optional<std::int64_t> Condition(const conf::Values& values) {
  return values.Given("if-revision") ? std::optional(values.Number("if-revision")) : std::nullopt;
}

Outcome ConditionFailed(Session& session, std::int64_t revision) {
  Complain(Quoted(session.words[0]) +
           (revision == 0 ? " already exists" : fmt::format(" is not at revision {}", revision)));
  return Exit::kConditionFailed;
}

Result<std::string> ValueToPut(Session& session) {
  const bool from_file = session.values.Given("file");
  if (session.words.size() == 2) {
    if (from_file) return UsageError("give a VALUE or --file, not both");
    return session.words[1];
  }
  if (!from_file && isatty(STDIN_FILENO) == 1) {
    return UsageError("give a VALUE, --file, or a pipe to read it from");
  }
  return ReadInput(from_file ? session.values.Text("file") : "-");
}

Result<std::int64_t> LeaseToAttach(Session& session) {
  const conf::Values& values = session.values;
  if (values.Given("lease")) {
    if (values.Given("ttl")) return UsageError("give --ttl or --lease, not both");
    return ParseLease(values.Text("lease"));
  }
  if (!values.Given("ttl")) return std::int64_t{0};
  pb::LeaseGrantRequest request;
  request.set_ttl(Seconds(values.Time("ttl")));
  if (request.ttl() == 0) return UsageError("--ttl must be longer than 0");
  const auto granted = session.Ask<pb::LeaseGrantResponse>(Method::kLeaseGrant, request);
  HOLDFAST_TRY(granted);
  return granted->id();
}

Outcome ShowStored(Session& session, std::int64_t revision, std::int64_t lease) {
  return session.Say("OK", fmt::format(R"({{"revision":{}{}}})", revision,
                                       lease == 0 ? "" : R"(,"lease":")" + LeaseText(lease) + '"'));
}

Outcome PutOrRenew(Session& session, std::string value, std::optional<std::int64_t> condition) {
  const conf::Values& values = session.values;
  if (!values.Given("ttl") || Seconds(values.Time("ttl")) == 0 || values.Given("lease")) {
    return UsageError("--renew needs a --ttl that is longer than 0, and no --lease");
  }
  gateway::RenewingPut put{session.words[0], std::move(value), Seconds(values.Time("ttl")),
                           nullptr};
  if (condition) put.condition = [&](std::int64_t revision) { return revision == *condition; };
  Result<gateway::RenewedKey> key = gateway::RenewedKey();
  gateway::PutOrRenew(
      std::move(put),
      [&](Method method, std::string request, const auto& done) {
        done(session.client.Ask(method, std::move(request)));
      },
      [&](const auto& outcome) { key = outcome; });
  HOLDFAST_TRY(key);
  if (!key->stored) return ConditionFailed(session, condition.value_or(0));
  return ShowStored(session, key->mod_revision, Raw(key->lease));
}

Outcome Put(Session& session) {
  std::optional<std::int64_t> condition = Condition(session.values);
  if (session.values.Switch("if-absent")) {
    if (condition) return UsageError("give --if-absent or --if-revision, not both");
    condition = 0;
  }
  HOLDFAST_ASSIGN(auto value, ValueToPut(session));
  if (session.values.Switch("renew")) return PutOrRenew(session, std::move(value), condition);
  const auto lease = LeaseToAttach(session);
  HOLDFAST_TRY(lease);
  pb::RequestOp operation;
  pb::PutRequest& put = *operation.mutable_request_put();
  put.set_key(session.words[0]);
  put.set_value(std::move(value));
  put.set_lease(*lease);
  HOLDFAST_ASSIGN(const auto answer, Write(session, operation, condition));
  if (!answer.succeeded()) return ConditionFailed(session, condition.value_or(0));
  return ShowStored(session, answer.header().revision(), *lease);
}

Outcome Delete(Session& session) {
  const bool all = session.values.Switch("all");
  const bool prefix = all || session.values.Switch("prefix");
  const std::string key = session.words.empty() ? "" : session.words[0];
  // An unset shell variable must not turn into the whole store.
  if (all != key.empty()) return UsageError("give a key that is not empty, or else --all alone");
  const auto condition = Condition(session.values);
  if (condition && prefix) return UsageError("--if-revision is for a single key");
  pb::RequestOp operation;
  Select(*operation.mutable_request_delete_range(), key, prefix);
  HOLDFAST_ASSIGN(const auto answer, Write(session, operation, condition));
  if (answer.responses().empty()) return ConditionFailed(session, condition.value_or(0));
  const std::int64_t deleted = answer.responses(0).response_delete_range().deleted();
  return session.Say(
      fmt::format("{}{}", deleted, session.format == Format::kTable ? " deleted" : ""),
      gateway::DeletedJson(deleted, Revision(answer.header().revision())));
}

Outcome ShowEvent(Session& session, const mvccpb::Event& event) {
  const Row row{event.type() == mvccpb::Event::PUT ? "put" : "delete",
                std::to_string(event.kv().mod_revision()), event.kv().key(), event.kv().value()};
  return session.Show({{}, {row}}, gateway::EventJson(event));
}

Outcome Watch(Session& session) {
  const conf::Values& values = session.values;
  pb::WatchCreateRequest request;
  Select(request, session.words[0], values.Switch("prefix"));
  HOLDFAST_ASSIGN(const std::int64_t from,
                  RevisionFromFlag(session, "from", session.words[0], values.Switch("prefix")));
  request.set_start_revision(from);
  if (session.words.size() > 1) return RunOnChanges(session, request);
  if (values.Given("debounce")) return UsageError("--debounce needs a command, after --");
  if (values.Switch("initial")) {
    if (values.Given("from")) return UsageError("give --initial or --from, not both");
    pb::RangeRequest range;
    Select(range, session.words[0], values.Switch("prefix"));
    HOLDFAST_ASSIGN(const auto present, ReadAllPages(session, range, 0));
    mvccpb::Event event;
    for (const mvccpb::KeyValue& found : present.kvs()) {
      *event.mutable_kv() = found;
      HOLDFAST_TRY(ShowEvent(session, event));
    }
    request.set_start_revision(present.header().revision() + 1);
  }
  std::int64_t only_revision = 0;
  const auto on_events = [&](const pb::WatchResponse& response) {
    for (const mvccpb::Event& event : response.events()) {
      if (only_revision != 0 && event.kv().mod_revision() != only_revision) break;
      if (values.Switch("once")) only_revision = event.kv().mod_revision();
      const Outcome shown = ShowEvent(session, event);
      if (!shown.ok()) return session.Finish(shown.error());
    }
    if (only_revision != 0) session.Finish({});
  };
  const ResumingWatch watch(session, request, on_events,
                            [&](const Error& error) { session.Finish(error); });
  HOLDFAST_TRY(session.RunUntilFinished());
  return Exit::kOk;
}

void AddResults(const pb::TxnResponse& txn, std::vector<Row>& rows) {
  rows.push_back({txn.succeeded() ? "SUCCESS" : "FAILURE"});
  for (const pb::ResponseOp& result : txn.responses()) {
    if (result.has_response_put()) rows.push_back({"OK"});
    if (result.has_response_delete_range()) {
      rows.push_back({std::to_string(result.response_delete_range().deleted())});
    }
    for (const auto& found : result.response_range().kvs()) {
      rows.push_back({found.key(), found.value()});
    }
    if (result.has_response_txn()) AddResults(result.response_txn(), rows);
  }
}

Outcome Txn(Session& session) {
  const conf::Values& values = session.values;
  TxnLines lines{values.List("if"), values.List("then"), values.List("else")};
  const bool from_flags = values.Given("if") || values.Given("then") || values.Given("else");
  if (from_flags && values.Given("file")) return UsageError("give --file or the steps, not both");
  HOLDFAST_ASSIGN(const auto text, from_flags ? std::string() : ReadInput(values.Text("file")));
  HOLDFAST_ASSIGN(const auto request, from_flags ? ParseTxn(lines) : ParseTxn(text));
  HOLDFAST_ASSIGN(const auto answer, session.Ask<pb::TxnResponse>(Method::kTxn, request));
  Grid grid;
  AddResults(answer, grid.rows);
  HOLDFAST_TRY(session.Show(grid, gateway::TxnJson(request, answer)));
  return answer.succeeded() ? Exit::kOk : Exit::kConditionFailed;
}

constexpr Setting kPrefix{"prefix", Kind::kSwitch, "false", "Take every key that starts with KEY."};
constexpr Setting kLimit{"limit", Kind::kNumber, "0", "At most so many keys; 0 for all."};
constexpr Setting kRevision{"revision", Kind::kText,
                            "",         "Read the past, as of this revision, time or time ago.",
                            "MOMENT",   "rev"};
constexpr Setting kStale{"stale", Kind::kSwitch, "false",
                         "Read the endpoint's own copy, which works without a quorum."};
constexpr Setting kMaxStale{"max-stale", Kind::kDuration, "",
                            "Read the endpoint's own copy if it is at most this old."};
constexpr Setting kMinRevision{"min-revision", Kind::kNumber, "",
                               "Read the endpoint's own copy if it has reached this revision."};
constexpr Setting kAfter{"after", Kind::kText, "",
                         "First wait for a change after this revision, time or time ago.",
                         "MOMENT"};
constexpr Setting kWait{"wait", Kind::kDuration, "",
                        "With --after: exit 4 if nothing changes in this time; 0s only checks."};
constexpr Setting kIfRevision{"if-revision", Kind::kNumber, "",
                              "Only if the key was last modified at this revision; else exit 4."};
}  // namespace

// clang-format off
std::vector<Command> KeyCommands() { return {
  {"get", "KEY", 1, 1, "Print a value, or all under a prefix. Exit 3 if the key is missing.",
   "holdfast get app/db\nholdfast get app/ --prefix -o json\nholdfast get app/logo > logo.png",
   InSession<Get>, {kPrefix, kLimit, kAfter, kWait, kRevision, kStale, kMaxStale, kMinRevision}},
  {"put", "KEY [VALUE]", 1, 2, "Store a value, from the command line, a file or standard input.",
   "holdfast put app/db postgres://db1\nholdfast put app/logo --file logo.png\n"
   "date | holdfast put app/seen --ttl 30s",
   InSession<Put>,
   {{"file", Kind::kText, "", "Take the value from this file, byte for byte.", "FILE", "f"},
    {"ttl", Kind::kDuration, "", "Delete the key after this long, by a lease of its own."},
    {"renew", Kind::kSwitch, "false",
     "With --ttl: renew the key's own lease, and write only if the value or the TTL is new."},
    {"lease", Kind::kText, "", "Delete the key when this lease ends.", "ID"},
    {"if-absent", Kind::kSwitch, "false", "Only if the key does not exist; else exit 4."},
    kIfRevision}},
  {"del", "KEY", 0, 1, "Delete a key or a prefix, and print how many went.",
   "holdfast del app/db\nholdfast del app/ --prefix", InSession<Delete>,
   {kPrefix, {"all", Kind::kSwitch, "false", "Delete every key."}, kIfRevision}},
  {"ls", "[PREFIX]", 0, 1, "List keys.",
   "holdfast ls\nholdfast ls app/ --limit 10\nholdfast ls --separator /",
   InSession<ListKeys>,
   {{"separator", Kind::kText, "", "List one level, with the keys below it as folders.", "TEXT"},
    {"count", Kind::kSwitch, "false", "Only count the keys."},
    kLimit, kAfter, kWait, kRevision, kStale, kMaxStale, kMinRevision}},
  {"watch", "KEY [-- COMMAND...]", 1, kAnyNumber,
   "Print changes, or run a command after them, through failovers, with no gap.",
   "holdfast watch app/ --prefix\nholdfast watch app/db --from 2 -o json\n"
   "holdfast watch app/ --prefix --initial -- echo reload", InSession<Watch>,
   {kPrefix,
    {"from", Kind::kText, "", "Replay the history from this revision, time or time ago.",
     "MOMENT", "rev"},
    {"initial", Kind::kSwitch, "false", "First print what is there now, or run the command."},
    {"debounce", Kind::kDuration, "200ms",
     "Run the command once changes pause for this long, or after ten times as long."},
    {"once", Kind::kSwitch, "false", "Exit after the first change."}}},
  {"txn", "", 0, 0, "Do several steps at once, if conditions hold.",
   "holdfast txn --if 'value(app/db) = old' --then 'put app/db new' --else 'get app/db'\n"
   "holdfast txn --file txn.json",
   InSession<Txn>,
   {{"if", Kind::kTexts, "",
     "A condition: value, version, create, mod or lease of a key, then = != < or >, then a value.",
     "CONDITION"},
    {"then", Kind::kTexts, "", "A put, get or del to do if all conditions hold.", "STEP"},
    {"else", Kind::kTexts, "", "One to do otherwise; the exit code is then 4.", "STEP"},
    {"file", Kind::kText, "-",
     "Without those flags, read the JSON of /v1/txn, or etcdctl's three paragraphs, from here.",
     "FILE", "f"}}},
}; }
// clang-format on
}  // namespace holdfast::cli
