// /v1/alarms, /v1/compact, /v1/verify and /v1/members.
#include <fmt/core.h>

#include <boost/json/serialize.hpp>
#include <boost/json/value.hpp>

#include "core/api/errors.h"
#include "core/api/etcd/cluster.pb.h"
#include "core/api/etcd/maintenance.pb.h"
#include "core/api/node.pb.h"
#include "core/base/logger.h"
#include "core/base/text.h"
#include "gateway/v1/call.h"

namespace holdfast::gateway {
namespace {
namespace json = boost::json;
namespace pb = etcdserverpb;

// For the calls that read or copy the whole state.
constexpr Duration kWholeStateTimeout = 10min;

// Clears the alarms of `raised` from the `next` on, and then lists them all.
void ClearFrom(V1Call& call, const pb::AlarmResponse& raised, int next) {
  if (next == raised.alarms_size()) return call.Reply(AlarmsJson(raised));
  pb::AlarmRequest request;
  request.set_action(pb::AlarmRequest::DEACTIVATE);
  request.set_memberid(raised.alarms(next).memberid());
  request.set_alarm(raised.alarms(next).alarm());
  call.Ask<pb::AlarmResponse>(Method::kAlarm, request, [&call, raised, next](const auto&) {
    ClearFrom(call, raised, next + 1);
  });
}

void CompactBefore(V1Call& call, std::int64_t revision) {
  pb::CompactionRequest request;
  request.set_revision(revision);
  const auto done = [&call, revision](const Result<pb::CompactionResponse>& answer) {
    if (!answer.ok() && answer.error() != errors::kCompacted) return call.Refuse(answer.error());
    call.Reply(fmt::format(R"({{"compacted_revision":{}}})", revision));
  };
  call.service().Ask<pb::CompactionResponse>(Method::kCompact, request, done, kHttpTimeout);
}

json::object MemberObject(const pb::Member& member) {
  const auto list = [](const auto& urls) {
    json::array out;
    for (const std::string& url : urls) out.emplace_back(url);
    return out;
  };
  return {{"id", fmt::format("{:x}", member.id())},
          {"name", member.name()},
          {"peer_urls", list(member.peerurls())},
          {"client_urls", list(member.clienturls())},
          {"learner", member.islearner()}};
}

// These two answer the client themselves if they fail.
std::optional<std::uint64_t> MemberInPath(V1Call& call) {
  const std::string& text = call.arguments().segment();
  const auto id = ParseInteger<std::uint64_t>(text, 16);
  if (!id)
    call.Refuse({400, Quoted(text) + " is not a member's id in hex; /v1/members lists them"});
  return id;
}

template <typename Request>
bool ReadPeerUrls(V1Call& call, Request& request) {
  const std::string urls = call.arguments().Text("peer_urls").value_or("");
  for (const std::string_view url : SplitList(urls, ',')) request.add_peerurls(std::string(url));
  if (!request.peerurls().empty() && IsUtf8(urls)) return true;
  call.Refuse({400, "peer_urls must say where the member is"});
  return false;
}

template <typename Response, typename Request>
void AskForMembers(V1Call& call, Method method, const Request& request) {
  call.Ask<Response>(method, request, [&call](const Response& answer) {
    json::array members;
    for (const pb::Member& member : answer.members()) members.push_back(MemberObject(member));
    call.Reply("{\"members\":" + json::serialize(members) + '}');
  });
}

template <typename Response, typename Request>
void ChangeMember(V1Call& call, Method method, Request request) {
  const std::optional<std::uint64_t> id = MemberInPath(call);
  if (!id) return;
  request.set_id(*id);
  AskForMembers<Response>(call, method, request);
}
}  // namespace

void ListAlarms(V1Call& call) {
  call.Ask<pb::AlarmResponse>(Method::kAlarm, pb::AlarmRequest(),
                              [&call](const auto& raised) { call.Reply(AlarmsJson(raised)); });
}

void ClearAlarms(V1Call& call) {
  call.Ask<pb::AlarmResponse>(Method::kAlarm, pb::AlarmRequest(),
                              [&call](const auto& raised) { ClearFrom(call, raised, 0); });
}

void CompactHistory(V1Call& call) {
  const std::optional<std::int64_t> revision = call.arguments().Number("revision");
  if (revision.has_value() == call.arguments().Flag("all")) {
    return call.Refuse({400, "give revision=N, or all"});
  }
  if (revision) return CompactBefore(call, *revision);
  // Any user may list the alarms, and that answer has the newest revision.
  call.Ask<pb::AlarmResponse>(Method::kAlarm, pb::AlarmRequest(), [&call](const auto& answer) {
    CompactBefore(call, answer.header().revision());
  });
}

void VerifyReplicas(V1Call& call) {
  AskAndReply<holdfastpb::VerifyResponse>(call, Method::kVerify, holdfastpb::VerifyRequest(),
                                          kWholeStateTimeout);
}

void ListMembers(V1Call& call) {
  AskForMembers<pb::MemberListResponse>(call, Method::kMemberList, pb::MemberListRequest());
}

void AddMember(V1Call& call) {
  pb::MemberAddRequest request;
  if (!ReadPeerUrls(call, request)) return;
  request.set_islearner(call.arguments().Flag("learner"));
  call.Ask<pb::MemberAddResponse>(Method::kMemberAdd, request, [&call](const auto& answer) {
    call.Reply(json::serialize(MemberObject(answer.member())));
  });
}

void UpdateMember(V1Call& call) {
  pb::MemberUpdateRequest request;
  if (!ReadPeerUrls(call, request)) return;
  ChangeMember<pb::MemberUpdateResponse>(call, Method::kMemberUpdate, request);
}

void PromoteMember(V1Call& call) {
  ChangeMember<pb::MemberPromoteResponse>(call, Method::kMemberPromote, pb::MemberPromoteRequest());
}

void RemoveMember(V1Call& call) {
  ChangeMember<pb::MemberRemoveResponse>(call, Method::kMemberRemove, pb::MemberRemoveRequest());
}

void ResyncMember(V1Call& call) {
  const std::optional<std::uint64_t> id = MemberInPath(call);
  if (!id) return;
  holdfastpb::ResyncRequest request;
  request.set_member(*id);
  AskAndReply<holdfastpb::ResyncResponse>(call, Method::kResync, request, kWholeStateTimeout);
}
}  // namespace holdfast::gateway
