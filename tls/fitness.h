#pragma once
#include <memory>
#include <string>
#include <vector>

#include "tls/pem.h"
#include "tls/trust.h"

// Whether a node's own certificates can do their job. Private to this module.
namespace holdfast::tls {
// What a context's files hold.
struct Material {
  [[nodiscard]] const Identity& identity_at(End end) const {
    return end == End::kClient && dialling_identity.key ? dialling_identity : identity;
  }

  Identity identity;
  Identity dialling_identity;
  Chain authorities;
  std::vector<Crl> crls;
  std::shared_ptr<const Trust> trust;  // Made from those two. Null once either has changed.
};

// Why the other side of every connection will refuse our certificate. Empty if it may not.
std::string FindUnfitness(const Material& material);

// What `current` can do and `next` cannot, if anything. Each demand holds only where `current`
// meets it, as we cannot know whether the other side trusts our bundle or dials a certain host.
std::string FindLoss(const Material& current, const Material& next);
}  // namespace holdfast::tls
