#include "core/server/reads/thread_reader.h"

namespace holdfast {
void ThreadReader::Serve(CallPtr call) {
  const Method method = call->info().method;
  // The member's thread paces the invitations of surveys, and knows best why a call is refused.
  const bool here = reader_ && Reader::Serves(method) && method != Method::kSurvey &&
                    reader_->member().state() == MemberState::kServing &&
                    reader_->member().CheckCall(*call).ok();
  here ? reader_->Serve(std::move(call)) : member_.Serve(std::move(call));
}

Instant ThreadReader::Turn(Instant now) {
  if (!reader_) {
    std::vector<ReaderLink::Message> messages;
    link_->Receive(messages);
    for (ReaderLink::Message& message : messages) {
      if (reader_) {
        reader_->Take(std::move(message));
      } else {
        reader_ = std::make_unique<Reader>(*link_, std::get<StateVersion>(std::move(message)),
                                           *this, wake_);
      }
    }
  }
  return reader_ ? reader_->EndTurn(now) : kNever;
}
}  // namespace holdfast
