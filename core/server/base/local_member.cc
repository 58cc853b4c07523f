#include "core/server/base/local_member.h"

#include "core/api/errors.h"

namespace holdfast {
namespace {
constexpr std::size_t kMaxHeaderBytes = 48;
}  // namespace

wire::Header LocalMember::Header(Revision revision) const {
  const MemberStatus& status = consensus.status();
  return {status.cluster, status.self, revision, status.term};
}

void LocalMember::Reply(Call& call, Revision revision, std::string_view body) const {
  std::string message;
  message.reserve(kMaxHeaderBytes + body.size());
  wire::AppendHeader(message, Header(revision));
  call.Reply(message.append(body));
}

MemberState LocalMember::state() const {
  const MemberState state = consensus.status().state;
  return damaged() && MayAnswer(state, Method::kRange) ? MemberState::kRepairing : state;
}

std::string LocalMember::problem() const {
  if (state() == MemberState::kRepairing) return std::string(kStateDamaged);
  return consensus.status().problem.value_or("this member is not serving");
}

bool LocalMember::RedirectIfUnable(Call& call) const {
  if (MayAnswer(state(), call.info().method)) return false;
  Redirect(call, problem());
  consensus.Wake();
  return true;
}

void LocalMember::Redirect(Call& call, const std::string& reason) const {
  // Go's client gives a stream up for good on "no leader", so only those that asked get it.
  if (call.info().require_leader && consensus.status().leader == kNoMember) {
    return call.Finish(errors::kNoLeader.Because(reason));
  }
  call.Evict(errors::kUnhealthy.Because(reason));
}
}  // namespace holdfast
