#include "core/cluster/cluster_calls.h"

#include "core/api/errors.h"
#include "core/api/etcd/cluster.pb.h"
#include "core/api/etcd/maintenance.pb.h"
#include "core/api/parse.h"
#include "core/api/wire.h"
#include "core/base/url.h"

namespace holdfast {
namespace {
namespace pb = etcdserverpb;

Status SetUrls(const google::protobuf::RepeatedPtrField<std::string>& urls,
               peer::ConfChange& change) {
  if (urls.empty() || urls.size() > ClusterCalls::kMaxPeerUrls) {
    return errors::kBadMemberUrls.Because("a member has 1 to 16 peer URLs");
  }
  for (const std::string& text : urls) {
    if (text.size() > ClusterCalls::kMaxUrlBytes) return errors::kBadMemberUrls.Because("too long");
    const Result<Url> url = ParseUrl(text);
    if (!url.ok()) return errors::kBadMemberUrls.Because(url.error().message);
    change.add_peer_urls(url->ToString());
  }
  return {};
}

std::string Encode(const MemberInfo& info, bool brief) {
  pb::Member member;
  member.set_id(Raw(info.id));
  member.set_name(info.profile.name);
  member.mutable_clienturls()->Assign(info.profile.client_urls.begin(),
                                      info.profile.client_urls.end());
  member.set_islearner(info.learner);
  if (!brief) member.mutable_peerurls()->Assign(info.peer_urls.begin(), info.peer_urls.end());
  return member.SerializeAsString();
}
}  // namespace

// etcd gives no revision in these answers.
std::string ClusterCalls::Header() const {
  std::string out;
  wire::AppendHeader(out, {cluster_, raft_.self(), {}, raft_.term()});
  return out;
}

void ClusterCalls::AppendMembers(std::string& out, std::uint32_t field, bool brief) const {
  for (const MemberInfo& member : raft_.applied_membership().members) {
    wire::AppendBytes(out, field, Encode(member, brief));
  }
}

Status ClusterCalls::List(const CallPtr& call, bool brief) {
  pb::MemberListRequest request;
  HOLDFAST_TRY(ParseMessage(call->request(), request));
  const auto answer = [this, call, brief](const Status& current) {
    if (!current.ok()) return call->Finish(current);
    std::string out = Header();
    AppendMembers(out, pb::MemberListResponse::kMembersFieldNumber, brief);
    call->Reply(out);
  };
  if (request.linearizable()) {
    node_.ReadIndex(answer);
  } else {
    answer({});
  }
  return {};
}

template <typename Request>
Status ClusterCalls::Change(const CallPtr& call, peer::ConfChange::Kind kind) {
  Request request;
  HOLDFAST_TRY(ParseMessage(call->request(), request));
  peer::ConfChange change;
  change.set_kind(kind);
  if constexpr (std::is_same_v<Request, pb::MemberAddRequest>) {
    change.set_id(env_.RandomId());
    change.set_learner(request.islearner());
  } else {
    change.set_id(request.id());
  }
  if constexpr (requires { request.peerurls(); }) HOLDFAST_TRY(SetUrls(request.peerurls(), change));
  const auto answer = [this, call, id = MemberId{change.id()}](const Result<Outcome>& outcome) {
    if (!outcome.ok()) return call->Finish(outcome.error());
    std::string out = Header();
    if (call->info().method == Method::kMemberAdd) {
      // As in etcd, this is the member as it was asked for. The lists say who votes so far.
      MemberInfo added = *raft_.applied_membership().Find(id);
      added.learner = added.learner && !added.joining;
      wire::AppendBytes(out, pb::MemberAddResponse::kMemberFieldNumber, Encode(added, false));
      AppendMembers(out, pb::MemberAddResponse::kMembersFieldNumber, false);
    } else {
      AppendMembers(out, pb::MemberRemoveResponse::kMembersFieldNumber, false);
    }
    call->Reply(out);
  };
  node_.Propose(EntryKind::kMembership, change.SerializeAsString(), call, /*urgent=*/true, answer);
  return {};
}

Status ClusterCalls::MoveLeader(const CallPtr& call) {
  pb::MoveLeaderRequest request;
  HOLDFAST_TRY(ParseMessage(call->request(), request));
  const MemberId target{request.targetid()};
  if (raft_.leading() == nullptr) return errors::kNotLeader;
  if (!raft_.membership().IsVoter(target)) return errors::kBadTransferee;
  if (move_.call) return errors::kTooManyRequests.Because("the leadership is being moved already");
  move_ = {call, target, raft_.now() + raft_.timing().request_timeout()};
  if (target != raft_.self()) {
    events_.Announce(
        event::kHandover, LogLevel::kInfo,
        "handing the leadership to " + raft_.membership().NameOf(target) + ", as asked");
    node_.TransferLeadership(target);
  }
  return {};
}

void ClusterCalls::Flush() {
  if (!move_.call) return;
  const bool pending = raft_.leader() == kNoMember ||
                       (raft_.leading() != nullptr && raft_.leading()->transferee == move_.target);
  if (pending && raft_.now() < move_.deadline) return;
  const Move move = std::exchange(move_, {});
  if (raft_.leader() == move.target) {
    move.call->Reply({});  // etcd's answer has no header.
  } else {
    move.call->Finish(errors::kTimedOut.Because("that member did not take over"));
  }
}

void ClusterCalls::Serve(const CallPtr& call, bool brief) {
  const Status begun = [&] {
    switch (call->info().method) {
      case Method::kMemberList:
        return List(call, brief);
      case Method::kMemberAdd:
        return Change<pb::MemberAddRequest>(call, peer::ConfChange::ADD);
      case Method::kMemberRemove:
        return Change<pb::MemberRemoveRequest>(call, peer::ConfChange::REMOVE);
      case Method::kMemberUpdate:
        return Change<pb::MemberUpdateRequest>(call, peer::ConfChange::SET_PEER_URLS);
      case Method::kMemberPromote:
        return Change<pb::MemberPromoteRequest>(call, peer::ConfChange::PROMOTE);
      default:
        HOLDFAST_CHECK(call->info().method == Method::kMoveLeader);
        return MoveLeader(call);
    }
  }();
  if (!begun.ok()) call->Finish(begun);
}
}  // namespace holdfast
