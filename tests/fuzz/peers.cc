// What arrives at the peer port. All addresses are the simulator's own, and nothing is dialled.
#include <google/protobuf/text_format.h>

#include "core/peer/peer_transport.h"
#include "tests/fuzz/target.h"
#include "tests/sim/cluster.h"

namespace holdfast::fuzz {
namespace {
constexpr char kRaft = 1;
constexpr char kMessage = 2;

std::string Frame(char kind, ClusterId cluster, MemberId from, MemberId to, std::string_view body) {
  std::string frame(1, kind);
  AppendFixed(frame, cluster);
  AppendFixed(frame, from);
  AppendFixed(frame, to);
  return frame.append(body);
}

std::string Encoded(const raft::Message& message) {
  OutputQueue out;
  raft::Encode(message, out);
  return out.Joined();
}

// Raft trusts its members not to lie, so its messages are only decoded.
void FuzzRaft(std::string_view input) {
  const auto envelope = DecodeEnvelope(SharedBytes(Frame(kRaft, {}, {}, {}, input)));
  if (!envelope) return;
  HOLDFAST_CHECK(envelope->raft.has_value());
  const std::string encoded = Encoded(*envelope->raft);
  const std::optional<raft::Message> again = raft::Decode(SharedBytes(encoded), {});
  HOLDFAST_CHECK(again.has_value() && Encoded(*again) == encoded);
}

const Target raft_messages("peer_raft", FuzzRaft, [] {
  Membership membership;
  membership.Put({MemberId{1}, false, false, false, {"http://m0:2380"}, {}, 5});
  raft::AppendEntries append{{Term(1), LogIndex(4)}, LogIndex(3), {}};
  append.entries = {
      {Term(1), {}, EntryKind::kCommand, {}, {1, 2}, SharedBytes("command")},
      {Term(2), {}, EntryKind::kMembership, {}, {}, SharedBytes(membership.Encode())}};
  return Texts{Encoded({{}, Term(2), append}), Encoded({{}, Term(2), raft::Heartbeat{}}),
               Encoded({{}, Term(2), raft::RequestVote{}})};
});

// Each part is a byte, which says who gets it and from whom, and a message. A member's messages
// need only be survived. Whatever a stranger says, the cluster must go on.
void FuzzMessages(std::string_view input) {
  sim::Cluster cluster(/*seed=*/1, 2);
  HOLDFAST_CHECK(cluster.Start());
  bool only_strangers = true;
  for (const std::string& part : Split(input)) {
    std::string_view message = part;
    const std::uint8_t choice = TakeByte(message);
    sim::Host& receiver = cluster.host(choice % 2);
    const auto sender = cluster.host(1 - choice % 2).view();
    if (!sender || !receiver.view()) break;
    const bool stranger = choice / 2 % 2 == 1;
    only_strangers = only_strangers && stranger;
    receiver.member().OnFrame(
        stranger ? Frame(kMessage, ClusterId{9}, MemberId{9}, {}, message)
                 : Frame(kMessage, sender->cluster, sender->id, receiver.view()->id, message));
    cluster.scheduler.RunFor(30ms);
  }
  if (!only_strangers) return;
  HOLDFAST_CHECK(cluster.Await(cluster.host(0), Method::kPut, "\x0a\x01k").ok());
  HOLDFAST_CHECK(cluster.scheduler.violation().empty());
}

const Target notes("peer_notes", FuzzMessages, [] {
  Texts seeds;
  for (const char* text : {
           R"(ping { url: 'http://m1:2380' sent: 9 echo: 5 held: 1 election: 200000 heartbeat: 20000
                     health_report { reachable_voters: 2 min_quorum_rtt: 1 recent_quorum_rtt: 1
                                     sync: 1 silent: 3 } })",
           R"(forward { term: 1 incarnation: 5 applied: 3 floor: 1
                        proposals { number: 1 entry_kind: 2 data: '\x12\x01u' } })",
           "rejection { term: 1 incarnation: 5 number: 1 code: 9 message: 'no' }",
           "install_snapshot { transfer: 1 term: 1 bytes: 'HOLDFSTS' }",
           "install_snapshot_response { transfer: 1 written: 2 }",
           R"(join_request { peer_urls: 'http://m2:2380' directory: 3 join: true
                             profile { name: 'm2' } })",
           "refusal { reason: OTHER_CLUSTER text: 'http://m0:2380' }",
           R"(digest_report { epoch: 1 version: 'v'
                          checkpoints { index: 3 digests: [1, 2, 3, 4, 5, 6] } })",
           "snapshot_request { least_index: 2 }",
           "resync {}",
           "cluster_descriptor { cluster: 9 token: 1 has_leader: true url: 'u' member_urls: 'u' }",
           "scrub_report { verification: 1 rows: 2 buckets: 3 }",
           "rows_request { verification: 1 buckets: 3 }",
           "rows { verification: 1 rows { table: 1 name: 'k' hash: 2 } }",
       }) {
    peer::PeerMessage message;
    HOLDFAST_CHECK(google::protobuf::TextFormat::ParseFromString(text, &message));
    for (char choice = 0; choice < 3; ++choice)
      seeds.push_back(choice + message.SerializeAsString());
  }
  return seeds;
});
}  // namespace
}  // namespace holdfast::fuzz
