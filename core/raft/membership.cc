#include "core/raft/membership.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/base/bytes.h"
#include "core/base/logger.h"

namespace holdfast {
namespace {
constexpr std::uint8_t kFormat = 1;

void AppendList(std::string& out, const std::vector<std::string>& list) {
  AppendVarint(out, list.size());
  for (const std::string& item : list) AppendSized(out, item);
}

std::vector<std::string> ReadList(ByteReader& reader) {
  std::vector<std::string> list;
  for (std::uint64_t left = reader.Varint(); left > 0 && reader.ok(); --left) {
    list.emplace_back(reader.Sized());
  }
  return list;
}

std::string EncodeMember(const MemberInfo& member) {
  std::string out;
  AppendFixed(out, member.id);
  AppendFixed(out, member.data_dir_id);
  AppendVarint(out, member.learner ? 1 : 0);
  AppendVarint(out, member.joining ? 1 : 0);
  AppendVarint(out, member.standby ? 1 : 0);
  AppendList(out, member.peer_urls);
  AppendSized(out, member.profile.name);
  AppendList(out, member.profile.client_urls);
  AppendSized(out, member.profile.zone);
  AppendFixed(out, member.profile.leader_priority);
  AppendVarint(out, member.profile.feature_level);
  return out;
}

// Bytes past the fields known here are skipped, which leaves later versions room for more.
std::optional<MemberInfo> DecodeMember(std::string_view bytes) {
  ByteReader reader(bytes);
  MemberInfo member;
  member.id = reader.Fixed<MemberId>();
  member.data_dir_id = reader.Fixed<std::uint64_t>();
  member.learner = reader.Varint() != 0;
  member.joining = reader.Varint() != 0;
  member.standby = reader.Varint() != 0;
  member.peer_urls = ReadList(reader);
  member.profile.name = reader.Sized();
  member.profile.client_urls = ReadList(reader);
  member.profile.zone = reader.Sized();
  member.profile.leader_priority = reader.Fixed<std::int32_t>();
  member.profile.feature_level = static_cast<std::uint32_t>(reader.Varint());
  if (!reader.ok() || member.id == kNoMember) return std::nullopt;
  return member;
}
}  // namespace

const MemberInfo* Membership::Find(MemberId id) const {
  const auto it = std::ranges::find(members, id, &MemberInfo::id);
  return it == members.end() ? nullptr : &*it;
}

bool Membership::IsVoter(MemberId id) const {
  const MemberInfo* member = Find(id);
  return member != nullptr && !member->learner;
}

bool Membership::WasRemoved(MemberId id) const {
  return std::ranges::find(removed, id) != removed.end();
}

std::string Membership::NameOf(MemberId id) const {
  const MemberInfo* member = Find(id);
  return member == nullptr || member->profile.name.empty() ? fmt::format("{:x}", Raw(id))
                                                           : Quoted(member->profile.name);
}

std::size_t Membership::voters() const {
  return static_cast<std::size_t>(std::ranges::count(members, false, &MemberInfo::learner));
}

void Membership::Put(MemberInfo member) {
  const auto it = std::ranges::lower_bound(members, member.id, {}, &MemberInfo::id);
  if (it != members.end() && it->id == member.id) {
    *it = std::move(member);
  } else {
    members.insert(it, std::move(member));
  }
}

void Membership::Remove(MemberId id) {
  std::erase_if(members, [&](const MemberInfo& member) { return member.id == id; });
  if (removed.size() == kMaxRemoved) removed.erase(removed.begin());
  removed.push_back(id);
}

std::string Membership::Encode() const {
  std::string out;
  AppendFixed(out, kFormat);
  AppendVarint(out, feature_level);
  AppendVarint(out, members.size());
  for (const MemberInfo& member : members) AppendSized(out, EncodeMember(member));
  AppendVarint(out, removed.size());
  for (const MemberId id : removed) AppendFixed(out, id);
  return out;
}

std::optional<Membership> Membership::Decode(std::string_view bytes) {
  ByteReader reader(bytes);
  if (reader.Fixed<std::uint8_t>() != kFormat) return std::nullopt;
  Membership membership;
  membership.feature_level = static_cast<std::uint32_t>(reader.Varint());
  for (std::uint64_t left = reader.Varint(); left > 0; --left) {
    std::optional<MemberInfo> member = DecodeMember(reader.Sized());
    if (!member) return std::nullopt;
    membership.Put(std::move(*member));
  }
  for (std::uint64_t left = reader.Varint(); left > 0 && reader.ok(); --left) {
    membership.removed.push_back(reader.Fixed<MemberId>());
  }
  if (!reader.ok()) return std::nullopt;
  return membership;
}
}  // namespace holdfast
