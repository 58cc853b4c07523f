#include "core/auth/principal.h"

#include "core/base/feature_level.h"

namespace holdfast {
namespace {
// Comes before the proof, with a login's id after it.
constexpr std::uint64_t kLoginMark = 65;
}  // namespace

Principal AtFeatureLevel(Principal principal, std::uint32_t level) {
  if (level < kLogOutLevel) principal.login = 0;
  return principal;
}

void AppendPrincipal(std::string& out, const Principal& principal) {
  if (principal.login != 0) {
    AppendVarint(out, kLoginMark);
    AppendFixed(out, principal.login);
  }
  AppendVarint(out, static_cast<std::uint64_t>(principal.proof));
  if (principal.proof == Proof::kNone) return;
  AppendSized(out, principal.user);
  AppendVarint(out, principal.serial);
  AppendVarint(out, principal.proxies.size());
  for (const std::string& proxy : principal.proxies) AppendSized(out, proxy);
}

Principal ReadPrincipal(ByteReader& reader) {
  Principal principal;
  std::uint64_t proof = reader.Varint();
  if (proof == kLoginMark) {
    principal.login = reader.Fixed<std::uint64_t>();
    proof = reader.Varint();
  }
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
