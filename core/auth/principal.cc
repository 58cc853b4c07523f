#include "core/auth/principal.h"

namespace holdfast {
void AppendPrincipal(std::string& out, const Principal& principal) {
  AppendVarint(out, static_cast<std::uint64_t>(principal.proof));
  if (principal.proof == Proof::kNone) return;
  AppendSized(out, principal.user);
  AppendVarint(out, principal.serial);
  AppendVarint(out, principal.proxies.size());
  for (const std::string& proxy : principal.proxies) AppendSized(out, proxy);
}

Principal ReadPrincipal(ByteReader& reader) {
  Principal principal;
  const std::uint64_t proof = reader.Varint();
  if (proof > static_cast<std::uint64_t>(Proof::kMember)) reader.Fail();
  if (proof == 0 || !reader.ok()) return principal;
  principal.proof = static_cast<Proof>(proof);
  principal.user = reader.Sized();
  principal.serial = reader.Varint();
  for (std::uint64_t left = reader.Varint(); left > 0 && reader.ok(); --left) {
    principal.proxies.emplace_back(reader.Sized());
  }
  return principal;
}
}  // namespace holdfast
