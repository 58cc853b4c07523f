#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>

#include "cli/client/invocation.h"
#include "cli/commands/commands.h"
#include "cli/common/console.h"
#include "core/api/node.pb.h"
#include "core/api/reports/failure_tolerance.h"
#include "core/cluster/join_proof.h"

namespace holdfast::cli {
namespace {
// These read or copy the whole state, or wait for other members, so the usual few seconds would not
// do.
void AllowTime(Session& session) {
  if (!session.values.Given("command-timeout")) session.client.set_timeout(10min);
}

Outcome Resync(Session& session) {
  HOLDFAST_ASSIGN(const auto id, NamedMember(session));
  hf::ResyncRequest request;
  request.set_member(id);
  AllowTime(session);
  return session.AskAndConfirm<hf::ResyncResponse>(Method::kResync, request);
}

Outcome Verify(Session& session) {
  AllowTime(session);
  HOLDFAST_ASSIGN(const auto answer, session.Ask<hf::VerifyResponse>(Method::kVerify));
  Grid grid{{"MEMBER", "DIGEST", "ROWS"}, {}};
  bool complete = true;
  for (const auto& replica : answer.replicas()) {
    complete = complete && replica.answered();
    grid.rows.push_back(replica.answered() ? Row{replica.name(), Hex(replica.digest()),
                                                 std::to_string(replica.rows())}
                                           : Row{replica.name(), "no answer"});
  }
  std::string text = Render(grid, session.format);
  for (const auto& difference : answer.differences()) {
    text +=
        Printable(fmt::format("{}: {} differs on {}", difference.table(), Quoted(difference.name()),
                              absl::StrJoin(difference.members(), ", ")));
    text += '\n';
  }
  const char* equal = complete ? "All replicas are equal" : "Those that answered are equal";
  text += fmt::format("{} at log index {}.\n", answer.equal() ? equal : "The replicas differ",
                      answer.index());
  HOLDFAST_TRY(Print(session.format == Format::kJson ? MessageJson(answer) + "\n" : text));
  return answer.equal() && complete ? Exit::kOk : Exit::kFailed;
}

Outcome SafeToStop(Session& session) {
  HOLDFAST_ASSIGN(const auto id, NamedMember(session));
  HOLDFAST_ASSIGN(const auto view, session.Ask<hf::DescribeResponse>(Method::kDescribe));
  const auto stopping = [&](const hf::MemberView& member) { return member.id() == id; };
  const auto voters = std::ranges::count_if(view.members(), Votes);
  const auto left = std::ranges::count_if(view.members(), [&](const hf::MemberView& member) {
    return Votes(member) && member.sound() && !stopping(member);
  });
  const auto majority = voters / 2 + 1;
  const bool safe = view.leader() != 0 && Survives(view, stopping);
  const std::string reason =
      view.leader() == 0 ? "there is no leader"
      : !safe && left >= majority
          ? "the voters that would be left cannot reach each other"
          : fmt::format("{} of {} voters would be left sound, and {} must be", left, voters,
                        majority);
  HOLDFAST_TRY(session.Say((safe ? "safe: " : "not safe: ") + reason,
                           fmt::format(R"({{"safe":{},"reason":"{}"}})", safe, reason)));
  return safe ? Exit::kOk : Exit::kFailed;
}

Outcome ClusterInit(Session& session) {
  hf::ClusterInitRequest request;
  if (const std::string token = session.values.Text("join-token"); !token.empty())
    request.set_join_proof(ClusterInitProof(token));
  AllowTime(session);
  return session.AskAndConfirm<hf::ClusterInitResponse>(Method::kClusterInit, request);
}
}  // namespace

// clang-format off
std::vector<Command> RepairCommands() { return {
  {"member safe-to-stop", "NAME|ID", 1, 1,
   "Exit 0 if the cluster can spare the member now, or else 1.",
   "holdfast member safe-to-stop m1 && systemctl restart holdfast", InSession<SafeToStop>},
  {"member resync", "NAME|ID", 1, 1, "Have a member reload its state from a peer.",
   "holdfast member resync m2", InSession<Resync>},
  {"verify", "", 0, 0, "Compare all replicas. Exit 1 unless all answer and are equal.",
   "holdfast verify", InSession<Verify>},
  {"cluster init", "", 0, 0, "Have a member that waits to join found the cluster. Run it once.",
   "holdfast cluster init --endpoints m1:2379", InSession<ClusterInit>,
   {{"join-token", Kind::kSecret, "", "The members' --join-token, if they have one.",
     "TOKEN"}}},
}; }
// clang-format on
}  // namespace holdfast::cli
