// /v2/members, /v2/machines and /v2/stats, from the Cluster service and Status.
#include <absl/strings/str_join.h>
#include <fmt/core.h>

#include <algorithm>
#include <boost/json/serialize.hpp>
#include <set>

#include "core/api/errors.h"
#include "core/api/etcd/cluster.pb.h"
#include "core/api/etcd/maintenance.pb.h"
#include "core/base/text.h"
#include "gateway/http/problem.h"
#include "gateway/json/transcode.h"
#include "gateway/rpc/service_client.h"
#include "gateway/v2/api.h"
#include "gateway/v2/replies.h"

namespace holdfast::gateway::v2 {
namespace {
namespace json = boost::json;

constexpr std::string_view kMembers = "/v2/members";

json::object MemberJson(const pb::Member& member) {
  const auto list = [](const auto& urls) { return json::array(urls.begin(), urls.end()); };
  return {{"id", Hex(member.id())},
          {"name", member.name()},
          {"peerURLs", list(member.peerurls())},
          {"clientURLs", list(member.clienturls())}};
}

// A proxy may list only itself. Any other member then has nothing but its id.
pb::Member MemberWithId(const pb::MemberListResponse& list, std::uint64_t id) {
  const auto found = std::ranges::find(list.members(), id, &pb::Member::id);
  pb::Member member = found != list.members().end() ? *found : pb::Member();
  member.set_id(id);
  return member;
}

class MembersResponder final : public Responder {
 public:
  MembersResponder(const Backend& backend, Exchange& exchange)
      : exchange_(exchange), call_(backend, CallerOf(exchange)) {}

  void Route(std::string_view body) {
    std::string_view path = exchange_.request().path();
    if (path.ends_with('/')) path.remove_suffix(1);
    if (path == "/v2/machines") {
      if (AllowMethods(exchange_, "GET,HEAD")) WithList(&MembersResponder::Machines);
    } else if (path == "/v2/stats/self" || path == "/v2/stats/leader") {
      const auto show =
          path.ends_with("self") ? &MembersResponder::SelfStats : &MembersResponder::LeaderStats;
      if (AllowMethods(exchange_, "GET")) WithStatus(show);
    } else if (path == kMembers) {
      if (!AllowMethods(exchange_, "GET,POST")) return;
      exchange_.request().method() == "GET" ? WithList(&MembersResponder::List) : Add(body);
    } else if (path == "/v2/members/leader") {
      if (AllowMethods(exchange_, "GET")) WithStatus(&MembersResponder::Leader);
    } else if (path.starts_with("/v2/members/") && exchange_.request().method() != "GET") {
      if (AllowMethods(exchange_, "GET,DELETE,PUT")) Change(path.substr(kMembers.size() + 1), body);
    } else {
      RespondWithMessage(exchange_, 404,
                         path.starts_with("/v2/auth")
                             ? "v2's auth API is not served; v3's users and roles apply to v2"
                             : "Not found");
    }
  }

 private:
  using Show = void (MembersResponder::*)(const pb::MemberListResponse&);

  template <typename Response, typename Message, typename Then>
  void Ask(Method method, const Message& request, Then then) {
    call_.Ask<Response>(method, request, [this, then](const Result<Response>& answer) {
      answer.ok() ? then(*answer) : Refuse(answer.error());
    });
  }

  void WithList(Show show) {
    Ask<pb::MemberListResponse>(Method::kMemberList, pb::MemberListRequest(),
                                [this, show](const auto& list) {
                                  AddClusterId(exchange_, list.header());
                                  (this->*show)(list);
                                });
  }

  void WithStatus(Show show) {
    Ask<pb::StatusResponse>(Method::kStatus, pb::StatusRequest(), [this, show](const auto& status) {
      self_ = status.header().member_id();
      leader_ = status.leader();
      WithList(show);
    });
  }

  void Machines(const pb::MemberListResponse& list) {
    std::set<std::string> urls;
    for (const pb::Member& member : list.members()) {
      // Clients would send their requests to a learner, which refuses them.
      if (!member.islearner()) urls.insert(member.clienturls().begin(), member.clienturls().end());
    }
    exchange_.Respond(200, "text/plain; charset=utf-8", absl::StrJoin(urls, ", "));
  }

