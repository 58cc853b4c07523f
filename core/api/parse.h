#pragma once
#include <string_view>

#include "core/base/result.h"

namespace google::protobuf {
class MessageLite;
}  // namespace google::protobuf

namespace holdfast {
// Decodes a caller's bytes. Fails with errors::kMalformed, naming the type.
Status ParseMessage(std::string_view bytes, google::protobuf::MessageLite& message);
}  // namespace holdfast
