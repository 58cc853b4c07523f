#include "core/api/parse.h"

#include <google/protobuf/message_lite.h>

#include "core/api/errors.h"

namespace holdfast {
Status ParseMessage(std::string_view bytes, google::protobuf::MessageLite& message) {
  if (message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) return {};
  return errors::kMalformed.Because("it is not a valid " + message.GetTypeName() +
                                    ", or it nests too deeply");
}
}  // namespace holdfast
