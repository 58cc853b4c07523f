#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include "cli/client/invocation.h"
#include "cli/commands/commands.h"
#include "cli/common/console.h"
#include "core/api/errors.h"
#include "core/api/etcd/cluster.pb.h"
#include "core/base/text.h"

namespace holdfast::cli {
namespace {
Outcome ListMembers(Session& session) {
  HOLDFAST_ASSIGN(const auto members, session.Ask<pb::MemberListResponse>(Method::kMemberList));
  Grid grid{{"MEMBER", "ID", "ROLE", "PEER URLS", "CLIENT URLS"}, {}};
  for (const pb::Member& member : members.members()) {
    grid.rows.push_back({member.name().empty() ? "(unstarted)" : member.name(), Hex(member.id()),
                         member.islearner() ? "learner" : "voter",
                         absl::StrJoin(member.peerurls(), ","),
                         absl::StrJoin(member.clienturls(), ",")});
  }
  return session.Show(grid, MessageJson(members));
}

template <typename Request>
Status SetPeerUrls(Session& session, Request& request) {
  for (const Url& url : session.values.Urls("peer-urls")) request.add_peerurls(url.ToString());
  if (request.peerurls().empty()) return UsageError("--peer-urls must say where the member is");
  return {};
}

Outcome Add(Session& session) {
  pb::MemberAddRequest request;
  HOLDFAST_TRY(SetPeerUrls(session, request));
  request.set_islearner(session.values.Switch("learner"));
  const auto added = session.Ask<pb::MemberAddResponse>(Method::kMemberAdd, request);
  HOLDFAST_TRY(added);
  std::vector<std::string> members;
  for (const pb::Member& member : added->members()) {
    std::string name = member.id() == added->member().id() ? session.words[0] : member.name();
    if (name.empty()) name = Hex(member.id());
    for (const std::string& url : member.peerurls())
      members.push_back(fmt::format("{}={}", name, url));
  }
  if (session.format != Format::kJson) {
    PrintToStderr(fmt::format("Added {}. Start it with these flags:\n", Hex(added->member().id())));
  }
  return session.Say(fmt::format("--name={} --initial-cluster={} --initial-cluster-state=existing",
                                 session.words[0], absl::StrJoin(members, ",")),
                     MessageJson(*added));
}

template <Method kMethod, typename Request, typename Response>
Outcome Change(Session& session) {
  Request request;
  if constexpr (kMethod == Method::kMemberUpdate) HOLDFAST_TRY(SetPeerUrls(session, request));
  HOLDFAST_ASSIGN(const auto id, NamedMember(session));
  request.set_id(id);
  return session.AskAndConfirm<Response>(kMethod, request);
}

constexpr Setting kPeerUrls{"peer-urls", Kind::kUrls, "", "Where the other members find it."};
}  // namespace

Result<std::uint64_t> NamedMember(Session& session) {
  HOLDFAST_ASSIGN(const auto members, session.Ask<pb::MemberListResponse>(Method::kMemberList));
  const std::string& word = session.words[0];
  const auto id = ParseInteger<std::uint64_t>(word, 16);
  std::vector<std::uint64_t> found;
  for (const pb::Member& member : members.members()) {
    if ((!word.empty() && member.name() == word) || member.id() == id) found.push_back(member.id());
  }
  if (found.empty()) return errors::kMemberNotFound.Because(Quoted(word));
  if (found.size() > 1) return UsageError("several members are " + Quoted(word) + "; give an id");
  return found[0];
}

// clang-format off
std::vector<Command> ClusterCommands() { return {
  {"status", "", 0, 0,
   "Show the members and proxies. Exit 5 without a quorum, and 1 with an alarm.",
   "holdfast status\nholdfast status -o json", InSession<ShowStatus>},
  {"member list", "", 0, 0, "List the members.", "holdfast member list", InSession<ListMembers>},
  {"member add", "NAME --peer-urls URL", 1, 1, "Add a member, and print the flags that start it.",
   "holdfast member add m4 --peer-urls https://m4:2380 --learner", InSession<Add>,
   {kPeerUrls, {"learner", Kind::kSwitch, "false", "Give it no vote until it is promoted."}}},
  {"member promote", "NAME|ID", 1, 1, "Give a learner that has caught up its vote.",
   "holdfast member promote m4",
   InSession<Change<Method::kMemberPromote, pb::MemberPromoteRequest, pb::MemberPromoteResponse>>},
  {"member update", "NAME|ID --peer-urls URL", 1, 1, "Change a member's peer URLs.",
   "holdfast member update m4 --peer-urls https://m4.new:2380",
   InSession<Change<Method::kMemberUpdate, pb::MemberUpdateRequest, pb::MemberUpdateResponse>>,
   {kPeerUrls}},
  {"member remove", "NAME|ID", 1, 1, "Remove a member.", "holdfast member remove m4",
   InSession<Change<Method::kMemberRemove, pb::MemberRemoveRequest, pb::MemberRemoveResponse>>},
}; }
// clang-format on
}  // namespace holdfast::cli
