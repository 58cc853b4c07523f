#pragma once
#include <string>
#include <string_view>

#include "core/base/result.h"

namespace google::protobuf {
class MessageLite;
}  // namespace google::protobuf

namespace holdfast {
// Decodes a caller's bytes. Fails with errors::kMalformed, naming the type.
Status ParseMessage(std::string_view bytes, google::protobuf::MessageLite& message);

// The message that an answer holds, or the answer's error.
template <typename Message>
Result<Message> Parsed(const Result<std::string>& answer) {
  HOLDFAST_TRY(answer);
  Message message;
  HOLDFAST_TRY(ParseMessage(*answer, message));
  return message;
}
}  // namespace holdfast
