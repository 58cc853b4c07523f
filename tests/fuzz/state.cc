// Clients' requests, the log's commands and a snapshot's rows, each as far as the store.
#include "core/state/apply/apply.h"
#include "core/state/hosts/stored.pb.h"
#include "core/state/store/snapshot.h"
#include "tests/fuzz/target.h"
#include "tests/unit/core/server/server_fixture.h"

namespace holdfast::fuzz {
namespace {
Texts ChunksOf(const Store& store) {
  Texts chunks;
  StateWriter writer(store);
  for (std::string chunk; writer.Next(64, chunk); chunk.clear()) chunks.push_back(chunk);
  return chunks;
}

Status Load(const Texts& chunks, Store& store) {
  StateBuilder builder;
  for (const std::string& chunk : chunks) HOLDFAST_TRY(builder.Add(chunk));
  HOLDFAST_TRY(builder.Finish());
  builder.MoveInto(store);
  return {};
}

// A state that cannot be saved and loaded would keep every member from starting again.
void CheckSurvivesRestart(const Store& store) {
  Store copy;
  HOLDFAST_CHECK(Load(ChunksOf(store), copy).ok());
  HOLDFAST_CHECK(copy.digest() == store.digest());
}

// Each part is a byte for the method, a byte for the caller and the pause after it, and a request.
std::vector<fixture::TextCallPtr> MakeCalls(fixture::Node& node, std::string_view input) {
  std::vector<fixture::TextCallPtr> calls;
  for (const std::string& part : Split(input)) {
    std::string_view request = part;
    const MethodInfo& method = AllMethods()[TakeByte(request) % AllMethods().size()];
    const std::uint8_t choice = TakeByte(request);
    CallInfo info;
    info.method = method.method;
    info.credentials = std::make_shared<Credentials>(
        fixture::Certificate(Texts{"root", "u", "t", ""}[choice % 4]));
    const bool streams = method.shape == CallShape::kBothStream;
    calls.push_back(node.Start(info, std::string(streams ? "" : request)));
    if (streams) calls.back()->Deliver(request);
    node.Settle();
    node.Pass(choice / 4 * 1s);
  }
  return calls;
}

void FuzzCalls(std::string_view input) {
  fixture::SharedLog log;
  fixture::Node node(log, 1);
  for (const fixture::TextCallPtr& call : MakeCalls(node, input)) {
    for (const std::string& answer : call->sent) {
      HOLDFAST_CHECK(Parses(*InfoOf(call->info().method).response(), answer));
    }
    call->Cancel();
  }
  node.Settle();
  fixture::Node follower(log, 2);
  HOLDFAST_CHECK(follower.machine.digests() == node.machine.digests());
  CheckSurvivesRestart(node.machine.store());
}

Texts SampleCalls() {
  Texts parts;
  for (const auto& [method, wire] : Samples()) {
    parts.push_back(std::string{static_cast<char>(method), 0} + wire);
  }
  return parts;
}

// Every run of four, which keeps inputs short and most requests meaningful.
Texts Runs(const Texts& parts) {
  Texts seeds;
  for (auto end = parts.begin() + 4; end <= parts.end(); ++end)
    seeds.push_back(Join({end - 4, end}));
  return seeds;
}

const Target calls("calls", FuzzCalls, [] { return Runs(SampleCalls()); });

// One store is asked for answers and the other is not, as on a proposer and its peers.
void FuzzCommands(std::string_view input) {
  Store proposer;
  Store other;
  EntryInfo entry;
  for (const std::string& data : Split(input)) {
    const std::optional<Command> command = DecodeCommand(data);
    if (!command) continue;
    const std::string encoded = EncodeCommand(*command);
    const std::optional<Command> again = DecodeCommand(encoded);
    HOLDFAST_CHECK(again.has_value());
    entry = {entry.index + 1, entry.clock + 1s};
    HOLDFAST_CHECK(ApplyCommand(proposer, *command, entry, true).ok() ==
                   ApplyCommand(other, *again, entry, false).ok());
    HOLDFAST_CHECK(proposer.digest() == other.digest());
  }
  CheckSurvivesRestart(proposer);
}

// The fixture's member holds no CA, so it proposes none of these.
Texts HostCommands() {
  const auto command = [](Op op, const std::string& request) {
    holdfastpb::HostChangeExtra extra;
    extra.set_token_id("id");
    extra.mutable_authority()->set_fingerprint("next");
    return EncodeCommand({op, MemberPrincipal(), {}, extra.SerializeAsString(), request});
  };
  holdfastpb::StoredAuthorities authorities;
  authorities.add_list()->set_fingerprint("ca");
  authorities.set_cluster_id(1);
  holdfastpb::EnrolCommand enrol;
  enrol.set_name("web");
  enrol.set_role("proxy");
  enrol.set_key("key");
  enrol.set_authority("ca");
  enrol.set_token_id("id");
  return {command(Op::kRecordAuthorities, authorities.SerializeAsString()),
          command(Op::kEnrolTokenCreate, Encode(Method::kEnrolTokenCreate, "role: 'proxy'")),
          command(Op::kEnrol, enrol.SerializeAsString()),
          command(Op::kHostRevoke, Encode(Method::kHostRevoke, "name: 'web'")),
          command(Op::kEnrolTokenRevoke, Encode(Method::kEnrolTokenRevoke, "id: 'id'")),
          command(Op::kAuthorityReplace, "")};
}

const Target commands("commands", FuzzCommands, [] {
  fixture::SharedLog log;
  fixture::Node node(log, 1);
  for (const fixture::TextCallPtr& call : MakeCalls(node, Join(SampleCalls()))) call->Cancel();
  node.Pass(24h);
  Texts parts;
  for (const LogEntry& entry : log.entries) parts.emplace_back(entry.data.view());
  Texts seeds = Runs(parts);
  seeds.push_back(Join(HostCommands()));
  return seeds;
});

void FuzzRows(std::string_view input) {
  Store store;
  if (Load(Split(input), store).ok()) CheckSurvivesRestart(store);
}

const Target rows("snapshot_rows", FuzzRows, [] {
  fixture::SharedLog log;
  fixture::Node node(log, 1);
  Texts seeds;
  for (const std::string& part : SampleCalls()) {
    MakeCalls(node, part).front()->Cancel();
    seeds.push_back(Join(ChunksOf(node.machine.store())));
  }
  return seeds;
});
}  // namespace
}  // namespace holdfast::fuzz