  void List(const pb::MemberListResponse& list) {
    json::array members;
    for (const pb::Member& member : list.members()) members.push_back(MemberJson(member));
    Reply(200, {{"members", members}});
  }

  void Leader(const pb::MemberListResponse& list) {
    if (leader_ == 0) return RespondWithMessage(exchange_, 503, "During election");
    Reply(200, MemberJson(MemberWithId(list, leader_)));
  }

  void SelfStats(const pb::MemberListResponse& list) {
    Reply(200, {{"name", MemberWithId(list, self_).name()},
                {"id", Hex(self_)},
                {"state", self_ == leader_ ? "StateLeader" : "StateFollower"},
                {"leaderInfo", json::object{{"leader", leader_ == 0 ? "" : Hex(leader_)}}}});
  }

  void LeaderStats(const pb::MemberListResponse& list) {
    if (self_ != leader_) return RespondWithMessage(exchange_, 403, "not current leader");
    json::object followers;
    for (const pb::Member& member : list.members()) {
      if (member.id() != leader_) followers[Hex(member.id())].emplace_object();
    }
    Reply(200, {{"leader", Hex(leader_)}, {"followers", followers}});
  }

  // Reads the body's peerURLs, which v3's JSON spells the same. Returns false if it has answered
  // with an error.
  template <typename Message>
  bool ReadPeerUrls(std::string_view body, Message& request) {
    const std::string_view type = exchange_.request()[Field::kContentType];
    if (!EqualsIgnoringCase(Trimmed(type.substr(0, type.find(';'))), kJson)) {
      RespondWithMessage(exchange_, 415,
                         fmt::format("Bad Content-Type {}, accept {}", type, kJson));
      return false;
    }
    const auto wire = JsonToWire(*pb::MemberAddRequest::descriptor(), body, Dialect::kEtcd);
    pb::MemberAddRequest given;
    if (!wire.ok() || !given.ParseFromString(*wire)) {
      Refuse(wire.ok() ? Error(errors::kMalformed) : wire.error());
      return false;
    }
    *request.mutable_peerurls() = given.peerurls();
    return true;
  }

  void Add(std::string_view body) {
    pb::MemberAddRequest request;
    if (!ReadPeerUrls(body, request)) return;
    Ask<pb::MemberAddResponse>(Method::kMemberAdd, request, [this](const auto& added) {
      AddClusterId(exchange_, added.header());
      Reply(201, MemberJson(added.member()));
    });
  }

  void Change(std::string_view id_text, std::string_view body) {
    named_ = id_text;
    const auto id = ParseInteger<std::uint64_t>(id_text, 16);
    if (!id) return Refuse(errors::kMemberNotFound);
    const auto done = [this](const auto& changed) {
      AddClusterId(exchange_, changed.header());
      exchange_.Respond(204, {}, {});
    };
    if (exchange_.request().method() == "DELETE") {
      pb::MemberRemoveRequest request;
      request.set_id(*id);
      return Ask<pb::MemberRemoveResponse>(Method::kMemberRemove, request, done);
    }
    pb::MemberUpdateRequest request;
    request.set_id(*id);
    if (!ReadPeerUrls(body, request)) return;
    Ask<pb::MemberUpdateResponse>(Method::kMemberUpdate, request, done);
  }

  void Reply(int status, const json::object& body) {
    exchange_.Respond(status, kJson, json::serialize(body) + '\n');
  }

  void Refuse(const Error& error) {
    if (error == errors::kMemberNotFound) {
      return RespondWithMessage(exchange_, 404, "No such member: " + named_);
    }
    const Problem problem(error);
    RespondWithMessage(exchange_, problem.status == 403 ? 401 : problem.status, problem.detail);
  }

  Exchange& exchange_;
  ServiceClient call_;
  std::uint64_t self_ = 0;
  std::uint64_t leader_ = 0;
  std::string named_;
};
}  // namespace

std::unique_ptr<Responder> ServeMembers(const Backend& backend, Exchange& exchange,
                                        std::string_view body) {
  auto members = std::make_unique<MembersResponder>(backend, exchange);
  members->Route(body);
  return members;
}
}  // namespace holdfast::gateway::v2
