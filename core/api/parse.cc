#include "core/api/parse.h"

#include <fmt/core.h>
#include <google/protobuf/message_lite.h>

#include "core/api/errors.h"

namespace holdfast {
Status ParseMessage(std::string_view bytes, google::protobuf::MessageLite& message) {
  if (message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) return {};
  return errors::kMalformed.Because(
      fmt::format("it is not a valid {}, or it nests too deeply", message.GetTypeName()));
}
}  // namespace holdfast
