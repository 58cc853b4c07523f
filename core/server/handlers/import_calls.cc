#include "core/server/handlers/import_calls.h"

#include "core/api/import.pb.h"
#include "core/api/parse.h"

namespace holdfast {
namespace {
using Step = holdfastpb::ImportRequest;

void ReplyWithState(const LocalMember& member, Call& call) {
  holdfastpb::ImportResponse response;
  if (const std::optional<Import>& importing = member.store.importing) {
    holdfastpb::ImportState& state = *response.mutable_state();
    state.set_run(importing->run);
    state.set_source(importing->source);
    state.set_follows(importing->follows);
    state.set_revision(Raw(importing->copy ? importing->base : member.store.keys->revision()));
    if (importing->copy) {
      state.set_copying(true);
      state.set_last_key(std::string(importing->copy->last_key()));
      state.set_copied(std::ssize(*importing->copy->records()));
    }
    for (const std::string& user : importing->users) state.add_users(user);
    for (const std::string& role : importing->roles) state.add_roles(role);
  }
  if (!member.RedirectIfUnable(call)) member.Reply(call, response.SerializeAsString());
}

}  // namespace

void ServeImport(HandlerContext& context, Request request) {
  Step step;
  HOLDFAST_TRY_OR_FINISH(request.call, ParseMessage(request.bytes(), step));
  if (step.step_case() == Step::STEP_NOT_SET) {
    return context.authorizer.AfterReadIndex(std::move(request), [&context](const Request& ready) {
      ReplyWithState(context.member, *ready.call);
    });
  }
  if (step.has_copy() || step.has_replay() || step.has_part()) {
    return context.writes.ProposeGrowth(std::move(request));
  }
  if (step.has_leases() || step.has_names()) return context.writes.Propose(std::move(request));
  // The other steps start, move or end an import. They hold no key and no secret.
  step.DiscardUnknownFields();
  context.writes.ProposeAudited(request, request.bytes(), {}, step.ShortDebugString(), nullptr);
}
}  // namespace holdfast
