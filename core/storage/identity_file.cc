#include "core/storage/identity_file.h"

#include <algorithm>

#include "core/base/bytes.h"
#include "core/storage/files.h"

namespace holdfast::storage {
namespace {
constexpr std::string_view kIdentityMagic = "HOLDFSTI";
constexpr const char* kName = "identity";
}  // namespace

Result<std::optional<MemberIdentity>> ReadIdentity(FileSystem& files) {
  HOLDFAST_ASSIGN(const auto names, files.List());
  if (std::ranges::find(names, kName) == names.end()) {
    for (const std::string& name : names) {
      if (name.starts_with(kLogPrefix) || name.starts_with(kSnapshotPrefix)) {
        return Error(Code::kDataLoss, "it holds a log or a snapshot, but no file named identity");
      }
    }
    return std::optional<MemberIdentity>();
  }
  HOLDFAST_ASSIGN(const auto bytes, ReadWhole(files, kName));
  HOLDFAST_ASSIGN(const auto preamble, DecodePreamble(kIdentityMagic, bytes, kName));
  ByteReader reader(preamble.body);
  MemberIdentity identity;
  identity.directory = reader.Fixed<std::uint64_t>();
  identity.cluster = reader.Fixed<ClusterId>();
  identity.member = reader.Fixed<MemberId>();
  identity.token = reader.Sized();
  identity.bootstrap_record = reader.Sized();
  if (!reader.empty()) {  // Files of the first release end here.
    identity.force_new_cluster = reader.Varint() != 0;
    identity.fenced = reader.Sized();
  }
  if (!reader.ok()) return Damage(kName, "it is cut short");
  return std::optional(std::move(identity));
}

Status WriteIdentity(FileSystem& files, const MemberIdentity& identity) {
  std::string body;
  AppendFixed(body, identity.directory);
  AppendFixed(body, identity.cluster);
  AppendFixed(body, identity.member);
  AppendSized(body, identity.token);
  AppendSized(body, identity.bootstrap_record);
  AppendVarint(body, identity.force_new_cluster ? 1 : 0);
  AppendSized(body, identity.fenced);
  return WriteWhole(files, kName, EncodePreamble(kIdentityMagic, body));
}
}  // namespace holdfast::storage
