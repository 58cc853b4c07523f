#pragma once
#include <deque>
#include <functional>
#include <string>

#include "core/server/handlers/calls.h"

namespace holdfast {
// A response without its header, in parts that are each of whole fields.
using AnswerParts = std::deque<std::string>;
// Does a bounded slice of the work for the caller as it is now, and returns whether the answer is
// complete. It may end the call instead.
using AnswerSlice = std::function<Result<bool>(const Identity& who, AnswerParts& parts)>;

// Answers a unary read: at once if one slice is enough, and otherwise over as many turns as it
// takes.
void AnswerInSlices(HandlerContext& context, Request request, AnswerSlice slice);
}  // namespace holdfast
