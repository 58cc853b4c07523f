#include "core/replication/proposal_queue.h"

#include "core/api/errors.h"

namespace holdfast {
namespace {
constexpr std::size_t kForwardBytes = 1 << 20;
constexpr Duration kMaxHold = 2s;  // By the window's clock, and half of it while shedding.
// For this long after a refusal, only one windowful is held and the rest are refused at once.
constexpr Duration kSheddingTime = 1s;

Error Overloaded() {
  return errors::kTooManyRequests.Because(
      "writes are arriving faster than the cluster stores them");
}
}  // namespace

void ProposalQueue::Add(EntryKind kind, std::string data, CallPtr call, bool urgent, Done done) {
  const std::size_t factor = urgent ? 2 : 1;
  if (size() >= factor * kMaxPending || bytes_ >= factor * kMaxPendingBytes) {
    return Refuse(done, errors::kTooManyRequests.Because("this member's queue of writes is full"));
  }
  const bool held = !urgent && (!held_.empty() || !HasRoom());
  if (held && raft_.now() < shedding_until_ && !window_.HasRoomBeside(held_.size(), held_bytes_)) {
    shedding_until_ = raft_.now() + kSheddingTime;
    return Refuse(done, Overloaded());
  }
  bytes_ += data.size();
  if (held) held_bytes_ += data.size();
  (held ? held_ : pending_)
      .push_back({kind, SharedBytes(std::move(data)), std::move(call), std::move(done), raft_.now(),
                  raft_.now(), kNever, window_.served()});
}

void ProposalQueue::Refuse(const Done& done, const Error& error) {
  ++failed_;
  done(error);
}

bool ProposalQueue::HasRoom() const {
  return window_.HasRoomBeside(pending_.size() - ended_, bytes_ - held_bytes_);
}

ProposalQueue::Pending ProposalQueue::TakeHeld() {
  Pending first = std::move(held_.front());
  held_.pop_front();
  held_bytes_ -= first.data.size();
  bytes_ -= first.data.size();
  return first;
}

void ProposalQueue::Admit() {
  window_.SetTime(raft_.now());
  while (!held_.empty()) {
    const Pending& first = held_.front();
    if (raft_.now() - first.added >= raft_.timing().request_timeout() &&
        raft_.leader() == kNoMember) {
      Refuse(TakeHeld().done, errors::kNoLeader.Because("this member reaches no majority"));
    } else if (raft_.now() - first.added >= raft_.timing().request_timeout() ||
               window_.served() - first.held_since >
                   (raft_.now() < shedding_until_ ? kMaxHold / 2 : kMaxHold)) {
      shedding_until_ = raft_.now() + kSheddingTime;
      Refuse(TakeHeld().done, Overloaded());
    } else if (HasRoom()) {
      bytes_ += pending_.emplace_back(TakeHeld()).data.size();
      pending_.back().admitted = raft_.now();
    } else {
      return;
    }
  }
}

void ProposalQueue::Resolve(Origin origin, Result<Outcome> outcome) {
  const Pending& applied = pending_[origin.number - first_];
  window_.OnApplied(applied.data.size(), applied.admitted);
  End(origin.number, std::move(outcome));
}

bool ProposalQueue::Awaits(Origin origin) const {
  return origin.incarnation == raft_.incarnation() && origin.number >= first_ &&
         origin.number < end() && pending_[origin.number - first_].done != nullptr;
}

void ProposalQueue::End(std::uint64_t number, Result<Outcome> outcome) {
  const Pending ended = std::exchange(pending_[number - first_], {});
  bytes_ -= ended.data.size();
  ++ended_;
  for (; !pending_.empty() && pending_.front().done == nullptr; ++first_, --ended_)
    pending_.pop_front();
  ended.done(std::move(outcome));
}

void ProposalQueue::OnRejection(const peer::ConfChangeRejection& rejection) {
  // An earlier leader's word is void, as the one that it has been sent to since may take it.
  if (Term(rejection.term()) != sent_term_ ||
      !Awaits({rejection.incarnation(), rejection.number()})) {
    return;
  }
  End(rejection.number(),
      Error(static_cast<Code>(rejection.code()), rejection.message(), rejection.detail()));
}

void ProposalQueue::GiveUpSent() {
  for (std::uint64_t number = first_, last = end(); number < last; ++number) {
    if (Awaits({raft_.incarnation(), number}) && pending_[number - first_].sent != kNever) {
      End(number,
          errors::kTimedOut.Because("this member fell behind, and cannot tell the outcome"));
    }
  }
}

void ProposalQueue::GiveUpAll(const Error& unsent) {
  while (!held_.empty()) Refuse(TakeHeld().done, unsent);
  for (const std::uint64_t last = end(); first_ < last;) {
    End(first_,
        pending_.front().sent == kNever ? unsent : errors::kTimedOut.Because(unsent.detail));
  }
}

void ProposalQueue::Expire() {
  while (!pending_.empty() &&
         raft_.now() - pending_.front().added >= raft_.timing().request_timeout()) {
    ++failed_;
    if (pending_.front().sent != kNever) {
      End(first_, errors::kTimedOut.Because("no majority confirmed the write; it may yet apply"));
    } else if (raft_.leader() == kNoMember) {
      End(first_, errors::kNoLeader.Because("this member reaches no majority"));
    } else {
      End(first_, errors::kTooManyRequests.Because("the leader had no room for the write"));
    }
  }
}

std::uint64_t ProposalQueue::Send(std::uint64_t number, std::size_t bytes) {
  const bool local = sent_to_ == raft_.self();
  if (local && !deduper_.Open({raft_.self(), raft_.incarnation(), raft_.applied(), first_})) {
    return number;
  }
  peer::PeerMessage message;
  std::vector<std::uint64_t> dropped;
  for (std::size_t taken = 0; number < end() && taken < bytes; ++number) {
    Pending& pending = pending_[number - first_];
    if (pending.done == nullptr) continue;
    if (pending.sent == kNever && pending.call != nullptr && pending.call->done()) {
      dropped.push_back(number);
      continue;
    }
    pending.sent = raft_.now();
    taken += pending.data.size();
    if (local) {
      deduper_.Take(number, pending.kind, pending.data);
      continue;
    }
    peer::ForwardedProposals::Proposal& proposal = *message.mutable_forward()->add_proposals();
    proposal.set_number(number);
    proposal.set_entry_kind(static_cast<std::uint32_t>(pending.kind));
    proposal.set_data(std::string(pending.data.view()));
  }
  if (message.has_forward()) {
    peer::ForwardedProposals& forward = *message.mutable_forward();
    forward.set_term(Raw(sent_term_));
    forward.set_incarnation(raft_.incarnation());
    forward.set_applied(Raw(raft_.applied()));
    forward.set_floor(first_);
    transport_.Send(sent_to_, message);
  }
  for (const std::uint64_t cancelled : dropped) End(cancelled, errors::kCancelled);
  return number;
}

void ProposalQueue::Flush() {
  Admit();
  Expire();
  if (pending_.empty() || raft_.leader() == kNoMember) return;
  if (raft_.term() != sent_term_ || raft_.leader() != sent_to_) {
    sent_term_ = raft_.term();
    sent_to_ = raft_.leader();
    next_to_send_ = first_;
  }
  if (const Instant sent = pending_.front().sent;
      first_ < next_to_send_ && raft_.now() - sent > raft_.timing().election) {
    next_to_send_ = std::max(next_to_send_, Send(first_, kForwardBytes));
  }
  while (std::max(next_to_send_, first_) < end()) {
    const std::uint64_t from = std::max(next_to_send_, first_);
    next_to_send_ = Send(from, kForwardBytes);
    if (next_to_send_ == from) return;
  }
}
}  // namespace holdfast
