#include "proxy/forward/resumable_range.h"

#include "core/api/errors.h"
#include "core/api/etcd/kv.pb.h"
#include "core/api/wire_scan.h"
#include "core/base/checksum.h"

namespace holdfast::proxy {
namespace {
Error AnotherAnswer() {
  return errors::kLeaderChanged.Because("the proxy could not get the rest of the answer");
}
}  // namespace

// Field by field, as two attempts may cut their parts at different places.
bool ResumableRange::Progress::Add(std::string_view fields) {
  bytes += fields.size();
  return wire::ForEachField(fields, [&](std::uint64_t, std::string_view value, std::uint64_t) {
    checksum = Checksum(value, checksum);
    return true;
  });
}

Status ResumableRange::Begin(std::size_t size, const SharedBytes& bytes) {
  const std::string_view part = bytes.view();
  const std::size_t header_size = wire::FieldSize(wire::FindField(part, 1));
  if (header_size > part.size() || part.size() > size) return AnotherAnswer();
  if (!std::exchange(begun_, true)) {
    revision_ = wire::HeaderOf(part).revision;
    size_ = size - header_size;
    client_.Announce(size);
    client_.Send(part.substr(0, header_size));
  }
  if (size - header_size != size_) return AnotherAnswer();
  received_ = {};
  return Continue(bytes.Slice(part.substr(header_size)));
}

Status ResumableRange::Continue(const SharedBytes& bytes) {
  std::string_view part = bytes.view();
  if (part.size() > size_ - received_.bytes) return AnotherAnswer();
  const std::string_view repeated = part.substr(0, sent_.bytes - received_.bytes);
  if (!received_.Add(repeated)) return AnotherAnswer();
  if (received_.bytes < sent_.bytes) return {};
  part.remove_prefix(repeated.size());
  if (received_.checksum != sent_.checksum || !received_.Add(part)) return AnotherAnswer();
  sent_ = received_;
  if (!part.empty()) client_.Send({}, bytes.Slice(part));
  return {};
}

std::string ResumableRange::Request() const {
  etcdserverpb::RangeRequest request;
  static_cast<void>(request.ParseFromString(client_.request()));  // The upstream has accepted it.
  if (request.revision() <= 0) request.set_revision(Raw(revision_));
  return request.SerializeAsString();
}
}  // namespace holdfast::proxy
